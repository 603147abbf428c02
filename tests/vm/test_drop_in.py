"""envd-e2b in the place of upstream's agent: no arguments, under systemd, beside a mock metadata
service. The calls are those of E2B's orchestrator (e2b-dev/infra, packages/orchestrator), in its
order and with its headers and codecs, as read from its source; the orchestrator itself never runs.
"""

import json
import secrets
import subprocess
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from http.client import HTTPException
from pathlib import Path

import pytest

from support import stock_initramfs
from support.agent import BIN_DIR
from support.connect import END_OF_STREAM, Client, frame, rpc_path, wait_until
from support.schema import message_class
from support.vm import is_serving, sha512
from tools import guest

pytestmark = pytest.mark.qemu

DROP_IN = BIN_DIR / "envd-e2b"
VERSION = "0.6.11"
GUEST_IP = "169.254.0.21"
CA = "-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n"

# Provides the network and metadata service as Firecracker would, and hides the launcher's flags on
# the kernel command line from the agent.
PLATFORM = f"""#!/bin/sh -e
mount --bind /dev/null /proc/cmdline
busybox ip address add 10.0.2.15/24 dev eth0
busybox ip link set eth0 up
for address in 169.254.169.254 {GUEST_IP}; do busybox ip address add $address/32 dev lo; done
exec python3 -I -S /opt/metadata.py /opt
"""
PLATFORM_UNIT = """[Unit]
DefaultDependencies=no
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/opt/platform
"""
# The settings that E2B's own unit gives the agent.
AGENT_UNIT = """[Unit]
DefaultDependencies=no
Requires=platform.service
After=platform.service
[Service]
ExecStart=/usr/bin/envd
Restart=always
Nice=-20
IOSchedulingClass=realtime
OOMScoreAdjust=-1000
Delegate=yes
"""
FORWARDED = f"""
import socket
sock = socket.create_connection(("{GUEST_IP}", 8000))
sock.sendall(b"GET / HTTP/1.0\\r\\n")
input("connected")
sock.sendall(b"\\r\\n")
print(sock.makefile().read(), end="")
"""


def metadata(sandbox, token):
    document = {"instanceID": sandbox, "envID": "template", "accessTokenHash": sha512(token or "")}
    return json.dumps(document | {"address": "http://169.254.169.254/logs"})


class Orchestrator:
    def __init__(self, vm):
        self.vm = vm
        self.client = Client(vm.address, headers={"User-Agent": "Go-http-client/1.1"})

    def with_token(self, token):
        return self.client.with_token(token)

    def init(self, token, **fields):
        """Calls /init as the orchestrator does: with no empty fields and no content type."""
        now = datetime.now(timezone(timedelta(hours=2))).isoformat()
        body = {"accessToken": token, "hyperloopIP": "192.0.2.1", "timestamp": now, **fields}
        body = json.dumps({name: value for name, value in body.items() if value})
        return self.with_token(token).post("/init", body)

    def adopt(self, token, **fields):
        answer = self.init(token, **fields)
        assert answer.status == 204, answer
        assert answer.headers["X-Envd-Version"] == VERSION
        self.client = self.with_token(token)

    def start(self, argv, user="root", headers=None, **fields):
        request = message_class("process.StartRequest")(
            process={"cmd": argv[0], "args": argv[1:]}, **fields
        )
        headers = {
            "Content-Type": "application/connect+proto",
            "Connect-Protocol-Version": "1",
            "Connect-Accept-Encoding": "gzip",
            "Host": "49983-build-00000000.localhost",
            **(headers or {}),
        }
        body = frame(request.SerializeToString())
        return self.client.as_user(user).open("POST", rpc_path("Start"), body, headers=headers)

    def finish(self, stream):
        stdout = stderr = b""
        with stream:
            while not (piece := stream.read_frame())[0] & END_OF_STREAM:
                event = message_class("process.StartResponse").FromString(piece[1]).event
                stdout, stderr = stdout + event.data.stdout, stderr + event.data.stderr
        assert json.loads(piece[1]) == {}
        assert (event.end.exited, event.end.exit_code) == (True, 0), stderr
        return stdout.decode()

    def build_step(self, command, user="root"):
        return self.finish(self.start(["/bin/bash", "-l", "-c", command], user))

    def system_shell(self, command):
        timeout = {"Connect-Timeout-Ms": "60000"}
        return self.finish(self.start(["/bin/sh", "-c", command], headers=timeout, tag="_system"))

    def copy(self, content, path):
        part = b'Content-Disposition: form-data; name="file"; filename="envd"\r\n\r\n'
        boundary = secrets.token_hex(30).encode()
        body = iter([b"--%b\r\n%b" % (boundary, part), content, b"\r\n--%b--\r\n" % boundary])
        headers = {"Content-Type": f"multipart/form-data; boundary={boundary.decode()}"}
        query = {"path": path, "username": "root"}
        assert self.client.post("/files", body, headers=headers, query=query).status == 200

    def restart_agent(self, command, **fields):
        def pid():
            return self.system_shell("systemctl show --value -p MainPID envd")

        def replaced():
            try:
                return is_serving(self.vm.address) and pid() not in (before, "0\n")
            except (OSError, EOFError, HTTPException):
                return False

        before = pid()
        with suppress(OSError, EOFError, HTTPException):
            self.start(["/bin/bash", "-l", "-c", command], **fields).rest()
        wait_until(replaced, 60, "the new agent")


@pytest.fixture(scope="module")
def binary(tmp_path_factory):
    stripped = tmp_path_factory.mktemp("drop-in") / "envd"
    subprocess.run(["strip", "-o", stripped, DROP_IN], check=True)
    return stripped


@pytest.fixture(scope="module")
def template(binary):
    work = binary.parent
    subprocess.run(
        ["cp", "--sparse=always", guest.root_disk("services"), work / "disk"], check=True
    )
    files = {
        "/opt/metadata.py": (Path(__file__).parent / "mocks/metadata.py").read_text(),
        "/opt/metadata.json": metadata("build", None),
        "/opt/platform": PLATFORM,
        "/etc/systemd/system/platform.service": PLATFORM_UNIT,
        "/etc/systemd/system/envd.service": AGENT_UNIT,
    }
    script = "write envd /usr/bin/envd\n"
    for number, (path, text) in enumerate(files.items()):
        (work / str(number)).write_text(text)
        (work / str(number)).chmod(0o755)
        script += f"write {number} {path}\n"
    debugfs = ["/sbin/debugfs", "-w", "-f", "-", "disk"]
    subprocess.run(debugfs, input=script, text=True, cwd=work, check=True, capture_output=True)
    initrd = stock_initramfs.write(work / "initrd")
    return {"disk": work / "disk", "initrd": initrd, "initArgs": [], "transport": "tcp"}


@pytest.fixture
def e2b(start_vm, template):
    boot = ["disk_init=/lib/systemd/systemd", "systemd.unit=envd.service"]
    return Orchestrator(start_vm(*boot, token=None, **template))


def build_template(e2b, binary):
    assert e2b.init("not-in-the-metadata").status == 401
    e2b.adopt(None, lifecycleID="build", defaultUser="user")
    assert e2b.build_step("envd -version") == VERSION + "\n"
    name, nice, oom = e2b.build_step("id -un; nice; cat /proc/self/oom_score_adj", "user").split()
    assert (name, nice, int(oom) >= 0) == ("user", "0", True)

    e2b.copy(binary.read_bytes(), "/tmp/envd_updated")
    e2b.build_step("chmod +x /tmp/envd_updated; mv -f /tmp/envd_updated /usr/bin/envd")
    for restart in ("systemctl restart envd", 'kill -TERM "$(pidof envd)"'):
        e2b.restart_agent(restart)
        e2b.adopt(None, lifecycleID="build")

    # The start command outlives its stream, and is in every sandbox made from the template.
    serve = "mkdir ~/site; echo hello > ~/site/index.html; busybox httpd -f -p [::1]:8000 -h ~/site"
    with e2b.start(["/bin/bash", "-l", "-c", serve], "user") as stream:
        stream.read_frame()
    e2b.build_step("until busybox wget -q -O- http://[::1]:8000; do sleep 0.1; done; sync")


def pause(e2b, sandbox, token):
    """Leaves the metadata as the orchestrator will have set it for the resume."""
    query = {"maxWaitMs": 20_000, "mode": "hierarchy", "maxCgroups": 512}
    report = e2b.client.post("/freeze", query=query).json()
    assert (report["frozen"], report["failed"]) == (report["requested"], 0)
    assert e2b.client.post("/collapse").json()["regions"] > 0
    e2b.system_shell("rc=0; timeout -s KILL 20.000 sh -c sync >/dev/null 2>&1 || rc=$?; exit $rc")
    e2b.copy(metadata(sandbox, token).encode(), "/opt/metadata.json")
    # The mock stands for the hypervisor, which no freeze stops.
    e2b.system_shell("echo 0 > /sys/fs/cgroup/system.slice/platform.service/cgroup.freeze")
    e2b.vm.pause()
    e2b.vm.resume()
    e2b.client.address = e2b.vm.address


def assert_is_sandbox(e2b, sandbox):
    def identity():
        return e2b.build_step("echo $E2B_SANDBOX $E2B_TEMPLATE_ID $E2B_SANDBOX_ID")

    wait_until(lambda: identity() == f"true template {sandbox}\n")
    wait_until(lambda: e2b.build_step("cat /run/e2b/.E2B_SANDBOX_ID", "user") == sandbox)
    assert e2b.with_token(None).get("/health").status == 204
    assert e2b.with_token(None).get("/metrics").status == 401
    assert e2b.client.get("/metrics").json()["cpu_count"] == 1


@pytest.mark.timeout(400)
def test_template_build_boot_pause_and_resume(e2b, binary):
    build_template(e2b, binary)
    pause(e2b, "first", "token-1")

    assert e2b.init(None).status == 401
    for _ in range(2):  # The orchestrator retries an /init that takes over 50 ms.
        e2b.adopt(
            "token-1", envVars={"KEY": "secret-value"}, caBundle=CA.format(1), lifecycleID="1"
        )
    assert_is_sandbox(e2b, "first")
    assert e2b.build_step("echo $KEY $E2B_EVENTS_ADDRESS") == "secret-value http://192.0.2.1\n"
    fetch = f"busybox wget -q -O- http://{GUEST_IP}:8000"
    assert e2b.build_step(f"until {fetch}; do sleep 0.1; done") == "hello\n"

    # The calls of a failed pause and its undo. A disk-only pause also freezes the filesystem.
    for path in ("/freeze", "/fsfreeze", "/fsthaw", "/unfreeze"):
        assert e2b.client.post(path).status == 204
    assert e2b.client.post("/upgrade").status == 501

    # Our own upgrade works here too, and a forwarded connection goes on across it.
    owner = e2b.with_token("token-1")
    with owner.start(["python3", "-c", FORWARDED], stdin=True) as forwarded:
        pid = forwarded.read_until(lambda output: b"connected" in output.stdout).pid
        assert owner.post("/upgrade/binary", DROP_IN.read_bytes()).status == 200
        owner.send_input(pid, "\n")
        assert forwarded.wait().stdout.endswith(b"hello\n"), forwarded.output

    # A sandbox made from this one's snapshot knows nothing of its token.
    pause(e2b, "second", "token-2")
    e2b.adopt("token-2", caBundle=CA.format(2), lifecycleID="2")
    assert_is_sandbox(e2b, "second")
    assert e2b.with_token("token-1").get("/envs").status == 401
    assert e2b.init("token-1").status == 401
    assert e2b.build_step("cat /etc/ssl/certs/ca-certificates.crt") == CA.format(2)

    # A crash while frozen loses neither the token nor the means to thaw.
    assert e2b.client.post("/freeze").status == 204
    e2b.restart_agent('kill -KILL "$(pidof envd)"', tag="_system")
    assert e2b.with_token(None).get("/envs").status == 401
    assert e2b.client.get("/envs").json()["KEY"] == "secret-value"
    e2b.adopt("token-2", lifecycleID="2")
    assert e2b.build_step(f"until {fetch}; do sleep 0.1; done") == "hello\n"

    logs = e2b.build_step("cat /opt/logs")
    entries = [json.loads(line) for line in logs.splitlines()]
    assert {entry["instanceID"] for entry in entries} == {"build", "first", "second"}
    assert {(entry["envID"], entry["logger"]) for entry in entries} == {("template", "envd")}
    assert not any(secret in logs for secret in ("token-1", "token-2", "secret-value"))

    # With the service out of reach, the agent tries to mend the route, and takes no new token.
    e2b.copy(b'#!/bin/sh\necho "$@" >> /run/iptables', "/usr/sbin/iptables")
    e2b.build_step("chmod +x /usr/sbin/iptables; rm /opt/metadata.json")
    assert e2b.init("token-3").status == 401
    rule = "-t nat -I OUTPUT 1 -d 169.254.169.254 -p tcp --dport 80 -j RETURN"
    assert rule in e2b.build_step("cat /run/iptables")


def test_either_agent_can_follow_the_other_in_one_guest(e2b):
    e2b.adopt(None, lifecycleID="swap")
    e2b.copy((Path(__file__).parent / "mocks/upstream_cgroups.py").read_bytes(), "/opt/upstream.py")
    upstream = "python3 -I -S /opt/upstream.py"

    def frozen(cgroup):
        return e2b.system_shell(f"cat /sys/fs/cgroup/{cgroup}/cgroup.freeze") == "1\n"

    # What an older release of this agent leaves behind.
    e2b.system_shell(
        "cd /sys/fs/cgroup; mkdir -p user/cmd-1-1 ptys; "
        "echo +memory +pids | tee user/cgroup.subtree_control ptys/cgroup.subtree_control"
    )
    e2b.restart_agent("systemctl restart envd")
    e2b.build_step("sleep 600 >/dev/null 2>&1 &")

    for cgroup in ("user", "ptys", "socats"):
        command = "cat /proc/self/cgroup; sleep 600 >/dev/null 2>&1 &"
        assert e2b.system_shell(f"{upstream} run {cgroup} '{command}'") == f"0::/{cgroup}\n"

    # Upstream's commands keep running, and it leaves them frozen, as it does across a pause.
    e2b.system_shell(f"{upstream} freeze 1")
    e2b.restart_agent("systemctl restart envd", tag="_system")
    e2b.adopt(None, lifecycleID="back")
    wait_until(lambda: not frozen("user") and not frozen("ptys"))
    limit = ["sh", "-c", "cat /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)/pids.max"]
    for fields in ({}, {"pty": {}}):
        output = e2b.client.run(limit, limits={"pids": 64, "memoryBytes": 1 << 26}, **fields)
        assert (output.stdout + output.pty).strip() == b"64"
    report = e2b.client.post("/freeze", query={"maxWaitMs": 20_000}).json()
    assert (report["frozen"], frozen("user")) == (4, True)
    assert e2b.client.post("/unfreeze").status == 204
    assert e2b.system_shell(f"{upstream} run user 'cat /proc/self/cgroup'") == "0::/user\n"
