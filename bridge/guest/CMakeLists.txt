envd_layer(USES base rpc bridge_metrics bridge_tls)
