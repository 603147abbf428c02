"""./dev build: configures a CMake preset and builds it."""

import argparse
import os
from pathlib import Path

from tools import install
from tools.cache import cached, digest
from tools.shell import BUILD, output, run

PRESET = os.environ.get("ENVD_PRESET") or "release"
CORES = len(os.sched_getaffinity(0))


def bin_dir(preset: str = PRESET) -> Path:
    return BUILD / "bin" if preset == "release" else BUILD / preset / "bin"


def link_arm64_libraries(sysroot: Path) -> None:
    install.apt("arm64")
    libraries = install.package_list("arm64-libraries")

    def make(directory: Path) -> None:
        with install.archive("arm64") as debian:
            debian.unpack(libraries, directory)

    unpacked = cached(f"arm64-{digest(*libraries)}", "downloading arm64 libraries", make)
    sysroot.parent.mkdir(parents=True, exist_ok=True)
    sysroot.unlink(missing_ok=True)
    sysroot.symlink_to(unpacked)


def configure(preset: str = PRESET) -> Path:
    """Returns the preset's build directory. Once it exists, Ninja keeps it up to date."""
    install.apt("build")
    directory = BUILD / preset
    if preset in ("libfuzzer", "tsan"):
        install.apt("sanitizers")
    if preset == "arm64":
        link_arm64_libraries(directory / "sysroot")
    if not (directory / "build.ninja").exists():
        output("cmake", "--preset", preset)
    return directory


def build(*targets: str, preset: str = PRESET) -> Path:
    """Builds the targets, by default every program, and returns the directory that holds them."""
    jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or str(CORES)
    run("ninja", "-j", jobs, *targets, cwd=configure(preset))
    return bin_dir(preset)


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./dev build", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help="default: every program")
    build(*parser.parse_args(arguments).targets)
    return 0
