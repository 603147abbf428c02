"""Installs unmodified, pinned SDKs from their registries, once, under $ENVD_CACHE_DIR.

The pins are in tests/sdks: `NAME.txt` for pip, `NAME/package.json` and its lock for npm. An
installation is named after the hash of its pins, so changing them makes a new one.
"""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from support.agent import ROOT, clean_environment

CACHE_DIR = Path(os.environ.get("ENVD_CACHE_DIR", ROOT / "build/cache")).resolve()
PINS_DIR = ROOT / "tests/sdks"


def run_tool(*command, **options):
    """Runs an installer or a compiler. Its output is shown only if it fails."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command} failed:\n{done.stdout}\n{done.stderr}"
    return done.stdout


def cached(name, inputs, install):
    """The directory that `install(directory)` filled for these input files."""
    digest = hashlib.sha256(b"\0".join(path.read_bytes() for path in inputs)).hexdigest()
    directory = CACHE_DIR / f"{name}-{digest[:12]}"
    CACHE_DIR.mkdir(parents=True, exist_ok=True)
    with (CACHE_DIR / f"{directory.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (directory / ".complete").exists():
            shutil.rmtree(directory, ignore_errors=True)
            install(directory)
            (directory / ".complete").touch()
    return directory


def python_with(name):
    """The interpreter of a virtualenv that holds tests/sdks/NAME.txt."""
    pins = PINS_DIR / f"{name}.txt"

    def install(directory):
        run_tool(sys.executable, "-m", "venv", "--without-pip", directory)
        pip = [sys.executable, "-m", "pip", "--python", directory / "bin/python"]
        run_tool(*pip, "install", "--quiet", "--disable-pip-version-check", "-r", pins)

    return cached(name, [pins], install) / "bin/python"


def toolchain(name, version_argument, oldest, package):
    """The machine's own program if it is new enough, or else that of a conda-forge package."""
    if own := shutil.which(name):
        version = tuple(map(int, re.findall(r"\d+", run_tool(own, version_argument))))
        if version >= oldest:
            return Path(own)
    return conda_forge(name, package)


def conda_forge(name, package):
    """The program `name` of a package, such as "nodejs=22.22.3"."""

    def install(directory):
        assert shutil.which("micromamba"), f"install {package}, or micromamba to fetch it"
        channel = ["--override-channels", "--channel", "conda-forge"]
        run_tool("micromamba", "create", "--yes", "--prefix", directory, *channel, package)

    return cached(f"{name}-{package.partition('=')[2]}", [], install) / "bin" / name


def node():
    return toolchain("node", "--version", (22, 19), "nodejs=22.22.3")


def new_python():
    """A Python whose multiprocessing no longer forks by default. It has pip, and a user site."""
    return conda_forge("python3", "python=3.14.8")


def old_node():
    """A Node.js too old to strip TypeScript types."""
    return conda_forge("node", "nodejs=20.20.2")


def go():
    return toolchain("go", "version", (1, 26), "go-nocgo=1.26.3")


@dataclass
class NodePackages:
    directory: Path

    def command(self, script, workdir):
        """The command that runs a copy of `script`, in `workdir`, with these packages.

        Node finds packages from the importing file, so the script's sibling modules are copied
        too, next to a link to node_modules.
        """
        for module in Path(script).parent.glob("*.mjs"):
            shutil.copy(module, workdir)
        if not (link := Path(workdir) / "node_modules").is_symlink():
            link.symlink_to(self.directory / "node_modules")
        return [node(), Path(workdir) / Path(script).name]


def node_with(name):
    """The packages of tests/sdks/NAME/package-lock.json."""
    pins = [PINS_DIR / name / "package.json", PINS_DIR / name / "package-lock.json"]

    def install(directory):
        directory.mkdir()
        for path in pins:
            shutil.copy(path, directory)
        path = f"{node().parent}{os.pathsep}{os.environ['PATH']}"
        quiet = ["--ignore-scripts", "--no-audit", "--no-fund"]
        run_tool("npm", "ci", *quiet, cwd=directory, env=os.environ | {"PATH": path})

    return NodePackages(cached(name, pins, install))


def sdk_environment(url, api_key="e2b_0000", **extra):
    """An environment in which no SDK can fall back on its maker's hosts: all is sent to `url`."""
    host, _, port = url.partition("://")[2].rpartition(":")
    return clean_environment(
        {
            "E2B_API_URL": url,
            "E2B_SANDBOX_URL": url,
            "E2B_VOLUME_API_URL": url,
            "E2B_DOMAIN": "sandbox.localhost",
            "E2B_API_KEY": api_key,
            "CUBE_API_URL": url,
            "CUBE_API_KEY": api_key,
            "CUBE_SANDBOX_DOMAIN": "sandbox.localhost",
            "CUBE_PROXY_NODE_IP": host,
            "CUBE_PROXY_PORT_HTTP": port,
            "SEACLOUD_BASE_URL": url,
            "SEACLOUD_API_KEY": api_key,
            "PYTHONDONTWRITEBYTECODE": "1",
            **extra,
        }
    )
