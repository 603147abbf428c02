"""QEMU's command line for a template. Sockets and logs are relative to the sandbox's directory."""

import fcntl
import os
import re
import shlex
from pathlib import Path

from envd_launcher.contract import LaunchError
from envd_launcher.template import Template

AGENT_PORT = 49983
GUEST_CID = 3
GUEST_IP = "10.0.2.15"  # Where QEMU's user-mode network expects its guest.
KVM_CREATE_VM = 0xAE01


def accelerator() -> str:
    """KVM where it works. /dev/kvm alone proves nothing: containers and guests have dead ones."""
    if chosen := os.environ.get("ENVD_LAUNCHER_ACCEL"):
        if chosen not in ("kvm", "tcg"):
            raise LaunchError(f"ENVD_LAUNCHER_ACCEL must be kvm or tcg, not {chosen!r}")
        return chosen
    if not re.search(r"\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text()):
        return "tcg"
    try:
        with open("/dev/kvm", "r+b", buffering=0) as kvm:
            os.close(fcntl.ioctl(kvm, KVM_CREATE_VM, 0))
    except OSError:
        return "tcg"
    return "kvm"


def kernel_command_line(template: Template, accel: str, token_hash: str | None) -> str:
    words = ["quiet", "panic=-1", "reboot=t"]
    if template.consoleLog:
        words.append("console=ttyS0")
    # Calibrating an emulated TSC never ends on a busy host, so the kernel is told its rate.
    rate = re.search(r"^cpu MHz\s*: ([\d.]+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    if accel == "tcg" and rate:
        words.append(f"tsc_early_khz={float(rate[1]) * 1000:.0f}")
    if token_hash:
        words.append(f"envd.token-sha512={token_hash}")
    if template.transport == "tcp":
        words.append(f"envd.ip={GUEST_IP}/24")
        words += [f"envd.listen=tcp://0.0.0.0:{AGENT_PORT}", "envd.listen=unix:///run/envd.sock"]
    words += template.kernelArgs
    if template.initArgs:
        words += ["--", *template.initArgs]
    return " ".join(map(_kernel_quote, words))


def _kernel_quote(word: str) -> str:
    """The kernel knows only double quotes, and no way to escape one."""
    if '"' in word:
        raise LaunchError(f"a kernel argument cannot hold a double quote: {word}")
    if not re.search(r"\s", word):
        return word
    name, equals, value = word.partition("=")
    return f'{name}="{value}"' if equals and not re.search(r"\s", name) else f'"{word}"'


def qemu_command(template: Template, accel: str, command_line: str) -> list[str]:
    memory = f"{template.memoryMB}M"
    options = f"""
        -accel {accel} -cpu {"host" if accel == "kvm" else "max"}
        -smp {template.cpuCount} -m {memory}
        -nodefaults -no-user-config -display none -no-reboot
        -sandbox on,obsolete=deny,elevateprivileges=deny,spawn=deny
        -qmp unix:qmp.sock,server=on,wait=off
    """
    if template.transport == "vsock":
        # The vsock device is another process, which must be able to map the guest's memory.
        options += f"""
            -machine microvm,memory-backend=ram
            -object memory-backend-memfd,id=ram,size={memory},share=on
            -chardev socket,id=vsock,path=vhost.sock -device vhost-user-vsock-device,chardev=vsock
        """
    else:
        # With restrict=on the guest reaches nothing; the forwarded port is the one way in.
        options += f"""
            -machine microvm
            -netdev user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:0-{GUEST_IP}:{AGENT_PORT}
            -device virtio-net-device,netdev=net
        """
    command = ["qemu-system-x86_64", *shlex.split(options)]
    command += ["-kernel", template.kernel, "-append", command_line]
    if template.initrd:
        command += ["-initrd", template.initrd]
    if template.disk:
        # A guest that can be snapshotted has its own disk; others write to a throwaway overlay.
        overlay = "on" if template.transport == "vsock" else "off"
        file = template.disk.replace(",", ",,")
        command += ["-drive", f"id=root,if=none,format=raw,snapshot={overlay},file={file}"]
        command += ["-device", "virtio-blk-device,drive=root"]
    if template.consoleLog:
        command += ["-serial", "file:console.log"]
    return command + template.qemuArgs


def vsock_command(dial_in: Path) -> list[str]:
    sockets = ["--socket", "vhost.sock", "--uds-path", dial_in.name]
    return ["vhost-device-vsock", "--guest-cid", str(GUEST_CID), *sockets]
