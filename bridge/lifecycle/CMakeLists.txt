envd_layer(USES bridge_guest)
