"""Programs that outlive the launcher, and are found again by a later call."""

import os
import re
import select
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple

from envd_launcher.contract import LaunchError

PATIENCE_SECONDS = 60
POLL_SECONDS = 0.01
ACCEPTING = "00010000"  # In the Flags column of /proc/net/unix.


class Status(NamedTuple):
    state: str
    parent: int
    started: str


def status(pid: int) -> Status | None:
    """None if there is no such process, or only its zombie."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    return None if fields[0] in "ZX" else Status(fields[0], int(fields[1]), fields[19])


def _identity(pid: int) -> str | None:
    """Unlike a pid, this never comes to mean another process, even after a reboot."""
    found = status(pid)
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{pid} {found.started} {boot}" if found else None


class Daemon:
    def __init__(self, directory: Path, name: str) -> None:
        self._directory = directory
        self._name = name
        self._record = directory / f"{name}.pid"
        self._log = directory / f"{name}.log"

    def start(
        self,
        command: Sequence[str],
        env: Mapping[str, str] | None = None,
        pass_fds: Sequence[int] = (),
        before_exec: Callable[[], None] = lambda: None,
    ) -> None:
        def in_child() -> None:
            # The child records itself, and shares the sandbox's lock until it executes. So `kill`
            # finds it at whatever moment the bridge gives up on this launcher.
            self._record.write_text(_identity(os.getpid()) or "")
            before_exec()

        with self._log.open("wb") as log:
            try:
                subprocess.Popen(
                    command,
                    cwd=self._directory,
                    env=env,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=pass_fds,
                    start_new_session=True,
                    preexec_fn=in_child,
                )
            except FileNotFoundError:
                raise LaunchError(f"{command[0]} is not installed") from None

    @property
    def pid(self) -> int | None:
        """None unless it is running."""
        record = self._record.read_text() if self._record.exists() else ""
        pid = int(record.partition(" ")[0] or 0)
        return pid if _identity(pid) == record else None

    def running_pid(self, if_exited: HTTPStatus = HTTPStatus.INTERNAL_SERVER_ERROR) -> int:
        if pid := self.pid:
            return pid
        last_words = self._log.read_text(errors="replace").strip()[-1000:]
        message = f"{self._name} has exited: {last_words or 'it gave no reason'}"
        raise LaunchError(message, if_exited)

    def wait_until(self, ready: Callable[[], bool], doing: str) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not ready():
            self.running_pid()
            if time.monotonic() > deadline:
                raise LaunchError(f"{self._name} took over {PATIENCE_SECONDS} s to {doing}")
            time.sleep(POLL_SECONDS)

    def wait_for_listener(self, name: str) -> None:
        """Waits until it accepts on the Unix socket that it binds as `name`.

        The file appears a moment before that, and a trial connection would pass for its client.
        """

        def listens() -> bool:
            process = Path(f"/proc/{self.running_pid()}")
            try:
                held = {os.readlink(fd) for fd in (process / "fd").iterdir()}
                table = (process / "net/unix").read_text(errors="replace")
            except OSError:  # It closed a descriptor meanwhile, or exited.
                return False
            row = rf" {ACCEPTING} \w+ \w+ +(\d+) {re.escape(name)}$"
            return any(f"socket:[{n}]" in held for n in re.findall(row, table, re.MULTILINE))

        self.wait_until(lambda: (self._directory / name).exists() and listens(), "listen")

    def kill(self) -> None:
        if pid := self.pid:
            kill_and_wait(pid)


def kill_and_wait(pid: int) -> None:
    with suppress(ProcessLookupError):
        process = os.pidfd_open(pid)
        try:
            signal.pidfd_send_signal(process, signal.SIGKILL)
            if not select.select([process], [], [], PATIENCE_SECONDS)[0]:
                raise LaunchError(f"process {pid} survived SIGKILL for {PATIENCE_SECONDS} s")
        finally:
            os.close(process)
