envd_layer(USES bridge_logs bridge_shared)
