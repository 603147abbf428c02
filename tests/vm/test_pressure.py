"""A small guest whose workload exhausts its resources, or tries to read the agent's memory."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support.connect import RpcError
from support.files import Watcher

MIB = 1 << 20
FILL_UP = """
import itertools, os, sys
for place in sys.argv[1:]:
    try:
        with open(place + "/full", "wb", 0) as file:
            while True:
                file.write(bytes(1 << 20))
    except OSError as error:
        print(error.strerror)
    try:
        for number in itertools.count():
            os.mknod(f"{place}/{number}")
    except OSError as error:
        print(error.strerror)
"""
MAKE_FILES = "import os\nfor number in range(2000): os.mknod(f'/tmp/watched/{number}')"

# A file lease blocks a new command inside exec, where it still shares the agent's memory.
SPY = """
import fcntl, glob, os, signal, sys
with open("slow", "w") as script:
    script.write("#!/bin/sh\\n")
os.chmod("slow", 0o755)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGIO])
fcntl.fcntl(os.open("slow", os.O_RDONLY), fcntl.F_SETLEASE, fcntl.F_WRLCK)
print("leased", flush=True)
signal.sigwait([signal.SIGIO])
for status in glob.glob("/proc/[0-9]*/status"):
    fields = dict(line.split(":", 1) for line in open(status))
    if fields["Name"].strip() == "envd" and int(fields["Uid"].split()[0]) == os.getuid():
        child = int(fields["Pid"])
print("found", flush=True)
sys.stdin.readline()
for name in ("mem", "environ"):
    try:
        open(f"/proc/{child}/{name}").close()
        print("opened", name)
    except PermissionError:
        print("refused", name)
os.kill(child, signal.SIGABRT)
sys.stdout.flush()
sys.stdin.readline()
"""


@pytest.mark.timeout(600)
def test_a_command_starts_after_every_filesystem_in_memory_is_full(start_vm):
    vm = start_vm(memoryMB=256)
    full = ["No space left on device"] * 4
    as_user = vm.client.as_user("user").start(["python3", "-c", FILL_UP, "/dev/shm", "/run/lock"])
    as_user.sock.settimeout(300)
    assert as_user.wait().stdout.decode().splitlines() == full
    assert vm.sh(["python3", "-c", FILL_UP, "/run", "/dev"]).splitlines() == full

    assert vm.sh(["python3", "-c", "print(len(bytearray(16 << 20)))"]) == f"{16 * MIB}\n"
    assert vm.client.post("/init", json={"envVars": {"SAVED": "still-there"}}).status == 204
    assert "still-there" in vm.sh("cat /run/envd/state")


@pytest.mark.timeout(600)
def test_watchers_that_nobody_polls_leave_a_small_guest_well(start_vm):
    vm = start_vm(memoryMB=256)
    assert vm.client.get("/capabilities").json()["limits"]["max-held-memory"] <= 32 * MIB
    vm.sh("mkdir /tmp/watched")
    watchers = [Watcher(vm.client, "/tmp/watched") for _ in range(100)]
    vm.sh(["python3", "-c", MAKE_FILES])
    with pytest.raises(RpcError, match="its events are lost"):
        for watcher in watchers:
            watcher.events()
    assert int(vm.sh("awk '/VmHWM/ {print $2}' /proc/1/status")) << 10 < 32 * MIB


def test_a_command_that_is_starting_gives_away_none_of_the_agents_memory(start_vm):
    vm = start_vm()
    vm.sh("echo 1 > /proc/sys/fs/suid_dumpable; prlimit --pid 1 --core=unlimited")
    user = vm.client.as_user("user")
    spy = user.start(["python3", "-c", SPY], stdin=True)
    spy.read_until(lambda output: b"leased" in output.stdout)
    with ThreadPoolExecutor(1) as background:
        starting = background.submit(user.run, ["./slow"])
        spy.read_until(lambda output: b"found" in output.stdout)
        # Making a directory for a user changes a thread's ids, which makes the memory dumpable.
        user.call("MakeDir", {"path": "made"})
        user.send_input(spy.pid, "\n")
        output = spy.read_until(lambda output: b"environ" in output.stdout)
        assert output.stdout.decode().splitlines()[2:] == ["refused mem", "refused environ"]
        assert starting.result().exit_code != 0
    assert vm.sh("ls /home/user").split() == ["made", "slow"]

    capabilities = user.run(
        "grep -E '^Cap(Prm|Eff|Amb)' /proc/self/status; stat -c %U /proc/$$/mem"
    )
    assert capabilities.stdout.decode().split()[1::2] == ["0" * 16] * 3
    assert capabilities.stdout.endswith(b"\nuser\n")
