"""A builder's directory, which builds share, and the launcher that keeps its state there.

vm/            the launcher's state
work/ID/       one build's scratch files; it is locked, and its guest has the same id
layers/        see layers.py
"""

import contextlib
import fcntl
import json
import os
import secrets
from collections.abc import Iterator
from pathlib import Path

from envd_template import Json, TemplateError, programs

IF_UNUSED = fcntl.LOCK_EX | fcntl.LOCK_NB


@contextlib.contextmanager
def locked(path: Path, mode: int = fcntl.LOCK_EX) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, mode)
        yield descriptor
    finally:
        os.close(descriptor)


class Workspace:
    def __init__(self, directory: Path, launcher: list[str]) -> None:
        self.directory, self._launcher = directory.absolute(), launcher
        for folder in ("", "vm", "work", "layers"):
            (directory / folder).mkdir(0o700, parents=True, exist_ok=True)

    def launch(self, verb: str, **request: object) -> Json:
        env = os.environ | {"ENVD_LAUNCHER_STATE": str(self.directory / "vm")}
        done = programs.attempt(*self._launcher, verb, env=env, stdin=json.dumps(request).encode())
        try:
            answer: Json = json.loads(done.stdout)
        except ValueError:
            answer = {"message": done.stderr.decode(errors="replace").strip()}
        if done.returncode != 0:
            raise TemplateError(f"the launcher's {verb} failed: {answer.get('message')}")
        return answer

    @contextlib.contextmanager
    def scratch(self) -> Iterator[Path]:
        """A directory for one build. Its name is short, since sockets lie below it."""
        work = self.directory / "work" / f"build-{secrets.token_hex(4)}"
        with contextlib.ExitStack() as stack:
            with locked(work.parent):
                work.mkdir()
                stack.enter_context(locked(work))
            stack.callback(self._discard, work)
            yield work

    def sweep(self) -> None:
        """Ends the guests, and removes the files, of builds that were killed."""
        with locked(self.directory / "work"):
            for work in (self.directory / "work").iterdir():
                with (
                    contextlib.suppress(BlockingIOError, FileNotFoundError),
                    locked(work, IF_UNUSED),
                ):
                    self._discard(work)

    def _discard(self, work: Path) -> None:
        self.launch("kill", sandboxID=work.name)
        programs.remove_tree(work)
