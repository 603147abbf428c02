envd_layer(USES base rpc)

# Linked statically: it starts once for every verb, and the dynamic loader would take longer than most verbs do.
add_executable(envd-launcher main.cpp)
target_link_libraries(envd-launcher PRIVATE envd_launcher)
envd_link_statically(envd-launcher)
