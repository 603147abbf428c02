"""Unmodified programs in real guests reach an internet of the test's own."""

import io
import json
import mmap
import secrets
import tarfile
from pathlib import Path

import pytest

from support import registries
from support.bridge import Sandbox
from support.connect import wait_until
from support.internet import API, ECHO_PORT, OTHER
from support.mock_servers import refuse_upload
from support.sdks import python_with, run_tool, sdk_environment
from support.vm import GUEST_TIMEOUT
from tools import install

SCRIPTS = Path(__file__).parents[1] / "sdks"
RULES = {"api.example.com": [{"transform": {"headers": {"X-Key": "from-the-host"}}}]}
CLOSED = {"allowOut": ["api.example.com"], "denyOut": ["0.0.0.0/0"], "rules": RULES}

SOCKETS = f"""
import errno, os, socket, subprocess, threading

def error_of(call):
    try:
        call()
    except OSError as error:
        return errno.errorcode[error.errno]

def echo(host, port, data=b"ping"):
    with socket.create_connection((host, port)) as sock:
        threading.Thread(target=lambda: (sock.sendall(data), sock.shutdown(socket.SHUT_WR))).start()
        return b"".join(iter(lambda: sock.recv(1 << 16), b""))

data = os.urandom(12 << 20)
assert echo("api.example.com", {ECHO_PORT}, data) == data + b"bye"
assert echo("::ffff:{API}", {ECHO_PORT}) == b"pingbye"
refused = socket.create_connection
assert error_of(lambda: refused(("{OTHER}", {ECHO_PORT})).recv(1)) == "ECONNRESET"
udp = socket.socket(type=socket.SOCK_DGRAM)
assert error_of(lambda: udp.sendto(b"quic", ("{API}", 443))) == "ENETUNREACH"
assert error_of(lambda: refused(("2001:db8::1", 443))) in ("ENETUNREACH", "EADDRNOTAVAIL")

with socket.create_connection(("{API}", 7009)) as sock:
    assert error_of(lambda: sock.sendall(bytes(64 << 20))) in ("ECONNRESET", "EPIPE")
    assert sock.recv(100) == b"too large"

# Any resolver's address will do, and port 53 stays free for one of the guest's own.
socket.socket(type=socket.SOCK_DGRAM).bind(("0.0.0.0", 53))
assert b"{API}" in subprocess.check_output("busybox nslookup api.example.com 203.0.113.1".split())

# A server takes nothing that was meant for outside, and is reached at each local address.
outbound = socket.create_connection(("{API}", {ECHO_PORT}))
with outbound, socket.create_server(("", {ECHO_PORT})) as server:
    assert echo("{API}", {ECHO_PORT}) == b"pingbye"
    subprocess.run("busybox ip address add 172.17.0.1/32 dev lo".split(), check=True)
    for address in ("127.0.0.1", "192.0.0.2", "172.17.0.1"):
        with socket.create_connection((address, {ECHO_PORT})):
            assert server.accept()[0].getsockname()[0] == address
"""


@pytest.fixture
def e2b_python():
    return python_with("e2b")


@pytest.fixture
def cube_python():
    return python_with("cubesandbox")


@pytest.fixture
def installers():
    """A tar archive of npm and uv, for the guest."""
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        archive.add(install.npm("npm", "10.9.11").parent / "npm", "npm")
        archive.add(python_with("uv").parent / "uv", "uv")
    return data.getvalue()


def sh(sandbox, command, user="user"):
    stream = sandbox.client.as_user(user).start(command)
    stream.sock.settimeout(GUEST_TIMEOUT)
    output = stream.wait()
    assert output.exit_code == 0, f"{command}: {output.end}\n{output.stderr.decode()}"
    return output.stdout.decode()


def machine_holds(directory, text):
    """Whether a paused guest's memory, or what it has written to its disk, has this text."""
    for path in (directory / "paused/ram", directory / "overlay"):
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            if data.find(text.encode()) >= 0:
                return True
    return False


@pytest.mark.qemu
@pytest.mark.timeout(900)
def test_a_coding_agents_tools_work_and_never_see_the_secret(
    e2b_python, installers, vm_launcher, internet, start_egress
):
    root, secret = internet.web.root, secrets.token_hex(16)
    files = "https://api.example.com/files"
    registries.add_wheel(root)
    registries.add_npm_package(root, f"{files}/npm")
    registries.add_git_repository(root)
    registries.add_apt_archive(root)
    bridge = start_egress(launcher=vm_launcher)
    environment = sdk_environment(bridge.url, bridge.api_key)
    made = run_tool(e2b_python, SCRIPTS / "e2b_network.py", secret, env=environment).strip()
    sandbox = Sandbox(bridge, bridge.api.get(f"/sandboxes/{made}").json())
    sent = sandbox.client.as_user("root").post("/archive", installers, query={"path": "/opt"})
    assert sent.status == 200, sent

    page, python = "https://api.example.com/", "python3 -c"
    quietly = "--no-audit --no-fund --no-update-notifier --silent"
    for command, said in [
        (f"curl -sS {page}", "hello"),
        (f"{python} \"import urllib.request as u; print(u.urlopen('{page}').read())\"", "b'hello'"),
        (f"git clone -q {files}/greeting.git && cat greeting/greeting", "from git"),
        (f"pip install -q -t p -i {files}/pypi greeting && python3 p/greeting.py", "from pypi"),
        (
            f"/opt/uv pip install -q -t u -i {files}/pypi greeting; python3 u/greeting.py",
            "from pypi",
        ),
        (
            f"node /opt/npm/bin/npm-cli.js install {quietly} --registry {files}/npm greeting"
            " && node node_modules/greeting",
            "from npm",
        ),
    ]:
        internet.web.requests.clear()
        assert sh(sandbox, command).strip() == said
        assert {one.headers["Authorization"] for one in internet.web.requests} == {
            f"Bearer {secret}"
        }
    for source in (f"{files}/apt", "http://other.example.com/files/apt"):
        sh(sandbox, f"echo 'deb [trusted=yes] {source} ./' >> /tmp/sources.list")
    sh(sandbox, "rm -f /etc/apt/sources.list.d/*; cp /tmp/sources.list /etc/apt", "root")
    updated = sh(sandbox, "apt-get update --error-on=any && apt-cache madison greeting", "root")
    assert updated.count("greeting |") == 2

    sh(sandbox, f"curl -sSi {page}reflect > reflected; env > variables; sync")
    assert "[redacted]" in sh(sandbox, "cat reflected")
    assert sandbox.post("pause").status == 204
    saved = vm_launcher.directory(sandbox.id)
    assert machine_holds(saved, "X-Seen: [redacted]") and machine_holds(saved, sandbox.token)
    assert not machine_holds(saved, secret)
    assert secret not in bridge.log()


@pytest.mark.timeout(600)
def test_cubesandboxs_header_example(cube_python, vm_launcher, internet, start_egress):
    bridge = start_egress("--dialect=cubesandbox", launcher=vm_launcher)
    environment = sdk_environment(bridge.url, bridge.api_key, CUBE_TEMPLATE_ID="base")
    assert run_tool(cube_python, SCRIPTS / "cube_network.py", env=environment) == "done\n"
    assert [request.headers["X-Header"] for request in internet.web.requests] == ["Content"]


@pytest.mark.timeout(600)
def test_sockets_in_a_registered_guest(vm_launcher, internet, start_vm, egress):
    vm = start_vm()
    vm.sh("rm /etc/ssl/certs/ca-certificates.crt; ln -sf /run/nowhere /etc/resolv.conf")
    sandbox = egress.register(vm, network=CLOSED | {"rules": {}})
    internet.serve(7009, refuse_upload)
    internet.serve(7010, lambda _: internet.web.may_finish.wait(GUEST_TIMEOUT))
    # The bridge drops a connection that the guest has closed, even if the server never closes it.
    vm.sh("echo 1 > /proc/sys/net/ipv4/tcp_fin_timeout")
    vm.sh(["bash", "-c", ": > /dev/tcp/api.example.com/7010"])
    vm.sh(["python3", "-c", SOCKETS])
    # A guest with no CA roots gets the host's, which verify the server's own certificate here.
    assert vm.sh("curl -sS https://api.example.com/") == "hello"
    assert {port["address"] for port in vm.client.get("/ports").json()} == {"127.0.0.1"}
    findings = {finding["check"]: finding for finding in json.loads(vm.sh("envd doctor --json"))}
    assert "through the host" in findings["egress"]["detail"]
    assert sandbox.client.post("/egress/announcements").status == 404

    assert (API, 7010) in internet.connections
    wait_until(lambda: egress.metric("egress_connections") == 0, GUEST_TIMEOUT / 2)
    internet.web.may_finish.set()

    assert egress.put(sandbox.id, vm.address, accessToken="another-token").status == 200
    assert sh(
        egress.register(vm, sandbox.id, accessToken="another-token"), "curl -sS api.example.com"
    )


@pytest.mark.timeout(900)
@pytest.mark.parametrize("template", ["base-vsock", "base-tcp"])
def test_egress_recovers_by_itself(template, vm_launcher, internet, start_egress, tmp_path):
    def check(sandbox):
        internet.web.requests.clear()
        assert sh(sandbox, "curl -sS https://api.example.com/") == "hello"
        assert internet.web.last.headers["X-Key"] == "from-the-host"
        assert sh(sandbox, f"curl -s {OTHER} || echo refused") == "refused\n"

    bridge = start_egress("--state-dir", tmp_path, launcher=vm_launcher)
    check(sandbox := bridge.create(template, network=CLOSED, timeout=900))
    reader = sandbox.client.start("curl -sN https://api.example.com/stream")
    wait_until(lambda: internet.web.last.target == "/stream", GUEST_TIMEOUT)
    assert sandbox.post("pause").status == 204
    reader.close()
    assert sandbox.post("resume").status == 201
    check(sandbox)
    # The pause cut curl's connection, so curl must notice and exit.
    wait_until(lambda: sh(sandbox, "pgrep -x curl || true") == "", GUEST_TIMEOUT)

    if template == "base-tcp":
        [fork] = sandbox.post("fork").json()
        check(Sandbox(bridge, fork["sandbox"]))
        check(sandbox)
    bridge.kill()
    check(sandbox.on(start_egress("--state-dir", tmp_path, launcher=vm_launcher)))
