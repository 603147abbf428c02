"""Finds a kernel for guests: one of the host's own, or Debian's cloud kernel."""

import contextlib
import re
from dataclasses import dataclass
from pathlib import Path

from envd_template import TemplateError, initramfs, programs

PACKAGE = "linux-image-cloud-amd64"
OLDEST = (5, 10)  # The oldest kernel version that supports egress.
# A generic distribution kernel also builds ext4 as a module.
FILESYSTEM = ("crc32c_generic", "ext4")


@dataclass
class Kernel:
    image: Path
    modules: Path | None

    def flags(self) -> list[str]:
        """The flags that select this kernel in `envd-template build`."""
        if not self.modules:
            return [f"--kernel={self.image}"]
        loads = [f"--load={name}" for name in FILESYSTEM if any(self.modules.rglob(f"{name}.ko*"))]
        return [f"--kernel={self.image}", f"--modules={self.modules}", *loads]


def find(root: Path = Path("/")) -> Kernel | None:
    """The newest kernel that has the drivers. Cloud kernels boot faster, so they come first."""

    def version(image: Path) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d+", image.name)))

    images = [image for image in root.glob("boot/vmlinuz-*") if version(image) >= OLDEST]
    for image in sorted(images, key=lambda one: ("cloud" in one.name, version(one)), reverse=True):
        for folder in ("lib/modules", "usr/lib/modules"):
            modules = root / folder / image.name.removeprefix("vmlinuz-")
            with contextlib.suppress(TemplateError):
                initramfs.load_order(modules, list(initramfs.DRIVERS))
                return Kernel(image, modules)
    return None


def download(scratch: Path) -> Kernel:
    """Downloads and unpacks PACKAGE. Installing it would change what the host itself boots."""
    advice = "give --kernel and --modules, for Linux 5.10 or later with virtio"
    if not programs.which("apt-get"):
        raise TemplateError(f"/boot has no kernel that a guest can use; {advice}")
    listing = programs.attempt("apt-cache", "depends", PACKAGE, env={"LC_ALL": "C"}).stdout.decode()
    package = re.search(r"Depends: (linux-image-\S+)", listing)
    if not package:
        raise TemplateError(
            f"/boot has no kernel that a guest can use, and apt has no {PACKAGE};"
            f" run apt-get update, or {advice}"
        )
    programs.run("apt-get", "download", package[1], cwd=scratch)
    programs.run("dpkg-deb", "--extract", *scratch.glob("*.deb"), scratch)
    if found := find(scratch):
        return found
    raise TemplateError(f"{package[1]} lacks drivers that a guest needs; {advice}")
