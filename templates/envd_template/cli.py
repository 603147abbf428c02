"""The command line of `envd-template`."""

import argparse
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from envd_template import TemplateError, disk, initramfs, kernel, prepare
from envd_template.settings import Settings, read_image_config
from envd_template.tree import Tree

TUNING = ("cpuCount", "memoryMB", "envVars", "consoleLog", "qemuArgs")

EXAMPLE = """example:
  docker export "$(docker create python:3.13)" > python.tar
  docker inspect python:3.13 > python.json
  envd-template build python.tar templates/python --config python.json"""


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="envd-template",
        description="Turns a root filesystem into a bootable template with the envd agent.",
        epilog=EXAMPLE,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    build = commands.add_parser("build", help="make a template: rootfs.ext4 and template.json")
    build.set_defaults(action=build_template)
    build.add_argument("source", type=Path, help="a directory, or a tar file in any compression")
    build.add_argument("output", type=Path, help="the template's directory")
    build.add_argument("--config", type=Path, help="`docker inspect` output: variables, workdir")
    build.add_argument("--env", action="append", default=[], metavar="NAME=VALUE")
    build.add_argument("--user", default="user", help="the default account (default: user)")
    build.add_argument("--size", help="of the disk, as in 4G (default: the files and 1G more)")
    build.add_argument("--no-agent", action="store_true", help="keep the agent off the disk")
    build.add_argument("--kernel", type=Path, help="the kernel that the launcher boots")
    build.add_argument("--vmm", choices=("qemu", "firecracker"), default="qemu")
    build.add_argument("--transport", choices=("vsock", "tcp"), help="for qemu (default: tcp)")
    build.add_argument("--cold", action="store_true", help="boot each sandbox, and save no memory")
    build.add_argument("--start-command", metavar="LINE", help="runs as root before the save")
    build.add_argument("--ready-command", metavar="LINE", help="is repeated until it succeeds")
    build.add_argument("--ready-timeout", metavar="SECONDS", type=int, help="(default: 100)")

    ramdisk = commands.add_parser(
        "initramfs", help="make only an initramfs, with the agent as init"
    )
    ramdisk.set_defaults(action=build_initramfs)
    ramdisk.add_argument("output", type=Path)

    for command in (build, ramdisk):
        command.add_argument("--agent", type=Path, help="the envd binary (default: from PATH)")
        command.add_argument(
            "--modules",
            type=Path,
            required=command is ramdisk,
            help="/lib/modules/VERSION, for a kernel that has virtio as modules",
        )
        command.add_argument("--load", action="append", default=[], help="one more module to load")
    return parser


def find_agent(options: argparse.Namespace) -> bytes:
    agent = options.agent or shutil.which("envd")
    if not agent:
        raise TemplateError("envd is not on PATH; name it with --agent")
    return prepare.read_agent(Path(agent))


def build_initramfs(options: argparse.Namespace) -> None:
    initramfs.write_initramfs(find_agent(options), options.modules, options.load, options.output)


def build_template(options: argparse.Namespace) -> None:
    if os.geteuid() != 0:  # The files' owners must survive unpacking.
        if not shutil.which("fakeroot"):
            raise TemplateError("install fakeroot, or run this as root")
        os.execvp("fakeroot", ["fakeroot", "--", sys.executable, *sys.argv])
    if options.load and not options.modules:
        raise TemplateError("--load needs --modules")
    tuning = read_tuning(options.output / "template.json") | describe_start(options)
    settings = read_image_config(options.config) if options.config else Settings()
    for assignment in options.env:
        settings.set(assignment)
    size = disk.parse_size(options.size) if options.size else None
    agent = None if options.no_agent else find_agent(options)

    os.umask(0o022)
    options.output.mkdir(parents=True, exist_ok=True)
    # All is made aside and then renamed: a failure, or a running guest, keeps the old template.
    with tempfile.TemporaryDirectory(dir=options.output.absolute(), prefix=".build-") as scratch:
        staged = Path(scratch, "template")
        staged.mkdir()
        description = tuning | stage_boot_files(options, staged)
        tree = Tree.unpack(options.source, Path(scratch, "root"))
        prepare.add_system_files(tree)
        home = prepare.add_account(tree, options.user)
        prepare.add_variables(tree, settings.variables)
        if agent:
            prepare.add_agent(tree, agent)
        elif options.kernel and not options.modules and not tree.has("/usr/bin/envd"):
            raise TemplateError("with --no-agent and no --modules, nothing would bring the agent")
        if not tree.has("/bin/bash"):
            warn("the image has no /bin/bash, which E2B's SDKs run every command with")
        tree.make_directory(settings.workdir or home)
        disk.write_ext4(tree, staged / "rootfs.ext4", size)
        description |= {"defaultUser": options.user, "defaultWorkdir": settings.workdir or home}
        (staged / "template.json").write_text(json.dumps(description, indent=2) + "\n")
        for file in sorted(staged.iterdir()):
            file.replace(options.output / file.name)


def read_tuning(path: Path) -> dict[str, object]:
    """What was added to an earlier template.json by hand, and no flag can say."""
    try:
        old = json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise TemplateError(f"{path} is not JSON; mend or remove it: {error}") from None
    return {key: old[key] for key in TUNING if isinstance(old, dict) and key in old}


def describe_start(options: argparse.Namespace) -> dict[str, object]:
    """Returns the part of template.json that says how a guest is reached and made ready."""
    on_qemu = options.vmm == "qemu"
    transport = options.transport or ("tcp" if on_qemu else "vsock")
    if transport == "tcp" and not on_qemu:
        raise TemplateError("Firecracker's guests have no network device: drop --transport tcp")
    if options.ready_timeout is not None and not 1 <= options.ready_timeout <= 86400:
        raise TemplateError("--ready-timeout must be from 1 to 86400 seconds")
    if (options.ready_timeout or 0) > 100:
        warn("give the bridge a --launcher-timeout that is longer than this --ready-timeout")
    for line in (options.start_command, options.ready_command):
        if line and line.encode(errors="replace").decode() != line:
            raise TemplateError("the start and ready commands must be UTF-8")
    can_be_saved = transport == "tcp" or not on_qemu
    optional = {
        "warm": can_be_saved and not options.cold,
        "startCommand": options.start_command,
        "readyCommand": options.ready_command,
        "readyTimeout": options.ready_timeout,
    }
    return {"transport": transport} | {key: value for key, value in optional.items() if value}


def stage_boot_files(options: argparse.Namespace, staged: Path) -> dict[str, object]:
    """Returns the part of template.json that says how to boot."""
    description: dict[str, object] = {"disk": "rootfs.ext4"}
    if options.kernel:
        copy = kernel.write_elf if options.vmm == "firecracker" else shutil.copyfile
        copy(options.kernel, staged / "kernel")
        description["kernel"] = "kernel"
    if options.modules:
        agent = find_agent(options)
        initramfs.write_initramfs(agent, options.modules, options.load, staged / "initrd")
        return description | {"initrd": "initrd", "initArgs": initramfs.INIT_ARGUMENTS}
    return description | {
        "kernelArgs": ["root=/dev/vda", "rw", "init=/usr/bin/envd"],
        "initArgs": ["serve", "--guest"],
    }


def warn(message: str) -> None:
    # It may quote names from an image, which must not control the terminal.
    shown = "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in message)
    print(f"envd-template: {shown}", file=sys.stderr)


def main(arguments: list[str]) -> int:
    options = make_parser().parse_args(arguments)
    try:
        options.action(options)
    except (TemplateError, OSError) as error:
        warn(str(error))
        return 1
    return 0
