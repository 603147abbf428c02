"""The parts of the development microVM: Debian's kernel, a root disk, and templates."""

import json
import os
import platform
import sys
from pathlib import Path

from tools import install
from tools.cache import cached, digest
from tools.shell import ROOT, DevError, output

TEMPLATE_BUILDER = ROOT / "templates/envd-template"
LAUNCHERS = ROOT / "packaging/launchers"

# The templates that `./dev vm` offers, and how the bridge reaches each.
TEMPLATES = {"base": "tcp", "code-interpreter-v1": "tcp", "base-tcp": "tcp", "base-vsock": "vsock"}


def kernel_package() -> Path:
    def make(directory: Path) -> None:
        with install.archive("amd64") as debian:
            debian.unpack(debian.dependencies("linux-image-cloud-amd64"), directory)

    return cached("kernel", "downloading Debian's cloud kernel", make)


def kernel() -> Path:
    return next(kernel_package().glob("boot/vmlinuz-*"))


def kernel_modules() -> Path:
    return next(kernel_package().rglob("modules.builtin")).parent


def root_tarball(name: str) -> Path:
    """A small Debian with the packages of tools/packages/guest-NAME.txt."""
    packages = ",".join(install.package_list(f"guest-{name}"))

    def make(directory: Path) -> None:
        install.apt("vm")
        # As root, mmdebstrap mounts /proc and /sys for its chroot. Keep that off this machine.
        private = ["unshare", "--mount", "--propagation", "private"] if os.geteuid() == 0 else []
        output(
            *private,
            "mmdebstrap",
            "--variant=essential",
            f"--include={packages}",
            *(f"--dpkgopt=path-exclude=/usr/share/{bulk}/*" for bulk in ("doc", "man", "locale")),
            # mmdebstrap copies these two from the machine that it runs on.
            '--customize-hook=truncate --size=0 "$1/etc/hostname" "$1/etc/resolv.conf"',
            "bookworm",
            directory / "root.tar",
        )

    entry = cached(f"debian-{name}-{digest(packages)}", f"bootstrapping the {name} guest", make)
    return entry / "root.tar"


def root_disk(name: str = "base") -> Path:
    """The root disk. The agent comes from the initramfs, so a rebuilt agent needs no new disk."""
    tarball = root_tarball(name)
    builder = sorted(TEMPLATE_BUILDER.parent.rglob("*.py"))

    def make(directory: Path) -> None:
        flags = ["--no-agent", "--provision"] if name == "base" else ["--no-agent"]
        output(sys.executable, TEMPLATE_BUILDER, "build", tarball, directory, *flags, "--size=2G")

    key = digest(tarball.parent.name, *builder)
    return cached(f"disk-{name}-{key}", f"making the {name} guest's disk", make) / "rootfs.ext4"


def write_initramfs(agent: Path, initrd: Path) -> None:
    stripped = initrd.with_suffix(".agent")  # Debug information would fill the guest's memory.
    output("strip", "--strip-debug", "-o", stripped, agent)
    options = [f"--agent={stripped}", f"--modules={kernel_modules()}"]
    output(sys.executable, TEMPLATE_BUILDER, "initramfs", initrd, *options)
    stripped.unlink()


def write_templates(agent: Path, directory: Path) -> None:
    """Fills `directory` with the qemu launcher's templates, all of which boot `agent`."""
    if platform.machine() != "x86_64":
        raise DevError("the development microVM needs an x86-64 machine")
    install.apt("vm")
    directory.mkdir(parents=True, exist_ok=True)
    write_initramfs(agent, directory / "initrd")
    for name, transport in TEMPLATES.items():
        description = {
            "kernel": str(kernel()),
            "initrd": str(directory / "initrd"),
            "disk": str(root_disk()),
            "initArgs": ["serve", "--guest", "--module", "/modules", "--root", "/dev/vda"],
            "transport": transport,
            "warm": transport == "tcp",
            "consoleLog": True,
        }
        (directory / name).mkdir(exist_ok=True)
        (directory / name / "template.json").write_text(json.dumps(description, indent=2))
