"""Which mounts the API grants, and what it remembers of them."""

import json
import subprocess

import pytest

from support.bridge import BRIDGE
from support.mock_guest import MockLauncher
from support.mounts import host_mount


@pytest.fixture
def launcher(tmp_path_factory, start_mounting_agent):
    return MockLauncher(tmp_path_factory.mktemp("launcher"), start_mounting_agent())


@pytest.fixture
def bridge(launcher, start_bridge, mount_root):
    return start_bridge("--mount-root", mount_root, launcher=launcher)


def refusal(bridge, metadata, status=400):
    answer = bridge.try_create(metadata=metadata)
    assert answer.status == status, answer
    return answer.json()["message"]


def test_with_no_root_a_mount_is_refused(launcher, start_bridge, project):
    bridge = start_bridge(launcher=launcher)
    assert "--mount-root" in refusal(bridge, host_mount(project), 501)
    assert bridge.put("a", launcher.guest.address, metadata=host_mount(project)).status == 501
    assert launcher.calls("create") == launcher.guest.inits == []
    bridge.create(metadata={"host-mount": "[]"})


def test_a_path_outside_the_roots_boots_nothing(bridge, launcher, mount_root):
    twin = mount_root.with_name("root-twin")
    twin.mkdir()
    (mount_root / "out").symlink_to(twin)
    (mount_root / "dangling").symlink_to(twin / "missing")
    (mount_root / "file").touch()
    inside = ["..", "../root-twin", "project/../..", "out", "dangling", "missing", "file", "a\0"]
    for path in [mount_root.parent, twin, "/", *(f"{mount_root}/{name}" for name in inside)]:
        assert "is not a folder under a --mount-root" in refusal(bridge, host_mount(path))
    assert "not absolute" in refusal(bridge, host_mount("project"))
    assert launcher.calls("create") == []

    (mount_root / "in").symlink_to("project")
    for path in (mount_root, f"{mount_root}//project/./", mount_root / "in"):
        bridge.create(metadata=host_mount(path))


def test_a_malformed_request_names_its_mistake(bridge, launcher, project):
    one = {"hostPath": str(project), "mountPath": "/a"}
    for mounts, said in [
        ("{", "metadata.host-mount"),
        (one, "metadata.host-mount"),
        ([{"mountPath": "/a"}], "hostPath is required"),
        ([1], "array of objects"),
        ([one | {"readonly": True}], "readonly is an unknown field"),
        ([one | {"readOnly": "yes"}], "readOnly"),
        ([one, one], "at or below another"),
        ([one, one | {"mountPath": "/a/b"}], "at or below another"),
        ([one | {"mountPath": f"/m{n}"} for n in range(17)], "16 mounts"),
        *(([one | {"mountPath": path}], "mount path") for path in ("a", "/", "/a/..", "/proc/x")),
    ]:
        text = mounts if isinstance(mounts, str) else json.dumps(mounts)
        assert said in refusal(bridge, {"host-mount": text})
    assert launcher.calls("create") == []
    bridge.create(metadata={"host-mount": f"\ufeff {json.dumps([one])}\r\n"})


def test_a_read_only_root_gives_no_writable_mount(launcher, start_bridge, mount_root, project):
    bridge = start_bridge(
        "--mount-root", mount_root, f"--mount-root={project}:RO", launcher=launcher
    )
    assert "is under" in refusal(bridge, host_mount(project, readOnly=False), 403)
    assert "contains" in refusal(bridge, host_mount(mount_root), 403)
    bridge.create(metadata=host_mount(project))
    [mount] = launcher.guest.setups[0]
    assert mount["readOnly"] and str(project) not in json.dumps(mount)


def test_an_agent_that_cannot_mount_is_left_as_it_was(bridge, agent, project):
    answer = bridge.put(
        "a", agent.address, previousAccessToken=agent.token, metadata=host_mount(project)
    )
    assert answer.status == 501 and "--guest" in answer.text, answer
    assert agent.client.get("/envs").status == 200


def test_a_restart_holds_mounts_to_its_own_roots(launcher, start_bridge, project, tmp_path):
    def restart(*flags):
        bridge = start_bridge("--state-dir", tmp_path / "state", *flags, launcher=launcher)
        return bridge, launcher.guest.kernel

    launcher.prints("status", state="running")
    bridge, attached = restart("--mount-root", project)
    bridge.create(metadata=host_mount(project))
    kernel = attached()
    node = kernel.create("made", kernel.mkdir("deep"))
    kernel.write(node, b"kept")
    bridge.kill()

    bridge, attached = restart("--mount-root", f"{project}:ro")
    kernel = attached()
    assert kernel.read(node) == b"kept"
    with pytest.raises(OSError, match="Read-only"):
        kernel.write(node, b"more")
    bridge.kill()

    bridge, attached = restart()
    with pytest.raises(OSError, match="Input/output"):
        attached().read(node)
    bridge.kill()


def test_bad_flags_stop_the_start(mount_root):
    for flags, said in [
        ([f"--mount-root={mount_root}/missing"], "no such file"),
        ([f"--mount-root={mount_root}", f"--state-dir={mount_root}/state"], "overlaps --state-dir"),
        ([f"--mount-root={mount_root}", f"--mount-root={mount_root}/:ro"], "both read-only and"),
        (["--mount-timeout=1s"], "--mount-timeout"),
    ]:
        command = [BRIDGE, "serve", "--listen=tcp://127.0.0.1:0", *flags]
        done = subprocess.run(command, capture_output=True, text=True, timeout=30)
        assert done.returncode != 0 and said in done.stderr, done.stderr
