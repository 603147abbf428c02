"""What release 1.0.0's bridge and launchers left running is taken over by this checkout's."""

import contextlib
import json
import sys

import pytest

from support import bridge as bridge_support
from support import stock_initramfs
from support.agent import ROOT
from support.bridge import Bridge
from support.connect import dial, wait_until
from support.launcher import Launcher
from support.processes import processes_in
from tools import guest
from tools.cache import CACHE, cached
from tools.shell import output

pytestmark = pytest.mark.timeout(900)

RELEASE = "1d5c8bd"

# The release's own tools make its templates, and install the vsock device that it needs.
PREPARE = """
import pathlib, sys
from tools import guest
guest.write_templates(pathlib.Path("build/bin/envd").absolute(), pathlib.Path(sys.argv[1]))
print(guest.launcher_path())
"""


@pytest.fixture(scope="session")
def release():
    """The release's tree, built."""

    def make(directory):
        output("git", "archive", f"--output={directory}/source.tar", RELEASE)
        output("tar", "--extract", "--file=source.tar", cwd=directory)
        output(directory / "dev", "build", cwd=directory, env={"ENVD_PRESET": "release"})

    return cached(f"release-{RELEASE}", f"building release {RELEASE}", make)


@pytest.fixture
def qemu(release, tmp_path):
    templates = tmp_path / "templates"
    cache = {"ENVD_CACHE_DIR": str(CACHE)}
    path = output(sys.executable, "-c", PREPARE, templates, cwd=release, env=cache).strip()
    # As envd-template writes it: with no console, and so with no serial port in its snapshots.
    description = templates / "base-tcp/template.json"
    description.write_text(json.dumps(json.loads(description.read_text()) | {"consoleLog": False}))
    with Launcher("qemu", ENVD_LAUNCHER_TEMPLATES=templates, PATH=path) as launcher:
        yield launcher


@pytest.fixture
def local(release):
    with Launcher("local", ENVD_LAUNCHER_AGENT=release / "build/bin/envd") as launcher:
        yield launcher


def start_bridge_of(launcher):
    return Bridge("--state-dir", launcher.state / "bridge", launcher=launcher)


@contextlib.contextmanager
def released_bridge(release, launcher):
    """Within this, `launcher` is the release's too."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bridge_support, "BRIDGE", release / "build/bin/envd-bridge")
        patch.setattr(launcher, "program", release / launcher.program.relative_to(ROOT))
        with start_bridge_of(launcher) as bridge:
            yield bridge


def create_with_note(bridge, template):
    sandbox = bridge.create(template, timeout=3600)
    assert sandbox.client.run("echo kept > note").exit_code == 0
    return sandbox


def note_in(sandbox):
    return sandbox.client.run("cat note").stdout


def assert_pauses_and_resumes(launcher, sandbox):
    assert sandbox.post("pause").status == 204
    assert launcher.status(sandbox.id) == {"state": "paused"}
    assert sandbox.post("connect", timeout=3600).status in (200, 201)
    assert launcher.status(sandbox.id) == {"state": "running"}
    assert note_in(sandbox) == b"kept\n"


def assert_kill_leaves_nothing(launcher, bridge):
    for sandbox_id in bridge.ids():
        assert bridge.api.request("DELETE", f"/sandboxes/{sandbox_id}").status == 204
    assert launcher.sandboxes() == []
    assert processes_in(launcher.state / "sandboxes") == []


@pytest.mark.parametrize("kind", ["local", "qemu"])
def test_running_and_paused_sandboxes_are_adopted(release, request, kind):
    launcher = request.getfixturevalue(kind)
    with released_bridge(release, launcher) as old:
        running, paused = create_with_note(old, "base"), create_with_note(old, "base")
        assert paused.post("pause").status == 204

    with start_bridge_of(launcher) as new:
        running, paused = running.on(new), paused.on(new)
        assert (running.info()["state"], paused.info()["state"]) == ("running", "paused")
        assert launcher.status(paused.id) == {"state": "paused"}
        assert note_in(running) == b"kept\n"
        assert paused.post("connect", timeout=3600).status in (200, 201)
        assert note_in(paused) == b"kept\n"
        assert_pauses_and_resumes(launcher, running)
        assert note_in(create_with_note(new, "base")) == b"kept\n"  # The release's template.
        assert_kill_leaves_nothing(launcher, new)


def test_a_template_from_the_released_builder_boots(release, qemu, tmp_path):
    programs = tmp_path / "root/bin"
    programs.mkdir(parents=True)
    (programs / "busybox").write_bytes(stock_initramfs.busybox())
    (programs / "busybox").chmod(0o755)
    for name in ("sh", "cat"):
        (programs / name).symlink_to("busybox")
    flags = [f"--agent={release}/build/bin/envd", f"--kernel={guest.kernel()}", "--env=A=kept"]
    flags += [f"--modules={guest.kernel_modules()}", "--transport=tcp"]
    builder = release / "packaging/templates/envd-template"
    output(sys.executable, builder, "build", programs.parent, tmp_path / "templates/own", *flags)

    with start_bridge_of(qemu) as new:
        sandbox = new.create("own")
        assert sandbox.client.run(["sh", "-c", "echo $A"]).stdout == b"kept\n"
        assert_kill_leaves_nothing(qemu, new)


def test_a_snapshot_restores_and_its_source_forks(release, qemu):
    with released_bridge(release, qemu) as old:
        source = create_with_note(old, "base-tcp")
        saved = source.post("snapshots")
        assert saved.status == 201, saved

    with start_bridge_of(qemu) as new:
        restored = new.create(saved.json()["snapshotID"], timeout=3600)
        assert_pauses_and_resumes(qemu, restored)
        for sandbox in (source.on(new), restored):
            forked = sandbox.post("fork")
            assert forked.status == 201, forked
            (copy,) = forked.json()
            assert note_in(bridge_support.Sandbox(new, copy["sandbox"])) == b"kept\n"
            assert note_in(sandbox) == b"kept\n"
        assert_kill_leaves_nothing(qemu, new)


def test_a_guest_whose_released_vsock_device_panics_has_exited(release, qemu):
    with released_bridge(release, qemu) as old:
        sandbox = create_with_note(old, "base")

    def abandon_a_dial():
        with dial(f"unix://{qemu.directory(sandbox.id)}/vsock.sock") as device:
            device.sendall(b"CONNECT 49983\n")
        return qemu.status(sandbox.id)["state"] == "exited"

    wait_until(abandon_a_dial, what="the device to panic")
    assert "lost its worker thread" in qemu.status(sandbox.id)["reason"]
    assert qemu.refusal("resume", sandboxID=sandbox.id).code == 404
    qemu.call("kill", sandboxID=sandbox.id)
    assert processes_in(qemu.state / "sandboxes") == []
