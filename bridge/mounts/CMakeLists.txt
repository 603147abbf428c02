add_subdirectory(folder)
add_subdirectory(worker)
envd_layer(USES bridge_guest bridge_shared bridge_mounts_worker fs)
