"""A self-checking mixed workload that runs while an agent or a bridge is upgraded."""

import atexit
import contextlib
import functools
import hashlib
import itertools
import os
import shutil
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support.agent import BIN_DIR, ENVD, SANITIZED
from support.code import Context
from support.connect import wait_until

# A sanitized binary is large and slow, and a few rounds take it down the same paths.
ROUNDS = 5 if SANITIZED else 50
CELL = """
import os, time
count = 0
while not os.path.exists({stop!r}):
    print(count, flush=True)
    count += 1
    time.sleep(0.002)
count
"""


@functools.cache
def new_agent():
    """The binary to upgrade to.

    A sanitized one is stripped, or it would be near the upgrade's size limit.
    """
    if not SANITIZED:
        return ENVD
    folder = Path(tempfile.mkdtemp(prefix="envd-"))
    atexit.register(shutil.rmtree, folder)
    subprocess.run(["strip", "--strip-debug", "-o", folder / "envd", ENVD], check=True)
    return folder / "envd"


def upgrade(client, program=None, **query):
    return client.post("/upgrade/binary", program or new_agent().read_bytes(), query=query)


def reload(bridge_state, *flags):
    """The `envd-bridge reload` command line, which needs no API key."""
    return [BIN_DIR / "envd-bridge", "reload", "--state-dir", bridge_state, *flags]


def assert_counts_up(text, first=0):
    numbers = text.split()
    assert numbers and [int(n) for n in numbers] == list(range(first, first + len(numbers)))
    return len(numbers)


class Workload:
    """Each job raises if it loses or repeats anything. `folder` is a path in the sandbox."""

    def __init__(self, client, folder, pause=0.002):
        self.client, self.folder, self.pause = client, folder, pause
        self.stop_file = f"{folder}/stop"
        self.started, self.done = set(), threading.Event()
        self.jobs = [self.output, self.terminal, self.upload, self.cell, self.exits]

    @contextlib.contextmanager
    def running(self):
        with ThreadPoolExecutor(len(self.jobs)) as pool:
            futures = [pool.submit(job) for job in self.jobs]
            try:
                wait_until(
                    lambda: len(self.started) == len(futures) or any(f.done() for f in futures), 120
                )
                yield self
            finally:
                self.done.set()
                self.client.upload(self.stop_file, b"")
            for future in futures:
                future.result()

    def steps(self, name):
        for number in itertools.count():
            yield number
            self.started.add(name)
            if self.done.wait(self.pause):
                return

    def output(self):
        script = f"""n=0; until [ -e {self.stop_file} ]; do
            seq $n $((n + 99)); n=$((n + 100)); sleep {self.pause}; done; echo $n >&2; exit 7"""
        stream = self.client.start(script)
        stream.read_until(lambda output: output.stdout)
        self.started.add("output")
        output = stream.wait()
        assert (assert_counts_up(output.stdout), output.exit_code) == (int(output.stderr), 7)

    def terminal(self):
        size = {"size": {"cols": 80, "rows": 24}}
        stream = self.client.start("stty -echo; echo 0; exec cat", pty=size)
        for number in self.steps("terminal"):
            stream.read_until(lambda output, lines=number + 1: output.pty.count(b"\n") == lines)
            self.client.send_input(stream.pid, f"{number + 1}\n", "pty")
        self.client.send_input(stream.pid, "\x04", "pty")
        assert assert_counts_up(stream.wait().pty) == number + 2

    def upload(self):
        sent = hashlib.sha256()

        def pieces():
            for _ in self.steps("upload"):
                sent.update(piece := os.urandom(5000))
                yield piece

        answer = self.client.upload(f"{self.folder}/upload", pieces())
        assert answer.status == 200, answer
        assert (
            sent.hexdigest().encode() in self.client.run(f"sha256sum {self.folder}/upload").stdout
        )

    def cell(self):
        python = Context.create(self.client, language="python")
        run = python.start(CELL.format(stop=self.stop_file)).until_printed("0")
        self.started.add("cell")
        count = assert_counts_up(run.wait().stdout)
        assert run.text == python("count").text == str(count)

    def exits(self):
        for number in self.steps("exits"):
            output = self.client.run(
                f"echo {number} | tee -a {self.folder}/ran; exit {number % 99}"
            )
            assert (output.stdout, output.exit_code) == (b"%d\n" % number, number % 99)
        assert assert_counts_up(self.client.download(f"{self.folder}/ran").body) == number + 1
