"""What an SDK's build may pull. The builder is real, and every build ends before it needs a VM."""

import contextlib
import json
import os
import socket
import threading
from pathlib import Path

import pytest

from support.agent import BIN_DIR
from support.connect import wait_until
from support.images import write_layout
from support.internet import REGISTRY, REGISTRY_PORT
from support.launcher import Launcher
from support.templates import IMAGE

# An image for another architecture is pulled whole, and then refused.
FOREIGN = {"architecture": "arm64"}
PULLED = "is for linux/arm64"


@pytest.fixture
def start(internet, registry, start_bridge, tmp_path):
    base = tmp_path / "templates/base"
    base.mkdir(parents=True)
    (base / "kernel").touch()
    description = {"kernel": "kernel", "initrd": "kernel", "initArgs": ["--root", "/dev/vda"]}
    (base / "template.json").write_text(json.dumps(description))
    registry.add("app", IMAGE, **FOREIGN)
    own = [f"--builder={BIN_DIR}/envd-template", f"--state-dir={tmp_path}/state"]
    with Launcher("qemu", ENVD_LAUNCHER_TEMPLATES=base.parent) as launcher:
        yield lambda *flags, **env: start_bridge(
            *own, *flags, launcher=launcher, **internet.bridge_options(**env)
        )


def failure(bridge, image, **recipe):
    asked = bridge.api.post("/v3/templates", json={"name": "app"}).json()
    build = "/templates/{templateID}/builds/{buildID}".format(**asked)
    assert bridge.api.post(f"/v2{build}", json={"fromImage": image, **recipe}).status == 202
    wait_until(lambda: "reason" in bridge.api.get(f"{build}/status").json(), 60)
    return bridge.api.get(f"{build}/status").json()["reason"]["message"]


def test_a_pull_obeys_the_operators_rules(start, internet, registry):
    internet.resolver.records["inside.example.com"] = ["10.9.1.77"]
    inside = f"inside.example.com:{REGISTRY_PORT}/app"
    with start() as closed:
        assert "needs a bridge that runs with --egress" in failure(closed, f"{REGISTRY}/app")
    with start("--egress", "--egress-only=other.example.com") as bounded:
        assert "not among what this host allows" in failure(bounded, f"{REGISTRY}/app")
    with start("--egress") as usual:
        assert "private" in failure(usual, inside)
        assert internet.connections == []
        assert PULLED in failure(usual, f"{REGISTRY}/app")
    with start("--egress", "--egress-reach=10.9.1.0/24") as wide:
        assert PULLED in failure(wide, inside)


def test_neither_a_name_nor_a_redirect_reaches_the_hosts_loopback(start, registry):
    bridge = start("--egress")
    with socket.create_server(("127.0.0.1", 0)) as local:
        place = f"127.0.0.1:{local.getsockname()[1]}"
        assert "cannot pull" in failure(bridge, f"{place}/app")
        registry.redirect = f"http://{place}/admin"
        assert "cannot pull" in failure(bridge, f"{REGISTRY}/app")
        local.setblocking(False)
        with pytest.raises(BlockingIOError):
            local.accept()


def test_an_images_name_never_selects_a_file_or_a_transport(start, tmp_path):
    layout = write_layout(tmp_path / "layout", IMAGE, **FOREIGN)
    bridge = start("--egress")
    for name in (
        str(layout),
        f"oci:{layout}",
        f"docker://{REGISTRY}/app",
        "../layout",
        "--help",
        "a\nb",
    ):
        assert "is not an image's name" in failure(bridge, name)
    assert "cannot pull docker.io/docker-daemon:app" in failure(bridge, "docker-daemon:app")


def test_a_password_is_the_callers_own_and_is_shown_nowhere(start, registry, tmp_path):
    registry.login = "me:hunter2"
    logins = tmp_path / "operator.json"
    logins.write_text(json.dumps({"auths": {REGISTRY: {"auth": "bWU6aHVudGVyMg=="}}}))
    bridge = start("--egress", REGISTRY_AUTH_FILE=logins)
    seen, done = set(), threading.Event()

    def watch_command_lines():
        while not done.wait(0.005):
            for pid in filter(str.isdecimal, os.listdir("/proc")):
                with contextlib.suppress(OSError):
                    seen.add(Path(f"/proc/{pid}/cmdline").read_bytes())

    def with_password(password):
        login = {"type": "registry", "username": "me", "password": password}
        return failure(bridge, f"{REGISTRY}/app", fromImageRegistry=login)

    threading.Thread(target=watch_command_lines, daemon=True).start()
    try:
        assert "cannot pull" in failure(bridge, f"{REGISTRY}/app")
        assert "me:[redacted] is wrong" in with_password('hunter2"\\not')
        assert PULLED in with_password("hunter2")
    finally:
        done.set()
    lines = [line for line in seen if b"skopeo" in line and bytes(tmp_path) in line]
    kept = [path.read_bytes() for path in (tmp_path / "state").rglob("*") if path.is_file()]
    assert lines
    assert b"hunter2" not in b"".join([*lines, *kept, (bridge.directory / "log").read_bytes()])


def test_a_bad_step_is_named_before_anything_is_pulled(start, registry):
    bridge = start("--egress")
    for step, cause in [
        ({"type": "ENV", "args": ["A"]}, "in pairs"),
        ({"type": "RNU", "args": ["a"]}, "there is no step"),
        ({"type": "COPY", "args": ["a", "b"], "filesHash": "../x"}, "filesHash"),
    ]:
        said = failure(bridge, f"{REGISTRY}/app", steps=[{"type": "RUN", "args": ["a"]}, step])
        assert (said.startswith("step 2: "), cause in said) == (True, True), said
    assert registry.requests == []
