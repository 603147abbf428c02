envd_layer(USES rpc)
