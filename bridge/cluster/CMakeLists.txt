envd_layer(USES bridge_proxy bridge_shared)
