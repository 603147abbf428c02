find_package(nlohmann_json 3.11 REQUIRED CONFIG)
find_package(OpenSSL 3 REQUIRED)

envd_layer(USES base rpc LIBRARIES nlohmann_json::nlohmann_json OpenSSL::SSL)

# Linked dynamically: it runs on a host, where OpenSSL should come with the system's security updates.
add_executable(envd-bridge main.cpp)
target_link_libraries(envd-bridge PRIVATE envd_bridge)
