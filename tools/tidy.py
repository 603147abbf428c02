"""clang-tidy on every core, skipping each file that it has already passed as it is now."""

import json
import re
import shlex
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.build import CORES, configure
from tools.cache import CACHE, digest
from tools.shell import ROOT, DevError, output, say

PASSED = CACHE / "clang-tidy"


def compile_commands(build_dir: Path) -> dict[Path, list[str]]:
    """Each source's compiler arguments, less its input and output."""
    commands: dict[Path, list[str]] = {}
    for entry in json.loads((build_dir / "compile_commands.json").read_text()):
        command = re.sub(r" -o \S+ -c .*", "", entry["command"])
        # Clang cannot read GCC's precompiled header, and without it a missing #include shows.
        command = re.sub(r" -Winvalid-pch -include \S+", "", command)
        commands.setdefault(Path(entry["file"]), shlex.split(command))
    return commands


def fingerprint(source: Path, command: list[str], build_dir: Path, version: str) -> str:
    """Covers all that the verdict depends on, and is the same in every checkout."""
    rule = output(*command, "-MM", "-MG", source, cwd=build_dir)
    inputs = [build_dir / name for name in shlex.split(rule.replace("\\\n", " "))[1:]]
    inputs += [folder / ".clang-tidy" for folder in source.parents if folder.is_relative_to(ROOT)]
    flags = " ".join(command).replace(str(ROOT), "")
    return digest(version, flags, *(path for path in inputs if path.exists()))


def check(sources: list[Path]) -> None:
    build_dir = configure()
    output("cmake", build_dir)  # The list of sources may have changed.
    commands = compile_commands(build_dir)
    version = output("clang-tidy-22", "--version").partition("Host CPU")[0]
    PASSED.mkdir(parents=True, exist_ok=True)

    def passes(source: Path) -> bool:
        try:
            mark = PASSED / fingerprint(source, commands[source], build_dir, version)
            if not mark.exists():
                say(f"clang-tidy {source.relative_to(ROOT)}")
                output(
                    "clang-tidy-22", "--quiet", source, "--", *commands[source][1:], cwd=build_dir
                )
                mark.touch()
        except DevError as error:
            print(str(error).partition("\n")[2], file=sys.stderr)
            return False
        return True

    with ThreadPoolExecutor(CORES) as pool:
        verdicts = list(pool.map(passes, [source for source in sources if source in commands]))
    if not all(verdicts):
        raise DevError(f"clang-tidy faults {verdicts.count(False)} files")
