"""Limits, seccomp and the agent's protection from its workloads, against a real kernel."""

import subprocess
import time

import pytest

from support.connect import RpcError, wait_until

MIB = 1 << 20
ALLOCATE = ["python3", "-c", "bytes(1) * (256 << 20)"]
BOMB = """
import os, time
while True:
    try:
        os.fork() or os.setsid()
    except OSError:
        time.sleep(0.5)
"""

# Makes one system call (a number and three arguments) through int 0x80, and exits with its errno.
I386_PROGRAM = """
    .globl _start
_start:
    mov ${}, %eax; mov ${}, %ebx; mov ${}, %ecx; mov ${}, %edx; xor %esi, %esi; xor %edi, %edi
    int $0x80
    xor %ebx, %ebx; test %eax, %eax; jns done; sub %eax, %ebx
done:
    mov $1, %eax; int $0x80
    .data
tmpfs: .asciz "tmpfs"
target: .asciz "/mnt"
inet_stream: .long 2, 1, 0
"""


def command_cgroups(vm):
    """The cgroups of all commands but the one that lists them."""
    own = "$(sed 's|.*/||' /proc/self/cgroup)"
    return vm.sh(f"find /sys/fs/cgroup -mindepth 2 -type d ! -name {own}").split()


def count(vm, name):
    return int(vm.client.run(["pgrep", "-cx", name]).stdout)


def test_three_endings_can_be_told_apart(vm):
    def ending(command):
        end = vm.client.with_extensions().run(command, limits={"memoryBytes": 64 * MIB}).end
        return end["exitCode"], end.get("signal"), end.get("oomKilled", False)

    assert ending(ALLOCATE) == (-1, 9, True)
    assert ending("kill -9 $$") == (-1, 9, False)
    assert ending("exit 137") == (137, None, False)


def test_a_fork_bomb_is_contained_and_killed_whole(vm):
    vm.sh("cp /usr/bin/python3 /tmp/bomb")
    stream = vm.client.as_user("user").start(["/tmp/bomb", "-c", BOMB], limits={"pids": 64})
    wait_until(lambda: count(vm, "bomb") >= 64, 60)
    assert count(vm, "bomb") == 64

    vm.client.send_signal(stream.pid, scope="SIGNAL_SCOPE_TREE")
    assert stream.wait().end["status"] == "signal: killed"
    wait_until(lambda: count(vm, "bomb") == 0)
    wait_until(lambda: not any("limited-" in path for path in command_cgroups(vm)))


def test_a_busy_loop_gets_its_share_and_no_more(vm):
    client = vm.client.with_extensions()
    usage = client.run("while :; do :; done", limits={"cpuMillis": 250}, timeoutMs=3000).end[
        "usage"
    ]
    spent = int(usage["userMicros"]) + int(usage.get("systemMicros", 0))
    assert 0.05 < spent / int(usage["wallMicros"]) < 0.35


def test_the_tree_includes_what_was_orphaned_in_another_session(vm):
    vm.sh("cp /usr/bin/sleep /tmp/stray")
    stream = vm.client.start("(setsid /tmp/stray 300 &); sleep 300")
    wait_until(lambda: count(vm, "stray") == 1)
    vm.client.send_signal(stream.pid, "SIGTERM", scope="SIGNAL_SCOPE_TREE")
    stream.wait()
    wait_until(lambda: count(vm, "stray") == 0)


def test_a_cgroup_stays_for_a_background_child_and_goes_with_it(vm):
    cgroup, pid = vm.sh("sed 's|.*::||' /proc/self/cgroup; sleep 300 & echo $!").split()
    assert f"/sys/fs/cgroup{cgroup}" in command_cgroups(vm)
    vm.sh(f"kill {pid}")
    wait_until(lambda: f"/sys/fs/cgroup{cgroup}" not in command_cgroups(vm))


def test_the_tree_can_be_signalled_after_the_end_for_as_long_as_it_lives(vm):
    vm.sh("cp /usr/bin/sleep /tmp/survivor")
    pid = vm.client.run("setsid /tmp/survivor 300 &").pid
    wait_until(lambda: count(vm, "survivor") == 1)
    with pytest.raises(RpcError, match="^not_found"):  # SDKs learn from this that it has ended.
        vm.client.send_signal(pid)
    vm.client.send_signal(pid, "SIGTERM", scope="SIGNAL_SCOPE_TREE")
    wait_until(lambda: count(vm, "survivor") == 0)
    with pytest.raises(RpcError, match="^not_found"):
        vm.client.send_signal(pid, scope="SIGNAL_SCOPE_TREE")


def test_commands_get_their_branch_and_none_of_the_agents_shield(vm):
    def standing(pid, **fields):
        script = (
            f"cat /proc/{pid}/oom_score_adj; ps -o ni= -p {pid}; cut -d/ -f2 /proc/{pid}/cgroup"
        )
        output = vm.client.run(script, **fields)
        return (output.stdout + output.pty).decode().split()

    assert standing(1) == ["-1000", "-20", "envd"]
    assert standing("$$") == ["100", "0", "commands"]
    assert standing("$$", pty={}) == ["100", "0", "terminals"]
    assert standing("$$", tag="_system") == ["100", "0", "system"]


def test_a_limited_root_command_gets_no_free_pass_on_the_agents_socket(vm):
    assert vm.client.run(["envd", "exec", "--", "true"]).exit_code == 0
    confined = vm.client.run(["envd", "exec", "--", "true"], limits={"pids": 64})
    assert confined.exit_code == 125
    assert b"token" in confined.stderr.lower()


@pytest.mark.timeout(400)
def test_the_agent_answers_while_workloads_take_all_memory_and_cpu(start_vm):
    vm = start_vm(memoryMB=256)
    greedy = "while :; do dd if=/dev/zero of=/dev/null bs=150M; done"
    client = vm.client.as_user("user").with_extensions()
    streams = [client.start(command) for command in [greedy] * 2 + ["while :; do :; done"] * 2]

    def answers_promptly_until_memory_runs_out():
        began = time.monotonic()
        assert vm.client.get("/health").status == 204
        assert time.monotonic() - began < 20
        return "Killed process" in vm.console()

    wait_until(answers_promptly_until_memory_runs_out, 240)

    for stream in streams:
        client.send_signal(stream.pid, scope="SIGNAL_SCOPE_TREE")
    ends = [stream.wait().end for stream in streams]
    assert any(end.get("oomKilled") for end in ends)
    assert vm.sh("echo well") == "well\n"


@pytest.mark.parametrize(
    ("profile", "program"),
    [
        ("no-network", "import socket; socket.create_connection(('127.0.0.1', 49983))"),
        ("no-network", "import socket; socket.socket(socket.AF_VSOCK)"),
        ("restricted", "import socket; socket.socket(socket.AF_VSOCK)"),
        ("restricted", "import time; time.clock_settime(0, time.time())"),
    ],
)
def test_profiles_refuse_even_root(vm, profile, program):
    vm.sh(["python3", "-c", program])
    refused = vm.client.run(["python3", "-c", program], seccompProfile=profile)
    assert b"PermissionError" in refused.stderr


def test_restricted_refuses_mount(vm):
    mount = "mount -t tmpfs tmpfs /mnt && umount /mnt"
    vm.sh(mount)
    assert b"permission denied" in vm.client.run(mount, seccompProfile="restricted").stderr


@pytest.mark.parametrize(
    ("profile", "registers"),
    [
        pytest.param("no-network", (359, 2, 1, 0), id="socket"),
        pytest.param("no-network", (102, 1, "inet_stream", 0), id="socketcall"),
        pytest.param("restricted", (21, "tmpfs", "target", "tmpfs"), id="mount"),
    ],
)
def test_profiles_hold_for_32_bit_programs(vm, tmp_path, profile, registers):
    source = I386_PROGRAM.format(*registers)
    subprocess.run(
        ["as", "--32", "-o", "probe.o"], input=source, text=True, cwd=tmp_path, check=True
    )
    subprocess.run(["ld", "-m", "elf_i386", "-o", "probe", "probe.o"], cwd=tmp_path, check=True)
    vm.push(tmp_path / "probe", "/tmp/probe")
    vm.sh(["unshare", "--mount", "/tmp/probe"])
    assert vm.client.run(["/tmp/probe"], seccompProfile=profile).exit_code == 1  # EPERM
