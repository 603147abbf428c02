add_subdirectory(policy)
add_subdirectory(worker)
envd_layer(USES bridge_logs bridge_shared bridge_egress_worker LIBRARIES cares)
