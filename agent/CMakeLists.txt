envd_layer(USES base pty process fs rpc guest code)
