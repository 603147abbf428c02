envd_layer(USES rpc LIBRARIES nghttp2)
