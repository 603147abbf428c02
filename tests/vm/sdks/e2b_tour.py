"""Usage: e2b_tour.py SANDBOX_ID.  Runs in the SDK's own virtualenv."""

import os
import sys

from e2b import AuthenticationException, ConnectionConfig, PtySize, Sandbox
from packaging.version import Version

sandbox = Sandbox.connect(sys.argv[1])
assert sandbox.commands.run("cat /proc/1/comm; whoami").stdout == "envd\nuser\n"

# The command cannot go on until the first callback has acted.
seen = []


def on_stdout(text):
    seen.append(text)
    sandbox.files.write("/tmp/seen", "")


line = "printf first; until [ -e /tmp/seen ]; do sleep 0.1; done; printf second >&2"
sandbox.commands.run(line, on_stdout=on_stdout, on_stderr=seen.append)
assert seen == ["first", "second"], seen

screen = bytearray()
terminal = sandbox.pty.create(PtySize(rows=24, cols=80), envs={"HISTFILE": "/dev/null"})
sandbox.pty.resize(terminal.pid, PtySize(rows=50, cols=132))
sandbox.pty.send_stdin(terminal.pid, b'echo "<$(stty size)>"; exit\n')
assert terminal.wait(on_pty=screen.extend).exit_code == 0
assert b"<50 132>" in screen, screen

assert (
    sandbox.files.write("notes/雪.txt", "written from the host\n").path == "/home/user/notes/雪.txt"
)
assert [(e.name, e.size, e.owner) for e in sandbox.files.list("notes")] == [("雪.txt", 22, "user")]
assert sandbox.files.read("notes/雪.txt") == "written from the host\n"

large = os.urandom(4 << 20)
sandbox.files.write("/tmp/large", large)
assert sandbox.files.read("/tmp/large", format="bytes") == large

headers = sandbox.connection_config.sandbox_headers | {"X-Access-Token": "wrong"}
unauthenticated = Sandbox(
    sandbox_id=sandbox.sandbox_id,
    sandbox_domain=sandbox.sandbox_domain,
    envd_version=Version(sandbox.get_info().envd_version),
    envd_access_token="wrong",
    connection_config=ConnectionConfig(extra_sandbox_headers=headers),
)
for attempt in (
    lambda: unauthenticated.commands.run("touch intruded"),
    lambda: unauthenticated.pty.create(PtySize(rows=24, cols=80)),
    lambda: unauthenticated.pty.resize(terminal.pid, PtySize(rows=1, cols=1)),
    lambda: unauthenticated.files.write("intruded", ""),
    lambda: unauthenticated.files.list("notes"),
    lambda: unauthenticated.files.read("notes/雪.txt"),
):
    try:
        attempt()
    except AuthenticationException:
        continue
    sys.exit(f"a wrong token passed on line {attempt.__code__.co_firstlineno}")

print("done")
