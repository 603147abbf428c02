"""Runs the real `envd serve` on a free loopback port and a private Unix socket."""

import contextlib
import json
import os
import re
import secrets
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from support.connect import Client, wait_until

ROOT = Path(__file__).resolve().parents[2]
BIN_DIR = Path(os.environ.get("ENVD_BIN_DIR", ROOT / "build/bin")).resolve()
ENVD = BIN_DIR / "envd"
SANITIZED = bool(os.environ.get("ENVD_SANITIZED"))

SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|SUMMARY): \w+Sanitizer|: runtime error: ")

# A command prefix for a private mount namespace, with a user namespace too if we are not root.
PRIVATE_MOUNTS = ["unshare", "--mount"]
if os.geteuid() != 0:
    PRIVATE_MOUNTS.append("--map-root-user")


def clean_environment(extra=None):
    """This process's environment, less whatever would configure envd or an SDK."""
    configuring = ("ENVD_", "E2B_", "CUBE_", "SEACLOUD_")
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(configuring) and not name.lower().endswith("_proxy")
    }
    return kept | {name: str(value) for name, value in (extra or {}).items()}


class Daemon:
    """A server that logs JSON lines to stderr, with one `listening` line for each listener."""

    def __init__(self, command, log_path, *, listeners=1, env=None, forks=False, **popen):
        """`forks` says that the command is a wrapper whose only child is the server."""
        self.log_path = Path(log_path)
        self._stopped = False
        with self.log_path.open("wb") as log:
            self.process = subprocess.Popen(
                [str(word) for word in command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=clean_environment(env),
                **popen,
            )
        self.pid = self.process.pid
        try:
            wait_until(lambda: self._is_listening(listeners), what="the server to listen")
        except BaseException:
            self.kill()
            raise
        self.addresses = [entry["address"] for entry in self.logged("listening")]
        if forks:
            self.pid = self.children()[0]

    def _is_listening(self, listeners):
        if self.process.poll() is not None:
            raise AssertionError(f"exited with {self.process.returncode}:\n{self.log()}")
        return len(self.logged("listening")) >= listeners

    def log(self):
        return self.log_path.read_text(errors="replace")

    def logged(self, message=None):
        """The log's complete entries, or only those with this message."""
        lines = self.log().split("\n")[:-1]
        entries = [json.loads(line) for line in lines if line.startswith("{")]
        return [entry for entry in entries if message in (None, entry.get("message"))]

    def status(self, field):
        """A number from /proc/PID/status, such as `Threads`; sizes are in KiB."""
        text = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.search(rf"^{field}:\s*(\d+)", text, re.MULTILINE)[1])

    def rss(self):
        """Resident memory, in bytes."""
        return self.status("VmRSS") * 1024

    def peak_rss(self):
        return self.status("VmHWM") * 1024

    def fd_count(self):
        return len(os.listdir(f"/proc/{self.pid}/fd"))

    def cpu_seconds(self):
        """CPU time of all its threads, exited ones included, but not of its children."""
        return time.clock_gettime(~self.pid << 3 | 2)  # What clock_getcpuclockid gives.

    def children(self):
        pids = []
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                after_name = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2]
                if int(after_name.split()[1]) == self.pid:
                    pids.append(int(pid))
        return pids

    def kill(self):
        """Ends the server as a crash would. Teardown then expects no clean exit."""
        self._stopped = True
        if self.process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
            self.process.kill()
            self.process.wait()

    def stop(self):
        """Sends SIGTERM. Fails if the server had crashed, hangs, or tripped a sanitizer."""
        if self._stopped:
            return
        try:
            if self.process.poll() is None:
                os.kill(self.pid, signal.SIGTERM)
            code = self.process.wait(timeout=30)
        except subprocess.TimeoutExpired:
            code = "nothing: it ignored SIGTERM"
        finally:
            self.kill()
        log = self.log()
        assert not SANITIZER_REPORT.search(log), f"sanitizer report:\n{log[-8000:]}"
        assert code == 0, f"the server exited with {code}:\n{log[-8000:]}"


class Agent(Daemon):
    """One `envd serve`.

    `client` uses TCP with the token. `unix` uses the Unix socket, where the agent's own uid needs
    no token. `token=None` starts with no token; `prefix` wraps the command, as `unshare` does;
    `tcp=False` leaves only the Unix socket; the rest goes to Popen.
    """

    def __init__(self, *flags, token="", prefix=(), tcp=True, binary=ENVD, **options):
        # Not under pytest's tmp_path, whose names can outgrow a socket address.
        self.directory = Path(tempfile.mkdtemp(prefix="envd-"))
        self.socket_path = self.directory / "envd.sock"
        self.token_file = self.directory / "token"
        self.token = secrets.token_hex(16) if token == "" else token
        self.unix_address = f"unix://{self.socket_path}"

        command = [*prefix, binary, "serve"]
        if tcp:
            command += ["--listen", "tcp://127.0.0.1:0"]
        command += ["--listen", self.unix_address, *flags]
        if self.token is not None:
            self.token_file.write_text(self.token + "\n")
            command += ["--token-file", self.token_file]
        if (uid := options.get("user")) is not None:
            shutil.chown(self.directory, uid)

        options.setdefault("forks", "--fork" in prefix)
        try:
            super().__init__(
                command, self.directory / "log", listeners=command.count("--listen"), **options
            )
        except BaseException:
            shutil.rmtree(self.directory)
            raise
        on_tcp = [address for address in self.addresses if address.startswith("tcp://")]
        self.address = on_tcp[0] if tcp else self.unix_address
        self.port = int(self.address.rpartition(":")[2]) if tcp else None
        self.url = self.address.replace("tcp://", "http://")
        self.client = Client(self.address, self.token)
        self.unix = Client(self.unix_address)

    def close(self):
        """Stops the agent, and the commands that a test left running in it."""
        try:
            if self.process.poll() is None:
                self._kill_commands()
            self.stop()
        finally:
            shutil.rmtree(self.directory, ignore_errors=True)

    def _kill_commands(self):
        for pid in self.children():
            with contextlib.suppress(ProcessLookupError, PermissionError):
                if os.getpgid(pid) == pid:
                    os.killpg(pid, signal.SIGKILL)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


@pytest.fixture
def start_agent():
    """Starts agents, taking `Agent`'s arguments, and stops them when the test ends."""
    with contextlib.ExitStack() as agents:
        yield lambda *flags, **options: agents.enter_context(Agent(*flags, **options))


@pytest.fixture
def agent(start_agent):
    return start_agent()


@pytest.fixture
def client(agent):
    return agent.client
