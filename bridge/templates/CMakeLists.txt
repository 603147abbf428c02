envd_layer(USES bridge_lifecycle)
