"""Writes a tree as an ext4 image, with no mount and no loop device."""

import os
import re
from pathlib import Path

from envd_template import TemplateError
from envd_template.image.tree import Tree
from envd_template.programs import run

MIB = 1 << 20
BLOCK = 4096
DEFAULT_FREE = 1024 * MIB
ROOM_TO_WORK = 8192 * MIB  # For a disk that packages will be installed on.


def parse_size(text: str) -> int:
    size = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([MGT])(?:i?B)?\s*", text, re.IGNORECASE)
    if not size:
        raise TemplateError(f"a size looks like 512M or 4G, not {text!r}")
    return int(float(size[1]) * 1024 ** "MGT".index(size[2].upper())) * MIB


def write_ext4(tree: Tree, image: Path, size: int | None, free: int) -> None:
    """The file is sparse: free space costs the host nothing until a guest uses it."""
    used = entries = 0
    for folder, subfolders, files in os.walk(tree.root):
        for name in subfolders + files:
            used += max(BLOCK, os.lstat(Path(folder, name)).st_blocks * 512)
            entries += 1
    if size is None:
        size = (used * 5 // 4 + free) // MIB * MIB
    elif size <= used:
        raise TemplateError(f"the files take {used // MIB + 1}M, more than the size asked for")
    with image.open("wb") as file:
        file.truncate(size)
    inodes = entries + max(1024, (size - used) // (4 * BLOCK))
    layout = ["-t", "ext4", "-b", str(BLOCK), "-I", "256", "-N", str(inodes), "-L", "root"]
    run("mke2fs", "-q", *layout, "-d", tree.root, image)
