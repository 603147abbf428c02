"""From the package to `Sandbox.create()`, in a guest with systemd and a mock of Docker Hub.

That guest emulates AMD-V for its sandboxes, which is too slow for tests/vm. It has one CPU, since
with two the emulation crashes them now and then.
"""

import shutil
import subprocess

import pytest

from support import dev, images, stock_initramfs
from support.agent import ROOT
from support.bridge import Certificates
from support.sdks import python_with
from tools import guest, package

pytestmark = pytest.mark.timeout(3600)

HUB = "203.0.113.10"
REGISTRY = """
import socket, ssl, threading
from images import Registry
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("cert.pem", "key.pem")
plain = socket.create_server(("", 443))
server = context.wrap_socket(plain, server_side=True, do_handshake_on_connect=False)
print("listening", flush=True)
while True:
    threading.Thread(target=Registry("hub").serve, args=[server.accept()[0]]).start()
"""
NETWORK = f"""set -e
ip netns add hub; ip link add near up type veth peer name far netns hub
ip address add 203.0.113.1/24 dev near
ip -n hub address add {HUB}/24 dev far; ip -n hub link set far up
echo {HUB} registry-1.docker.io >> /etc/hosts
cat /srv/ca.pem >> /etc/ssl/certs/ca-certificates.crt"""
CREATE = """from e2b import Sandbox
print(Sandbox.create(request_timeout=900).commands.run("id -un").stdout, end="")"""
BUILD = """from e2b import Sandbox, Template
recipe = Template().from_image("python:3.13-slim").run_cmd("id -un > who")
Template.build(recipe, "app", cpu_count=1, memory_mb=256)
print(Sandbox.create("app", request_timeout=900).commands.run("cat who").stdout, end="")"""


def write_files(directory):
    """The guest's /srv. Its `python:3.13-slim` is busybox, with stand-ins for the tools."""
    package.write_debs(dev.PRESET, directory)
    Certificates(directory, "DNS:registry-1.docker.io")
    names = ("sh", "cat", "id", "bash", "sudo", "curl", "git", "ss", "pgrep")
    layer = {f"usr/bin/{name}": images.link_to("/bin/busybox") for name in names}
    layer["usr/bin/bash"] = {"content": '#!/bin/sh\nexec /bin/sh "$@"\n', "mode": 0o755}
    layer["bin/sh"] = images.link_to("busybox")
    layer["bin/busybox"] = {"content": stock_initramfs.busybox(), "mode": 0o755}
    images.write_layout(directory / "hub/library/python", layer, Cmd=["python3"])
    shutil.copy(ROOT / "tests/support/images.py", directory)
    shutil.copytree(
        next(python_with("e2b").parents[1].glob("lib/*/site-packages")), directory / "sdk"
    )


@pytest.fixture(scope="module")
def disk(tmp_path_factory):
    work = tmp_path_factory.mktemp("host")
    (work / "srv").mkdir()
    write_files(work / "srv")
    shutil.copy(guest.root_tarball("host"), work / "root.tar")
    subprocess.run(["tar", "-rf", "root.tar", "srv"], cwd=work, check=True)
    subprocess.run(
        [guest.TEMPLATE_BUILDER, "build", "root.tar", ".", "--no-agent", "--size=16G"],
        cwd=work,
        check=True,
    )
    return work / "rootfs.ext4"


@pytest.fixture
def host(disk, qemu_launcher, start_vm, tmp_path):
    first = start_vm(disk=disk)
    first.sh("dpkg --install /srv/envd_*.deb && sync")
    qemu_launcher.call("pause", sandboxID=first.id, memory=False)
    subprocess.run(
        ["qemu-img", "convert", first.directory / "overlay", tmp_path / "disk"], check=True
    )
    keys = {"disk": tmp_path / "disk", "initrd": stock_initramfs.write(tmp_path / "initrd")}
    vm = start_vm("disk_init=/lib/systemd/systemd", memoryMB=4096, initArgs=[], **keys)
    vm.sh(NETWORK)
    with vm.client.start(
        ["ip", "netns", "exec", "hub", "python3", "-c", REGISTRY], cwd="/srv"
    ) as hub:
        hub.read_until(lambda output: b"listening" in output.stdout)
        vm.sh("dpkg --install /srv/envd-bridge_*.deb")
        yield vm


def python(host, variables, script):
    return host.sh(["sh", "-c", f'{variables} PYTHONPATH=/srv/sdk python3 -c "$0"', script])


def test_setup_is_the_only_command_before_a_sandbox(host):
    assert "run envd-bridge setup" in host.sh("! envd-bridge doctor")
    variables = host.sh("envd-bridge setup")
    assert python(host, variables, CREATE) == "user\n"
    assert "missing" not in host.sh("envd-bridge doctor")

    untouched = "systemctl show --value -p MainPID envd-bridge; ls -i /var/lib/envd/templates/base"
    before = host.sh(untouched)
    assert host.sh("envd-bridge setup") == variables
    assert host.sh(untouched) == before

    variables = host.sh("envd-bridge setup --domain Sandbox.Example.com")
    assert "export E2B_DOMAIN=sandbox.example.com\n" in variables
    assert python(host, variables, BUILD) == "user\n"


def test_setup_needs_neither_a_registry_nor_systemd(disk, start_vm):
    host = start_vm(disk=disk, memoryMB=4096)
    host.sh("""set -e
        modprobe kvm-amd; dpkg --install /srv/envd-bridge_*.deb
        chgrp kvm /dev/kvm; chmod 660 /dev/kvm
        skopeo copy oci:/srv/hub/library/python docker-archive:/srv/saved.tar""")
    variables = host.sh("envd-bridge setup --no-egress --from /srv/saved.tar")
    assert python(host, variables, CREATE) == "user\n"
    assert host.sh("envd-bridge setup") == variables
    assert (
        host.sh("pgrep -cxu envd-bridge envd-bridge; grep EGRESS /etc/default/envd-bridge")
        == "1\nENVD_BRIDGE_EGRESS=false\n"
    )
