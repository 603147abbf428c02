"""How a template boots, and the template.json that says so."""

import hashlib
import json
import shutil
from dataclasses import dataclass
from pathlib import Path

from envd_template import Json, TemplateError, initramfs, kernel

DISK = "rootfs.ext4"
DESCRIPTION = "template.json"
# The kernel passes these to the agent as environment variables, which an older agent ignores.
KEEP_RUN = "ENVD_KEEP_RUN=true"
GROW_ROOT = "ENVD_GROW_ROOT=/dev/vda"


def read_description(directory: Path) -> Json:
    path = directory / DESCRIPTION
    try:
        description = json.loads(path.read_bytes())
    except ValueError as error:
        raise TemplateError(f"{path} is not JSON; mend or remove it: {error}") from None
    return description if isinstance(description, dict) else {}


def write_description(directory: Path, description: Json) -> None:
    (directory / DESCRIPTION).write_text(json.dumps(description, indent=2) + "\n")


@dataclass
class Boot:
    files: dict[str, Path]  # By key: `kernel` and `initrd`.
    kernel_args: list[str]
    init_args: list[str]

    @classmethod
    def of_template(cls, directory: Path) -> "Boot":
        keys = read_description(directory)
        files = {key: directory / keys[key] for key in ("kernel", "initrd") if keys.get(key)}
        return cls(files, keys.get("kernelArgs", []), keys.get("initArgs", []))

    @classmethod
    def stage(
        cls, scratch: Path, image: Path | None, vmm: str, initrd: initramfs.Contents | None
    ) -> "Boot":
        files = {}
        if image:
            files["kernel"] = scratch / "kernel"
            (kernel.write_elf if vmm == "firecracker" else shutil.copyfile)(image, files["kernel"])
        if not initrd:
            return cls(files, ["root=/dev/vda", "rw", "init=/usr/bin/envd"], ["serve", "--guest"])
        files["initrd"] = scratch / "initrd"
        initramfs.write(initrd, files["initrd"])
        return cls(files, [], initramfs.INIT_ARGUMENTS)

    def brings_agent(self) -> bool:
        return "initrd" in self.files and "--root" in self.init_args

    def identity(self) -> list[object]:
        digests = [hashlib.sha256(path.read_bytes()).hexdigest() for path in self.files.values()]
        return [digests, self.kernel_args, self.init_args]

    def install(self, directory: Path, *more_args: str) -> Json:
        """Copies the files, and returns the keys of template.json that say how to boot."""
        for key, path in self.files.items():
            shutil.copyfile(path, directory / key)
        return {
            "disk": DISK,
            **{key: key for key in self.files},
            "kernelArgs": self.kernel_args + [a for a in more_args if a not in self.kernel_args],
            "initArgs": self.init_args,
        }
