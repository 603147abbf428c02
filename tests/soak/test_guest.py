"""Commands with cgroups, cut at random, in a real guest. It is emulated, so the count is small."""

import contextlib
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.calls import FRAMES, leave
from support.connect import RpcError, frame, rpc_path, start_request, wait_until
from support.vm import Vm

COMMANDS = 2000
WORKERS = 4
KINDS = [
    start_request(["true"]),
    start_request(["true"], pty={}),
    start_request(["true"], limits={"memoryBytes": 64 << 20, "pids": 8}),
    start_request(["sleep", "600"], timeoutMs=50),
    start_request("setsid sleep 0.5 >/dev/null 2>&1 &"),
    start_request(["no-such-program"]),
    start_request(["true"], cwd="/nowhere"),
]
CENSUS = """
echo descriptors $(ls /proc/1/fd | wc -l)
echo cgroups $(find /sys/fs/cgroup -type d | wc -l)
echo zombies $(ps -eo stat= | grep -c Z)
awk '/^(RssAnon|Threads)/ { print $1, $2 }' /proc/1/status
"""


def census(vm):
    return {name: int(count) for name, count in map(str.split, vm.sh(CENSUS).splitlines())}


def work(client, seed):
    rng = random.Random(seed)
    for request in rng.choices(KINDS, k=COMMANDS // WORKERS):
        if rng.random() < 0.25:
            body, sock = frame(request), client.dial()
            head = client.head("POST", rpc_path("Start"), FRAMES | {"Content-Length": len(body)})
            sock.sendall(head + body)
            if rng.random() < 0.5:
                sock.recv(1)
            leave(sock, abruptly=False)
        elif "cwd" in request["process"]:
            with pytest.raises(RpcError, match="does not exist"):
                client.stream("Start", request).wait()
        else:
            assert client.stream("Start", request).wait().end


@pytest.fixture
def vm(new_vm_launcher):
    """Not from `start_vm`, whose shared files would be on the soak's tmpfs and so not linkable."""
    with new_vm_launcher() as launcher, Vm(launcher, "envd.max-ended-time=2s") as guest:
        yield guest


@pytest.mark.timeout(3600)
def test_commands_in_a_guest(vm, seed, figure):
    before = census(vm)
    with ThreadPoolExecutor(WORKERS) as pool:
        list(pool.map(work, [vm.client] * WORKERS, [f"{seed} {n}" for n in range(WORKERS)]))

    def excess():
        most = before | {"RssAnon:": before["RssAnon:"] + 1024}
        return {name: count for name, count in census(vm).items() if count > most[name]}

    with contextlib.suppress(AssertionError):
        wait_until(lambda: not excess(), timeout=60)
    figure(f"{COMMANDS} commands, seed {seed}: before {before}, after {census(vm)}")
    wait_until(lambda: not excess())
