envd_layer(USES base)
