"""./dev fuzz: runs libFuzzer on the targets of tests/fuzz, one after another."""

import argparse
import math
import os
import re
import resource
import subprocess
import tempfile
from pathlib import Path

from tools.build import build
from tools.shell import BUILD, ROOT, output, say

SEEDS = ROOT / "tests/fuzz/corpus"
WORK = BUILD / "fuzz"
LONGEST_INPUT = 4096
# In seconds. Each round begins by running the known inputs again, so a shorter one finds little.
SHORTEST_ROUND = 20
# Leaks are still looked for, once, at exit.
OPTIONS = ("-timeout=60", "-malloc_limit_mb=64", "-detect_leaks=0", "-print_funcs=0")


def fuzzer(preset: str) -> Path:
    """Builds the fuzzer. Only the `libfuzzer` preset generates inputs; others replay given ones."""
    return build("fuzzer", preset=preset) / "fuzzer"


def targets(program: Path) -> list[str]:
    return output(program, "--list").split()


def run_target(program: Path, target: str, *arguments: str | Path) -> tuple[bool, str]:
    """Returns whether the run passed, and its log. A failing input is left in build/fuzz/TARGET."""
    directory = WORK / target
    directory.mkdir(parents=True, exist_ok=True)
    in_memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    log = directory / "log"
    with tempfile.TemporaryDirectory(dir=in_memory) as scratch, log.open("w") as file:
        done = subprocess.run(
            [program, f"--target={target}", *OPTIONS, *arguments],
            cwd=directory,
            env={"UBSAN_OPTIONS": "print_stacktrace=1", **os.environ, "TMPDIR": scratch},
            stdout=file,
            stderr=file,
            check=False,
        )
    text = log.read_text(errors="replace")
    if done.returncode != 0:
        print(*(line for line in text.splitlines() if not re.match(r"#\d+\t", line)), sep="\n")
        say(f"{target} failed; see {directory.relative_to(ROOT)}")
    return done.returncode == 0, text


def replay(program: Path, target: str) -> bool:
    """Runs each committed input once."""
    inputs = sorted((SEEDS / target).iterdir())
    return run_target(program, target, *inputs)[0]


def explore(program: Path, target: str, cpu_seconds: int) -> bool:
    """Looks for new inputs, going on from those that earlier runs found."""
    found = WORK / target / "corpus"
    found.mkdir(parents=True, exist_ok=True)
    options = [f"-max_len={LONGEST_INPUT}", f"-dict={ROOT}/tests/fuzz/words.dict"]
    before = children_cpu_seconds()
    passed, used, runs, edges = True, 0.0, 0, "0"
    # libFuzzer's limit is wall time, of which a target that waits or shares a core uses only part.
    while passed and used < cpu_seconds:
        seconds = max(math.ceil(cpu_seconds - used), min(cpu_seconds, SHORTEST_ROUND))
        limit = f"-max_total_time={seconds}"
        passed, log = run_target(program, target, limit, *options, found, SEEDS / target)
        count, edges = [("0", "0"), *re.findall(r"^#(\d+)\t.* cov: (\d+)", log, re.MULTILINE)][-1]
        runs += int(count)
        used = children_cpu_seconds() - before
    figures = f"{used:.0f} CPU s, {runs:,} runs, {int(edges):,} edges"
    print(f"{target:16}{'passed' if passed else 'FAILED'}: {figures}", flush=True)
    return passed


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help="default: all")
    parser.add_argument("--seconds", type=int, default=300, metavar="N", help="of CPU time, each")
    options = parser.parse_args(arguments)
    if options.seconds <= 0:
        parser.error("--seconds must be at least 1")
    program = fuzzer("libfuzzer")
    known = targets(program)
    if unknown := set(options.targets) - set(known):
        parser.error(f"no target {', '.join(unknown)}; there are {', '.join(known)}")
    verdicts = [explore(program, target, options.seconds) for target in options.targets or known]
    return 0 if all(verdicts) else 1
