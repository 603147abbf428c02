envd_layer(USES base rpc bridge_metrics bridge_teams bridge_tls)
