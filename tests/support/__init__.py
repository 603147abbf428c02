"""What the pytest suites share: starting the real binaries, and talking to them."""
