envd_layer(USES bridge_api)
