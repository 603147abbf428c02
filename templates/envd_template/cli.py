"""The command line of `envd-template`."""

import argparse
import os
import signal
from pathlib import Path

from envd_template import TemplateError, agent, initramfs, job
from envd_template.command import build_template
from envd_template.host import doctor, setup
from envd_template.report import Report

EXAMPLE = """examples:
  envd-template build python:3.13-slim templates/python --kernel KERNEL --modules MODULES
  envd-template build app/Dockerfile templates/app --kernel KERNEL --modules MODULES"""
SOURCES = (
    "an image's name, a Dockerfile, an OCI layout, what `docker save` writes,"
    " or a root filesystem as a directory or a tar file"
)


def add_build_flags(build: argparse.ArgumentParser) -> None:
    build.add_argument("source", help=SOURCES)
    build.add_argument("output", type=Path, help="the template's directory")
    build.add_argument("--config", type=Path, help="`docker inspect` output, for a root filesystem")
    build.add_argument("--env", action="append", default=[], metavar="NAME=VALUE")
    build.add_argument("--user", help="the default account (default: the image's, else user)")
    build.add_argument("--provision", action="store_true", help="add sudo, curl, git and ss")
    build.add_argument("--size", help="of the disk, as in 4G (default: the files and 1G more)")
    build.add_argument("--no-agent", action="store_true", help="keep the agent off the disk")
    build.add_argument("--kernel", type=Path, help="the kernel that the launcher boots")
    build.add_argument("--vmm", choices=("qemu", "firecracker"), default="qemu")
    build.add_argument("--transport", choices=("vsock", "tcp"), help="for qemu (default: tcp)")
    build.add_argument("--cold", action="store_true", help="boot each sandbox, and save no memory")
    build.add_argument(
        "--run-cmd", action="store_true", help="start the image's Entrypoint and Cmd"
    )
    build.add_argument("--start-command", metavar="LINE", help="runs as root before the save")
    build.add_argument("--ready-command", metavar="LINE", help="is repeated until it succeeds")
    build.add_argument("--ready-timeout", metavar="SECONDS", type=int, help="(default: 100)")

    steps = build.add_argument_group("for a Dockerfile's steps")
    cache = Path(
        os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "envd-template"
    )
    steps.add_argument("--context", type=Path, help="what COPY reads (default: its directory)")
    steps.add_argument("--build-arg", action="append", default=[], metavar="NAME=VALUE")
    steps.add_argument(
        "--cache", type=Path, default=cache, help="(default: ~/.cache/envd-template)"
    )
    steps.add_argument("--no-cache", action="store_true", help="run every step")
    steps.add_argument("--no-egress", action="store_true", help="give them no network")
    steps.add_argument("--egress-only", action="append", default=[], metavar="LIST")
    steps.add_argument("--egress-reach", action="append", default=[], metavar="CIDR")


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="envd-template",
        description="Turns a container image into a bootable template with the envd agent.",
        epilog=EXAMPLE,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    build = commands.add_parser("build", help="make a template: rootfs.ext4 and template.json")
    build.set_defaults(action=build_template)
    add_build_flags(build)

    ramdisk = commands.add_parser(
        "initramfs", help="make only an initramfs, with the agent as init"
    )
    ramdisk.set_defaults(action=build_initramfs)
    ramdisk.add_argument("output", type=Path)

    for command in (build, ramdisk):
        command.add_argument("--agent", type=Path, help="the envd binary (default: the package's)")
        command.add_argument(
            "--modules",
            type=Path,
            required=command is ramdisk,
            help="/lib/modules/VERSION, for a kernel that has virtio as modules",
        )
        command.add_argument("--load", action="append", default=[], help="one more module to load")

    # `envd-bridge setup` and `envd-bridge doctor` delegate to these two.
    setting_up = commands.add_parser("setup", prog="envd-bridge setup", description=setup.__doc__)
    setting_up.set_defaults(action=set_up_host)
    setup.add_flags(setting_up)
    checking = commands.add_parser("doctor", prog="envd-bridge doctor", description=doctor.__doc__)
    checking.set_defaults(action=lambda *_: doctor.examine())
    return parser


def build_initramfs(options: argparse.Namespace, _: Report) -> None:
    binary = agent.read(agent.find(options.agent))
    initramfs.write(initramfs.Contents(binary, options.modules, options.load), options.output)


def set_up_host(options: argparse.Namespace, report: Report) -> None:
    def build(arguments: list[str]) -> None:
        build_template(make_parser().parse_args(["build", *arguments]), report)

    setup.set_up(options, report, build)


def interrupt(*_: object) -> None:
    # Ignore further signals, so that they cannot interrupt the cleanup.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    raise KeyboardInterrupt


def main(arguments: list[str]) -> int:
    os.umask(0o022)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, interrupt)
    if arguments in (["job"], ["sweep"]):
        return job.main(arguments[0])
    options, report = make_parser().parse_args(arguments), Report()
    try:
        options.action(options, report)
    except (TemplateError, OSError) as error:
        report.error(str(error))
        return 1
    except KeyboardInterrupt:
        report.error("interrupted")
        return 130
    return 0
