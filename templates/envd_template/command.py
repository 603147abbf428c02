"""`envd-template build`."""

import argparse
import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from envd_template import Json, TemplateError, agent, boot, initramfs, programs
from envd_template.accounts import DEFAULT_USER
from envd_template.dockerfile import syntax
from envd_template.dockerfile.context import Context
from envd_template.dockerfile.interpreter import Interpreter
from envd_template.egress import Egress
from envd_template.image import disk
from envd_template.image.convert import Conversion, convert
from envd_template.image.registry import Reference, Skopeo
from envd_template.image.sources import open_source
from envd_template.report import Report
from envd_template.settings import Settings, read_image_config
from envd_template.steps import bases
from envd_template.steps.build import Build, building
from envd_template.steps.workspace import Workspace, locked

# Keys of template.json that no flag sets. They may have been added by hand, so a rebuild keeps
# them.
TUNING = ("cpuCount", "memoryMB", "envVars", "consoleLog", "qemuArgs")
STEP_SIZE = {"cpuCount": 2, "memoryMB": 2048}


def build_template(options: argparse.Namespace, report: Report) -> None:
    if options.load and not options.modules:
        raise TemplateError("--load needs --modules")
    output: Path = options.output.absolute()
    old = boot.read_description(output) if (output / boot.DESCRIPTION).exists() else {}
    description = {key: old[key] for key in TUNING if key in old} | _describe_start(options, report)
    # Build in a scratch directory, then rename: a failed build leaves the old template, and a
    # running guest keeps its files.
    with _scratch_in(output) as scratch:
        command = Command(options, report, scratch)
        is_dockerfile = syntax.is_dockerfile(Path(options.source))
        description |= command.from_dockerfile() if is_dockerfile else command.from_image()
        boot.write_description(command.staged, description)
        for file in sorted(command.staged.iterdir()):
            file.replace(output / file.name)


@contextlib.contextmanager
def _scratch_in(output: Path) -> Iterator[Path]:
    is_new = not output.exists()
    output.mkdir(parents=True, exist_ok=True)
    with locked(output):
        for left in output.glob(".build-*"):  # Left by a build that was killed.
            programs.remove_tree(left)
        scratch = Path(tempfile.mkdtemp(dir=output, prefix=".build-"))
        try:
            yield scratch
        finally:
            programs.remove_tree(scratch)
            if is_new and not any(output.iterdir()):
                output.rmdir()


def _describe_start(options: argparse.Namespace, report: Report) -> Json:
    """Returns the part of template.json that says how a guest is reached and made ready."""
    on_qemu = options.vmm == "qemu"
    transport = options.transport or ("tcp" if on_qemu else "vsock")
    if transport == "tcp" and not on_qemu:
        raise TemplateError("Firecracker's guests have no network device: drop --transport tcp")
    if options.ready_timeout is not None and not 1 <= options.ready_timeout <= 86400:
        raise TemplateError("--ready-timeout must be from 1 to 86400 seconds")
    if (options.ready_timeout or 0) > 100:
        report.warn("give the bridge a --launcher-timeout that is longer than this --ready-timeout")
    for line in (options.start_command, options.ready_command):
        if line and line.encode(errors="replace").decode() != line:
            raise TemplateError("the start and ready commands must be UTF-8")
    if options.run_cmd and options.start_command:
        raise TemplateError("give --run-cmd or --start-command, not both")
    can_be_saved = transport == "tcp" or not on_qemu
    optional = {
        "warm": can_be_saved and not options.cold,
        "startCommand": options.start_command,
        "readyCommand": options.ready_command,
        "readyTimeout": options.ready_timeout,
    }
    return {"transport": transport} | {key: value for key, value in optional.items() if value}


class Command:
    """Each `from_` method fills `staged`, and returns the keys of template.json that go with it."""

    def __init__(self, options: argparse.Namespace, report: Report, scratch: Path) -> None:
        self._options, self._report, self._scratch = options, report, scratch
        self._size = disk.parse_size(options.size) if options.size else None
        self._overrides = read_image_config(options.config) if options.config else {}
        self._override(Settings())  # To refuse a bad --env before any download.
        needs_agent = options.modules or not options.no_agent
        binary = agent.read(agent.find(options.agent)) if needs_agent else b""
        self._architecture = agent.architecture(binary) if binary else "amd64"
        self._agent = None if options.no_agent else binary
        initrd = (
            initramfs.Contents(binary, options.modules, options.load) if options.modules else None
        )
        self._boot = boot.Boot.stage(scratch, options.kernel, options.vmm, initrd)
        self.staged = scratch / "template"
        self.staged.mkdir()

    def from_image(self) -> Json:
        options, settings = self._options, Settings()
        image = open_source(options.source, Skopeo(self._scratch, self._architecture))
        settings.update(image.config)
        self._override(settings)
        settings.user = settings.user or DEFAULT_USER
        if options.run_cmd and not settings.command_line():
            raise TemplateError("--run-cmd was given, but the image has no Cmd or Entrypoint")
        free = disk.ROOM_TO_WORK if options.provision else disk.DEFAULT_FREE
        how = (self._agent, options.provision, self._size, free)
        made = convert(Conversion(image, settings, self._scratch, self.staged / boot.DISK, *how))
        if options.kernel and not options.modules and not made.has_agent:
            raise TemplateError("with --no-agent and no --modules, nothing would bring the agent")
        if not made.has_shell:
            self._report.warn("the image has no /bin/sh, and the SDKs run every command in a shell")
        keys = self._boot.install(self.staged, boot.KEEP_RUN)
        keys |= {"defaultUser": made.settings.user, "defaultWorkdir": settings.workdir or made.home}
        if made.missing_tools and options.no_egress:
            self._report.warn(f"with no network, {', '.join(made.missing_tools)} stay missing")
        elif made.missing_tools:
            keys = self._install_tools(keys)
        return keys | self._start_command(settings, keys, options.run_cmd)

    def from_dockerfile(self) -> Json:
        options, path = self._options, Path(self._options.source)
        instructions = syntax.parse(syntax.read_text(path))
        context = Context(options.context or path.parent, path)
        given = Settings()
        for argument in options.build_arg:
            given.assign(
                argument if "=" in argument else f"{argument}={os.environ.get(argument, '')}"
            )
        with self._building(options.cache) as build:
            skopeo = Skopeo(build.scratch, self._architecture)
            recipe = bases.Recipe(self._boot, self._agent, size=self._size)

            def begin(image: str) -> None:
                bases.begin_with_registry(build, skopeo, skopeo.pin(Reference.parse(image)), recipe)

            interpreter = Interpreter(build, context, given.variables, begin)
            interpreter.run(instructions)
            settings = build.settings
            settings.user = settings.user if interpreter.has_user else DEFAULT_USER
            settings.workdir = settings.workdir if interpreter.has_workdir else ""
            self._override(settings)
            if options.provision:
                build.set_user(settings.user, with_sudo=True)
                bases.install_tools(build)
            keys = build.finish(self.staged)
        runs = options.run_cmd or interpreter.has_command
        return keys | self._start_command(settings, keys, runs)

    def _override(self, settings: Settings) -> None:
        settings.update(self._overrides)
        for assignment in self._options.env:
            settings.assign(assignment)
        settings.user = self._options.user or settings.user

    def _start_command(self, settings: Settings, keys: Json, runs: bool) -> Json:
        line = settings.command_line()
        if not line or self._options.start_command is not None:
            return {}
        if not runs:
            self._report.warn(f"the image's command is not run; add --run-cmd to start it: {line}")
            return {}
        return {"startCommand": line, "startUser": keys["defaultUser"]}

    def _install_tools(self, keys: Json) -> Json:
        first = self.staged.rename(self._scratch / "unprovisioned")
        boot.write_description(first, keys)
        self.staged.mkdir()
        # These layers could never be reused, so the cache is temporary.
        with (
            tempfile.TemporaryDirectory(dir="/var/tmp") as cache,
            self._building(Path(cache)) as build,
        ):
            bases.begin_with_template(build, first, free=0)
            bases.install_tools(build)
            return build.finish(self.staged)

    @contextlib.contextmanager
    def _building(self, cache: Path) -> Iterator[Build]:
        options = self._options
        if not options.kernel:
            raise TemplateError(
                "steps run in a microVM, so this needs --kernel, and perhaps --modules"
            )
        flags = [f"--egress-only={one}" for one in options.egress_only]
        flags += [f"--egress-reach={one}" for one in options.egress_reach]
        proxy = os.environ.get("ENVD_BRIDGE_EGRESS_PROXY", "")
        egress = Egress() if options.no_egress else Egress(flags=["--egress", *flags], proxy=proxy)
        workspace = Workspace(cache, [programs.find("envd-launcher"), options.vmm])
        with building(workspace, egress, self._report, STEP_SIZE) as build:
            build.force = options.no_cache
            yield build
