"""A sandbox's whole life, by CubeSandbox's SDK, which has no signed URLs and no `is_running`."""

import os
import urllib.request
from contextlib import suppress
from datetime import UTC, datetime

from cubesandbox import PtySize, Sandbox, SandboxNotFoundError

SERVE = """
python3 -m http.server --bind 127.0.0.1 --directory /tmp 8000 > /dev/null 2>&1 &
until busybox nc 127.0.0.1 8000 < /dev/null; do sleep 0.1; done
"""

assert Sandbox.health()["status"] == "ok"
sandbox = Sandbox.create("base", env_vars={"WHO": "world"})
assert [info["sandboxID"] for info in Sandbox.list()] == [sandbox.sandbox_id]
assert sandbox.commands.run("echo hello $WHO").stdout == "hello world\n"
sandbox.files.write("/tmp/page.txt", "served")
assert sandbox.files.read("/tmp/page.txt") == "served"

sandbox.commands.run(SERVE)
url, host = os.environ["CUBE_API_URL"] + "/page.txt", sandbox.get_host(8000)
with urllib.request.urlopen(urllib.request.Request(url, headers={"Host": host})) as response:
    assert response.read() == b"served"

sandbox.set_timeout(1000)
end = datetime.fromisoformat(sandbox.get_info()["endAt"])
assert 900 < (end - datetime.now(UTC)).total_seconds() <= 1000

terminal = sandbox.pty.create(PtySize(rows=24, cols=80), timeout=None)
sandbox.pause()
assert sandbox.get_info()["state"] == "paused"
resumed = Sandbox.connect(sandbox.sandbox_id)
assert resumed.get_info()["state"] == "running"
reattached = resumed.pty.connect(terminal.pid)
reattached.send_stdin("echo $((6 * 7))x; exit\n")
assert b"42x" in b"".join(reattached)

sandbox.kill()
with suppress(SandboxNotFoundError):
    raise AssertionError(sandbox.get_info())
