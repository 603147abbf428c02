"""Volumes: their life, their content calls and their size limit."""

import contextlib
import errno
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.connect import wait_until
from support.mock_guest import MockLauncher

CALLS = ("GET file", "PUT file", "POST dir", "GET dir", "GET path", "PATCH path", "DELETE path")


class Volume:
    def __init__(self, bridge, state, name="data"):
        answer = bridge.api.post("/volumes", json={"name": name})
        assert answer.status == 201, answer
        self.bridge, self.id, self.token = bridge, answer.json()["volumeID"], answer.json()["token"]
        self.files = state / "volumes" / self.id / "files"

    def call(self, method, resource, path, body=None, json=None, **query):
        client = self.bridge.anonymous.with_headers({"Authorization": f"Bearer {self.token}"})
        target = f"/volumecontent/{self.id}/{resource}"
        return client.request(method, target, query={"path": path, **query}, body=body, json=json)

    def put(self, path, content=b"content", **query):
        return self.call("PUT", "file", path, content, **query)

    def delete(self):
        return self.bridge.api.request("DELETE", f"/volumes/{self.id}")


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def launcher(tmp_path_factory, start_mounting_agent):
    launcher = MockLauncher(tmp_path_factory.mktemp("launcher"), start_mounting_agent())
    launcher.prints("status", state="running")
    return launcher


@pytest.fixture
def start(launcher, start_bridge, state):
    return lambda: start_bridge("--state-dir", state, "--volume-size=1M", launcher=launcher)


@pytest.fixture
def bridge(start):
    return start()


@pytest.fixture
def volume(bridge, state):
    return Volume(bridge, state)


def mount(bridge, name="data", **fields):
    return bridge.create(volumeMounts=[{"name": name, "path": "/data", **fields}])


def test_volumes_need_a_state_directory(start_bridge, launcher):
    bridge = start_bridge(launcher=launcher)
    wanted = [{"name": "a", "path": "/a"}]
    for answer in (bridge.api.get("/volumes"), bridge.try_create(volumeMounts=wanted)):
        assert answer.status == 501 and "--state-dir" in answer.text


def test_bad_requests(bridge, volume, launcher):
    for fields, status in [
        ({"name": "data"}, 409),
        ({"name": "../a"}, 400),
        ({"driver": "s3"}, 501),
    ]:
        assert bridge.api.post("/volumes", json=fields).status == status
    assert bridge.api.get("/volumes/unknown").status == 404
    for wanted in (
        {"name": "unknown", "path": "/a"},
        {"name": "data", "path": "a"},
        {"name": "data"},
    ):
        assert bridge.try_create(volumeMounts=[wanted]).status == 400
    assert launcher.calls("create") == []
    for answer, status in [
        (volume.put(""), 400),
        (volume.put("/"), 400),
        (volume.put("a", mode=0o4755), 400),
        (volume.put("a", uid="me"), 400),
        (volume.call("GET", "file", "/"), 400),
        (volume.call("DELETE", "path", "/"), 400),
        (volume.call("POST", "dir", "/a/b"), 404),
        (volume.call("GET", "path", "/missing"), 404),
    ]:
        assert answer.status == status and isinstance(answer.json()["code"], str), answer
    assert list(volume.files.iterdir()) == []


def test_only_its_own_token_opens_a_volume(bridge, volume, state):
    volume.put("a")
    token = volume.token
    for volume.token in (Volume(bridge, state, "other").token, bridge.api_key, ""):
        assert volume.call("GET", "file", "a").status == 401
    assert token not in bridge.log() + bridge.api.get("/volumes").text


def test_it_outlives_sandboxes_and_bridges_and_is_not_deleted_in_use(start, bridge, volume, state):
    volume.put("a", uid=7, mode=0o400)
    sandboxes = [mount(bridge), mount(bridge, volume.id, readOnly=True)]
    assert sandboxes[0].info()["volumeMounts"] == [{"name": "data", "path": "/data"}]
    assert sandboxes[1].post("pause").status == 204
    bridge.kill()
    (state / "volumes/vol-half/files").mkdir(parents=True)

    volume.bridge = bridge = start()
    for sandbox in sandboxes:
        refused = volume.delete()
        assert refused.status == 409 and "is mounted in sandbox" in refused.text
        assert sandbox.on(bridge).kill().status == 204
    found = volume.call("GET", "path", "a").json()
    assert (found["uid"], found["gid"], found["mode"]) == (7, 1000, 0o400)
    assert (volume.delete().status, volume.delete().status) == (204, 404)
    wait_until(lambda: not list((state / "volumes").iterdir()))


def test_a_create_under_way_keeps_its_volume(bridge, volume, launcher):
    finish = launcher.waits("create")
    with ThreadPoolExecutor() as pool:
        creating = pool.submit(mount, bridge)
        wait_until(lambda: launcher.calls("create"))
        assert volume.delete().status == 409
        finish()
    assert creating.result().kill().status == 204


def test_planted_links_lead_nowhere(volume, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "secret").write_text("classified")
    volume.put("real/file")
    links = {"out": outside, "up": "..", "secret": outside / "secret", "in": "real", "loop": "loop"}
    for name, target in links.items():
        (volume.files / name).symlink_to(target)
    os.mkfifo(volume.files / "fifo")

    for path in ("out/secret", "up/volume.json", "../volume.json", "loop/a"):
        for method, resource in map(str.split, CALLS):
            assert volume.call(method, resource, path).status in (400, 403), (method, path)
    for method, resource in [("GET", "file"), ("PATCH", "path")]:
        assert volume.call(method, resource, "secret", json={"mode": 0}).status == 403
    assert volume.call("GET", "file", "fifo").status == 400
    assert volume.call("GET", "file", "in/file").text == "content"
    listed = {entry["path"]: entry for entry in volume.call("GET", "dir", "/", depth=9).json()}
    assert len(listed) == 8 and listed["/out"]["target"] == str(outside)

    assert volume.put("secret").status == 201
    assert volume.call("DELETE", "path", "out").status == 204
    (volume.files / "real/out").symlink_to(outside)
    assert volume.delete().status == 204
    assert [path.read_text() for path in outside.iterdir()] == ["classified"]


def test_the_limit_holds_for_all_who_write(bridge, volume, launcher):
    half = bytes(500_000)
    sandboxes = [mount(bridge), mount(bridge)]
    one, two = launcher.guest.kernel(), launcher.guest.kernel()

    def is_full(change):
        with pytest.raises(OSError) as caught:
            change()
        return caught.value.errno == errno.ENOSPC

    assert volume.put("big", bytes(2 << 20)).status == 507
    assert volume.put("a", half).status == 201
    one.write(held := one.create("b"), half)
    assert is_full(lambda: two.write(two.create("c"), half))
    assert is_full(lambda: two.set(two.lookup("c"), size=2**40))
    assert is_full(lambda: [two.mkdir(str(number)) for number in range(300)])
    assert volume.put("d", half).status == 507
    assert volume.put("a", b"x" * len(half)).status == 201

    one.unlink("b")
    assert is_full(lambda: one.write(held, half, len(half)))
    assert volume.call("DELETE", "path", "a").status == 204
    two.write(two.lookup("c"), half)
    assert [sandbox.kill().status for sandbox in sandboxes] == [204, 204]


def test_deleted_files_that_a_guest_holds_are_bounded_too(bridge, volume, launcher):
    sandbox, kernel = mount(bridge), launcher.guest.kernel()
    held = []
    for name in "abc":
        assert volume.put(name, bytes(900_000)).status == 201
        assert kernel.read(node := kernel.lookup(name))
        held.append(node)
        assert volume.call("DELETE", "path", name).status == 204

    def is_readable(node):
        with contextlib.suppress(OSError):
            return bool(kernel.read(node))
        return False

    wait_until(lambda: sum(map(is_readable, held)) == 1)
    assert sandbox.kill().status == 204


def test_another_mount_gives_no_room_for_deleted_files(bridge, volume, launcher):
    sandbox, kernel = mount(bridge), launcher.guest.kernel()
    kernel.write(kernel.create("a"), bytes(900_000))
    kernel.unlink("a")
    volume.put("dir/file"), volume.call("DELETE", "path", "dir"), volume.put("recounted")
    with pytest.raises(OSError, match="No space"):
        kernel.write(kernel.create("b"), bytes(900_000))
    assert sandbox.kill().status == 204


def test_a_very_deep_tree_is_counted(bridge, volume, launcher):
    sandbox, kernel = mount(bridge), launcher.guest.kernel()
    node = 1
    for _ in range(30):
        node = kernel.mkdir("d" * 200, node)
    kernel.write(kernel.create("file", node), bytes(300_000))
    for _ in range(3):
        assert volume.put("dir/file", bytes(500_000)).status == 201
        assert volume.call("DELETE", "path", "dir").status == 204
    assert volume.put("file", bytes(700_000)).status == 507
    assert (sandbox.kill().status, volume.delete().status) == (204, 204)
