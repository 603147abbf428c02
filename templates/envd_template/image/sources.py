"""Detects the kind of a build's SOURCE, and opens it as a tar file or an OCI layout."""

import os
import posixpath
import shutil
from pathlib import Path

from envd_template import TemplateError, programs
from envd_template.image import archives
from envd_template.image.layout import Image
from envd_template.image.registry import Reference, Skopeo

TRANSPORTS = ("oci:", "oci-archive:", "docker-archive:")
ARCHIVE_SUFFIXES = (".tar", ".tgz", ".gz", ".xz", ".bz2", ".zst")


def open_source(source: str, skopeo: Skopeo) -> Image:
    path = Path(source)
    if path.exists():
        return _open_path(path.absolute(), skopeo)
    if source.startswith(TRANSPORTS):  # To choose one image of several, as in oci:DIRECTORY:TAG.
        transport, name, *choice = source.split(":", 2)
        return _open_saved(transport, Path(name).absolute(), skopeo, *choice)
    if source.startswith(("/", ".", "~")) or source.endswith(ARCHIVE_SUFFIXES):
        raise TemplateError(f"{source} does not exist")
    reference = Reference.parse(source.removeprefix("docker://"))
    return Image.of_layout(skopeo.fetch(reference), skopeo.architecture)


def _open_path(path: Path, skopeo: Skopeo) -> Image:
    if (path / "oci-layout").exists():
        return _open_saved("oci", path, skopeo)
    if path.is_dir():
        return Image([_pack(path, skopeo.scratch)])
    if not path.is_file():  # A pipe, which can be read only once.
        with path.open("rb") as pipe, (skopeo.scratch / "source").open("wb") as copy:
            shutil.copyfileobj(pipe, copy)
        path = skopeo.scratch / "source"
    transport = _archive_transport(path)
    return _open_saved(transport, path, skopeo) if transport else Image([path])


def _open_saved(transport: str, path: Path, skopeo: Skopeo, *choice: str) -> Image:
    saved = skopeo.scratch / "saved"  # skopeo would cut any other path at its first colon.
    if path.is_file() and archives.is_compressed(path):
        archives.decompress(path, saved, archives.Budget())
    else:
        saved.symlink_to(path)
    layout = skopeo.fetch(":".join([transport, "saved", *choice]))
    return Image.of_layout(layout, skopeo.architecture)


def _archive_transport(path: Path) -> str | None:
    """skopeo's transport for an archive, or None for a root filesystem.

    `docker save` writes both manifest.json and oci-layout.
    """
    names = set()
    for member, _ in archives.entries(path):
        names.add(posixpath.normpath(member.name).lstrip("/").partition("/")[0])
        if names & {"bin", "usr", "etc"}:
            return None
    if "manifest.json" in names:
        return "docker-archive"
    return "oci-archive" if "oci-layout" in names else None


def _pack(directory: Path, scratch: Path) -> Path:
    if scratch.resolve().is_relative_to(directory.resolve()):
        raise TemplateError(f"the output must lie outside {directory}")
    # A user other than root cannot have set the files' owners, so give them all to root.
    owners = ["--numeric-owner"] + (["--owner=0", "--group=0"] if os.geteuid() != 0 else [])
    keep = ["--sparse", "--one-file-system", "--xattrs", "--xattrs-include=*", *owners]
    programs.run("tar", "--create", "--file", scratch / "source", "-C", directory, *keep, ".")
    return scratch / "source"
