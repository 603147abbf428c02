"""What CubeSandbox's SDK means by a timeout, a connect and a list."""

import time

from cubesandbox import Sandbox


def states():
    return {info["sandboxID"]: info["state"] for info in Sandbox.list()}


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, states()
        time.sleep(0.1)


paused = Sandbox.create("base")
paused.pause()
busy = Sandbox.create("base", timeout=2)
for _ in range(8):
    assert busy.commands.run("echo alive").stdout == "alive\n"
    time.sleep(0.5)
assert states() == {busy.sandbox_id: "running", paused.sandbox_id: "paused"}
wait_until(lambda: busy.sandbox_id not in states())

resumed = Sandbox.connect(paused.sandbox_id)
assert resumed.get_info()["endAt"].startswith("9999")
resumed.set_timeout(1)
wait_until(lambda: not states())
