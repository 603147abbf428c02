"""./dev package: everything that a release holds, in build/dist."""

import argparse
import hashlib
import shutil
import tempfile
from pathlib import Path

from tools import install
from tools.build import build
from tools.shell import BUILD, ROOT, output, say

DIST = BUILD / "dist"
PRESETS = {"amd64": "release", "arm64": "arm64"}


def write_debs(preset: str, into: Path) -> None:
    install.apt("deb")
    build(preset=preset)
    with tempfile.TemporaryDirectory() as scratch:
        output("cpack", "-B", scratch, cwd=BUILD / preset)
        for deb in Path(scratch).glob("*.deb"):
            shutil.move(deb, into)


def write_checksums(directory: Path) -> None:
    lines = [
        f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.relative_to(directory)}\n"
        for path in sorted(directory.rglob("*"))
        if path.is_file()
    ]
    (directory / "SHA256SUMS").write_text("".join(lines))


def package() -> Path:
    shutil.rmtree(DIST, ignore_errors=True)
    DIST.mkdir(parents=True)
    for architecture, preset in PRESETS.items():
        programs = build("envd", "envd-e2b", preset=preset)
        for name in ("envd", "envd-e2b"):
            shutil.copy(programs / name, DIST / f"{name}-linux-{architecture}")
        write_debs(preset, DIST)
    for init_system in ("systemd", "openrc"):
        shutil.copytree(ROOT / "packaging" / init_system, DIST / init_system)
    for text in (ROOT / "LICENSE", ROOT / "NOTICE", Path("/usr/share/common-licenses/LGPL-2.1")):
        shutil.copy(text, DIST)
    write_checksums(DIST)
    return DIST


def main(arguments: list[str]) -> int:
    argparse.ArgumentParser(prog="./dev package", description=__doc__).parse_args(arguments)
    for path in sorted(package().iterdir()):
        size = f"{path.stat().st_size / 1024:6.0f} KiB" if path.is_file() else ""
        print(f"{size:10}  {path.relative_to(ROOT)}")
    say("`./dev test package` tries these outside the checkout")
    return 0
