"""Pausing to disk, with and without memory, and crashes in the middle of every verb."""

import contextlib
import json
import subprocess
from types import SimpleNamespace

import pytest

from support.bridge import Sandbox
from support.connect import wait_until
from support.vm import GUEST_TIMEOUT

pytestmark = pytest.mark.timeout(600)

LOOK = "cat note; cat /dev/shm/note 2>/dev/null; echo $WHO"


def create_with_notes(bridge, **fields):
    sandbox = bridge.create(envVars={"WHO": "me"}, **{"timeout": 900} | fields)
    assert sandbox.client.run("echo disk > note; echo memory > /dev/shm/note").exit_code == 0
    return sandbox


def notes(sandbox):
    return sandbox.client.run(LOOK).stdout.decode().split()


@pytest.fixture
def start(vm_launcher, start_bridge, tmp_path):
    def start(launcher=vm_launcher, **options):
        flags = ["--state-dir", tmp_path / "state", "--ready-timeout", "5m"]
        bridge = start_bridge(*flags, launcher=launcher, **options)
        bridge.api.timeout = GUEST_TIMEOUT
        return bridge

    return start


def test_a_paused_sandbox_needs_nothing_but_its_files(vm_launcher, start):
    bridge = start()
    sandbox = create_with_notes(bridge)
    for _ in range(2):
        assert sandbox.post("pause").status == 204
        assert vm_launcher.processes() == []
        # Simulate a host reboot: the bridge dies, and the pid files name an earlier boot.
        bridge.kill()
        vm_launcher.sh("sed -i 's/[^ ]*$/earlier-boot/' sandboxes/*/*.pid")
        sandbox = sandbox.on(bridge := start())
        assert sandbox.info()["state"] == "paused"
        assert sandbox.post("connect", timeout=900).status == 201
        assert notes(sandbox) == ["disk", "memory", "me"]


def test_without_memory_the_disk_boots_anew(vm_launcher, start):
    bridge = start()
    sandbox = create_with_notes(bridge)
    snapshot = sandbox.post("snapshots", memory=False).json()["snapshotID"]
    assert notes(sandbox) == ["disk", "memory", "me"]
    assert notes(bridge.create(snapshot)) == ["disk", "me"]

    sandbox.client.run("echo unsynced > note")
    assert sandbox.post("pause", memory=False).status == 204
    assert vm_launcher.sh(f"ls sandboxes/{sandbox.id}/paused") == ""
    assert sandbox.post("connect", timeout=900).status == 201
    assert notes(sandbox) == ["unsynced", "me"]

    sandbox.client.run("echo memory > /dev/shm/note")
    assert sandbox.post("pause").status == 204
    vm_launcher.sh(f"truncate -s 2000 sandboxes/{sandbox.id}/paused/state")
    failed = sandbox.post("connect", timeout=900)
    assert failed.status == 500 and "memory: false" in failed.json()["message"]
    assert sandbox.post("connect", timeout=900, memory=False).status == 201
    assert notes(sandbox) == ["unsynced", "me"]


def test_a_full_disk_fails_the_pause_and_the_sandbox_runs_on(qemu_launcher, make_template, start):
    small = 'mount -t tmpfs -o size=2G none "$ENVD_LAUNCHER_STATE"; exec "$@"'
    bridge = start(prefix=["unshare", "--mount", "sh", "-ec", small, "sh"])
    sandbox = create_with_notes(bridge)
    state = f"/proc/{bridge.process.pid}/root{qemu_launcher.state}"
    try:
        with sandbox.client.start("read x; echo $x", stdin=True) as waiting:
            pid = waiting.pid
            subprocess.run(["dd", "if=/dev/zero", f"of={state}/filler", "bs=1M"], check=False)
            subprocess.run(["truncate", "-s", "-20M", f"{state}/filler"], check=True)
            for action in ("pause", "snapshots"):
                refused = sandbox.post(action)
                assert refused.status == 507 and "space" in refused.json()["message"]
            sandbox.client.send_input(pid, "still here\n")
            assert waiting.wait().stdout == b"still here\n"
        subprocess.run(["rm", f"{state}/filler"], check=True)
        assert sandbox.post("pause").status == 204
        assert bridge.create(make_template(memoryMB=2048)).kill().status == 204
        assert "boots cold: saving the guest needs" in bridge.log()
    finally:
        assert sandbox.kill().status == 204


def kill_launcher_at(launcher, verb, moment, **request):
    """Kills the call as soon as the shell condition `moment` holds."""
    script = f"""cat > request; "$LAUNCHER" {verb} < request > /dev/null 2>&1 &
        cd sandboxes; until [ {moment} ] || ! kill -0 $! 2>/dev/null; do :; done
        kill -9 $! 2>/dev/null || true; wait; rm ../request"""
    launcher.sh(f"mkdir -p sandboxes; {script}", json.dumps(request))


def test_a_launcher_may_be_killed_while_it_makes_a_warm_image(vm_launcher, start):
    vm_launcher.sh("rm bases files")
    for moment in (
        "-e ../bases/*/disk",
        "-e a/console.log",
        "-e a/saving/ram",
        "-e ../bases/*/warm-*",
    ):
        request = {"sandboxID": "a", "templateID": "base", "rotatesToken": True}
        kill_launcher_at(vm_launcher, "create", moment, **request)
        vm_launcher.call("kill", sandboxID="a")
        assert vm_launcher.sandboxes() == vm_launcher.processes() == []
    assert notes(create_with_notes(start())) == ["disk", "memory", "me"]


def test_a_launcher_may_be_killed_while_it_saves_or_resumes(vm_launcher, start_vm):
    vm = start_vm(transport="tcp", memoryMB=192)
    vm.sh("echo memory > /run/saved")
    for verb, moment in [
        ("snapshot", "-e */saving/ram"),
        ("snapshot", "-e */saving/kernel"),
        ("pause", "-e */saving/ram"),
        ("pause", "-e */paused"),
        ("resume", "! -s */console.log -a -n \"$(find . -name '*.pid' -newer ../request)\""),
        ("resume", "! -e */paused"),
    ]:
        if verb == "resume":
            vm.pause()
        kill_launcher_at(vm_launcher, verb, moment, sandboxID=vm.id, snapshotID="half")
        if verb == "pause":
            vm.pause()  # As a bridge that recovers does.
            assert vm_launcher.processes() == []
        vm.resume()
        assert vm.sh("cat /run/saved") == "memory\n"
        assert len(vm_launcher.processes()) == 2, (verb, moment)  # The VMM and its console.
        vm_launcher.call("forget-snapshot", snapshotID="half")
    assert vm_launcher.sh("find . -name saving -o -name paused -o -name half") == ""


def test_the_bridge_may_be_killed_before_and_after_each_verb(vm_launcher, start, tmp_path):
    trap, program = tmp_path / "trap", tmp_path / "launcher"
    program.write_text(f"""#!/bin/sh
        spring() {{ [ "$(cat {trap})" != "$1" ] || {{ : > {trap}; kill -9 $PPID; }}; }}
        spring "before $1"; {vm_launcher.program} "$1"; status=$?
        spring "after $1"; exit $status""")
    program.chmod(0o755)
    trap.touch()
    launcher = SimpleNamespace(program=program, env=vm_launcher.env)
    sandbox = create_with_notes(bridge := start(launcher))
    kept = [sandbox.id]
    calls = {
        "create": lambda: bridge.try_create(),
        "snapshot": lambda: sandbox.post("fork"),
        "forget-snapshot": lambda: sandbox.post("fork"),
        "pause": lambda: sandbox.post("pause"),
        "resume": lambda: (sandbox.post("pause"), sandbox.post("connect", timeout=900)),
        "kill": lambda: bridge.create().kill(),
    }
    for verb, call in calls.items():
        for when in ("before", "after"):
            trap.write_text(f"{when} {verb}")
            with contextlib.suppress(OSError):
                call()
            assert bridge.process.wait(GUEST_TIMEOUT) == -9
            bridge.kill()
            sandbox = sandbox.on(bridge := start(launcher))
            assert sandbox.post("connect", timeout=900).status in (200, 201), (when, verb)
            assert notes(sandbox) == ["disk", "memory", "me"], (when, verb)
            for fork in set(bridge.ids()) - {sandbox.id}:
                Sandbox(bridge, sandbox.fields | {"sandboxID": fork}).kill()
            wait_until(lambda: vm_launcher.sandboxes() == kept, GUEST_TIMEOUT)
            wait_until(lambda: vm_launcher.snapshots() == [], GUEST_TIMEOUT)
            assert len(vm_launcher.processes()) == 2, (when, verb)
