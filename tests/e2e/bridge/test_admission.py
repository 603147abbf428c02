"""Limits of teams and of the host, and the queue of creates. The launcher is a mock."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.agent import PRIVATE_MOUNTS
from support.bridge import Sandbox, team_keys
from support.connect import wait_until
from support.mock_builder import write_builder

SIZE = {"memoryMB": 512, "diskSizeMB": 1000}


@pytest.fixture
def start(tmp_path, mock_launcher, start_bridge):
    """Gives the bridge as the team `acme` sees it, with these limits."""
    builder = write_builder(tmp_path, mock_launcher)
    mock_launcher.prints("create", address=mock_launcher.guest.address, **SIZE)
    mock_launcher.prints("templates", templates=[{"templateID": "base"} | SIZE])

    def start(limits, *flags):
        flags = [f"--state-dir={tmp_path}/state", f"--builder={builder}", *flags]
        keys = f"{team_keys('acme', 'other')}team acme {limits}"
        start.bridge = start_bridge(*flags, launcher=mock_launcher, keys=keys)
        return start.bridge.as_team("acme")

    return start


def assert_refused(answer, limit):
    assert (answer.status, limit in answer.text) == (429, True), answer


@pytest.mark.parametrize(
    ("limits", "flags", "named"),
    [
        ("sandboxes=2", [], "sandboxes=2"),
        ("memory=1G", [], "memory=1024M"),
        ("disk=2G", [], "disk=2048M"),
        ("", ["--max-memory=1G"], "--max-memory"),
        ("", ["--max-sandboxes=2"], "--max-sandboxes"),
    ],
)
def test_a_burst_gets_exactly_what_the_limit_allows(start, mock_launcher, limits, flags, named):
    acme = start(limits, *flags)
    with ThreadPoolExecutor(12) as pool:
        answers = list(pool.map(lambda _: acme.try_create(), range(12)))
    assert Counter(answer.status for answer in answers) == {201: 2, 429: 10}
    assert len(mock_launcher.calls("create")) == 2
    assert_refused(acme.try_create(), named)
    assert start.bridge.as_team("other").try_create().status == (429 if flags else 201)

    start.bridge.stop()
    acme = start(limits, *flags)
    assert_refused(acme.try_create(), named)
    acme.api.request("DELETE", f"/sandboxes/{acme.ids()[0]}")
    assert acme.try_create().status == 201


def test_a_failed_create_gives_its_room_back(start, mock_launcher):
    acme = start("sandboxes=1")
    mock_launcher.script("create", "exit 1")
    assert [acme.try_create().status for _ in range(2)] == [500, 500]


def test_a_guest_that_turns_out_too_large_is_killed(start, mock_launcher):
    mock_launcher.prints("templates", templates=[])
    acme = start("memory=256M")
    assert_refused(acme.try_create(), "memory=256M")
    assert len(mock_launcher.calls("kill")) == 1 and acme.ids() == []


def test_a_pause_frees_memory_and_a_resume_needs_it(start):
    acme = start("memory=512M")
    first = acme.create(autoResume={"enabled": True})
    assert first.post("pause").status == 204
    second = acme.create()
    for answer in (first.post("resume"), first.post("connect"), first.port(80).get("/")):
        assert_refused(answer, "memory=512M")
    second.kill()
    assert first.post("resume").status == 201


def test_forks_and_pooled_guests_count(start):
    acme = start("sandboxes=3", "--warm-pool=base=1")
    wait_until(lambda: start.bridge.metric('pooled_sandboxes{template="base"}'))
    source = acme.create()
    copies = source.post("fork", count=3).json()
    assert sorted(copy.get("error", {}).get("code", 0) for copy in copies) == [0, 0, 429]
    assert_refused(source.post("fork"), "sandboxes=3")
    wait_until(lambda: start.bridge.metric('pooled_sandboxes{template="base"}'))
    assert_refused(acme.try_create(), "sandboxes=3")
    assert start.bridge.metric('pooled_sandboxes{template="base"}') == 1


def test_snapshots_volumes_and_builds_count_as_disk(start):
    acme = start("disk=3G", "--volume-size=1G")
    sandbox = acme.create()
    snapshot = sandbox.post("snapshots").json()["snapshotID"]
    for answer in (
        sandbox.post("snapshots"),
        acme.try_create(),
        acme.api.post("/volumes", json={"name": "a"}),
        acme.api.post("/v3/templates", json={"name": "a"}),
    ):
        assert_refused(answer, "has 2512 MiB of disk")
    acme.api.request("DELETE", f"/templates/{snapshot}")
    statuses = [acme.api.post("/volumes", json={"name": name}).status for name in "abc"]
    assert statuses == [201, 201, 429]


def test_builds_that_start_together_count(start):
    api = start("disk=3G").api
    asked = [api.post("/v3/templates", json={"name": f"t{n}"}).json() for n in range(8)]
    paths = ["/v2/templates/{templateID}/builds/{buildID}".format(**build) for build in asked]
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda path: api.post(path, json={"startCmd": "hang"}), paths)
    assert 1 <= Counter(answer.status for answer in answers)[202] <= 3


def test_limits_follow_the_file_and_a_star_is_every_team(start):
    acme = start("sandboxes=1\nteam * sandboxes=0")
    acme.create()
    assert_refused(start.bridge.as_team("other").try_create(), "sandboxes=0")
    assert start.bridge.try_create().status == 201
    assert start.bridge.metric('admission_refusals_total{limit="team_sandboxes"}') == 1
    with acme.key_file.open("a") as keys:
        keys.write("\nteam acme sandboxes=2")
    start.bridge.hang_up()
    acme.create()


@pytest.mark.parametrize("flag", ["--min-free-memory", "--min-free-disk"])
def test_a_host_with_too_little_left_starts_nothing(start, mock_launcher, flag):
    assert_refused(start("", f"{flag}=1000000G").try_create(), flag)
    assert mock_launcher.calls("create") == []


def test_a_queued_create_looks_at_the_disk_again(tmp_path, mock_launcher, start_bridge):
    script = 'mount -t tmpfs -o size=16M tmpfs "$0" && exec "$@"'
    flags = [f"--state-dir={tmp_path}", "--min-free-disk=8M", "--max-launches=1"]
    prefix = [*PRIVATE_MOUNTS, "sh", "-c", script, tmp_path]
    bridge = start_bridge(*flags, launcher=mock_launcher, prefix=prefix)
    printing = (mock_launcher.directory / "create.sh").read_text()
    mock_launcher.script("create", f"head -c 5M /dev/zero >> {tmp_path}/disk\n{printing}")
    with ThreadPoolExecutor(6) as pool:
        statuses = Counter(pool.map(lambda _: bridge.try_create().status, range(6)))
    assert statuses == {201: 2, 429: 4}


def test_a_burst_queues_up_to_a_bound(start, mock_launcher):
    acme = start("", "--max-launches=2", "--max-queued-launches=3")
    release = mock_launcher.waits("create")
    with ThreadPoolExecutor(8) as pool:
        calls = [pool.submit(acme.try_create) for _ in range(8)]
        wait_until(lambda: sum(call.done() for call in calls) == 3)
        for call in calls:
            if call.done():
                assert_refused(call.result(), "--max-queued-launches")
        assert len(wait_until(lambda: mock_launcher.calls("create")[1:])) == 1
        release()
    made = [call.result() for call in calls if call.result().status == 201]
    assert sorted(Sandbox(acme, answer.json()).id for answer in made) == sorted(acme.ids())
    assert len(made) == start.bridge.api.get("/nodes").json()[0]["used"]["sandboxes"] == 5
