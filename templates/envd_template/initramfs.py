"""An initramfs whose only program is the agent, for kernels that keep virtio in modules."""

import gzip
import lzma
import os
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from envd_template import TemplateError
from envd_template.programs import run

# The bus, vsock, the disk and the network device.
DRIVERS = ("virtio_mmio", "vmw_vsock_virtio_transport", "virtio_blk", "virtio_net")

# The agent's arguments as this initramfs's /init.
INIT_ARGUMENTS = ["serve", "--guest", "--module", "/modules", "--root", "/dev/vda"]


@dataclass
class Contents:
    agent: bytes
    modules: Path
    extra_modules: list[str]


def write(contents: Contents, output: Path) -> None:
    """Writes an initramfs with /init and /modules, whose file names sort in load order."""
    # Only mounts need FUSE, so a kernel without it will still do.
    fuse = ["fuse"] if any(contents.modules.rglob("fuse.ko*")) else []
    ordered = load_order(contents.modules, [*DRIVERS, *fuse, *contents.extra_modules])
    if "ext4" not in ordered and any(contents.modules.rglob("ext4.ko*")):
        raise TemplateError(
            "this kernel has ext4 as a module: add --load ext4, and before it --load crc32c_generic"
            " if that is one too"
        )
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        (root / "init").write_bytes(contents.agent)
        (root / "init").chmod(0o755)
        (root / "modules").mkdir()
        for index, (name, code) in enumerate(ordered.items()):
            (root / "modules" / f"{index:03}-{name}.ko").write_bytes(code)
        for path in root.rglob("*"):  # Fixed times make the output reproducible, for the cache.
            os.utime(path, (0, 0))
        names = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
        cpio = ["cpio", "--create", "--format=newc", "--owner=+0:+0", "--reproducible", "--quiet"]
        output.write_bytes(run(*cpio, cwd=root, stdin=names.encode()))


def load_order(modules: Path, wanted: list[str]) -> dict[str, bytes]:
    """The code of each wanted module, after those that it depends on. Built-in ones are left out.

    Dependencies come from the modules themselves: an unpacked kernel package has no modules.dep.
    """
    listing = modules / "modules.builtin"
    if not listing.exists():
        raise TemplateError(f"{modules} has no modules.builtin; expected /lib/modules/VERSION")
    built_in = {_module_name(line) for line in listing.read_text().split()}
    available = {_module_name(path.name): path for path in modules.rglob("*.ko*")}
    ordered: dict[str, bytes] = {}

    def visit(name: str) -> None:
        if name in ordered or name in built_in:
            return
        if name not in available:
            raise TemplateError(f"{modules} has no module {name}")
        code = _decompress(available[name])
        depends = re.search(rb"\0depends=([\w,-]*)\0", code)
        for dependency in filter(None, depends[1].decode().split(",") if depends else []):
            visit(_module_name(dependency))
        ordered[name] = code

    for name in wanted:
        visit(_module_name(name))
    return ordered


def _module_name(path: str) -> str:
    return Path(path).name.partition(".")[0].replace("-", "_")


def _decompress(path: Path) -> bytes:
    match path.suffix:
        case ".xz":
            return lzma.decompress(path.read_bytes())
        case ".gz":
            return gzip.decompress(path.read_bytes())
        case ".zst":
            return run("zstd", "--decompress", "--stdout", path)
    return path.read_bytes()
