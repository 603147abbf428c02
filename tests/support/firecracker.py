"""Firecracker for the VM tests, when `./dev test firecracker` has set ENVD_TEST_FIRECRACKER."""

import contextlib
import json
import os
import shutil
import subprocess
from pathlib import Path

from envd_template.kernel import write_elf
from support import nested
from support.launcher import Launcher
from tools import guest

PROGRAM = os.environ.get("ENVD_TEST_FIRECRACKER")


def has_kvm():
    flags = Path("/proc/cpuinfo").read_text().split()
    return ("vmx" in flags or "svm" in flags) and os.access("/dev/kvm", os.R_OK | os.W_OK)


def write_files(qemu_templates, directory, seen_as):
    """Writes Firecracker, its jailer and the templates.

    The launcher sees `directory` at `seen_as`.
    """
    (directory / "bin").mkdir(parents=True)
    program = Path(PROGRAM).resolve()
    shutil.copy(program, directory / "bin/firecracker")
    jailer = program.with_name(program.name.replace("firecracker", "jailer"))
    shutil.copy(jailer, directory / "bin/jailer")
    write_elf(guest.kernel(), directory / "kernel")
    shutil.copy(qemu_templates / "initrd", directory)
    subprocess.run(["cp", guest.root_disk(), directory / "disk"], check=True)
    files = {key: str(seen_as / key) for key in ("kernel", "initrd", "disk")}
    for name in guest.TEMPLATES:
        description = json.loads((qemu_templates / name / "template.json").read_text())
        (directory / "templates" / name).mkdir(parents=True)
        # A snapshot writes the guest's whole memory.
        smaller = {"memoryMB": 256} if description["warm"] else {}
        text = json.dumps(description | files | smaller)
        (directory / "templates" / name / "template.json").write_text(text)


@contextlib.contextmanager
def launchers(qemu_templates, work, start_outer):
    """Yields a function that makes a launcher. `start_outer` boots a QEMU guest, as `Vm` does."""
    files = work / "files"
    if has_kvm():
        write_files(qemu_templates, files, files)
        yield lambda: Launcher(
            "firecracker",
            ENVD_LAUNCHER_TEMPLATES=files / "templates",
            ENVD_LAUNCHER_FIRECRACKER=files / "bin/firecracker",
        )
        return
    write_files(qemu_templates, files, Path("/srv"))
    with start_outer(**nested.outer_template(work, files)) as outer:
        nested.prepare(outer)
        yield lambda: nested.NestedLauncher(outer)
