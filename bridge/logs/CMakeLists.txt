envd_layer(USES bridge_guest bridge_shared)
