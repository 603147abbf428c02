"""./dev test: runs the suites and adds up their results."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

from tools import fuzz, install
from tools.build import PRESET, build
from tools.shell import ROOT, DevError, say

USUAL_SUITES = ("unit", "fuzz", "e2e", "clients", "vm")
SUITES = (*USUAL_SUITES, "package", "upgrade", "integrations", "firecracker")
SANITIZED = PRESET.endswith("san")
WORKERS = 2  # Each runs whole files. `-n0` runs them in turn.
PYTEST_FOUND_NOTHING = 5

Tally = Counter[str]


def run_catch2(pattern: str | None) -> Tally:
    command = [str(build("unit-tests") / "unit-tests"), "--use-colour", "no"]
    if pattern:
        command.append(f"*{pattern}*,[{pattern}]")
    done = subprocess.run(
        command, cwd=ROOT, stdout=subprocess.PIPE, text=True, errors="replace", check=False
    )
    print(done.stdout, end="", flush=True)
    tally = Tally()
    if clean := re.search(r"^All tests passed .* in (\d+) test case", done.stdout, re.MULTILINE):
        tally["passed"] = int(clean[1])
    elif mixed := re.search(r"^test cases:.*", done.stdout, re.MULTILINE):
        tally.update({kind: int(n) for n, kind in re.findall(r"(\d+) (passed|failed)", mixed[0])})
    if done.returncode != 0:  # A crash or a leak report comes with no failed case.
        tally["failed"] = max(tally["failed"], 1)
    return tally


def replay_corpus(pattern: str | None) -> Tally:
    chosen = sorted(
        path.name for path in fuzz.SEEDS.glob(f"*{pattern}*" if pattern else "*") if path.is_dir()
    )
    if not chosen:  # Skip the sanitizer build when the filter selects no fuzz target.
        return Tally()
    program = fuzz.fuzzer("asan")
    targets = chosen if pattern else fuzz.targets(program)
    return Tally("passed" if fuzz.replay(program, target) else "failed" for target in targets)


def run_suite(suite: str, pattern: str | None, extra: list[str]) -> Tally:
    if suite == "unit":
        return run_catch2(pattern)
    return replay_corpus(pattern) if suite == "fuzz" else run_pytest(suite, pattern, extra)


def find_firecracker() -> str:
    program = shutil.which(os.environ.get("ENVD_LAUNCHER_FIRECRACKER") or "firecracker")
    if not program:
        raise DevError("name a firecracker in ENVD_LAUNCHER_FIRECRACKER, with its jailer beside it")
    return os.path.abspath(program)


def run_pytest(suite: str, pattern: str | None, extra: list[str]) -> Tally:
    install.apt("test")
    environment = {**os.environ, "ENVD_BIN_DIR": str(build("all", "codec-probe"))}
    if SANITIZED:
        environment["ENVD_SANITIZED"] = "1"
    if suite == "firecracker":
        environment["ENVD_TEST_FIRECRACKER"] = find_firecracker()
        install.apt("firecracker")
        suite = "vm"
    pytest = install.virtualenv("tests/requirements.txt") / "pytest"
    tally = Tally()
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch) / "report.xml"
        command = [str(pytest), f"tests/{suite}", "-ra", f"--junit-xml={report}", *extra]
        if pattern:
            command += ["-k", pattern]
        elif suite in USUAL_SUITES and "ENVD_TEST_FIRECRACKER" not in environment:
            command[1:1] = [f"--numprocesses={WORKERS}", "--dist=loadfile"]
        status = subprocess.run(command, cwd=ROOT, env=environment, check=False).returncode
        if report.exists():
            tally.update(outcome(case) for case in ElementTree.parse(report).iter("testcase"))
    if status != 0 and not (status == PYTEST_FOUND_NOTHING and pattern):
        tally["failed"] = max(tally["failed"], 1)
    return tally


def outcome(case: ElementTree.Element) -> str:
    notes = {child.tag for child in case}
    if notes & {"failure", "error"}:
        return "failed"
    if "skipped" in notes:
        return "failed" if os.environ.get("CI") == "true" else "skipped"
    return "passed"


def summary(tally: Tally) -> str:
    skipped = f", {tally['skipped']} skipped" if tally["skipped"] else ""
    return f"{tally['passed']} passed, {tally['failed']} failed{skipped}"


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="./dev test",
        usage="./dev test [SUITE...] [FILTER] [PYTEST OPTION...]",
        description=f"Runs {', '.join(USUAL_SUITES)}. The suites `package` and `upgrade` build "
        "whole releases, so they run only when named. So do `integrations`, which installs "
        "agent frameworks, and `firecracker`, which is `vm` on the binary that "
        "ENVD_LAUNCHER_FIRECRACKER names. Any other word selects tests by name. "
        "With CI=true, a skipped test counts as failed.",
        epilog="example: ./dev test e2e upload -x",
    )
    parser.add_argument("words", nargs="*", help=argparse.SUPPRESS)
    options, extra = parser.parse_known_args(arguments)
    suites = [word for word in options.words if word in SUITES] or USUAL_SUITES
    filters = [word for word in options.words if word not in SUITES]
    if len(filters) > 1:
        parser.error(f"one filter at most, but neither {' nor '.join(filters)} is a suite")
    pattern = filters[0] if filters else None

    total = Tally()
    lines = []
    for suite in suites:
        say(f"testing {suite}")
        began = time.monotonic()
        tally = run_suite(suite, pattern, extra)
        lines.append(f"  {suite:13}{summary(tally)} in {time.monotonic() - began:.0f} s")
        total += tally
    if not total:
        print(f"dev: no test matches {pattern!r}", file=sys.stderr)
    print("", *lines, summary(total), sep="\n")
    return 0 if total and not total["failed"] else 1
