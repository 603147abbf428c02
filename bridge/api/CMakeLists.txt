envd_layer(USES bridge_lifecycle bridge_proxy)
