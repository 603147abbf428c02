"""Quiescing a guest for a snapshot: /freeze, /unfreeze, /fsfreeze, /fsthaw and /collapse."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from support.connect import wait_until

CGROUPS = "/sys/fs/cgroup"


@pytest.fixture
def guest(vm):
    yield vm
    assert vm.client.post("/fsthaw").status == 204
    assert vm.client.post("/unfreeze").status == 204


def system(guest, command):
    return guest.sh(command, tag="_system")


def freeze(guest, **query):
    answer = guest.client.post("/freeze", query={"maxWaitMs": 20_000, **query})
    assert answer.status == 200, answer
    return answer.json()


def test_a_run_whose_caller_left_before_it_could_start_never_runs(guest):
    def sockets():
        # ls exits with 1 if a descriptor closes while it looks, which is what is awaited here.
        return system(guest, "ls -l /proc/1/fd || [ $? = 1 ]").count("socket:")

    body = b'{"cmd": "sh", "args": ["-c", "touch /run/unwanted; sleep 300"]}'
    freeze(guest)
    before = sockets()
    with guest.client.dial() as sock:
        sock.sendall(guest.client.head("POST", "/run", {"Content-Length": len(body)}) + body)
    wait_until(lambda: sockets() <= before, what="the agent to give up on the caller")
    assert guest.client.post("/unfreeze").status == 204
    guest.sh("sleep 0.5; test ! -e /run/unwanted")
    assert "unwanted" not in str(guest.client.call("List"))


def test_a_frozen_workload_stops_until_init(guest):
    def ticks():
        return int(system(guest, "stat -c %s /run/ticks"))

    ticker = guest.client.start("while :; do echo >> /run/ticks; echo; sleep 0.01; done")
    ticker.read_until(lambda output: output.stdout)
    for _ in range(2):
        report = freeze(guest)
        counts = [report[name] for name in ("requested", "frozen", "notFrozen", "preFrozen")]
        assert (report["mode"], counts) == ("legacy", [2, 2, 0, 0])
    stopped_at = ticks()

    with ThreadPoolExecutor(8) as pool:
        try:
            late = [pool.submit(guest.sh, "touch /run/late; echo ran") for _ in range(8)]
            assert system(guest, "sleep 0.5; test ! -e /run/late && echo alive") == "alive\n"
            assert guest.client.get("/health").status == 204
            assert guest.client.download("/etc/passwd").status == 200
            assert freeze(guest)["notFrozen"] == 0
            assert ticks() == stopped_at

            assert guest.client.with_token(None).post("/init", json={}).status == 401
            assert ticks() == stopped_at
        finally:
            assert guest.client.post("/init", json={"accessToken": guest.token}).status == 204
        assert [start.result() for start in late] == ["ran\n"] * 8
    wait_until(lambda: ticks() > stopped_at)
    guest.client.send_signal(ticker.pid)
    ticker.wait()


def test_a_hierarchy_freeze_leaves_the_guests_own_freezes_alone(guest):
    def states():
        return system(
            guest, f"cd {CGROUPS}; cat db/*.freeze paused/*.freeze commands/*.freeze"
        ).split()

    guest.sh(f"cd {CGROUPS}; mkdir db paused; echo 1 > paused/cgroup.freeze")
    report = freeze(guest, mode="hierarchy")
    assert (report["mode"], report["frozen"], report["preFrozen"]) == ("hierarchy", 3, 1)
    assert states() == ["1", "1", "1"]
    assert guest.client.post("/unfreeze").status == 204
    assert states() == ["0", "1", "0"]

    assert freeze(guest, mode="hierarchy", maxCgroups=2)["truncated"]
    assert states() == ["0", "1", "1"]
    system(guest, f"cd {CGROUPS}; rmdir db paused")


def test_freeze_with_no_wait_answers_at_once_and_bad_queries_freeze_nothing(guest):
    for query in ({"maxWaitMs": "soon"}, {"mode": "all"}, {"maxCgroups": "1.5"}):
        answer = guest.client.post("/freeze", query=query)
        assert (answer.status, next(iter(query)) in answer.text) == (400, True)
    assert system(guest, f"cat {CGROUPS}/commands/cgroup.freeze") == "0\n"
    assert guest.client.post("/freeze").status == 204
    assert system(guest, f"cat {CGROUPS}/commands/cgroup.freeze") == "1\n"


def test_with_the_root_frozen_writers_wait_and_the_agent_answers(guest):
    for _ in range(2):
        assert guest.client.post("/fsfreeze").status == 204
    with ThreadPoolExecutor(24) as pool:
        try:
            uploads = [pool.submit(guest.client.upload, f"/tmp/held/{n}", "x") for n in range(24)]
            writer = guest.client.start("echo > /tmp/written")
            wait_until(lambda: guest.sh(f"ps -o state= -p {writer.pid}") == "D\n")
            assert guest.client.get("/health").status == 204
            assert guest.client.get("/metrics").status == 200
            assert not any(upload.done() for upload in uploads)
        finally:
            assert guest.client.post("/fsthaw").status == 204
        assert {upload.result().status for upload in uploads} == {200}
    assert writer.wait().exit_code == 0
    guest.sh("rm -r /tmp/held /tmp/written")


def test_init_thaws_the_root_too(guest):
    assert guest.client.post("/fsfreeze").status == 204
    changed = {"accessToken": guest.token, "timestamp": datetime.now(UTC).isoformat()}
    # This /init has new state to save, while the filesystem is frozen.
    assert guest.client.post("/init", json=changed).status == 204
    guest.sh("touch /tmp/thawed && rm /tmp/thawed")


def test_collapse_gathers_a_heap_of_small_pages(guest):
    setting = "/sys/kernel/mm/transparent_hugepage/enabled"
    before = guest.sh(f"grep -o '\\[.*\\]' {setting}; echo madvise > {setting}").strip("[]\n")
    # Grow the agent's heap: it holds each command's output, and random bytes do not compress.
    for _ in range(6):
        guest.client.run("head -c 1000000 /dev/urandom")
    report = guest.client.post("/collapse").json()
    guest.sh(f"echo {before} > {setting}")
    assert report["collapsed"] + report["alreadyHuge"] > 0
    assert report["chunks"] == report["collapsed"] + report["alreadyHuge"] + report["skipped"]
    assert int(guest.sh("grep AnonHugePages /proc/1/smaps_rollup").split()[1]) >= 2048
