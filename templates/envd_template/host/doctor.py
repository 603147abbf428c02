"""Names each thing that this host lacks for sandboxes, and how to get it. Changes nothing."""

import os
import platform
import re
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from envd_template import TemplateError, agent, boot, programs
from envd_template.host import kernels, service

LEAST_FREE = 8 << 30
NOBODY = 65534
# By program: its Debian package, and what it is for.
PROGRAMS = {
    "mke2fs": ("e2fsprogs", "makes disks"),
    "cpio": ("cpio", "packs the agent for the kernel"),
    "skopeo": ("skopeo", "pulls images"),
    "umoci": ("umoci", "unpacks images"),
    "fakeroot": ("fakeroot", "keeps owners in the service's builds"),
    "setpriv": ("util-linux", "ends a build's helpers with it"),
}
QEMU_PROGRAMS = {
    "qemu-system-x86_64": ("qemu-system-x86", "runs guests"),
    "qemu-img": ("qemu-utils", "saves a build's disk"),
}


@dataclass
class Finding:
    is_fine: bool
    subject: str
    remedy: str
    is_needed: bool = True  # Otherwise sandboxes work without it.

    def blocks(self) -> bool:
        return self.is_needed and not self.is_fine

    def __str__(self) -> str:
        if self.is_fine:
            return f"ok       {self.subject}"
        return (
            f"{'missing' if self.is_needed else 'warning'}  {self.subject}\n         {self.remedy}"
        )


def has_kvm() -> bool:
    has_feature = re.search(r"\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text())
    return bool(has_feature) and Path("/dev/kvm").exists()


def check_host(vmm: str) -> Iterator[Finding]:
    """Checks the prerequisites that `setup` cannot supply by itself."""
    yield Finding(
        platform.machine() == "x86_64", "an x86-64 machine", "the launchers run on no other"
    )
    for name, (package, purpose) in (PROGRAMS | (QEMU_PROGRAMS if vmm == "qemu" else {})).items():
        yield Finding(
            bool(programs.which(name)), f"{name}, which {purpose}", f"apt-get install {package}"
        )
    if vmm == "firecracker":
        remedy = "put a release from github.com/firecracker-microvm/firecracker in /usr/local/bin"
        yield Finding(bool(programs.which("firecracker")), "firecracker, which runs guests", remedy)
    has_roots = Path("/etc/ssl/certs/ca-certificates.crt").exists()
    yield Finding(has_roots, "root certificates", "apt-get install ca-certificates")
    yield Finding(
        _has_agent(), "the agent, for templates", "reinstall envd-bridge, or put envd on PATH"
    )
    yield Finding(
        has_kvm(),
        "KVM, without which QEMU emulates and is many times slower",
        "turn on virtualization in the firmware, or nested virtualization for this VM",
        is_needed=vmm == "firecracker",
    )
    yield Finding(
        _has_user_namespaces(),
        "user namespaces, in which SDKs' builds pull images",
        "allow them for every account: see the sysctls kernel.unprivileged_userns_clone,"
        " kernel.apparmor_restrict_unprivileged_userns and user.max_user_namespaces",
        is_needed=False,
    )
    has_room = shutil.disk_usage("/var/lib").free >= LEAST_FREE
    yield Finding(
        has_room, f"{LEAST_FREE >> 30} GiB free in /var/lib", "make room there", is_needed=False
    )


def check_setup(configuration: service.Configuration) -> Iterator[Finding]:
    remedy = "run envd-bridge setup, as root"
    has_base = (configuration.base() / boot.DESCRIPTION).exists()
    if not has_base:
        how = f"envd-bridge setup downloads Debian's {kernels.PACKAGE}, or takes --kernel"
        yield Finding(bool(kernels.find()), "a kernel for guests, in /boot", how, is_needed=False)
    yield Finding(has_base, f"the template {configuration.base()}", remedy)
    yield Finding(service.KEY.exists(), f"the API key, {service.KEY}", remedy)
    is_set_up = bool(configuration.get("launcher"))
    yield Finding(is_set_up, f"a launcher, named in {service.DEFAULTS}", remedy)
    if is_set_up:
        why = f"{remedy}; {service.where_it_logs()} may say why it stopped"
        yield Finding(service.is_answering(configuration), "the service", why)


def examine() -> None:
    configuration = service.Configuration()
    findings = [*check_host(configuration.vmm()), *check_setup(configuration)]
    print(*findings, sep="\n", flush=True)
    if count := sum(finding.blocks() for finding in findings):
        raise TemplateError(f"{count} of these must be mended")


def _has_agent() -> bool:
    try:
        return bool(agent.read(agent.find()))
    except TemplateError:
        return False


def _has_user_namespaces() -> bool:
    command = [programs.which("unshare"), "--user", "--map-root-user", "--net", "true"]
    if not command[0]:
        return False
    user = NOBODY if os.geteuid() == 0 else None
    return subprocess.run(list(map(str, command)), user=user, capture_output=True).returncode == 0
