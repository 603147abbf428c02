"""The client against a real guest: from the host over vsock, and from inside."""

import json
import random

import pytest

from support.connect import Client, wait_until


@pytest.fixture
def cli(vm, make_cli):
    return make_cli(vm.address, vm.token)


def test_doctor_inside_finds_nothing_missing(vm):
    found = json.loads(vm.sh("envd doctor --json"))
    assert {"vsock", "cgroups", "seccomp", "devpts", "users"} <= {f["check"] for f in found}
    assert [finding for finding in found if finding["status"] != "ok"] == []


def test_limits_reach_the_commands_cgroup(cli):
    script = "cd /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup); cat memory.max pids.max cpu.max"
    limits = ["--memory", "64M", "--pids", "20", "--cpus", "0.5"]
    memory, pids, quota, period = map(int, cli("exec", *limits, "sh", "-c", script).split())
    assert (memory, pids, quota / period) == (64 << 20, 20, 0.5)
    done = cli.run("exec", "-u", "user", "--memory", "8M", "tail", "/dev/zero")
    assert (done.returncode, b"ran out of memory" in done.stderr) == (137, True)


def test_push_serve_forward_and_pull(cli, tmp_path):
    data = random.Random(7).randbytes(1 << 20)
    (tmp_path / "site").mkdir()
    (tmp_path / "site/page").write_bytes(data)
    cli("push", "-u", "user", tmp_path / "site", "site")
    serve = ["busybox", "httpd", "-f", "-p", "127.0.0.1:8123"]
    pid = int(cli("exec", "-d", "-u", "user", "-w", "site", *serve))
    try:
        wait_until(lambda: pid in [port["pid"] for port in json.loads(cli("ports", "--json"))])
        local = cli.start("forward", "0:8123").stdout.readline().decode().split()[0]
        assert Client(local).get("/page").body == data
        cli("pull", "/home/user/site", tmp_path / "back")
        assert (tmp_path / "back/page").read_bytes() == data
    finally:
        cli("kill", "-9", pid)
        cli("rm", "-r", "/home/user/site")
