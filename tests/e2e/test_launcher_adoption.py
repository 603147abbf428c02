"""Sandbox directories as release 1.0.0's launchers wrote them. `sleep` stands for each daemon.

`./dev test upgrade` does the same with the real release and real guests.
"""

import contextlib
import subprocess
from pathlib import Path

import pytest

from support.launcher import Launcher
from support.processes import state_of

TEMPLATE = """{
  "kernel": "kernel",
  "initrd": "",
  "disk": "",
  "kernelArgs": [],
  "initArgs": [
    "serve",
    "--guest"
  ],
  "qemuArgs": [],
  "transport": "vsock",
  "cpuCount": 1,
  "memoryMB": 512,
  "consoleLog": false,
  "defaultUser": "user",
  "defaultWorkdir": "/home/user",
  "envVars": {}
}"""

PANIC = """
thread 'vring_worker' panicked at src/vsock_conn.rs:331:22:
called `Result::unwrap()` on an `Err` value: Os { code: 32, kind: BrokenPipe }
"""

DAEMONS = {"local": ["agent"], "qemu": ["qemu", "vhost-device-vsock"]}


@contextlib.contextmanager
def released_sandbox(kind):
    """Yields the launcher, whose sandbox is "box", and the sandbox's processes."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    with Launcher(kind) as launcher, contextlib.ExitStack() as stack:
        directory = launcher.directory("box")
        directory.mkdir(parents=True)
        if kind == "qemu":
            (directory / "template.json").write_text(TEMPLATE)
            (directory / "kernel").touch()
        processes = []
        for name in DAEMONS[kind]:
            process = stack.enter_context(subprocess.Popen(["sleep", "300"]))
            stack.callback(process.kill)
            started = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[19]
            (directory / f"{name}.pid").write_text(f"{process.pid} {started} {boot}")
            (directory / f"{name}.log").touch()
            processes.append(process)
        yield launcher, processes


@pytest.mark.parametrize("kind", DAEMONS)
def test_its_processes_are_paused_resumed_and_killed(kind):
    with released_sandbox(kind) as (launcher, processes):
        launcher.call("pause", sandboxID="box")
        assert (launcher.status("box")["state"], state_of(processes[0].pid)) == ("paused", "T")
        launcher.call("resume", sandboxID="box")
        assert launcher.status("box") == {"state": "running"}
        launcher.call("kill", sandboxID="box")
        assert {process.wait() for process in processes} == {-9}
        assert launcher.sandboxes() == []


def test_its_template_is_read():
    with released_sandbox("qemu") as (launcher, _):
        error = launcher.refusal("snapshot", sandboxID="box", snapshotID="s")
        assert (error.code, "vsock" in error.message) == (501, True), error


@pytest.mark.parametrize("reason", ["has lost its worker thread", "has exited"])
def test_the_loss_of_its_vsock_device_is_noticed(reason):
    with released_sandbox("qemu") as (launcher, (_, device)):
        if reason == "has exited":
            device.kill()
            device.wait()
        else:
            (launcher.directory("box") / "vhost-device-vsock.log").write_text(PANIC)
        status = launcher.status("box")
        assert (status["state"], status["console"]) == ("exited", "")
        assert f"vhost-device-vsock {reason}" in status["reason"]
        assert launcher.refusal("resume", sandboxID="box").code == 404
