"""Runs envd's client commands: on pipes, over a link that fails, or in tmux."""

import contextlib
import os
import shlex
import shutil
import socket
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest

from support.agent import ENVD, clean_environment
from support.connect import TIMEOUT, dial, wait_until


class Cli:
    """`cli("ls", path)` must succeed, and gives stdout as text; `run` and `start` check nothing.

    The address is always set, so that no test can reach an agent of this machine's own.
    """

    def __init__(self, address, token=None, sandbox=None):
        self.variables = {"ENVD_ADDRESS": address}
        if token:
            self.variables["ENVD_ACCESS_TOKEN"] = token
        if sandbox:
            self.variables["ENVD_SANDBOX"] = sandbox
        self._started = []

    def _prepare(self, words, options):
        options["env"] = clean_environment(self.variables | options.get("env", {}))
        options.setdefault("stdout", subprocess.PIPE)
        options.setdefault("stderr", subprocess.PIPE)
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        return [ENVD, *(word if isinstance(word, bytes) else str(word) for word in words)]

    def run(self, *words, **options):
        return subprocess.run(self._prepare(words, options), timeout=3 * TIMEOUT, **options)

    def start(self, *words, **options):
        self._started.append(subprocess.Popen(self._prepare(words, options), **options))
        return self._started[-1]

    def __call__(self, *words, **options):
        done = self.run(*words, **options)
        assert (done.returncode, done.stderr) == (0, b"")
        return done.stdout.decode()

    def fails(self, *words, code=1, **options):
        """Gives the error, having checked that a line of advice follows it."""
        done = self.run(*words, **options)
        assert done.returncode == code, done
        assert len(done.stderr.splitlines()) >= 2, done
        return done.stderr.decode()

    def close(self):
        for process in self._started:
            with contextlib.suppress(BrokenPipeError), process:
                process.kill()


class Link:
    """A proxy to `target` that can be cut, taken down, or made silent."""

    def __init__(self, target):
        self.target = target
        self.is_down = False
        self.connections = 0
        # Sees each request's bytes; True means to pass them on, and cut instead of answering.
        self.loses_answer = lambda data: False
        self._pairs, self._silenced = [], set()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"tcp://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        for pair in list(self._pairs):
            self._cut(pair)

    def silence(self):
        """Drops all further data on the open connections, without closing them."""
        self._silenced.update(self._pairs)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()
        for pair in self._pairs:
            for sock in pair:
                sock.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                self.connections += 1
                if self.is_down:
                    near.close()
                    continue
                pair = (near, dial(self.target, timeout=None))
                self._pairs.append(pair)
                drop_response = threading.Event()
                for source in pair:
                    arguments = (pair, source, drop_response)
                    threading.Thread(target=self._copy, args=arguments, daemon=True).start()

    def _copy(self, pair, source, drop_response):
        near, far = pair
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if source is far and drop_response.is_set():
                    break
                if source is near and self.loses_answer(data):
                    drop_response.set()
                if pair not in self._silenced:
                    (far if source is near else near).sendall(data)
        if pair not in self._silenced:
            self._cut(pair)

    def _cut(self, pair):
        for sock in pair:
            with contextlib.suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)


class Tmux:
    """A real terminal, on a tmux server of its own, at the prompt `host>` of a local shell."""

    def __init__(self, variables, shell="bash --norc --noprofile"):
        self.directory = Path(tempfile.mkdtemp(prefix="envd-"))
        self._env = clean_environment(variables) | {
            "PATH": f"{ENVD.parent}:{os.environ['PATH']}",
            "HOME": str(self.directory),
            "LC_ALL": "C.UTF-8",
            "SHELL": "/bin/sh",
        }
        start = f"exec env PS1='host> ' {shell}"
        self.command("new-session", "-d", "-x", 100, "-y", 30, "-c", self.directory, start)
        self.wait_for_prompt("host>")

    def command(self, *words):
        own_server = ["tmux", "-f", "/dev/null", "-S", self.directory / "tmux"]
        return subprocess.check_output([*own_server, *map(str, words)], env=self._env, text=True)

    def press(self, *keys):
        self.command("send-keys", *keys)

    def type(self, text):
        self.command("send-keys", "-l", "--", text)

    def enter(self, *words):
        """Types a line: one string as it is, or several words quoted."""
        self.type(words[0] if len(words) == 1 else shlex.join(map(str, words)))
        self.press("Enter")

    def screen(self, scrollback=False):
        return self.command("capture-pane", "-p", "-J", *(["-S", "-"] if scrollback else []))

    def lines(self):
        return [line.rstrip() for line in self.screen().rstrip().splitlines()]

    def state(self, name):
        return self.command("display-message", "-p", f"#{{{name}}}").strip()

    def wait_for(self, wanted):
        """`wanted` is a text on the screen, or a condition."""
        try:
            wait_until(wanted if callable(wanted) else lambda: wanted in self.screen())
        except AssertionError:
            raise AssertionError(f"no {wanted!r} on this screen:\n{self.screen()}") from None

    def wait_for_line(self, line):
        self.wait_for(lambda: line in self.lines())

    def wait_for_prompt(self, prompt):
        self.wait_for(lambda: self.lines()[-1:] == [prompt])

    def job(self, depth=1):
        """The pid of the local shell's only child, or of a later descendant."""
        pid = int(self.state("pane_pid"))
        for _ in range(depth):
            pid = int(subprocess.check_output(["pgrep", "-P", str(pid)]))
        return pid

    def close(self):
        if self.directory.exists():
            self.command("kill-server")
            shutil.rmtree(self.directory, ignore_errors=True)


@pytest.fixture
def make_cli():
    """Takes `Cli`'s arguments, and ends what the test left running."""
    with contextlib.ExitStack() as made:
        yield lambda *arguments: made.enter_context(contextlib.closing(Cli(*arguments)))


@pytest.fixture
def cli(agent, make_cli):
    return make_cli(agent.address, agent.token)


@pytest.fixture
def link(agent):
    with contextlib.closing(Link(agent.address)) as proxy:
        yield proxy


@pytest.fixture
def linked_cli(agent, link, make_cli):
    return make_cli(link.address, agent.token)


@pytest.fixture
def open_tmux():
    """Takes `Tmux`'s arguments."""
    with contextlib.ExitStack() as opened:
        yield lambda *arguments: opened.enter_context(contextlib.closing(Tmux(*arguments)))
