"""Unpacks an image with its owners, modes and attributes: as root, or under fakeroot."""

import os
import stat
import tarfile
from pathlib import Path

from envd_template import TemplateError, programs
from envd_template.image import archives
from envd_template.image.layout import Image
from envd_template.image.tree import Tree

ATTRIBUTE = "SCHILY.xattr."


def unpack(image: Image, root: Path) -> Tree:
    is_faked = "FAKEROOTKEY" in os.environ
    tree = Tree(root)
    if image.layout:
        _unpack_layers(image, root, is_faked)
    else:
        root.mkdir()
        # fakeroot loses a file's type if an xattr is set before the owner.
        attributes = [] if is_faked else ["--xattrs", "--xattrs-include=*"]
        keep = ["--same-permissions", "--numeric-owner", *attributes]
        programs.run("tar", "--extract", "--file", image.layers[0], "--directory", root, *keep)
    if is_faked:
        _replay_headers(image, tree)
    if not any(tree.has(folder) for folder in ("/bin", "/usr", "/etc")) and not image.layout:
        raise TemplateError("the source is no root filesystem: it has no bin, usr or etc")
    root.chmod(0o755)
    return tree


def _unpack_layers(image: Image, root: Path, is_faked: bool) -> None:
    budget = archives.Budget()
    for number, layer in enumerate(image.layers, 1):
        try:
            for _ in archives.entries(layer, budget):
                pass
        except TemplateError as error:
            raise TemplateError(f"layer {number} of the image: {error}") from None
    rootless = ["--rootless"] if is_faked else []
    command = ["umoci", "raw", "unpack", *rootless, "--image=.:image"]
    watch = archives.Watch(root)
    programs.run(*command, root, cwd=image.layout, check_progress=watch.check_now_and_then)
    watch.check()
    if is_faked:
        programs.run("chmod", "--recursive", "u+rwX", root)


def _replay_headers(image: Image, tree: Tree) -> None:
    """Reapplies the layers' metadata, since fakeroot does not see umoci's system calls."""
    attributes: dict[Path, dict[str, str]] = {}
    for layer in image.layers:
        for member, _ in archives.entries(layer):
            path = tree.link_path(member.name)
            if member.islnk() or not os.path.lexists(path):
                continue
            _set_metadata(path, member)
            own = {k: v for k, v in member.pax_headers.items() if k.startswith(ATTRIBUTE)}
            if own or path in attributes:
                attributes[path] = own
    for path, own in attributes.items():
        for key, value in own.items():
            data = value.encode("utf-8", "surrogateescape")
            os.setxattr(path, key.removeprefix(ATTRIBUTE), data, follow_symlinks=False)


def _set_metadata(path: Path, member: tarfile.TarInfo) -> None:
    found = path.lstat()
    if (member.ischr() or member.isblk()) and stat.S_ISREG(found.st_mode) and not found.st_size:
        path.unlink()  # umoci has left an empty file in its place.
        kind = stat.S_IFCHR if member.ischr() else stat.S_IFBLK
        os.mknod(path, kind, os.makedev(member.devmajor, member.devminor))
    os.lchown(path, member.uid, member.gid)
    if not stat.S_ISLNK(found.st_mode):
        path.chmod(member.mode & 0o7777)
