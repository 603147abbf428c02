"""Templates from a registry's image, by each client, and what such an image finds in its guest."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest

from support import stock_initramfs
from support.agent import BIN_DIR
from support.connect import wait_until
from support.images import folder, link_to, write_layout
from support.internet import REGISTRY
from support.processes import processes_in
from support.sdks import node, node_with, python_with, run_tool, sdk_environment
from support.templates import run_builder
from support.vm import GUEST_TIMEOUT
from tools import guest

pytestmark = [pytest.mark.qemu, pytest.mark.timeout(900)]

SCRIPTS = Path(__file__).parents[1] / "sdks"
IMAGE = f"{REGISTRY}/small"
APPLETS = "sh cat chmod chown cp httpd id mkdir ping seq sleep stat touch wget hostname grep nc"
# A stand-in for Alpine's apk, which installs nothing.
APK = '#!/bin/sh\necho "$@" "$(wget -qO- api.example.com)" > /installed\n'
CONFIG = {
    "User": "svc",
    "WorkingDir": "/srv",
    "Env": ["PATH=/app/bin:/bin", "HOME=/srv/home", "LINES=a\nb "],
    "Cmd": ["sh", "-c", "echo $(id -un) $MORE > whose; httpd -f -p 8080"],
}


@pytest.fixture(scope="module")
def small():
    """The layer of an image with no bash."""
    profile = "PATH=/usr/bin:/bin\nfor f in /etc/profile.d/*.sh; do . $f; done\n"
    return {
        "bin/busybox": {"content": stock_initramfs.busybox(), "mode": 0o755},
        **{f"bin/{name}": link_to("busybox") for name in APPLETS.split()},
        "bin/apk": {"content": APK, "mode": 0o755},
        "etc/passwd": {"content": "root:x:0:0::/root:/bin/sh\nsvc:x:300:300::/srv:/bin/sh\n"},
        "etc/group": {"content": "root:x:0:\nsvc:x:300:\nother:x:301:\n"},
        "etc/profile": {"content": profile},
        "srv": folder(0o700, uid=300),
        "run/svc": folder(0o700, uid=300),
    }


@pytest.fixture
def clients(vm_templates):
    return python_with("cubesandbox"), node_with("e2b-cli"), node_with("e2b-js")


@pytest.fixture
def bridge(clients, small, registry, internet, vm_launcher, start_bridge):
    registry.add("small", small, **CONFIG)
    flags = ["--egress", f"--builder={BIN_DIR}/envd-template", f"--state-dir={vm_launcher.state}/b"]
    return start_bridge(*flags, launcher=vm_launcher, **internet.bridge_options())


def sh(sandbox, line, **fields):
    """Runs a line in a bash login shell, as the SDKs do."""
    done = sandbox.client.run(["/bin/bash", "-l", "-c", line], **fields)
    assert done.exit_code == 0, done
    return done.stdout.decode()


@contextlib.contextmanager
def built_by_hand(launcher, source, *flags, **options):
    output = Path(launcher.env["ENVD_LAUNCHER_TEMPLATES"], "by-hand")
    boot = [
        f"--kernel={guest.kernel()}",
        f"--modules={guest.kernel_modules()}",
        f"--agent={BIN_DIR}/envd",
    ]
    try:
        done = run_builder(source, output, *boot, *flags, **options)
        assert done.returncode == 0, done.stderr
        yield done.stderr
    finally:
        subprocess.run(["rm", "-rf", output], check=True)


def test_an_image_finds_what_docker_would_give_it(bridge, vm_launcher, small, tmp_path):
    with built_by_hand(
        vm_launcher,
        write_layout(tmp_path, small, **CONFIG),
        "--run-cmd",
        "--ready-command=wget -qO- localhost:8080/whose",
    ):
        sandbox = bridge.create("by-hand", envVars={"PATH": "/from/create:/bin"})
    assert (
        sh(sandbox, 'echo $(id -un) $PWD $HOME "$LINES"; cat whose; touch /run/svc/pid')
        == "svc /srv /srv/home a\nb \nsvc\n"
    )
    assert sh(sandbox, "echo $PATH $ENVD_PATH") == "/from/create:/bin\n"
    assert sh(sandbox, "echo $PATH", envs={"PATH": "/from/command"}) == "/from/command\n"
    assert sh(sandbox, "ulimit -Sn; ulimit -Hn") == "65536\n1048576\n"
    assert sh(sandbox, "httpd -p 80; wget -qO- $HOSTNAME/whose") == "svc\n"
    assert sh(sandbox, "cat /proc/sys/net/ipv4/ping_group_range").split() == ["0", "2147483647"]
    assert sh(sandbox, "grep -c /dev/mqueue /etc/mtab") == "1\n"
    assert sandbox.client.run(["sh", "-c", "echo $HOSTNAME"]).stdout.decode() == f"{sandbox.id}\n"


DOCKERFILE = """ARG NAME=wrong
FROM {registry}/$NAME
ARG WORD
USER root
WORKDIR /app
ENV A="one two" B=${{WORD:-unset}}
COPY --chown=svc:other --chmod=4750 *.txt ./
ADD bundle.tar.gz unpacked
RUN echo "$A $WORD $(wget -qO- api.example.com) $(id -u)" > built; sleep 1000 &
RUN ["sh", "-c", "wget -qO- other.example.com || echo refused >> built"]
USER svc
CMD id -un > /srv/started
"""


def test_a_dockerfile_is_built_in_a_vm_and_then_from_the_cache(
    bridge, vm_launcher, internet, tmp_path
):
    (tmp_path / "Dockerfile").write_text(DOCKERFILE.format(registry=REGISTRY))
    (tmp_path / ".dockerignore").write_text("secret.txt\n")
    for name in ("a.txt", "secret.txt"):
        (tmp_path / name).write_text(name)
    subprocess.run(["tar", "czf", "bundle.tar.gz", "a.txt"], cwd=tmp_path, check=True)
    flags = [
        "--build-arg=NAME=small",
        "--build-arg=WORD=given",
        "--egress-only=api.example.com",
        f"--cache={vm_launcher.state}/c",
    ]
    options = internet.bridge_options(
        PATH=f"{BIN_DIR.absolute()}:{os.environ['PATH']}", HOME=tmp_path / "home"
    )
    with built_by_hand(vm_launcher, tmp_path / "Dockerfile", *flags, **options) as said:
        assert "The network refused other.example.com" in said
    with built_by_hand(vm_launcher, tmp_path / "Dockerfile", *flags, **options) as said:
        assert "Booting" not in said
        sandbox = bridge.create("by-hand")
    look = 'echo "$PWD $B $WORD" *; cat built unpacked/a.txt /srv/started; stat -c "%U:%G %a" a.txt'
    assert sh(sandbox, look).split("\n") == [
        "/app given  a.txt built unpacked",
        "one two given hello 0",
        "refused",
        "a.txtsvc",
        "svc:other 4750",
        "",
    ]


def test_e2bs_cli_and_cubesandboxs_sdk_build_from_an_image(bridge, clients, tmp_path):
    cube, cli, _ = clients
    env = sdk_environment(bridge.url, bridge.api_key, HOME=str(tmp_path), NO_UPDATE_NOTIFIER="1")
    (tmp_path / "note").write_text("copied\n")
    (tmp_path / "Dockerfile").write_text(f"FROM {IMAGE}\nCOPY note /etc/\nRUN id -un > /etc/who\n")
    e2b = [node(), cli.directory / "node_modules/.bin/e2b", "template"]
    said = run_tool(
        *e2b, "create", "from-cli", "--cpu-count=1", "--memory-mb=256", env=env, cwd=tmp_path
    )
    assert "The image lacks bash, sudo" in said
    assert "from-cli" in run_tool(*e2b, "list", env=env, cwd=tmp_path)
    sandbox = bridge.create("from-cli")
    assert "boots cold" not in (bridge.directory / "log").read_text()
    assert sh(sandbox, "id -un; pwd; cat /etc/note /etc/who /installed").split("\n") == [
        "user",
        "/home/user",
        "copied",
        "root",
        "add --no-cache ca-certificates bash sudo curl git iproute2 procps hello",
        "",
    ]
    run_tool(cube, SCRIPTS / "cube_build.py", IMAGE, env=env)


def test_the_javascript_sdk_builds_on_an_image_and_on_its_own_template(bridge, clients, tmp_path):
    command = clients[2].command(SCRIPTS / "e2b_build.mjs", tmp_path)
    run_tool(*command, IMAGE, env=sdk_environment(bridge.url, bridge.api_key), cwd=tmp_path)


def test_a_builder_that_is_killed_leaves_no_guest(bridge, vm_launcher):
    asked = bridge.api.post("/v3/templates", json={"name": "app", "cpuCount": 1}).json()
    build = "/templates/{templateID}/builds/{buildID}".format(**asked)
    bridge.api.post(f"/v2{build}", json={"fromImage": IMAGE})
    workspace = vm_launcher.state / "b/templates/builder"
    wait_until(lambda: processes_in(workspace / "vm"), GUEST_TIMEOUT)
    [builder] = bridge.children()
    os.kill(builder, signal.SIGKILL)
    wait_until(lambda: "reason" in bridge.api.get(f"{build}/status").json(), GUEST_TIMEOUT)
    assert processes_in(workspace) == os.listdir(workspace / "work") == []
