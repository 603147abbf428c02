envd_layer(USES base rpc)
