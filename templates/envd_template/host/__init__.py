"""`envd-bridge setup` and `envd-bridge doctor`."""
