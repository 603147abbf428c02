"""Runs clang-tidy on every core, skipping batches that have passed and not changed since."""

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
BATCH_SIZE = 10


def compile_commands(build_dir: Path) -> dict[Path, list[str]]:
    """Each source's compiler arguments, less its input and output."""
    commands: dict[Path, list[str]] = {}
    for entry in json.loads((build_dir / "compile_commands.json").read_text()):
        command = re.sub(r" -o \S+ -c .*", "", entry["command"])
        # Clang cannot read GCC's precompiled header, and without it a missing #include shows.
        command = re.sub(r" -Winvalid-pch -include \S+", "", command)
        command = re.sub(r" -mstringop-strategy=\S+", "", command)  # a GCC-only flag
        commands.setdefault(Path(entry["file"]), shlex.split(command))
    return commands


def fingerprint(batch: list[Path], command: list[str], build_dir: Path, version: str) -> str:
    """The cache key of a batch.

    It covers all that the result depends on, and is the same in every checkout.
    """
    rules = output(*command, "-MM", "-MG", *as_one_file(batch), cwd=build_dir)
    inputs = [build_dir / name for name in shlex.split(rules.replace("\\\n", " "))[1:]]
    inputs += [top / ".clang-tidy" for top in batch[0].parents if top.is_relative_to(ROOT)]
    flags = " ".join(command).replace(str(ROOT), "")
    return digest(version, flags, *(path for path in inputs if path.exists()))


def as_one_file(batch: list[Path]) -> list[str | Path]:
    return [*(word for source in batch[:-1] for word in ("-include", source)), batch[-1]]


def into_batches(sources: list[Path], commands: dict[Path, list[str]]) -> list[list[Path]]:
    """Most of the time goes to headers, so neighbours are checked as one translation unit."""
    groups: dict[tuple[Path, str], list[Path]] = {}
    for source in sources:
        flags = " ".join(word for word in commands[source] if word != "-O2")
        groups.setdefault((source.parent, flags), []).append(source)
    return [
        group[start : start + BATCH_SIZE]
        for group in groups.values()
        for start in range(0, len(group), BATCH_SIZE)
    ]


def check(sources: list[Path]) -> None:
    build_dir = configure()
    output("cmake", build_dir)  # The list of sources may have changed.
    commands = compile_commands(build_dir)
    version = output("clang-tidy-22", "--version").partition("Host CPU")[0]
    PASSED.mkdir(parents=True, exist_ok=True)

    def findings(batch: list[Path]) -> str:
        *includes, last = as_one_file(batch)
        try:
            flags = [*commands[batch[0]][1:], *includes]
            output("clang-tidy-22", "--quiet", last, "--", *flags, cwd=build_dir)
        except DevError as error:
            # File-local names may clash within a batch, so split it and retry.
            if len(batch) > 1 and "[clang-diagnostic-" in str(error):
                return findings(batch[::2]) + findings(batch[1::2])
            return str(error).partition("\n")[2] + "\n"
        return ""

    def passes(batch: list[Path]) -> bool:
        mark = PASSED / fingerprint(batch, commands[batch[0]], build_dir, version)
        if not mark.exists():
            say(f"clang-tidy {batch[0].relative_to(ROOT)} and {len(batch) - 1} more")
            if found := findings(batch):
                print(found, file=sys.stderr)
                return False
            mark.touch()
        return True

    batches = into_batches([source for source in sources if source in commands], commands)
    with ThreadPoolExecutor(CORES) as pool:
        verdicts = list(pool.map(passes, batches))
    if not all(verdicts):
        raise DevError("clang-tidy found faults")
