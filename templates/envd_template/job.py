"""`envd-template job` and `sweep`, which the bridge runs. docs/builds.md has the contract."""

import functools
import json
import os
import re
import shlex
import signal
import sys
import threading
import traceback
from pathlib import Path

from envd_template import Json, TemplateError, agent, boot, expansion, programs
from envd_template.accounts import DEFAULT_USER
from envd_template.egress import Egress
from envd_template.image import disk
from envd_template.image.registry import Caller, Reference, Skopeo
from envd_template.report import JsonReport
from envd_template.settings import STANDARD_PATH
from envd_template.steps import bases
from envd_template.steps.build import Build, building
from envd_template.steps.copying import Copy, parse_mode
from envd_template.steps.layers import Layers
from envd_template.steps.uploads import uploaded_items
from envd_template.steps.workspace import Workspace

# What the SDKs ask for when a template names no image.
DEFAULT_IMAGE = "e2bdev/base"
START_KEYS = ("startUser", "startWorkdir", "startCommand", "readyCommand")


def main(verb: str) -> int:
    request = json.loads(sys.stdin.buffer.readline())
    report = JsonReport()
    report.step = "base"
    try:
        workspace = Workspace(Path(request["directory"]), [request["launcher"]])
        if verb == "sweep":
            workspace.sweep()
            Layers(workspace).sweep()
            return 0
        threading.Thread(target=_stop_at_end_of_input, daemon=True).start()
        egress = Egress(request["bridge"], request["egressFlags"], request["egressProxy"])
        size = {key: request[key] for key in ("cpuCount", "memoryMB")}
        with building(workspace, egress, report, size) as build:
            Job(request, build).run()
    except (TemplateError, OSError, KeyboardInterrupt) as error:
        report.error(str(error) or "the builder was interrupted")
        return 1
    except Exception as error:  # Malformed data from an image or a guest can raise anything.
        traceback.print_tb(error.__traceback__)
        report.error(f"the builder could not make sense of its input ({type(error).__name__})")
        return 1
    return 0


def _stop_at_end_of_input() -> None:
    while os.read(sys.stdin.fileno(), 4096):
        pass
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


class Job:
    def __init__(self, request: Json, build: Build) -> None:
        self._request, self._recipe, self._build = request, request["recipe"], build
        self._report = build.report
        self._least_free = request["minFreeDiskMb"] * disk.MIB
        self._start: Json = {}

    def run(self) -> None:
        steps = self._recipe.get("steps", [])
        for number, step in enumerate(steps, 1):
            self._report.step = str(number)
            _check(step)
        self._report.step = "base"
        self._build.force = self._recipe.get("force", False)
        self._begin()
        for number, step in enumerate(steps, 1):
            self._report.step = str(number)
            self._report.info(f"[{number}/{len(steps)}] {_title(step)}")
            self._build.force |= bool(step.get("force"))
            self._run_step(step["type"].upper(), step["args"], step.get("filesHash"))
        self._report.step = "finalize"
        self._finish()

    def _begin(self) -> None:
        request, build = self._request, self._build
        free = max(self._least_free, disk.ROOM_TO_WORK)
        source = request["fromDirectory"] or self._begin_with_image(free)
        if source:
            self._report.info("Starting from a template")
            bases.begin_with_template(build, Path(source), free, request["teamID"])
            inherited = boot.read_description(Path(source))
            if inherited.get("startCommand") or inherited.get("readyCommand"):
                inherited.setdefault("startWorkdir", build.settings.workdir)
                self._start = {key: inherited[key] for key in START_KEYS if key in inherited}

    def _begin_with_image(self, free: int) -> str | None:
        """Starts from the image. If the default one is unavailable, returns `base`'s directory."""
        request, build = self._request, self._build
        name = self._recipe["fromImage"].strip() or DEFAULT_IMAGE
        image = Reference.parse(name)
        self._report.info(f"FROM {image}")
        skopeo = Skopeo(
            build.scratch, caller=Caller(build.egress, request["username"], request["password"])
        )
        try:
            pinned = skopeo.pin(image)
        except TemplateError as error:
            if name != DEFAULT_IMAGE:
                raise
            self._report.warn(f"Using this host's template `base` instead: {error}")
            return str(request["baseDirectory"])

        how = boot.Boot.of_template(Path(request["baseDirectory"]))
        binary = None if how.brings_agent() else agent.read(agent.find())
        as_container = self._recipe.get("runsImageCommand", False)
        user = "" if as_container else DEFAULT_USER
        recipe = bases.Recipe(
            how, binary, user, provisions=True, free=free, owner=request["teamID"]
        )
        bases.begin_with_registry(build, skopeo, pinned, recipe)
        build.settings.update(self._recipe)
        if (
            (line := build.settings.command_line())
            and not as_container
            and not self._recipe["startCmd"]
        ):
            self._report.info(f"The image's command is not run; make it the start command: {line}")
        return None

    def _run_step(self, kind: str, arguments: list[str], files_hash: str | None) -> None:
        build = self._build
        first, second, third, fourth = [*arguments, "", "", ""][:4]
        fill = functools.partial(expansion.expand_known, variables=build.settings.variables)
        if kind == "RUN":
            path = build.settings.variables.get("PATH", STANDARD_PATH).split(":")
            path += [folder for folder in STANDARD_PATH.split(":") if folder not in path]
            variables = build.settings.variables | {"PATH": ":".join(path)}
            build.run(["/bin/bash", "-l", "-c", first], variables, second)
        elif kind in ("ENV", "ARG"):
            for name, value in zip(arguments[::2], arguments[1::2], strict=True):
                known = {"PATH": STANDARD_PATH, "HOME": "/root"} | build.settings.variables
                build.settings.set(name, expansion.expand(value, known))
        elif kind == "WORKDIR":
            build.set_workdir(fill(first))
        elif kind == "USER":
            build.set_user(fill(first), with_sudo=second == "true")
        else:
            items = functools.partial(
                uploaded_items, Path(f"{self._request['uploads']}{files_hash}"), first
            )
            build.copy(
                Copy([files_hash, first], items, fill(second), fill(third), parse_mode(fourth))
            )

    def _finish(self) -> None:
        recipe, build = self._recipe, self._build
        self._report.info("Saving the disk")
        staged = build.scratch / "template"
        staged.mkdir()
        description = build.finish(staged, self._least_free)
        start, ready = recipe.get("startCmd", ""), recipe.get("readyCmd", "")
        if recipe.get("runsImageCommand"):
            start = build.settings.command_line()
        if url := recipe.get("readyUrl"):
            ready = "curl -fsSo /dev/null {0} || wget -qO /dev/null {0}".format(shlex.quote(url))
        if start or ready:
            user = description["defaultUser"]
            self._start = {"startUser": user, "startCommand": start, "readyCommand": ready}
        warm = {"transport": "tcp", "warm": True, "readyTimeout": self._request["readyTimeout"]}
        boot.write_description(staged, description | build.size | warm | self._start)
        # A cluster's shared directory is another filesystem, and mv keeps the disk's holes.
        output = Path(self._request["output"])
        programs.run("mv", "--no-target-directory", staged, output)
        programs.run("sync", *output.iterdir(), output, output.parent)


def _check(step: Json) -> None:
    counts = {"RUN": (1, 2), "WORKDIR": (1,), "USER": (1, 2), "COPY": (2, 3, 4), "ADD": (2, 3, 4)}
    if not isinstance(step, dict) or not isinstance(step.get("type"), str):
        raise TemplateError("a step is an object with a type")
    kind, arguments = step["type"].upper(), step.get("args")
    if not isinstance(arguments, list) or not all(isinstance(one, str) for one in arguments):
        raise TemplateError("a step's args are a list of strings")
    if kind in ("ENV", "ARG"):
        if not arguments or len(arguments) % 2:
            raise TemplateError(f"{kind} takes names and values in pairs")
    elif kind not in counts:
        raise TemplateError(f"there is no step {kind!r}; there are ENV, ARG, {', '.join(counts)}")
    elif len(arguments) not in counts[kind]:
        raise TemplateError(f"{kind} takes {' or '.join(map(str, counts[kind]))} arguments")
    if kind in ("COPY", "ADD") and not re.fullmatch("[0-9a-f]{64}", str(step.get("filesHash"))):
        raise TemplateError(f"{kind} needs the filesHash of its upload")


def _title(step: Json) -> str:
    """The step's title for the log. It omits variables' values, which may be secrets."""
    kind = step["type"].upper()
    shown = (
        step["args"][::2] if kind in ("ENV", "ARG") else step["args"][: 1 if kind == "RUN" else 2]
    )
    return " ".join([kind, *shown])
