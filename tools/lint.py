"""./dev lint: every formatter and linter, over the files that git knows or would add."""

import argparse
import functools
from collections.abc import Callable
from pathlib import Path

from tools import install, tidy
from tools.shell import ROOT, DevError, output, run, say

BIOME_VERSION = "2.6.11"


@functools.cache
def all_files() -> list[Path]:
    listing = output("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    return [Path(name) for name in sorted(listing.split("\0")) if (ROOT / name).is_file()]


def files(*suffixes: str, interpreters: tuple[str, ...] = ()) -> list[Path]:
    """The files with one of these suffixes, and the scripts for one of these interpreters."""

    def is_script(path: Path) -> bool:
        with (ROOT / path).open(errors="replace") as text:
            first = text.readline(100).strip()
        return first.startswith("#!") and first.endswith(interpreters)

    return [path for path in all_files() if path.suffix in suffixes or is_script(path)]


def python_files() -> list[Path]:
    return files(".py", interpreters=("python3",))


def clang_format(fix: bool) -> None:
    mode = ["-i"] if fix else ["--dry-run", "--Werror"]
    run("clang-format-19", *mode, *files(".cpp", ".hpp", ".c", ".h"))


def clang_tidy(_fix: bool) -> None:
    tidy.check([ROOT / path for path in files(".cpp")])


def ruff(fix: bool) -> None:
    program = install.virtualenv("tools/requirements.txt") / "ruff"
    run(program, "format", "--quiet", *([] if fix else ["--diff"]), *python_files())
    run(program, "check", "--quiet", *(["--fix"] if fix else []), *python_files())


def mypy(_fix: bool) -> None:
    program = install.virtualenv("tools/requirements.txt") / "mypy"
    shipped = [path for path in python_files() if path.parts[0] != "tests"]
    run(program, "--no-error-summary", *shipped)


def shellcheck(_fix: bool) -> None:
    run("shellcheck", *files(".sh", interpreters=("sh", "openrc-run")))


def biome(fix: bool) -> None:
    if sources := files(".js", ".mjs", ".cjs", ".ts", ".mts"):
        program = install.npm("@biomejs/biome", BIOME_VERSION) / "biome"
        run(program, "check", "--error-on-warnings", *(["--write"] if fix else []), *sources)


def go(fix: bool) -> None:
    for module in (ROOT / path.parent for path in all_files() if path.name == "go.mod"):
        install.program("go", "golang-go")
        if unformatted := output("gofmt", "-w" if fix else "-d", ".", cwd=module):
            raise DevError(unformatted)


LINTERS: dict[str, Callable[[bool], None]] = {
    "clang-format": clang_format,
    "ruff": ruff,
    "mypy": mypy,
    "shellcheck": shellcheck,
    "biome": biome,
    "go": go,
    "clang-tidy": clang_tidy,
}


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./dev lint", description=__doc__)
    parser.add_argument("--fix", action="store_true", help="reformat, and apply safe fixes")
    parser.add_argument("linters", nargs="*", metavar="LINTER", help=", ".join(LINTERS))
    options = parser.parse_args(arguments)
    if unknown := set(options.linters) - LINTERS.keys():
        parser.error(f"no linter {', '.join(unknown)}; there are {', '.join(LINTERS)}")

    install.apt("lint")
    failed = []
    for name in options.linters or LINTERS:
        say(name)
        try:
            LINTERS[name](options.fix)
        except DevError as error:
            say(str(error) if "\n" in str(error) else f"{name} found problems")
            failed.append(name)
    say(f"lint failed: {', '.join(failed)}" if failed else "lint is clean")
    return 1 if failed else 0
