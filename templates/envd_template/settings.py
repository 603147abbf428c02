"""What a container image says beside its files, which `docker export` leaves out."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path

from envd_template import TemplateError


@dataclass
class Settings:
    variables: dict[str, str] = field(default_factory=dict)
    workdir: str = ""

    def set(self, assignment: str) -> None:
        name, equals, value = assignment.partition("=")
        if not equals or not re.fullmatch(r"[^\s#\0][^\s\0]*", name):
            raise TemplateError(f"a variable must be NAME=VALUE, not {name!r}")
        if re.search(r"[\r\n\0]", value):
            raise TemplateError(f"{name} holds a line break; set it with a sandbox's envVars")
        self.variables[name] = value


def read_image_config(path: Path) -> Settings:
    """Takes the output of `docker inspect`, its `.Config` alone, or an OCI image configuration."""
    try:
        document = json.loads(path.read_bytes())  # Bytes, so that a BOM or UTF-16 is recognised.
    except ValueError as error:
        raise TemplateError(f"{path} is not JSON: {error}") from None
    if isinstance(document, list) and len(document) == 1:
        document = document[0]
    if isinstance(document, dict):
        document = document.get("Config") or document.get("config") or document
    if not isinstance(document, dict) or not isinstance(document.get("Env", 0), list | None):
        raise TemplateError(f"{path} has no Env; expected what `docker inspect` says of one image")
    settings = Settings(workdir=str(document.get("WorkingDir") or ""))
    for assignment in document["Env"] or []:
        settings.set(str(assignment))
    return settings
