"""template.json: what the qemu launcher boots, and with how much."""

import json
import os
from dataclasses import dataclass, field, fields
from pathlib import Path

from envd_launcher.contract import LaunchError, Request

FILES = ("kernel", "initrd", "disk")


@dataclass
class Template:
    """The fields are named as the file's keys; docs/launchers.md describes them."""

    kernel: str = ""
    initrd: str = ""
    disk: str = ""
    kernelArgs: list[str] = field(default_factory=list)
    initArgs: list[str] = field(default_factory=list)
    qemuArgs: list[str] = field(default_factory=list)
    transport: str = "vsock"
    cpuCount: int = 1
    memoryMB: int = 512
    consoleLog: bool = False
    defaultUser: str = "user"
    defaultWorkdir: str = "/home/user"
    envVars: dict[str, str] = field(default_factory=dict)

    @classmethod
    def find(cls, request: Request) -> "Template":
        root = Path(os.environ.get("ENVD_LAUNCHER_TEMPLATES") or "/var/lib/envd/templates")
        known = sorted(path.parent.name for path in root.glob("*/template.json"))
        return cls.load(root / request.template(known))

    @classmethod
    def load(cls, directory: Path) -> "Template":
        """The paths of the result are absolute."""
        path = directory / "template.json"
        try:
            template = cls._parse(path.read_bytes())
            for key in FILES:
                if name := getattr(template, key):
                    if not (directory / name).is_file():
                        raise ValueError(f"the {key} {name} does not exist")
                    setattr(template, key, str((directory / name).absolute()))
        except ValueError as error:
            raise LaunchError(f"{path}: {error}") from None
        return template

    @classmethod
    def _parse(cls, text: bytes) -> "Template":
        document = json.loads(text)
        if not isinstance(document, dict):
            raise ValueError("expected a JSON object")
        template = cls()
        keys = [known.name for known in fields(cls)]
        for key, value in document.items():
            if key not in keys:
                raise ValueError(f"unknown key {key!r}; there are {', '.join(keys)}")
            expected = type(getattr(template, key))
            if type(value) is not expected:
                raise ValueError(f"{key} must be of type {expected.__name__}")
            items = value.values() if expected is dict else value if expected is list else []
            if not all(isinstance(item, str) for item in items):
                raise ValueError(f"{key} must hold only strings")
            setattr(template, key, value)
        if template.transport not in ("vsock", "tcp"):
            raise ValueError("transport must be vsock or tcp")
        if not template.kernel:
            raise ValueError("it names no kernel")
        return template

    def save(self, directory: Path) -> None:
        (directory / "template.json").write_text(json.dumps(vars(self), indent=2))
