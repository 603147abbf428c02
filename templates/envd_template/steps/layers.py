"""The cache of disks. A layer is layers/KEY-SERIAL.json, and a directory or snapshot of that name.

KEY covers the step and its parent's whole name. So a step that is forced to run again gets a new
serial, and nothing that was built on its old layer is found below the new one.
"""

import contextlib
import fcntl
import hashlib
import json
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from envd_template import Json, programs
from envd_template.steps.workspace import IF_UNUSED, Workspace, locked

MAX_BYTES = 20 << 30
LONGEST_UNUSED = 7 * 24 * 3600


@dataclass
class Layer:
    name: str
    data: Json  # The result of its step.
    directory: Path | None  # A template, for a first layer. Others are the launcher's snapshots.


def key_of(parent: Layer | None, identity: object) -> str:
    return hashlib.sha256(json.dumps([parent and parent.name, identity]).encode()).hexdigest()[:32]


class Layers(contextlib.ExitStack):
    """The layer cache.

    A layer that it finds or adds is locked against sweeps until it is closed.
    """

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._folder = workspace.directory / "layers"

    def find(self, key: str) -> Layer | None:
        with locked(self._folder):
            if record := max(self._folder.glob(f"{key}-*.json"), default=None):
                self._hold(record)
                return self._layer(record.stem, json.loads(record.read_bytes()))
        return None

    def add(self, key: str, data: Json, store: Callable[[Path], object]) -> Layer:
        """Adds a layer.

        `store` creates the directory that it is given, or a snapshot of the same name.
        """
        name = f"{key}-{time.time_ns():x}"
        unfinished = self._folder / f"{name}.new"
        with locked(self._folder):
            unfinished.write_text(json.dumps(data))
            self._hold(unfinished)
        store(self._folder / name)
        programs.run("sync", "--file-system", self._folder)
        unfinished.rename(unfinished.with_suffix(".json"))
        return self._layer(name, data)

    def sweep(self) -> None:
        """Removes unfinished layers, old ones, and the least recently used beyond the limit."""
        with locked(self._folder):
            for record in self._folder.glob("*.new"):
                self._remove_unless_held(record)
            for record in sorted(
                self._folder.glob("*.json"), key=lambda path: path.stat().st_mtime
            ):
                is_old = time.time() - record.stat().st_mtime > LONGEST_UNUSED
                if not is_old and self._size() <= MAX_BYTES:
                    break
                self._remove_unless_held(record)

    def _hold(self, record: Path) -> None:
        # Parents are released last, so they count as newer, and are swept after their children.
        self.callback(os.utime, self.enter_context(locked(record, fcntl.LOCK_SH)))

    def _layer(self, name: str, data: Json) -> Layer:
        directory = self._folder / name
        return Layer(name, data, directory if directory.exists() else None)

    def _size(self) -> int:
        parts = (self._folder, self._workspace.directory / "vm")
        return sum(programs.usage(part, "--block-size=1") for part in parts)

    def _remove_unless_held(self, record: Path) -> None:
        with contextlib.suppress(BlockingIOError, FileNotFoundError), locked(record, IF_UNUSED):
            record = record.rename(record.with_suffix(".new"))
            programs.remove_tree(record.with_suffix(""))
            self._workspace.launch("forget-snapshot", snapshotID=record.stem)
            record.unlink()
