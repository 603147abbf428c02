"""The qemu launcher against real guests."""

import json
import os
import signal
import subprocess

import pytest

from support.agent import clean_environment
from support.connect import wait_until
from support.launcher import LauncherError
from support.processes import processes_in, state_of
from support.vm import GUEST_TIMEOUT

pytestmark = pytest.mark.qemu


def test_a_stream_survives_a_pause_and_kill_leaves_nothing(start_vm, qemu_launcher):
    vm = start_vm()
    with vm.client.start("cat", stdin=True) as cat, vm.client.dial() as waiting:
        pid = cat.pid
        vm.pause()
        waiting.sendall(vm.client.head("GET", "/health"))
        vm.resume()
        assert waiting.recv(12) == b"HTTP/1.1 204"
        vm.client.send_input(pid, "awake")
        cat.read_until(lambda output: output.stdout == b"awake")

    with pytest.raises(LauncherError, match="501: .*vsock"):
        vm.snapshot()
    vm.pause()
    vm.close()
    assert processes_in(qemu_launcher.state) == []
    assert qemu_launcher.sandboxes() == qemu_launcher.snapshots() == []


def wait_for_exit(launcher, sandbox_id):
    wait_until(lambda: launcher.status(sandbox_id)["state"] == "exited", GUEST_TIMEOUT)
    return launcher.status(sandbox_id)


@pytest.mark.parametrize("paused", [False, True])
@pytest.mark.parametrize(
    ("daemon", "reason"), [("qemu", "qemu has exited"), ("envd-vsock", "vsock device has died")]
)
def test_a_guest_that_lost_a_process_has_exited(qemu_launcher, daemon, reason, paused):
    qemu_launcher.call("create", sandboxID="gone", templateID="base-vsock")
    if paused:
        qemu_launcher.call("pause", sandboxID="gone")
    assert qemu_launcher.status("gone") == {"state": "paused" if paused else "running"}
    os.kill(qemu_launcher.pid("gone", daemon), signal.SIGKILL)
    assert reason in wait_for_exit(qemu_launcher, "gone")["reason"]
    with pytest.raises(LauncherError, match=f"404: .*{reason}"):
        qemu_launcher.call("resume", sandboxID="gone")


def test_a_flooded_console_stays_small_and_shows_the_panic(start_vm, qemu_launcher):
    vm = start_vm(consoleLog=False)
    vm.sh("seq 20000 > /dev/console")
    assert 32 << 10 <= (vm.directory / "console.log").stat().st_size <= 64 << 10
    with vm.client.start("echo c > /proc/sysrq-trigger"):
        status = wait_for_exit(qemu_launcher, vm.id)
    assert status["reason"].startswith("qemu has exited")
    assert "Kernel panic - not syncing: sysrq" in status["console"]
    wait_until(lambda: processes_in(qemu_launcher.state) == [], what="its memory to be free")


def test_a_template_may_keep_the_serial_port_for_itself(start_vm):
    own = ["-serial", "file:own.log"]
    vm = start_vm(consoleLog=False, qemuArgs=own)
    wait_until(lambda: "listening" in (vm.directory / "own.log").read_text())


def test_a_snapshot_outlives_its_source_and_its_copies_outlive_it(start_vm, qemu_launcher):
    source = start_vm(transport="tcp")
    source.sh("echo disk > /saved; sync; echo memory > /run/saved")
    sleeper = source.client.start(["sleep", "300"]).pid
    snapshot = source.snapshot()
    source.sh("echo later > /saved; sync")
    source.pause()
    with pytest.raises(LauncherError, match="409: .*paused"):
        source.snapshot()
    source.close()

    first, second = (start_vm(snapshot=snapshot, token=source.token) for _ in range(2))
    for _ in range(2):
        qemu_launcher.call("forget-snapshot", snapshotID=snapshot)
    first.sh("echo mine > /saved; sync")
    look = f"echo 3 > /proc/sys/vm/drop_caches; cat /saved /run/saved /proc/{sleeper}/comm"
    assert first.sh(look) == "mine\nmemory\nsleep\n"
    assert second.sh(look) == "disk\nmemory\nsleep\n"
    with pytest.raises(LauncherError, match="404: template"):
        start_vm(snapshot=snapshot)


def test_memory_goes_through_a_socket_and_a_damaged_file_is_refused(start_vm, qemu_launcher):
    """New releases of QEMU refuse a plain file as `fd:`, and some earlier ones warn about it."""
    source = start_vm(transport="tcp", memoryMB=256)
    snapshot = source.snapshot()
    copy = start_vm(snapshot=snapshot, token=source.token)
    for vm in (source, copy):
        assert "fd:" not in (vm.directory / "qemu.log").read_text()

    for file, reason in [("state", "qemu has exited"), ("ram", "cut short")]:
        os.truncate(qemu_launcher.state / "snapshots" / snapshot / file, 8192)
        error = qemu_launcher.refusal("create", sandboxID="damaged", snapshotID=snapshot)
        assert (error.code, reason in error.message) == (500, True), error
        assert "damaged" not in qemu_launcher.sandboxes()


def test_a_guest_with_the_operators_devices_pauses_in_place_and_saves_one_stream(start_vm):
    source = start_vm(transport="tcp", memoryMB=256, qemuArgs=["-device", "virtio-balloon-device"])
    source.sh("echo memory > /run/saved")
    source.pause()
    assert state_of(source.launcher.pid(source.id, "qemu")) == "T"
    source.resume()
    copy = start_vm(snapshot=source.snapshot(), token=source.token)
    assert copy.sh("cat /run/saved") == "memory\n"
    assert not list(source.launcher.state.glob("snapshots/*/ram"))


def test_a_vsock_guest_pauses_and_is_saved_without_its_memory(start_vm, qemu_launcher):
    vm = start_vm()
    vm.sh("echo disk > /saved; touch /run/lost; sync")
    qemu_launcher.call("snapshot", sandboxID=vm.id, snapshotID="disk", memory=False)
    qemu_launcher.call("pause", sandboxID=vm.id, memory=False)
    assert qemu_launcher.processes() == []
    subprocess.run(["qemu-img", "check", vm.directory / "overlay"], check=True)
    vm.resume()
    vm.wait_until_serving()
    assert vm.client.post("/init", json={"accessToken": vm.token}).status == 204
    for booted in (vm, start_vm(snapshot="disk")):
        assert booted.sh("cat /saved; test ! -e /run/lost") == "disk\n"


def test_resume_mends_a_snapshot_that_was_cut_short(start_vm, qemu_launcher, tmp_path):
    vm = start_vm(transport="tcp", memoryMB=256)
    # The launcher dies as it begins to copy the disk, while the guest is stopped.
    (tmp_path / "cp").write_text("#!/bin/sh\nkill -KILL $PPID\n")
    (tmp_path / "cp").chmod(0o755)
    path = f"{tmp_path}:{os.environ['PATH']}"
    killed = subprocess.run(
        [qemu_launcher.program, "snapshot"],
        input=json.dumps({"sandboxID": vm.id, "snapshotID": "half"}).encode(),
        env=clean_environment(qemu_launcher.env | {"PATH": path}),
    )
    assert killed.returncode == -9
    vm.resume()
    assert vm.sh("echo awake") == "awake\n"
    assert qemu_launcher.snapshots() == []
    qemu_launcher.call("forget-snapshot", snapshotID=vm.snapshot())
    assert vm.sh("echo awake") == "awake\n"


def test_qemus_own_complaint_is_passed_on(start_vm, qemu_launcher):
    with pytest.raises(LauncherError, match="no-such-device"):
        start_vm(qemuArgs=["-device", "no-such-device"])
    assert processes_in(qemu_launcher.state) == []
    assert qemu_launcher.sandboxes() == []


@pytest.mark.parametrize("reached", ["envd-vsock.log", "console.log", "qemu.log", "qemu.pid"])
def test_kill_cleans_up_after_a_create_that_was_cut_short(qemu_launcher, reached):
    with subprocess.Popen(
        [qemu_launcher.program, "create"],
        env=clean_environment(qemu_launcher.env),
        stdin=subprocess.PIPE,
    ) as create:
        create.stdin.write(json.dumps({"sandboxID": "box", "templateID": "base-vsock"}).encode())
        create.stdin.close()
        wait_until((qemu_launcher.directory("box") / reached).exists)
        create.kill()
    qemu_launcher.call("kill", sandboxID="box")
    assert processes_in(qemu_launcher.state) == []


def test_a_request_may_choose_the_guests_size(qemu_launcher):
    made = qemu_launcher.call(
        "create", sandboxID="a", templateID="base-vsock", cpuCount=2, memoryMB=192
    )
    assert (made["cpuCount"], made["memoryMB"]) == (2, 192)
    assert any("-smp 2 -m 192M" in command for command in processes_in(qemu_launcher.state))
