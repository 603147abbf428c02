"""QEMU restoring a warm image with nothing of ours around it: the floor for a warm create."""

import json
import re
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path


@contextmanager
def restored(command: list[str], image: Path) -> Iterator[tuple[float, str]]:
    """Repeats the launcher's command. Yields when that began, and the running guest's address."""
    with ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (work / "disk").symlink_to(image / "disk")
        shutil.copy(image / "overlay", work)
        ram = stack.enter_context((image / "ram").open("rb"))
        state, incoming = map(stack.enter_context, socket.socketpair())
        control, monitor = map(stack.enter_context, socket.socketpair())
        line = "\0".join(command)
        for pattern, own in [
            (r"(?<=mem-path=/proc/self/fd/)\d+", str(ram.fileno())),
            (r"(?<=-incoming\0fd:)\d+", str(incoming.fileno())),
            (r"file:/proc/self/fd/\d+", "null"),
            (r"-qmp\0[^\0]+", f"-chardev\0socket,id=c,fd={monitor.fileno()}\0-mon\0c,mode=control"),
        ]:
            line = re.sub(pattern, own, line)
        saved = (image / "state").read_bytes()
        replies = stack.enter_context(control.makefile("r"))

        def call(name: str, arguments: dict[str, str] | None = None) -> str:
            control.sendall(json.dumps({"execute": name, "arguments": arguments or {}}).encode())
            return next(reply for reply in replies if reply.startswith('{"return"'))

        began = time.perf_counter()
        passed = [ram.fileno(), incoming.fileno(), monitor.fileno()]
        qemu = stack.enter_context(subprocess.Popen(line.split("\0"), cwd=work, pass_fds=passed))
        stack.callback(qemu.kill)
        monitor.close()
        incoming.close()
        state.sendall(saved)
        call("qmp_capabilities")
        while "inmigrate" in call("query-status"):
            pass
        table = call("human-monitor-command", {"command-line": "info usernet"})
        call("cont")
        yield began, "tcp://127.0.0.1:" + re.findall(r"FORWARD\]\s+\d+\s+\S+\s+(\d+)", table)[0]
