"""Executes Dockerfile instructions with Docker's semantics."""

import functools
import re
from collections.abc import Callable

from envd_template import TemplateError, expansion
from envd_template.dockerfile.context import Context
from envd_template.dockerfile.syntax import Instruction
from envd_template.settings import STANDARD_PATH
from envd_template.steps.build import Build
from envd_template.steps.copying import Copy, parse_mode

PLATFORM_ARGUMENTS = {"TARGETOS": "linux", "TARGETARCH": "amd64", "TARGETPLATFORM": "linux/amd64"}


class Interpreter:
    def __init__(
        self, build: Build, context: Context, given: dict[str, str], begin: Callable[[str], None]
    ) -> None:
        """`given` has the values of --build-arg. `begin` starts the build from an image."""
        self._build, self._context, self._given, self._begin = build, context, given, begin
        self._arguments = dict(PLATFORM_ARGUMENTS)
        self._outer_arguments: dict[str, str] = {}
        self._shell_argv = ["/bin/sh", "-c"]
        self.has_user = self.has_workdir = False  # Set by the Dockerfile or its base image.
        self.has_command = False  # Whether the Dockerfile itself has a CMD or an ENTRYPOINT.

    def run(self, instructions: list[Instruction]) -> None:
        report = self._build.report
        for instruction in instructions:
            report.step = f"line {instruction.line}"
            is_secret = instruction.keyword in ("ENV", "ARG")
            shown = re.split(r"[=\s]" if is_secret else "\n", instruction.text)[0]
            report.info(f"[{report.step}] {instruction.keyword} {shown}")
            getattr(self, f"_{instruction.keyword.lower()}")(instruction)
        report.step = ""

    def _variables(self) -> dict[str, str]:
        return {"PATH": STANDARD_PATH} | self._arguments | self._build.settings.variables

    def _word(self, text: str) -> str:
        return expansion.word(text, self._variables())

    def _words(self, instruction: Instruction) -> list[str]:
        if (listed := instruction.json_list()) is not None:
            return [expansion.expand(one, self._variables()) for one in listed]
        return expansion.words(instruction.text, self._variables())

    def _argv(self, instruction: Instruction) -> list[str]:
        listed = instruction.json_list()
        return [*self._shell_argv, instruction.text] if listed is None else listed

    def _from(self, instruction: Instruction) -> None:
        image = [*self._words(instruction), ""][0]
        if image == "scratch":
            raise TemplateError("FROM scratch is not supported; build from a directory instead")
        self._outer_arguments, self._arguments = self._arguments, {}
        self._begin(image)
        settings = self._build.settings
        self.has_user = settings.user != "root"
        self.has_workdir = bool(settings.workdir)
        settings.workdir = settings.workdir or "/"

    def _arg(self, instruction: Instruction) -> None:
        for declaration in self._words(instruction):
            name, equals, default = declaration.partition("=")
            value = self._given.get(name, default if equals else self._outer_arguments.get(name))
            if value is not None:
                self._arguments[name] = value

    def _env(self, instruction: Instruction) -> None:
        name, *value = instruction.text.split(None, 1)
        if "=" not in name and value:
            self._build.settings.set(name, self._word(value[0]))
            return
        for assignment in self._words(instruction):
            self._build.settings.assign(assignment)

    def _run(self, instruction: Instruction) -> None:
        if not (argv := self._argv(instruction)):
            raise TemplateError("RUN needs a command")
        self._build.run(argv, self._variables())

    def _copy(self, instruction: Instruction) -> None:
        *patterns, target = self._words(instruction) or [""]
        if any("://" in pattern or pattern.startswith("git@") for pattern in patterns):
            raise TemplateError("ADD from a URL is not supported; use RUN curl or RUN git")
        sources = []
        for pattern in patterns:
            sources += (found := self._context.find(pattern))
            if not found and not re.search(r"[*?[]", pattern):
                raise TemplateError(f"{pattern} is not in the context, or .dockerignore names it")
        if not patterns:
            raise TemplateError(f"{instruction.keyword} needs a source and a target")
        if not sources:
            return
        unpacks = instruction.keyword == "ADD"
        step = Copy(
            [self._context.digest(sources), unpacks],
            functools.partial(self._context.items, sources, unpacks),
            target if len(sources) == 1 else f"{target}/",
            self._word(instruction.flags.get("chown", "0:0")),
            parse_mode(self._word(instruction.flags.get("chmod", ""))),
        )
        self._build.copy(step)

    _add = _copy

    def _workdir(self, instruction: Instruction) -> None:
        self.has_workdir = True
        self._build.set_workdir(self._word(instruction.text))

    def _user(self, instruction: Instruction) -> None:
        self.has_user = True
        self._build.set_user(self._word(instruction.text))

    def _volume(self, instruction: Instruction) -> None:
        for path in self._words(instruction):
            self._build.make_directory(f"/{path.lstrip('/')}")

    def _shell(self, instruction: Instruction) -> None:
        self._shell_argv = instruction.json_list() or []
        if not self._shell_argv:
            raise TemplateError('SHELL takes a list, such as ["/bin/bash", "-c"]')

    def _cmd(self, instruction: Instruction) -> None:
        self._build.settings.cmd, self.has_command = self._argv(instruction), True

    def _entrypoint(self, instruction: Instruction) -> None:
        settings = self._build.settings
        settings.entrypoint = self._argv(instruction)
        settings.cmd = settings.cmd if self.has_command else []  # Drops the base image's CMD.
        self.has_command = True
