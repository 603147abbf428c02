"""Seccomp profiles, tried with harmless calls. tests/vm tries mount, vsock and 32-bit programs."""

import json
import sys

import pytest

ORDINARY = """
import multiprocessing, socket, subprocess, threading
thread = threading.Thread(target=print, args=["thread"]); thread.start(); thread.join()
left, right = socket.socketpair(); left.send(b"unix"); print(right.recv(4).decode())
with multiprocessing.Pool(2) as pool: print(sum(pool.map(abs, [-1, -2])))
print(subprocess.check_output("seq 3 | sort -r | head -1", shell=True, text=True), end="")
"""
OPEN_SOCKET = [sys.executable, "-c", "import socket; socket.socket()"]
NO_MKDIR = {
    "defaultAction": "SCMP_ACT_ALLOW",
    "syscalls": [
        {"names": ["mkdir", "mkdirat", "not_a_call"], "action": "SCMP_ACT_ERRNO", "errnoRet": 30},
        {"names": ["execve"], "action": "SCMP_ACT_KILL", "includes": {"arches": ["s390x"]}},
    ],
}


@pytest.mark.parametrize("profile", ["no-network", "restricted"])
def test_ordinary_work_runs_under_a_profile(client, profile):
    output = client.run([sys.executable, "-c", ORDINARY], seccompProfile=profile)
    assert output.stdout == b"thread\nunix\n3\n3\n", output.stderr
    status = client.run(["cat", "/proc/self/status"], seccompProfile=profile).stdout
    assert b"NoNewPrivs:\t1\n" in status


def test_each_profile_refuses_its_own_calls(client):
    assert b"PermissionError" in client.run(OPEN_SOCKET, seccompProfile="no-network").stderr
    assert client.run(OPEN_SOCKET, seccompProfile="restricted").exit_code == 0
    unshared = client.run(["unshare", "--user", "true"], seccompProfile="restricted")
    assert b"Operation not permitted" in unshared.stderr


def test_a_profile_from_a_file_adds_to_the_floor(start_agent, tmp_path):
    as_saved = "\ufeff" + json.dumps(NO_MKDIR, indent=1).replace("\n", "\r\n")
    (tmp_path / "no-mkdir.JSON").write_text(as_saved)
    flags = ("--seccomp-dir", tmp_path, "--default-seccomp-profile", "no-network")
    client = start_agent(*flags).client

    assert b"PermissionError" in client.run(OPEN_SOCKET).stderr
    assert b"PermissionError" in client.run(OPEN_SOCKET, seccompProfile="no-mkdir").stderr
    assert b"Read-only" in client.run(["mkdir", tmp_path / "d"], seccompProfile="no-mkdir").stderr
    assert client.run(["mkdir", tmp_path / "d"]).exit_code == 0


def test_a_confined_command_cannot_escape_through_the_agents_socket(agent):
    probe = ["curl", "-so/dev/null", "-w%{http_code}", "--unix-socket", agent.socket_path]
    probe.append("http://localhost/envs")
    assert agent.client.run(probe, seccompProfile="no-network").stdout == b"401"
    assert agent.client.run(probe).stdout == b"200"
