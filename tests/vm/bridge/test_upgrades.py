"""Upgrades the agent and the bridge under a real guest, whose agent is PID 1."""

import subprocess

import pytest

from support.agent import ENVD
from support.code import Context
from support.connect import wait_until
from support.internet import ECHO_PORT
from support.mounts import host_mount
from support.vm import GUEST_TIMEOUT
from support.workload import CELL, Workload, assert_counts_up, reload

pytestmark = pytest.mark.timeout(900)

# One file on the mount and one outbound connection, both open from first to last.
WORKER = f"""
import os, socket, time
log, echo = open("/work/log", "ab", 0), socket.create_connection(("api.example.com", {ECHO_PORT}))
count = 0
while not os.path.exists("/tmp/enough"):
    line = b"%d\\n" % count
    echo.sendall(line)
    log.write(echo.recv(len(line), socket.MSG_WAITALL))
    count += 1
    time.sleep(0.05)
print(count)
"""


def test_commands_cgroups_egress_and_mounts_carry_over(
    vm_launcher, start_egress, mount_root, project, tmp_path
):
    flags = ["--state-dir", tmp_path / "state", "--mount-root", mount_root, "--ready-timeout", "5m"]
    bridge = start_egress(*flags, launcher=vm_launcher)
    bridge.api.timeout = bridge.anonymous.timeout = GUEST_TIMEOUT
    sandbox = bridge.create(timeout=900, metadata=host_mount(project))
    client, root = sandbox.client, sandbox.client.as_user("root")
    client.timeout = root.timeout = GUEST_TIMEOUT
    log = project / "log"

    def replace_both():
        size = log.stat().st_size
        assert bridge.api.post(f"/sandboxes/{sandbox.id}/upgrade", ENVD.read_bytes()).status == 200
        subprocess.run(reload(tmp_path / "state"), check=True)
        wait_until(lambda: log.stat().st_size > size + 10, 120, "the worker")

    worker = client.start(["python3", "-c", WORKER])
    tree = client.start("setsid sleep 777 & echo started; sleep 600", limits={"pids": 20})
    tree.read_until(lambda output: output.stdout)
    # As the code interpreter's SDKs ask: inside a tunnel to the code port.
    python = Context(sandbox.port(49999).with_token(sandbox.token), language="python")
    cell = python.start(CELL.format(stop="/tmp/stop")).until_printed("0")
    wait_until(log.exists, GUEST_TIMEOUT)
    with Workload(client, "/tmp", pause=0.2).running():
        for _ in range(3):
            replace_both()
    client.upload("/tmp/enough", b"")
    assert cell.wait().text == str(assert_counts_up(cell.stdout))
    done = worker.wait()
    assert assert_counts_up(log.read_text()) == int(done.stdout), done

    assert b"memfd:envd" in root.run("readlink /proc/1/exe").stdout
    assert client.run("cat /proc/1/environ").exit_code != 0
    client.send_signal(tree.pid, scope="SIGNAL_SCOPE_TREE")
    tree.wait()
    wait_until(lambda: client.run("pgrep -fx 'sleep 777'").exit_code == 1, GUEST_TIMEOUT)

    assert sandbox.post("pause").status == 204
    assert sandbox.post("resume").status == 201
    (project / "note").write_text("host")
    assert client.run("cat /work/note; getent hosts api.example.com >&2").stdout == b"host"
