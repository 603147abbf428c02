envd_layer(USES base pty process fs search rpc guest code)
