"""A command, a terminal and a watch of E2B's Python SDK, while both ends are replaced."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

from e2b import PtySize, Sandbox

COUNT = "n=0; until [ -e stop ]; do echo $n; n=$((n + 1)); sleep 0.005; done; echo $n >&2"

sandbox = Sandbox.create()
counter = sandbox.commands.run(COUNT, background=True, timeout=0)
terminal, screen = sandbox.pty.create(PtySize(rows=24, cols=80), timeout=0), bytearray()
sandbox.files.make_dir("watched")
watch = sandbox.files.watch_dir("watched")
with ThreadPoolExecutor() as pool:
    counting = pool.submit(counter.wait)
    typing = pool.submit(terminal.wait, on_pty=screen.extend)
    try:
        for number in range(5):
            for words in (
                ["reload", "--state-dir", os.environ["STATE"]],
                ["upgrade", sandbox.sandbox_id, os.environ["NEW_AGENT"]],
            ):
                subprocess.run([os.environ["BRIDGE"], *words], check=True)
                assert sandbox.get_info().state == "running"
                sandbox.pty.send_stdin(terminal.pid, b"n=$((n + 1))\n")
            sandbox.files.make_dir(f"watched/{number}")
        sandbox.files.write("stop", "")
        sandbox.pty.send_stdin(terminal.pid, b"echo typed$n; exit\n")
        result = counting.result(60)
        assert result.stdout.split() == [str(n) for n in range(int(result.stderr))]
        assert (typing.result(60).exit_code, screen.count(b"typed10")) == (0, 1)
        assert [event.name for event in watch.get_new_events()] == list("01234")
    finally:
        sandbox.kill()
