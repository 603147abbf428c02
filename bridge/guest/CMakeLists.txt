envd_layer(USES base rpc bridge_metrics)
