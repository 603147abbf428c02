"""Makes this host ready for Sandbox.create(): checks it, builds the template `base`, starts the
service, tries a sandbox, and prints the variables for the SDKs. Running it again keeps what is
there."""

import argparse
import os
import re
import shlex
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from envd_template import TemplateError, boot
from envd_template.accounts import DEFAULT_USER
from envd_template.host import doctor, kernels, service
from envd_template.host.service import Configuration
from envd_template.report import Report

DEFAULT_IMAGE = "python:3.13-slim"
BASE_SIZE = {"cpuCount": 2, "memoryMB": 1024}
EMULATED_TIMEOUT = 900
LONGEST_START = 120

BuildCommand = Callable[[list[str]], None]


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--from",
        dest="source",
        metavar="IMAGE_OR_FILE",
        help=f"build `base` from this, even if there is one (default: {DEFAULT_IMAGE})",
    )
    parser.add_argument("--domain", metavar="NAME[:PORT]", help="sandboxes are <port>-<id>.NAME")
    parser.add_argument(
        "--egress",
        action=argparse.BooleanOptionalAction,
        help="let sandboxes reach the internet (default: yes)",
    )
    parser.add_argument("--vmm", choices=("qemu", "firecracker"), help="(default: qemu)")
    parser.add_argument("--kernel", type=Path, help="for guests (default: from /boot, or Debian's)")
    parser.add_argument("--modules", type=Path, help="that kernel's /lib/modules/VERSION")


def set_up(options: argparse.Namespace, report: Report, build: BuildCommand) -> None:
    if os.geteuid() != 0:
        raise TemplateError("setup installs a service, so run it as root")
    if not (service.PREFIX / "lib/envd/launchers").is_dir():
        raise TemplateError("setup is for an installed envd-bridge; in a checkout, use ./dev vm")
    if options.modules and not options.kernel:
        raise TemplateError("--modules needs --kernel")
    configuration = Configuration()
    old_vmm = configuration.vmm()
    _configure(configuration, options)

    report.info("Checking this host")
    problems = [one for one in doctor.check_host(configuration.vmm()) if not one.is_fine]
    for problem in problems:
        report.info(str(problem))
    if any(problem.blocks() for problem in problems):
        raise TemplateError("install what is missing, and run setup again")

    has_base = (configuration.base() / boot.DESCRIPTION).exists()
    if has_base and not options.source and not options.kernel and configuration.vmm() == old_vmm:
        report.info(f"Keeping {configuration.base()}; --from builds it again")
    elif has_base and not options.source:
        raise TemplateError(
            "another kernel or VMM needs a new `base`; say with --from what to build it from"
        )
    else:
        _build_base(configuration, options, report, build)

    report.info("Starting the service")
    has_changed = any([service.ensure_key(), configuration.save()])
    service.start(configuration, restarts=has_changed)
    _wait_until_answering(configuration)
    report.info("Trying a sandbox; the first takes the longest")
    report.info(f"It says: {_try_sandbox(configuration)}")
    _print_next_steps(configuration, report)


def _configure(configuration: Configuration, options: argparse.Namespace) -> None:
    launcher = str(service.PREFIX / "lib/envd/launchers" / (options.vmm or "qemu"))
    (configuration.set if options.vmm else configuration.set_default)("launcher", launcher)
    configuration.set_default("builder", str(service.PREFIX / "bin/envd-template"))
    if options.egress is not None:
        configuration.set("egress", str(options.egress).lower())
    configuration.set_default("egress", "true")
    if options.domain is not None:
        domain = options.domain.strip().lower()
        if not re.fullmatch(r"[a-z0-9][a-z0-9.-]*(:[0-9]{1,5})?", domain):
            raise TemplateError(f"--domain {domain!r} must be a name such as sandbox.example.com")
        configuration.set("domain", domain)
    configuration.set_default("domain", f"sandbox.localhost:{configuration.address()[1]}")
    if not doctor.has_kvm():
        for flag in ("launcher-timeout", "ready-timeout"):
            configuration.set_default(flag, f"{EMULATED_TIMEOUT}s")


def _has_egress(configuration: Configuration) -> bool:
    return configuration.get("egress").lower() not in ("false", "0", "no", "off")


def _build_base(
    configuration: Configuration, options: argparse.Namespace, report: Report, build: BuildCommand
) -> None:
    source, base = options.source or DEFAULT_IMAGE, configuration.base()
    is_first = not (base / boot.DESCRIPTION).exists()
    flags = [
        f"--vmm={configuration.vmm()}",
        "--provision",
        f"--user={DEFAULT_USER}",
        "--start-command=",
    ]
    if not _has_egress(configuration):
        flags.append("--no-egress")
    for name in ("egress-only", "egress-reach"):
        flags += [f"--{name}={value}" for value in [configuration.get(name)] if value]
    if proxy := configuration.get("egress-proxy"):
        os.environ["ENVD_BRIDGE_EGRESS_PROXY"] = proxy
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        kernel = (
            kernels.Kernel(options.kernel, options.modules) if options.kernel else kernels.find()
        )
        if not kernel:
            report.info(f"Downloading Debian's {kernels.PACKAGE}, for guests")
            kernel = kernels.download(Path(scratch))
        report.info(f"Building `base` from {source}, with {kernel.image.name}")
        build([*flags, *kernel.flags(), "--", source, str(base)])
    ready_timeout = {} if doctor.has_kvm() else {"readyTimeout": EMULATED_TIMEOUT}
    boot.write_description(
        base, (BASE_SIZE if is_first else {}) | boot.read_description(base) | ready_timeout
    )


def _wait_until_answering(configuration: Configuration) -> None:
    deadline = time.monotonic() + LONGEST_START
    while not service.is_answering(configuration):
        if time.monotonic() > deadline or service.has_failed():
            raise TemplateError(f"the service did not start; see {service.where_it_logs()}")
        time.sleep(0.2)


def _try_sandbox(configuration: Configuration) -> str:
    sandbox = service.call(configuration, "POST", "/v2/sandboxes", {"templateID": "base"})
    name = sandbox["sandboxID"]
    try:
        command = {"cmd": "/bin/bash", "args": ["-l", "-c", 'echo "hello from $USER"']}
        routing = {
            "E2b-Sandbox-Id": name,
            "E2b-Sandbox-Port": "49983",
            "X-Access-Token": sandbox["envdAccessToken"],
        }
        done = service.call(configuration, "POST", "/run", command, routing)
    finally:
        service.call(configuration, "DELETE", f"/sandboxes/{name}")
    if done.get("exit_code") != 0:
        raise TemplateError(f"a command failed in the sandbox: {done}")
    return str(done["stdout"]).strip()


def _print_next_steps(configuration: Configuration, report: Report) -> None:
    host, port = configuration.address()
    domain = configuration.get("domain")
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    if configuration.get("tls-cert"):
        url = f"https://api.{domain}"
    if _has_egress(configuration):
        report.info("Sandboxes reach public addresses; --no-egress ends that.")
    if not service.has_systemd():
        report.warn("there is no systemd here, so run setup again after a reboot")
    if not domain.startswith("sandbox.localhost") and not configuration.get("tls-cert"):
        report.info(
            f"For other machines, point *.{domain.partition(':')[0]} here, and give the bridge"
            f" --listen, --tls-cert and --tls-key in BRIDGE_OPTIONS in {service.DEFAULTS}."
        )
    report.info("Ready. For the SDKs:")
    variables = {
        "E2B_API_URL": url,
        "E2B_SANDBOX_URL": url,
        "E2B_VOLUME_API_URL": url,
        "E2B_DOMAIN": domain,
        "E2B_API_KEY": service.read_key(),
        "CUBE_API_URL": url,
        "CUBE_API_KEY": service.read_key(),
        "CUBE_TEMPLATE_ID": "base",
        "CUBE_PROXY_NODE_IP": host,
        "CUBE_PROXY_PORT_HTTP": str(port),
    }
    for name, value in variables.items():
        print(f"export {name}={shlex.quote(value)}")
