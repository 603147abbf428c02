"""One build: a chain of layers. Its guest boots at the first step that is not cached."""

import contextlib
import json
import os
import posixpath
import signal
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from envd_template import Json, TemplateError, boot, environment
from envd_template.accounts import Accounts, allow_sudo
from envd_template.egress import Egress
from envd_template.image.disk import MIB
from envd_template.report import Report
from envd_template.settings import Settings
from envd_template.steps.copying import Copy, copy_into
from envd_template.steps.guest import Guest
from envd_template.steps.layers import Layer, Layers, key_of
from envd_template.steps.machine import running_guest
from envd_template.steps.workspace import Workspace

LONGEST_STEP = 3600

Action = Callable[[Guest], Json | None]


@dataclass
class Build:
    workspace: Workspace
    layers: Layers
    scratch: Path
    egress: Egress
    report: Report
    size: Json  # cpuCount and memoryMB
    force: bool = False  # From here on, nothing is taken from the cache.
    settings: Settings = field(default_factory=Settings)

    def __post_init__(self) -> None:
        self._chain: list[Layer] = []
        self._deferred: list[tuple[str, object, Action]] = []
        self._guest: Guest | None = None
        self._stack = contextlib.ExitStack()

    def close(self) -> None:
        self._stack.close()

    def begin(self, identity: object, make: Callable[[Path], Json]) -> Json:
        """Finds or creates the first layer, and returns `make`'s result.

        `make` fills a directory with a template that boots cold.
        """
        key = key_of(None, identity)
        if not self._reuse(key):
            staged = self.scratch / "first"
            staged.mkdir()
            self._chain.append(self.layers.add(key, make(staged), staged.rename))
        return self._chain[-1].data

    def change(self, identity: object, action: Action) -> Json:
        """Finds or creates the next layer, and returns `action`'s result.

        `identity` is the cache key, and must cover all that `action` depends on.
        """
        deferred, self._deferred = self._deferred, []
        key = key_of(self._chain[-1], [[earlier for _, earlier, _ in deferred], identity])
        if self._reuse(key):
            return self._chain[-1].data
        step = self.report.step
        with _time_limit():
            guest = self._started()
            for self.report.step, _, earlier_action in deferred:
                earlier_action(guest)
            self.report.step = step
            self._chain.append(self.layers.add(key, action(guest) or {}, self._save_disk))
        return self._chain[-1].data

    def defer(self, identity: object, action: Action) -> None:
        """Queues a change that is too small for a layer of its own. It joins the next layer."""
        self._deferred.append((self.report.step, identity, action))

    def set_user(self, spec: str, with_sudo: bool = False) -> None:
        def add(guest: Guest) -> None:
            account = Accounts(guest).ensure(spec)
            if with_sudo:
                allow_sudo(guest, account)

        self.settings.user = spec
        self.defer(["USER", spec, with_sudo], add)

    def set_workdir(self, path: str) -> None:
        self.settings.workdir = posixpath.normpath(posixpath.join("/", self.settings.workdir, path))
        self.make_directory(self.settings.workdir)

    def make_directory(self, path: str) -> None:
        user = self.settings.user
        self.defer(
            ["MKDIR", path, user], lambda guest: guest.make_directory(path, _name_of(guest, user))
        )

    def run(self, argv: list[str], variables: dict[str, str], user: str = "") -> None:
        user, workdir = user or self.settings.user, self.settings.workdir
        # Drop HOME=/root: the agent sets it for root anyway, and other users cannot enter it.
        env = {k: v for k, v in variables.items() if (k, v) != ("HOME", "/root")}
        identity = ["RUN", argv, user, workdir, env]
        self.change(
            identity, lambda guest: guest.run(argv, _name_of(guest, user), workdir or "~", env)
        )

    def copy(self, step: Copy) -> None:
        user, workdir = self.settings.user, self.settings.workdir
        identity = ["COPY", step.identity, step.target, step.owner, step.mode, user, workdir]
        self.change(identity, lambda guest: copy_into(guest, step, workdir, user))

    def finish(self, output: Path, least_free: int = 0) -> Json:
        """Fills `output` with the template's files, and returns the keys that describe them."""
        settings = self.settings

        def store_settings(guest: Guest) -> Json:
            environment.add(guest, settings.variables)
            account = Accounts(guest).ensure(settings.user)
            usage = json.loads(guest.request("GET", "/metrics"))
            free = int(usage["disk_total"]) - int(usage["disk_used"])
            home = account.home if guest.has(account.home) else "/"
            return {"user": account.name, "home": home, "free": free}

        facts = self.change(["finish", settings.variables, settings.user], store_settings)
        self.close()
        disk = output.absolute() / boot.DISK
        self.workspace.launch("export-disk", snapshotID=self._chain[-1].name, path=str(disk))
        # The guest grows its filesystem to fill the larger disk.
        if (lacking := least_free - max(facts["free"], 0)) > 0:
            os.truncate(disk, disk.stat().st_size + (lacking * 9 // 8 // MIB + 128) * MIB)
        first = self._chain[0].directory
        assert first
        defaults = {
            "defaultUser": facts["user"],
            "defaultWorkdir": settings.workdir or facts["home"],
        }
        return boot.Boot.of_template(first).install(output) | defaults

    def _reuse(self, key: str) -> bool:
        layer = None if self.force or self._guest else self.layers.find(key)
        if layer:
            self.report.info("Using the cache")
            self._chain.append(layer)
        return layer is not None

    def _started(self) -> Guest:
        if not self._guest:
            self.report.info("Booting a guest for the steps")
            layer = self._chain[-1]
            source = {"snapshotID": layer.name}
            if layer.directory:
                source = {"templateID": layer.name, "templateDirectory": str(layer.directory)}
            machine = running_guest(
                self.workspace, self.scratch, source | self.size, self.egress, self.report
            )
            self._guest = self._stack.enter_context(machine)
        return self._guest

    def _save_disk(self, layer: Path) -> None:
        guest = self._started()
        guest.request("POST", "/fsfreeze")
        self.workspace.launch(
            "snapshot", sandboxID=self.scratch.name, snapshotID=layer.name, memory=False
        )
        guest.request("POST", "/fsthaw")


@contextlib.contextmanager
def building(workspace: Workspace, egress: Egress, report: Report, size: Json) -> Iterator[Build]:
    workspace.sweep()
    with contextlib.ExitStack() as stack:
        layers = Layers(workspace)
        stack.callback(layers.sweep)
        stack.enter_context(layers)
        scratch = stack.enter_context(workspace.scratch())
        build = Build(workspace, layers, scratch, egress, report, size)
        yield stack.enter_context(contextlib.closing(build))


def _name_of(guest: Guest, spec: str) -> str:
    is_plain_name = ":" not in spec and not spec.isdecimal()
    return spec if is_plain_name else Accounts(guest).ensure(spec).name


@contextlib.contextmanager
def _time_limit() -> Iterator[None]:
    def expire(*_: object) -> None:
        raise TemplateError(f"the step took more than {LONGEST_STEP // 60} minutes")

    signal.signal(signal.SIGALRM, expire)
    signal.alarm(LONGEST_STEP)
    try:
        yield
    finally:
        signal.alarm(0)
