"""What is measured. Each function is one run against one agent, and gives one number."""

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench.servers import (
    ENVIRONMENT,
    Daemon,
    Target,
    Word,
    children_of,
    cpu_millis,
    free_port,
    mib,
    words,
)

BULK = 256 << 20
FILES = 10_000
FILE_SIZE = 1000
RAW_CAT = ("/bin/sh", "-c", "stty raw -echo; printf ready; exec cat")


@dataclass(frozen=True)
class Reading:
    value: float
    client_share: float | None = None  # Of one core, while it was measuring.


def reading(timings: dict[str, float], key: str = "median") -> Reading:
    return Reading(timings[key], timings["cpu"] / timings["total"])


def stopwatch(action: Callable[[], object]) -> Reading:
    began = time.perf_counter()
    action()
    return Reading((time.perf_counter() - began) * 1000)


@dataclass(frozen=True)
class Scratch:
    """Files for the measures, in a directory on tmpfs."""

    root: Path

    def fill(self) -> None:
        (self.root / "bulk").write_bytes(bytes(BULK))
        (self.root / "flat").mkdir()
        for number in range(FILES):
            (self.root / "flat" / f"file-{number:05}.txt").touch()
            small = self.root / "tree" / str(number // 100) / str(number)
            small.parent.mkdir(parents=True, exist_ok=True)
            small.write_bytes(b"u" * FILE_SIZE)
        subprocess.run(["tar", "-cf", "tree.tar", "-C", "tree", "."], cwd=self.root, check=True)

    @contextmanager
    def output(self) -> Iterator[Path]:
        (directory := self.root / "output").mkdir()
        try:
            yield directory
        finally:
            shutil.rmtree(directory)


def start_up(daemon: Daemon) -> Reading:
    port = free_port()
    command, env = daemon.invocation(port)
    probe = Target(daemon.programs, f"tcp://127.0.0.1:{port}")
    return Reading(probe.time("start", "--count", 20, "--", *command, env=env)["median"])


def idle_memory(daemon: Daemon) -> Reading:
    with daemon.running() as agent:
        time.sleep(2)
        return Reading(mib(agent.pid))


def held_memory(daemon: Daemon) -> Reading:
    with daemon.running() as agent, holding(agent, 1000):
        time.sleep(2)
        return Reading(mib(agent.pid))


@contextmanager
def holding(agent: Target, count: int) -> Iterator[None]:
    command = agent.command("hold", "--count", count, "--", "sleep", 600)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
        assert client.stdout
        assert client.stdout.readline() == b"holding\n"
        yield
        client.communicate()


def true_latency(agent: Target, count: int = 1000, measure: str = "run") -> Reading:
    return reading(agent.time(measure, "--count", count, "--", "/bin/true"))


def command_rate(agent: Target) -> Reading:
    timings = agent.time("run", "--count", 3000, "--parallel", 32, "--", "/bin/true")
    return Reading(3000 / timings["total"] * 1000, reading(timings).client_share)


def stdout(
    agent: Target, *flags: Word, size: int = BULK, count: int = 3, measure: str = "run"
) -> Reading:
    flood = ("head", "-c", size, "/dev/zero")
    return reading(agent.time(measure, "--count", count, "--size", size, *flags, "--", *flood))


def echo(agent: Target, count: int = 2000) -> Reading:
    return Reading(agent.time("echo", "--count", count, "--", *RAW_CAT)["p99"])


def echo_in_flood(agent: Target) -> Reading:
    with subprocess.Popen(agent.command("run", "--", "yes")) as flood:
        try:
            return echo(agent)
        finally:
            flood.kill()
            kill_children(agent, "yes")


def kill_children(agent: Target, name: str) -> None:
    for pid in children_of(agent.pid):
        if Path(f"/proc/{pid}/comm").read_text().strip() == name:
            os.kill(pid, signal.SIGKILL)


def call_latency(agent: Target, count: int = 5000) -> Reading:
    return reading(agent.time("call", "--count", count))


def middle_of_three(write: Callable[[Path], Reading], scratch: Scratch) -> Reading:
    """In a virtual machine the first write also pays the host for memory that lay unused."""
    readings = []
    for _ in range(3):
        with scratch.output() as directory:
            readings.append(write(directory / "bulk"))
    return sorted(readings, key=lambda one: one.value)[1]


def upload(agent: Target, scratch: Scratch) -> Reading:
    return middle_of_three(
        lambda path: reading(agent.time("upload", "--size", BULK, path)), scratch
    )


def download(agent: Target, scratch: Scratch, count: int = 9) -> Reading:
    return reading(agent.time("download", "--count", count, "--size", BULK, scratch.root / "bulk"))


def download_cpu(agent: Target, scratch: Scratch, count: int = 15) -> Reading:
    """Any client is slower than `sendfile`, so the time that passes is mostly the client's."""
    before = cpu_millis(agent.pid)
    download(agent, scratch, count)
    return Reading((cpu_millis(agent.pid) - before) / count)


def listing(agent: Target, scratch: Scratch) -> Reading:
    return reading(agent.time("list", "--count", 5, "--size", FILES * 100, scratch.root / "flat"))


def push(agent: Target, scratch: Scratch) -> Reading:
    """`envd push`, packing included; the peer has only one upload for each file."""
    with scratch.output() as directory:
        if agent.token:
            env = ENVIRONMENT | {"ENVD_ADDRESS": agent.address, "ENVD_ACCESS_TOKEN": agent.token}
            command = words(agent.programs / "envd", "push", scratch.root / "tree", directory)
            taken = stopwatch(lambda: subprocess.run(command, env=env, check=True))
        else:
            arguments = ("--count", FILES, "--size", FILE_SIZE, directory)
            taken = reading(agent.time("upload", *arguments), "total")
        assert sum(1 for _ in directory.glob("*/*")) == FILES
        return taken


def locally(*command: Word) -> Reading:
    return stopwatch(lambda: subprocess.run(words(*command), stdout=subprocess.DEVNULL, check=True))


def write_floor(scratch: Scratch) -> Reading:
    dd = ("dd", "if=/dev/zero", "bs=256K", f"count={BULK >> 18}", "status=none")
    return middle_of_three(lambda path: locally(*dd, f"of={path}"), scratch)


def read_floor(scratch: Scratch) -> Reading:
    return locally("dd", f"if={scratch.root}/bulk", "bs=256K", "status=none")


def listing_floor(scratch: Scratch) -> Reading:
    return locally("ls", "-ln", scratch.root / "flat")


def tar_pipe_floor(scratch: Scratch) -> Reading:
    with scratch.output() as directory:
        script = 'tar --format=pax -cf - -C "$1" . | tar -xf - -C "$2"'
        return locally("sh", "-c", script, "sh", scratch.root / "tree", directory)


def untar_floor(scratch: Scratch) -> Reading:
    with scratch.output() as directory:
        return locally("tar", "-xf", scratch.root / "tree.tar", "-C", directory)
