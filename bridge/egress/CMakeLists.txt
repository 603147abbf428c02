add_subdirectory(policy)
add_subdirectory(worker)
envd_layer(USES bridge_guest bridge_egress_worker LIBRARIES cares)
