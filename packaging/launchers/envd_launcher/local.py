"""Sandboxes that are only an agent process on this machine. Nothing is isolated."""

import ctypes
import os
import pwd
import shutil
import signal
import sys
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path

from envd_launcher import state
from envd_launcher.contract import Json, LaunchError, Request, Verb
from envd_launcher.daemon import Daemon, kill_and_wait, status

TEMPLATES = ("base", "code-interpreter-v1")
PR_SET_CHILD_SUBREAPER = 36


def create(request: Request) -> Json:
    if request.has("snapshotID"):
        raise LaunchError("the local launcher has no snapshots", HTTPStatus.NOT_IMPLEMENTED)
    request.template(TEMPLATES)
    program = shutil.which(os.environ.get("ENVD_LAUNCHER_AGENT") or "envd")
    if not program:
        raise LaunchError("envd was not found; name it in ENVD_LAUNCHER_AGENT")
    token_hash = request.token_hash()
    print("the local launcher isolates nothing: commands run on this machine", file=sys.stderr)

    with state.new_sandbox(request.name("sandboxID"), _stop) as directory:
        socket = state.socket_path(directory, "agent.sock")
        (directory / "work").mkdir()
        command = [os.path.abspath(program), "serve", "--listen", f"unix://{socket}"]
        command += ["--home", str(directory / "work")]
        if token_hash:
            command += ["--token-sha512", token_hash]
        # The bridge's own ENVD_ settings, its API key among them, are not the agent's.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("ENVD_")}
        agent = Daemon(directory, "agent")
        agent.start(command, env=environment, before_exec=_adopt_orphans)
        agent.wait_until(socket.exists, "listen")
        return {
            "address": f"unix://{socket}",
            "defaultUser": pwd.getpwuid(os.geteuid()).pw_name,
            "defaultWorkdir": str(directory / "work"),
            "cpuCount": os.cpu_count(),
            "memoryMB": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20,
            "diskSizeMB": shutil.disk_usage(directory).total >> 20,
        }


def kill(request: Request) -> None:
    state.destroy_sandbox(request.name("sandboxID"), _stop)


def pause(request: Request) -> None:
    with state.sandbox(request.name("sandboxID")) as directory:
        _suspend_tree(Daemon(directory, "agent").running_pid())


def resume(request: Request) -> None:
    with state.sandbox(request.name("sandboxID")) as directory:
        # Children first, so that no shell wakes to find its foreground job stopped.
        for pid in reversed(_tree(Daemon(directory, "agent").running_pid(HTTPStatus.NOT_FOUND))):
            _signal(pid, signal.SIGCONT)


def _adopt_orphans() -> None:
    """Keeps every process of the sandbox, daemons included, a descendant of its agent."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), 0, 0, 0)


def _stop(directory: Path) -> None:
    if agent := Daemon(directory, "agent").pid:
        for pid in reversed(_suspend_tree(agent)):
            with suppress(PermissionError):
                kill_and_wait(pid)


def _suspend_tree(root: int) -> list[int]:
    """Stops a process and its descendants, until none is left that could fork another."""
    stopped: set[int] = set()
    while not stopped.issuperset(tree := _tree(root)):
        for pid in tree:
            _signal(pid, signal.SIGSTOP)
        stopped.update(tree)
    return tree


def _tree(root: int) -> list[int]:
    """A process and its descendants, parents before their children."""
    children: dict[int, list[int]] = {}
    for pid in (int(name) for name in os.listdir("/proc") if name.isdecimal()):
        if found := status(pid):
            children.setdefault(found.parent, []).append(pid)
    tree = [root]
    for pid in tree:
        tree.extend(children.get(pid, []))
    return tree


def _signal(pid: int, number: signal.Signals) -> None:
    with suppress(ProcessLookupError, PermissionError):  # It ended, or ran a setuid program.
        os.kill(pid, number)


VERBS: dict[str, Verb] = {"create": create, "kill": kill, "pause": pause, "resume": resume}
