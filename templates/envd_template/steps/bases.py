"""What a build starts from: an image, or a template."""

import hashlib
import os
from dataclasses import asdict, dataclass
from pathlib import Path

from envd_template import Json, TemplateError, boot, environment, programs, tools
from envd_template.image import disk
from envd_template.image.convert import Conversion, convert
from envd_template.image.layout import Image
from envd_template.image.registry import Reference, Skopeo
from envd_template.settings import Settings
from envd_template.steps.build import Build
from envd_template.steps.guest import Guest

# Increment this when the builder's output changes for the same input.
CACHE_VERSION = 1


@dataclass
class Recipe:
    """How an image becomes a first layer."""

    boot: boot.Boot
    agent: bytes | None
    user: str = ""  # Overrides the image's user.
    provisions: bool = False
    size: int | None = None
    free: int = disk.ROOM_TO_WORK
    owner: str = ""  # The team's id. It is part of the cache key.


def begin_with_registry(build: Build, skopeo: Skopeo, pinned: Reference, recipe: Recipe) -> None:
    def make(directory: Path) -> Json:
        build.report.info(f"Pulling {pinned}")
        image, settings = Image.of_layout(skopeo.fetch(pinned), skopeo.architecture), Settings()
        settings.update(image.config)
        if recipe.user:
            settings.user, settings.workdir = recipe.user, ""
        settings.user = settings.user or "root"
        build.report.info("Making the disk")
        options = (recipe.agent, recipe.provisions, recipe.size, recipe.free)
        made = convert(Conversion(image, settings, build.scratch, directory / boot.DISK, *options))
        for used in ("root", "layout"):
            programs.remove_tree(build.scratch / used)
        _describe(directory, recipe.boot)
        return {"settings": asdict(made.settings), "missing": made.missing_tools}

    agent = hashlib.sha256(recipe.agent or b"").hexdigest()
    options = [recipe.user, recipe.provisions, recipe.size, recipe.free, recipe.owner]
    facts = build.begin(
        [CACHE_VERSION, pinned.version, recipe.boot.identity(), agent, options], make
    )
    build.settings = Settings(**facts["settings"])
    if facts["missing"]:
        install_tools(build)


def begin_with_template(build: Build, source: Path, free: int, owner: str = "") -> None:
    description, how = boot.read_description(source), boot.Boot.of_template(source)
    if not description.get("disk"):
        raise TemplateError("that template has no disk to build on")
    source_disk = source / description["disk"]
    found = source_disk.stat()

    def make(directory: Path) -> Json:
        programs.copy_disk(source_disk, directory / boot.DISK)
        wanted = (found.st_blocks * 512 + free) // disk.MIB * disk.MIB
        os.truncate(directory / boot.DISK, max(found.st_size, wanted if free else 0))
        _describe(directory, how)
        return {}

    def read_variables(guest: Guest) -> Json:
        environment.add(guest, {})
        return environment.read(guest)

    version = [found.st_ino, found.st_size, found.st_mtime_ns]
    build.begin([CACHE_VERSION, version, how.identity(), free, owner], make)
    build.settings = Settings(
        variables=build.change("variables", read_variables) | description.get("envVars", {}),
        workdir=description.get("defaultWorkdir", "/home/user"),
        user=description.get("defaultUser", "user") or "root",
    )


def install_tools(build: Build) -> None:
    """Installs the missing tools.

    Failure is only a warning, since the build's steps may not need them.
    """

    def install(guest: Guest) -> Json:
        lacking = tools.missing(guest)
        command = tools.install_command(guest, lacking)
        if lacking and command and build.egress.is_enabled():
            build.report.info(f"Installing {', '.join(lacking)}")
            try:
                guest.run(["/bin/sh", "-c", command])
            except TemplateError as error:
                build.report.warn(str(error).partition("\n")[0])
        return {"missing": tools.missing(guest)}

    if missing := build.change(["install", build.egress.flags], install)["missing"]:
        build.report.warn(
            f"The image lacks {', '.join(missing)}, which could not be installed."
            " A build that skips the cache tries again."
        )


def _describe(directory: Path, how: boot.Boot) -> None:
    keys = how.install(directory, boot.KEEP_RUN, boot.GROW_ROOT)
    boot.write_description(directory, keys | {"transport": "tcp"})
