"""Firecracker boots an ELF kernel, and distributions ship theirs compressed inside a bzImage."""

import shutil
import struct
import subprocess
from pathlib import Path

from envd_template import TemplateError

UNPACKERS = {
    b"\x1f\x8b": "gzip",
    b"\xfd7zXZ": "xz",
    b"\x02\x21\x4c\x18": "lz4",
    b"\x28\xb5\x2f\xfd": "zstd",
}


def write_elf(source: Path, target: Path) -> None:
    image = source.read_bytes()
    if image.startswith(b"\x7fELF"):
        target.write_bytes(image)
        return
    # The offsets are those of the kernel's Documentation/arch/x86/boot.rst.
    if image[0x202:0x206] != b"HdrS" or len(image) < 0x250:
        raise TemplateError(f"{source} is neither an ELF kernel nor a bzImage")
    offset, length = struct.unpack_from("<II", image, 0x248)
    start = (image[0x1F1] + 1) * 512 + offset
    payload = image[start : start + length]
    program = next((name for magic, name in UNPACKERS.items() if payload.startswith(magic)), None)
    if not program:
        raise TemplateError(f"{source} is not compressed with {', '.join(UNPACKERS.values())}")
    if not shutil.which(program):
        raise TemplateError(f"install {program}, which unpacks {source}")
    if program != "gzip":  # The kernel's build appends the size, which gzip's format has anyway.
        payload = payload[:-4]
    with target.open("wb") as elf:
        done = subprocess.run([program, "-dc"], input=payload, stdout=elf, stderr=subprocess.PIPE)
    if done.returncode != 0:
        raise TemplateError(f"cannot unpack {source}: {done.stderr.decode(errors='replace')}")
