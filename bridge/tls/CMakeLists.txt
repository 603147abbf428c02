envd_layer(USES base rpc LIBRARIES OpenSSL::SSL)
