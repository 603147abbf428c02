find_package(OpenSSL 3 REQUIRED)

add_subdirectory(metrics)
add_subdirectory(tls)
add_subdirectory(http2)
add_subdirectory(guest)
add_subdirectory(egress)
add_subdirectory(mounts)
add_subdirectory(lifecycle)
add_subdirectory(templates)
add_subdirectory(proxy)
add_subdirectory(api)
add_subdirectory(reload)
envd_layer(USES bridge_reload bridge_http2)

# Linked dynamically: it runs on a host, where OpenSSL should come with the system's security updates.
add_executable(envd-bridge main.cpp)
target_link_libraries(envd-bridge PRIVATE envd_bridge)
