"""Turns an image into an ext4 disk. For any account but root, that runs under fakeroot."""

import os
import pickle
import sys
from dataclasses import dataclass
from pathlib import Path

from envd_template import TemplateError, programs, tools
from envd_template.image import disk, prepare
from envd_template.image.layout import Image
from envd_template.image.unpack import unpack
from envd_template.settings import Settings


@dataclass
class Conversion:
    image: Image
    settings: Settings
    scratch: Path
    output: Path
    agent: bytes | None = None
    provisions: bool = False
    size: int | None = None
    free: int = disk.DEFAULT_FREE


@dataclass
class Converted:
    settings: Settings  # With `user` resolved to an account name.
    home: str
    has_agent: bool
    has_shell: bool
    missing_tools: list[str]


def convert(conversion: Conversion) -> Converted:
    if os.geteuid() == 0:
        return _convert(conversion)
    if not programs.which("fakeroot"):
        raise TemplateError("install fakeroot, or run this as root")
    child = [sys.executable, "-B", "-c", f"from {__name__} import serve; serve()"]
    answer = programs.run(
        "fakeroot", "--", *child, cwd=programs.PACKAGE_ROOT, stdin=pickle.dumps(conversion)
    )
    outcome: Converted | Exception = pickle.loads(answer)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def serve() -> None:
    outcome: Converted | Exception
    try:
        outcome = _convert(pickle.load(sys.stdin.buffer))
    except (TemplateError, OSError) as error:
        outcome = error
    pickle.dump(outcome, sys.stdout.buffer)


def _convert(conversion: Conversion) -> Converted:
    settings = conversion.settings
    tree = unpack(conversion.image, conversion.scratch / "root")
    prepare.add_system_files(tree)
    account = prepare.apply_settings(tree, settings)
    settings.user = account.name
    if conversion.provisions:
        prepare.empower(tree, account)
    if conversion.agent:
        prepare.add_agent(tree, conversion.agent)
    disk.write_ext4(tree, conversion.output, conversion.size, conversion.free)
    missing = tools.missing(tree) if conversion.provisions else []
    return Converted(
        settings, account.home, tree.has("/usr/bin/envd"), tree.has("/bin/sh"), missing
    )
