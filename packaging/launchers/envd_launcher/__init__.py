"""The launchers that ship with envd-bridge, and what they share."""
