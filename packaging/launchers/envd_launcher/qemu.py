"""Sandboxes that are QEMU microVMs.

A snapshot is a template directory with one more file, `memory`. It shares nothing with the
template or sandbox that it came from, and outlives both.
"""

import dataclasses
import os
import re
import shutil
import signal
import subprocess
import time
from contextlib import ExitStack, suppress
from http import HTTPStatus
from pathlib import Path

from envd_launcher import machine, state
from envd_launcher.contract import Json, LaunchError, Request, Verb
from envd_launcher.daemon import Daemon, status
from envd_launcher.qmp import Qmp
from envd_launcher.template import FILES, Template

BOOT_SECONDS = 90
UNTHROTTLED = 1 << 40  # Bytes a second. QEMU's default is meant for a shared network.
STAGED = "snapshot"  # Inside the sandbox, so that an unfinished one is removed with it.


def create(request: Request) -> Json:
    memory = None
    if request.has("snapshotID"):
        source = _snapshot_dir(request)
        if not source.exists():
            raise LaunchError(
                f"template or snapshot {source.name} was not found", HTTPStatus.NOT_FOUND
            )
        template, memory = Template.load(source), source / "memory"
    else:
        template = Template.find(request)
        template.cpuCount = request.count("cpuCount", template.cpuCount)
        template.memoryMB = request.count("memoryMB", template.memoryMB)
    token_hash = request.token_hash()

    with state.new_sandbox(request.name("sandboxID"), _stop) as directory:
        if template.transport == "tcp":
            template = _copy(template, directory)
        else:
            template.save(directory)
        return {
            "address": _boot(template, directory, token_hash, memory),
            "defaultUser": template.defaultUser,
            "defaultWorkdir": template.defaultWorkdir,
            "envVars": template.envVars,
            "cpuCount": template.cpuCount,
            "memoryMB": template.memoryMB,
            "diskSizeMB": os.path.getsize(template.disk) >> 20 if template.disk else 0,
        }


def kill(request: Request) -> None:
    state.destroy_sandbox(request.name("sandboxID"), _stop)


def pause(request: Request) -> None:
    # Not QMP's `stop`: one write to a stream of a guest stopped that way breaks vsock for good.
    with state.sandbox(request.name("sandboxID")) as directory:
        qemu = Daemon(directory, "qemu")
        os.kill(qemu.running_pid(), signal.SIGSTOP)
        qemu.wait_until(lambda: _is_paused(qemu), "stop")


def resume(request: Request) -> None:
    with state.sandbox(request.name("sandboxID")) as directory:
        os.kill(Daemon(directory, "qemu").running_pid(HTTPStatus.NOT_FOUND), signal.SIGCONT)
        if (directory / STAGED).exists():  # A snapshot was cut short, with the guest stopped.
            with Qmp(directory / "qmp.sock") as qmp:
                _run_again(Daemon(directory, "qemu"), qmp)
            shutil.rmtree(directory / STAGED)


def snapshot(request: Request) -> None:
    target = _snapshot_dir(request)
    with state.sandbox(request.name("sandboxID")) as directory:
        template = Template.load(directory)
        qemu = Daemon(directory, "qemu")
        if template.transport != "tcp":
            raise LaunchError(
                'QEMU cannot save its vsock device; snapshots need a template with transport "tcp"',
                HTTPStatus.NOT_IMPLEMENTED,
            )
        if _is_paused(qemu):
            raise LaunchError(f"sandbox {directory.name} is paused", HTTPStatus.CONFLICT)
        if target.exists():
            raise LaunchError(f"snapshot {target.name} already exists", HTTPStatus.CONFLICT)
        staged = directory / STAGED
        shutil.rmtree(staged, ignore_errors=True)
        staged.mkdir()
        with Qmp(directory / "qmp.sock") as qmp:
            qmp.call("stop")
            try:
                _save_memory(qemu, qmp, staged / "memory")
                _copy(template, staged)
            finally:
                _run_again(qemu, qmp)
        staged.rename(target)


def forget_snapshot(request: Request) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(_snapshot_dir(request))


def _snapshot_dir(request: Request) -> Path:
    return state.state_dir("snapshots") / request.name("snapshotID")


def _copy(template: Template, directory: Path) -> Template:
    """Makes `directory` a template with its own files, and returns that."""
    names = {key: key for key in FILES if getattr(template, key)}
    for key in names:
        # cp keeps holes, and shares blocks where the filesystem can.
        command = ["cp", "--reflink=auto", "--no-preserve=mode", getattr(template, key), key]
        done = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise LaunchError(done.stderr.strip())
    dataclasses.replace(template, **names).save(directory)  # type: ignore[arg-type]
    return Template.load(directory)


def _boot(template: Template, directory: Path, token_hash: str | None, memory: Path | None) -> str:
    """Returns the agent's address once QEMU runs. Waiting for the agent is the bridge's job."""
    control = state.socket_path(directory, "qmp.sock")
    dial_in = state.socket_path(directory, "vsock.sock")
    if template.transport == "vsock":
        device = Daemon(directory, "vhost-device-vsock")
        device.start(machine.vsock_command(dial_in))
        device.wait_for_listener("vhost.sock")

    accel = machine.accelerator()
    command_line = machine.kernel_command_line(template, accel, token_hash)
    command = machine.qemu_command(template, accel, command_line)
    qemu = Daemon(directory, "qemu")
    with ExitStack() as stack:
        saved = [stack.enter_context(memory.open("rb")).fileno()] if memory else []
        command += ["-incoming", f"fd:{saved[0]}"] if saved else []
        # QEMU puts a disk's overlay in TMPDIR.
        qemu.start(command, env={**os.environ, "TMPDIR": str(directory)}, pass_fds=saved)
    qemu.wait_for_listener(control.name)
    try:
        with Qmp(control) as qmp:
            if memory:
                qemu.wait_until(lambda: qmp.call("query-status")["status"] != "inmigrate", "load")
                qmp.call("cont")
            if template.transport == "vsock":
                _wait_for_vsock_driver(qmp)
                return f"hvsock://{dial_in}:{machine.AGENT_PORT}"
            return f"tcp://127.0.0.1:{_forwarded_port(qmp)}"
    except ConnectionError:
        qemu.wait_until(lambda: False, "exit")  # Raises with QEMU's own explanation.
        raise


def _wait_for_vsock_driver(qmp: Qmp) -> None:
    """A dial while the guest is setting up its queues stops vhost-device-vsock 0.3.0 for good.

    A guest that never gets that far is for the bridge to report, as an agent that does not answer.
    """
    deadline = time.monotonic() + BOOT_SECONDS
    with suppress(ConnectionError, LaunchError):  # It has powered off, or QEMU is before 7.2.
        (path,) = (one["path"] for one in qmp.call("x-query-virtio") if "vsock" in one["name"])
        while time.monotonic() < deadline:
            if qmp.call("x-query-virtio-status", {"path": path})["vhost-started"]:
                return
            time.sleep(0.05)


def _forwarded_port(qmp: Qmp) -> int:
    """The kernel chose it, so that two launches cannot race for one port."""
    table = qmp.call("human-monitor-command", {"command-line": "info usernet"})
    row = re.search(r"HOST_FORWARD\]\s+\d+\s+127\.0\.0\.1\s+(\d+)", table)
    if not row:
        raise LaunchError(f"QEMU forwards no port: {table}")
    return int(row[1])


def _save_memory(qemu: Daemon, qmp: Qmp, path: Path) -> None:
    with path.open("wb") as file:
        qmp.call("getfd", {"fdname": "memory"}, fd=file.fileno())
    qmp.call("migrate-set-parameters", {"max-bandwidth": UNTHROTTLED})
    qmp.call("migrate", {"uri": "fd:memory"})

    def saved() -> bool:
        progress = qmp.call("query-migrate")
        if progress.get("status") == "failed":
            raise LaunchError(f"QEMU could not save the guest: {progress.get('error-desc')}")
        return bool(progress.get("status") == "completed")

    qemu.wait_until(saved, "save the guest")


def _run_again(qemu: Daemon, qmp: Qmp) -> None:
    """A save that was left to finish would stop the guest once more."""
    qmp.call("migrate_cancel")
    over = (None, "completed", "cancelled", "failed")
    qemu.wait_until(lambda: qmp.call("query-migrate").get("status") in over, "give up the save")
    qemu.wait_until(lambda: qmp.call("query-status")["status"] != "finish-migrate", "end the save")
    qmp.call("cont")


def _is_paused(qemu: Daemon) -> bool:
    found = status(qemu.running_pid())
    return found is not None and found.state == "T"


def _stop(directory: Path) -> None:
    for name in ("qemu", "vhost-device-vsock"):
        Daemon(directory, name).kill()


VERBS: dict[str, Verb] = {
    "create": create,
    "kill": kill,
    "pause": pause,
    "resume": resume,
    "snapshot": snapshot,
    "forget-snapshot": forget_snapshot,
}
