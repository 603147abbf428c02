"""A real guest's egress, mounts, forks, pauses, HTTP/2 and upgrades leave nothing behind."""

import contextlib
import os
import random
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from support.agent import ENVD
from support.bridge import Sandbox
from support.connect import frame, rpc_path, start_request, wait_until
from support.http2 import Http2
from support.internet import ECHO_PORT, OTHER
from support.mounts import host_mount
from support.vm import GUEST_TIMEOUT
from support.workload import reload

ROUNDS = 20
NETWORK = {"allowOut": ["api.example.com"], "denyOut": ["0.0.0.0/0"]}
NETWORK["rules"] = {"api.example.com": [{"transform": {"headers": {"X-Key": "from-the-host"}}}]}

# Connections that finish, are reset with data unread, are refused, and are decrypted.
CONNECTIONS = f"""
import socket, ssl, struct, sys
for number in range(40):
    with socket.create_connection(("api.example.com", {ECHO_PORT})) as sock:
        sock.sendall(bytes(50_000))
        if number % 3 == 0:
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            continue
        sock.shutdown(socket.SHUT_WR)
        assert b"".join(iter(lambda: sock.recv(1 << 16), b"")) == bytes(50_000) + b"bye"
for number in range(10):
    try:
        socket.create_connection(("{OTHER}", {ECHO_PORT})).recv(1)
        sys.exit("a denied address was reached")
    except ConnectionError:
        pass
context = ssl.create_default_context()
for number in range(4):
    plain = socket.create_connection(("api.example.com", 443))
    with context.wrap_socket(plain, server_hostname="api.example.com") as sock:
        sock.sendall(b"GET / HTTP/1.1\\r\\nHost: api.example.com\\r\\n\\r\\n")
        assert number % 2 or sock.recv(5) == b"HTTP/"
"""
FILES = """set -e; mkdir /work/tree; cd /work/tree
for n in $(seq 50); do echo $n > $n; done
exec 3< 1; rm 1; mv 2 3; head -c 4M /dev/urandom > big; cp big /tmp/big; cmp big /tmp/big
test "$(cat <&3) $(cat 3)" = "1 2"; cd /; rm -r /work/tree /tmp/big
"""
GUEST_CENSUS = """
echo descriptors $(ls /proc/1/fd | wc -l)
echo processes $(ps -eo ppid= | grep -vcw 2)
echo cgroups $(find /sys/fs/cgroup -type d | wc -l)
echo mounts $(wc -l < /proc/mounts)
echo connections $(awk 'FNR > 1 && $4 != "0A" && $4 != "06"' /proc/net/tcp* | wc -l)
awk '/^RssAnon/ { print "heap_kib", $2 }' /proc/1/status
"""


def sh(sandbox, command):
    client = sandbox.client.as_user("root")
    client.timeout = GUEST_TIMEOUT
    output = client.run(command)
    assert output.exit_code == 0, output
    return output.stdout.decode()


def use_egress(sandbox, *_):
    sh(sandbox, ["python3", "-c", CONNECTIONS])


def use_mount(sandbox, *_):
    sh(sandbox, FILES)


def fork(sandbox, *_):
    forked = sandbox.post("fork", count=2)
    assert forked.status == 201, forked
    for each in forked.json():
        copy = Sandbox(sandbox.bridge, each["sandbox"])
        assert sh(copy, "cat /work/note; getent hosts api.example.com >&2") == "host"
        copy.kill()


def pause(sandbox, *_):
    assert sandbox.post("pause").status == 204
    assert sandbox.post("resume", timeout=7200).status == 201


def use_http2(sandbox, rng, _):
    """Leaves with downloads unread, some streams reset and the rest open."""
    with Http2(sandbox.client) as client:
        streams = [client.start("GET", "/files?path=/bin/bash") for _ in range(10)]
        for stream in streams:
            client.streams[stream].is_read = False
        for _ in range(30):
            kind = [("content-type", "application/connect+json")]
            streams.append(client.start("POST", rpc_path("Start"), kind, end=False))
            client.send_body(streams[-1], frame(start_request(["sleep", "0.2"])))
        for stream in rng.sample(streams, 15):
            client.cancel(stream)
        assert client.request("GET", "/files?path=/work/note").body == b"host"


def upgrade_agent(sandbox, *_):
    path = f"/sandboxes/{sandbox.id}/upgrade"
    assert sandbox.bridge.api.post(path, ENVD.read_bytes()).status == 200


def reload_bridge(_sandbox, _rng, state):
    subprocess.run(reload(state), check=True, stdout=subprocess.DEVNULL)


ACTIONS = [use_egress, use_mount, fork, pause, use_http2, upgrade_agent, reload_bridge]


def family(pid):
    children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children"))
    return [pid, *(member for child in children.split() for member in family(int(child)))]


def host_census(state, launcher):
    """Of the bridge and the launcher. A reloaded bridge is found by its flags: it has no parent."""
    bridges = subprocess.check_output(["pgrep", "-f", f"serve .*{state}"]).split()
    pids = {member for pid in bridges for member in family(int(pid))}
    return Counter(
        processes=len(pids),
        descriptors=sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in pids),
        launcher_processes=len(launcher.processes()),
        launcher_sandboxes=len(launcher.sandboxes()),
        launcher_snapshots=len(launcher.snapshots()),
    )


def guest_census(sandbox):
    lines = sh(sandbox, GUEST_CENSUS).splitlines()
    return Counter({name: int(count) for name, count in map(str.split, lines)})


def settled(census, most):
    """The census once it is within `most`, or after two minutes. Idle connections close in less."""

    def is_within():
        with contextlib.suppress(OSError):  # A process ended while it was counted.
            return census() <= most

    with contextlib.suppress(AssertionError):
        wait_until(is_within, timeout=120)
    return census()


@pytest.mark.timeout(7200)
def test_a_sandbox_in_use(vm_launcher, start_egress, mount_root, project, tmp_path, seed, figure):
    rng, state = random.Random(seed), tmp_path / "state"
    vm_launcher.sh("rm bases files")  # The shared ones are on another filesystem.
    flags = ["--state-dir", state, "--mount-root", mount_root, "--ready-timeout", "5m"]
    bridge = start_egress(*flags, launcher=vm_launcher)
    bridge.api.timeout = bridge.anonymous.timeout = GUEST_TIMEOUT
    (project / "note").write_text("host")
    reload_bridge(None, rng, state)  # The first process stays for good, to keep its pid.
    empty = host_census(state, vm_launcher)

    sandbox = bridge.create(timeout=7200, metadata=host_mount(project), network=NETWORK)
    for action in (use_egress, use_mount):  # The first use starts the workers.
        action(sandbox, rng, state)
    host, guest = host_census(state, vm_launcher), guest_census(sandbox)
    for _ in range(ROUNDS):
        for action in rng.sample(ACTIONS, len(ACTIONS)):
            action(sandbox, rng, state)
    for action in (use_egress, use_mount):
        action(sandbox, rng, state)

    guest_limit = guest + Counter(heap_kib=2048)
    guest_after = settled(lambda: guest_census(sandbox), guest_limit)
    host_after = settled(lambda: host_census(state, vm_launcher), host)
    sandbox.kill()
    at_end = settled(lambda: host_census(state, vm_launcher), empty)
    figure(f"{ROUNDS} rounds, seed {seed}")
    figure(f"guest: before {dict(guest)}, after {dict(guest_after)}")
    figure(f"host: before {dict(host)}, after {dict(host_after)}")
    figure(f"host with no sandbox: before {dict(empty)}, after {dict(at_end)}")
    assert not guest_after - guest_limit and not host_after - host and not at_end - empty
    assert list((state / "sandboxes").iterdir()) == list((state / "snapshots").iterdir()) == []
    assert (project / "note").exists() and not (project / "tree").exists()
