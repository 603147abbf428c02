"""Installs the dependencies of ./dev: Debian packages on the system, all else in the cache."""

import functools
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tools.cache import cached, digest
from tools.shell import ROOT, DevError, output, run, say


def package_list(name: str) -> list[str]:
    """The names in tools/packages/NAME.txt."""
    lines = (ROOT / "tools/packages" / f"{name}.txt").read_text().splitlines()
    return [word for line in lines for word in line.partition("#")[0].split()]


def apt(*lists: str) -> None:
    """Installs the packages of the named lists."""
    _install(package for name in lists for package in package_list(name))


def program(name: str, package: str) -> None:
    """Installs `package` unless the program `name` is here already, from whatever source."""
    if not shutil.which(name):
        _install([package])


def _install(packages: Iterable[str]) -> None:
    wanted = set(packages)
    if not shutil.which("dpkg-query"):
        say(f"this is not Debian; assuming the equivalents of: {' '.join(sorted(wanted))}")
        return
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status} ${Package}\n", *wanted]
    states = subprocess.run(query, capture_output=True, text=True, check=False).stdout.splitlines()
    missing = sorted(package for package in wanted if f"installed {package}" not in states)
    if not missing:
        return
    sudo = [] if os.geteuid() == 0 else ["sudo"]
    if sudo and not shutil.which("sudo"):
        raise DevError(f"there is no sudo; as root, run: apt-get install {' '.join(missing)}")
    say(f"installing {' '.join(missing)}")
    apt_get = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    try:
        output(*apt_get, "update")
    except DevError as error:  # The apt source that failed may not be one that we need.
        say(str(error))
    wait = "-oDPkg::Lock::Timeout=300"
    output(*apt_get, wait, "install", "--yes", "--no-install-recommends", *missing)


class Archive:
    """Debian's packages for one architecture, unpacked without root and never installed."""

    def __init__(self, architecture: str, scratch: Path) -> None:
        self._scratch = scratch
        (scratch / "lists/partial").mkdir(parents=True)
        self._options = [
            f"-oDir::State::Lists={scratch}/lists",
            "-oDir::State::Status=/dev/null",
            f"-oDir::Cache={scratch}",
            f"-oAPT::Architecture={architecture}",
            f"-oAPT::Architectures={architecture}",
        ]
        try:
            output("apt-get", *self._options, "update")
        except DevError as error:
            say(str(error))

    def dependencies(self, package: str) -> list[str]:
        listing = output("apt-cache", *self._options, "depends", package, env={"LC_ALL": "C"})
        return [line.split()[1] for line in listing.splitlines() if " Depends: " in line]

    def unpack(self, packages: list[str], into: Path) -> None:
        output("apt-get", *self._options, "download", *packages, cwd=self._scratch)
        for deb in self._scratch.glob("*.deb"):
            run("dpkg-deb", "--extract", deb, into)
            deb.unlink()


@contextmanager
def archive(architecture: str) -> Iterator[Archive]:
    with tempfile.TemporaryDirectory() as scratch:
        yield Archive(architecture, Path(scratch))


@functools.cache
def virtualenv(requirements: str) -> Path:
    """The bin directory of a virtualenv that holds a requirements file of this repository."""

    def make(directory: Path) -> None:
        try:
            output(sys.executable, "-c", "import ensurepip")
        except DevError:
            _install(["python3-venv"])
        run(sys.executable, "-m", "venv", directory)
        output(directory / "bin/pip", "install", "--requirement", ROOT / requirements)

    name = f"venv-{digest(ROOT / requirements, sys.version)}"
    return cached(name, f"installing {requirements}", make) / "bin"


def npm(package: str, version: str) -> Path:
    """The directory with the programs of an npm package."""

    def make(directory: Path) -> None:
        output("npm", "install", "--prefix", directory, "--ignore-scripts", f"{package}@{version}")

    program("npm", "npm")
    name = f"{package.rpartition('/')[2]}-{version}"
    return cached(name, f"installing {package}", make) / "node_modules/.bin"
