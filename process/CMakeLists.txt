envd_layer(USES base pty LIBRARIES seccomp)
