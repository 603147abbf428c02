"""A container image's configuration (Env, User, Cmd and so on), which `docker export` omits."""

import json
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from envd_template import Json, TemplateError

STANDARD_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


@dataclass
class Settings:
    variables: dict[str, str] = field(default_factory=dict)
    workdir: str = ""
    user: str = ""  # As Docker has it: a name or a number, with `:group` or without.
    entrypoint: list[str] = field(default_factory=list)
    cmd: list[str] = field(default_factory=list)
    volumes: list[str] = field(default_factory=list)

    def set(self, name: str, value: str) -> None:
        if not re.fullmatch(r"[^\s#=\0][^\s=\0]*", name) or "\0" in value:
            raise TemplateError(f"{name!r} is no name for a variable, or its value has a NUL")
        self.variables[name] = value

    def assign(self, assignment: str) -> None:
        name, equals, value = assignment.partition("=")
        if not equals:
            raise TemplateError(f"a variable must be NAME=VALUE, not {name!r}")
        self.set(name, value)

    def update(self, config: Json) -> None:
        """Applies the keys that are set in an OCI image configuration."""
        for assignment in _strings(config, "Env"):
            if "=" in assignment:  # Docker reads a bare name as unset.
                self.assign(assignment)
        self.workdir = str(config.get("WorkingDir") or self.workdir)
        self.user = str(config.get("User") or self.user)
        if entrypoint := _strings(config, "Entrypoint"):
            self.entrypoint, self.cmd = entrypoint, []
        self.cmd = _strings(config, "Cmd") or self.cmd
        self.volumes += _strings(config, "Volumes")

    def command_line(self) -> str:
        return shlex.join(self.entrypoint + self.cmd)


def _strings(config: Json, key: str) -> list[str]:
    value = config.get(key) or []
    if not isinstance(value, list | dict):
        raise TemplateError(f"the image's {key} must be a list")
    return [str(item) for item in value]


def read_image_config(path: Path) -> Json:
    """Takes the output of `docker inspect`, its `.Config` alone, or an OCI image configuration."""
    try:
        document = json.loads(path.read_bytes())  # Bytes, so that a BOM or UTF-16 is recognised.
    except ValueError as error:
        raise TemplateError(f"{path} is not JSON: {error}") from None
    if isinstance(document, list) and len(document) == 1:
        document = document[0]
    if isinstance(document, dict):
        document = document.get("Config") or document.get("config") or document
    if not isinstance(document, dict):
        raise TemplateError(f"{path} is not what `docker inspect` says of one image")
    return document
