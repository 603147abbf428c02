"""Build steps, which run in a microVM and are cached as layers."""
