"""A sandbox's whole life, by E2B's Python SDK. Only the environment says where the bridge is."""

import os
import urllib.request
import uuid
from datetime import UTC, datetime

from e2b import (
    AuthenticationException,
    ConnectionConfig,
    NotFoundException,
    PtySize,
    Sandbox,
    SandboxQuery,
    SandboxState,
)
from packaging.version import Version

SERVE = "exec python3 -u -m http.server --bind 127.0.0.1 0"


def raises(kind, function, *arguments, **options):
    try:
        function(*arguments, **options)
    except kind:
        return True
    return False


def fetch(url, host=None):
    request = urllib.request.Request(url, headers={"Host": host} if host else {})
    with urllib.request.urlopen(request, timeout=60) as response:
        return response.read().decode()


def read_until(command, text):
    seen = ""
    for stdout, _, pty in command:
        seen += stdout or (pty or b"").decode()
        if text in seen:
            return seen
    raise AssertionError(f"{text!r} is not in {seen!r}")


def listed(**query):
    return [info.sandbox_id for info in Sandbox.list(SandboxQuery(**query)).next_items()]


label = {"run & id": f"{uuid.uuid4()} é=%20"}
sandbox = Sandbox.create(metadata=label, envs={"WHO": "world"}, network={"https_ports": [8443]})
assert sandbox.get_info().network["https_ports"] == [8443]
assert sandbox.is_running() and listed(metadata=label) == [sandbox.sandbox_id]
assert listed(metadata={"run & id": "another"}) == []

# The second line is written only once the first has been seen, so the callbacks are live.
lines = []
command = sandbox.commands.run("echo $WHO; read x; echo $x >&2", background=True, stdin=True)
command.wait(
    on_stdout=lambda text: sandbox.commands.send_stdin(command.pid, f"hello {text}"),
    on_stderr=lines.append,
)
assert "".join(lines) == "hello world\n", lines

terminal = sandbox.pty.create(PtySize(rows=24, cols=80))
sandbox.pty.resize(terminal.pid, PtySize(rows=33, cols=111))
sandbox.pty.send_stdin(terminal.pid, b"stty size\n")
read_until(terminal, "33 111")
terminal.kill()

site = sandbox.commands.run("pwd").stdout.strip() + "/site"
path = sandbox.files.write(f"{site}/page.txt", "served").path
assert [entry.name for entry in sandbox.files.list(site)] == ["page.txt"]
assert sandbox.files.read(path) == "served"
assert fetch(sandbox.download_url(path, use_signature_expiration=600)) == "served"

headers = sandbox.connection_config.sandbox_headers | {"X-Access-Token": "wrong"}
unauthenticated = Sandbox(
    sandbox_id=sandbox.sandbox_id,
    sandbox_domain=sandbox.sandbox_domain,
    envd_version=Version(sandbox.get_info().envd_version),
    envd_access_token="wrong",
    connection_config=ConnectionConfig(extra_sandbox_headers=headers),
)
assert raises(AuthenticationException, unauthenticated.commands.run, "true")
assert raises(AuthenticationException, unauthenticated.pty.create, PtySize(rows=24, cols=80))
assert raises(AuthenticationException, unauthenticated.files.list, site)
assert raises(AuthenticationException, unauthenticated.files.read, path)
assert raises(AuthenticationException, unauthenticated.files.write, path, "defaced")

server = sandbox.commands.run(SERVE, background=True, timeout=0)
port = int(read_until(server, "...").split(" port ")[1].split()[0])
assert fetch(os.environ["E2B_API_URL"] + "/site/page.txt", sandbox.get_host(port)) == "served"

sandbox.set_timeout(1000)
assert 900 < (sandbox.get_info().end_at - datetime.now(UTC)).total_seconds() <= 1000
assert sandbox.get_metrics()[-1].mem_total > 0

waiting = sandbox.commands.run("read x; echo got $x", background=True, stdin=True, timeout=0)
assert sandbox.pause() and not sandbox.is_running()
assert listed(metadata=label, state=[SandboxState.PAUSED]) == [sandbox.sandbox_id]
resumed = Sandbox.connect(sandbox.sandbox_id)
assert sandbox.is_running()
reattached = resumed.commands.connect(waiting.pid)
resumed.commands.send_stdin(waiting.pid, "through\n")
assert reattached.wait().stdout == "got through\n"

assert sandbox.kill() and not sandbox.is_running() and not sandbox.kill()
assert raises(NotFoundException, Sandbox.connect, sandbox.sandbox_id)
