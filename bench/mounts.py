"""A host folder in a guest, beside the guest's own disk and beside copying with `envd push`."""

import json
import os
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

from bench.measures import Reading
from bench.table import Row
from tools import sandbox

BULK_MIB = 64
FILES = 10_000
PLACES = {"mount": "/work", "guest's disk": "/var/tmp"}
DROP_CACHES = "sync; echo 3 | sudo tee /proc/sys/vm/drop_caches"


def make_repository(path: Path) -> None:
    for number in range(FILES):
        file = path / f"{number // 1000}/{number // 50}/{number}.txt"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{number}\n" * 100)
    git = ["git", "-C", str(path), "-c", "user.name=bench", "-c", "user.email=bench@example.com"]
    for step in (["init"], ["add", "."], ["-c", "gc.auto=0", "commit", "-m", "all"], ["gc"]):
        subprocess.run([*git, *step], check=True, capture_output=True)


class Guest:
    def __init__(self, programs: Path, variables: dict[str, str]) -> None:
        self.cli, self.env = str(programs / "envd"), sandbox.unconfigured_environment() | variables

    def client(self, *arguments: str) -> Reading:
        began = time.perf_counter()
        subprocess.run([self.cli, *arguments], env=self.env, check=True, capture_output=True)
        return Reading((time.perf_counter() - began) * 1000)

    def timed(self, command: str, before: str = ":") -> Reading:
        """By the guest's clock, so that starting the command is left out."""
        script = f"set -e; ({before}) >/dev/null; TIMEFORMAT=%R; time {command} >/dev/null 2>&1"
        run = [self.cli, "exec", "--", "bash", "-c", script]
        done = subprocess.run(run, env=self.env, check=True, capture_output=True, text=True)
        return Reading(float(done.stderr) * 1000)


def measure(programs: Path, template: str, rounds: int) -> list[Row]:
    with (
        tempfile.TemporaryDirectory() as root,
        sandbox.running_bridge(programs, "qemu", [f"--mount-root={root}"]) as bridge,
    ):
        make_repository(Path(root, "repository"))
        Path(root, "source").write_bytes(os.urandom(BULK_MIB << 20))
        metadata = {"host-mount": json.dumps([{"hostPath": root, "mountPath": "/work"}])}
        made = bridge.create_sandbox(template, metadata=metadata)
        guest = Guest(programs, sandbox.client_variables(bridge, made))

        def row(title: str, command: str, before: str = ":", copy: tuple[str, ...] = ()) -> Row:
            runs = {
                side: partial(guest.timed, command.format(place), before.format(place))
                for side, place in PLACES.items()
            }
            copying = {"envd push or pull": partial(guest.client, *copy)} if copy else {}
            return Row(title, "ms").fill({**runs, **copying}, rounds)

        # Copies go to and from the guest's memory, so they show what its connection can carry.
        write = f"dd if=/dev/zero of={{}}/bulk bs=1M count={BULK_MIB} conv=fsync"
        push = ("push", f"{root}/source", "/dev/shm/bulk")
        pull = ("pull", "/dev/shm/bulk", f"{root}/copy")
        rows = [
            row(f"Write {BULK_MIB} MiB and fsync", write, "rm -f {}/bulk", push),
            row(
                f"Read {BULK_MIB} MiB, uncached",
                "dd if={}/bulk of=/dev/null bs=1M",
                DROP_CACHES,
                pull,
            ),
        ]
        copy = partial(guest.client, "push", f"{root}/repository", "/var/tmp/repository")
        rows.append(Row(f"Copy in {FILES:,} files", "ms").fill({"envd push or pull": copy}, 1))
        status = "git -C {}/repository status"
        for place in PLACES.values():  # The index has the host's owners, so git reads every file.
            guest.timed(status.format(place))
        return [
            *rows,
            row("`git status` on them, uncached", status, DROP_CACHES),
            row("`git status`, repeated", status, status),
        ]
