"""WatchDir and polled watchers."""

import os
import re
import shutil
from pathlib import Path

import pytest

from support.connect import RpcError, wait_until
from support.files import Watcher, as_seen_by, code_of, push, sh, short, tar, without


def kernel_watches(agent):
    """For each of the agent's inotify descriptors, how many directories it watches."""
    counts = []
    for link in Path(f"/proc/{agent.pid}/fd").iterdir():
        try:
            if os.readlink(link) == "anon_inode:inotify":
                info = Path(f"/proc/{agent.pid}/fdinfo/{link.name}").read_text()
                counts.append(info.count("inotify wd:"))
        except FileNotFoundError:
            continue
    return counts


def test_a_stream_starts_and_then_gives_each_change(client, tmp_path):
    (watched := tmp_path / "watched").mkdir()
    with client.stream("WatchDir", {"path": str(watched)}) as stream:
        assert next(stream) == {"start": {}}
        sh(
            "echo x > a; chmod 600 a; mv a b; mkdir d; touch d/unseen; rm -r b d ../watched",
            watched,
        )
        expected = [
            "create a",
            "write a",
            "chmod a",
            "rename a",
            "create b",
            "create d",
            "remove b",
            "remove d",
            "remove .",
        ]
        assert [short(next(stream)["filesystem"]) for _ in expected] == expected


def test_a_stream_keeps_alive_until_its_deadline(client, tmp_path):
    headers = {"Keepalive-Ping-Interval": 1}
    with client.stream("WatchDir", {"path": str(tmp_path)}, headers) as stream:
        assert [next(stream), next(stream)] == [{"start": {}}, {"keepalive": {}}]
    with (
        client.stream("WatchDir", {"path": str(tmp_path)}, {"Connect-Timeout-Ms": 200}) as stream,
        pytest.raises(RpcError, match="deadline_exceeded"),
    ):
        list(stream)


def test_a_polled_watcher_gives_each_event_once(client, tmp_path):
    watcher = Watcher(client, tmp_path)
    assert re.fullmatch(r"w\w{20}", watcher.id["watcherId"])
    (tmp_path / "雪").mkdir()
    assert (watcher.seen(), watcher.seen()) == (["create 雪"], [])
    assert client.call("RemoveWatcher", watcher.id) == {}
    for method in ("GetWatcherEvents", "RemoveWatcher"):
        assert code_of(client, method, **watcher.id) == "not_found"


def test_only_a_directory_can_be_watched(client, tmp_path):
    (tmp_path / "file").touch()
    for name, code in (("missing", "not_found"), ("file", "invalid_argument")):
        assert code_of(client, "CreateWatcher", path=tmp_path / name) == code
        with (
            client.stream("WatchDir", {"path": str(tmp_path / name)}) as stream,
            pytest.raises(RpcError, match=code),
        ):
            next(stream)


def test_entries_come_with_the_events_of_what_exists(client, tmp_path):
    (tmp_path / "sub").mkdir()
    watcher = Watcher(client, tmp_path, recursive=True, includeEntry=True)
    (path := tmp_path / "sub/f").write_text("12345")
    entry = watcher.events()[-1]["entry"]
    assert (entry["name"], entry["path"], entry["size"]) == ("f", str(path), "5")
    path.unlink()
    assert watcher.events() == [{"name": "sub/f", "type": "EVENT_TYPE_REMOVE"}]


@pytest.mark.parametrize("lacking", ["", "O_TMPFILE"])
def test_writes_are_seen_under_their_own_names_alone(start_agent, tmp_path, lacking):
    client = start_agent(prefix=without(lacking)).client
    watcher = Watcher(client, tmp_path, recursive=True)
    client.upload(tmp_path / "f", bytes(1 << 20))
    assert watcher.seen() == ["create f", "chmod f", "write f"]
    client.upload(tmp_path / "f", b"again")
    assert watcher.seen() == ["write f"]
    push(client, tmp_path, tar(("f", b"x"), ("g", b"y")))
    assert watcher.seen() == ["write f", "create g", "write g"]
    client.upload(tmp_path / "a/b/f", b"x")
    assert {"create a", "create a/b", "create a/b/f", "write a/b/f"} <= set(watcher.seen())
    (tmp_path / "#123").write_text("named as the kernel names a staged file")
    assert watcher.seen() == ["create #123", "write #123"]


def test_a_recursive_watch_survives_churn_and_an_unreadable_directory(start_agent, tmp_path):
    (tmp_path / "closed").mkdir(mode=0)
    powerless = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]
    agent = start_agent(prefix=powerless if os.geteuid() == 0 else ())
    assert code_of(agent.client, "ListDir", path=tmp_path / "closed") == "permission_denied"
    assert code_of(agent.client, "ListDir", path=tmp_path, depth=2) == "ok"
    watcher = Watcher(agent.client, tmp_path, recursive=True)
    (tmp_path / "closed too").mkdir(mode=0)
    for _ in range(300):
        (tmp_path / "a/b").mkdir(parents=True)
        (tmp_path / "a/b/f").touch()
        shutil.rmtree(tmp_path / "a")
    assert watcher.seen()[-1] == "remove a"
    (tmp_path / "x/y/z").mkdir(parents=True)
    assert watcher.seen() == ["create x", "create x/y", "create x/y/z"]
    assert kernel_watches(agent) == [4]


def test_watchers_share_one_descriptor_up_to_their_limit(start_agent, tmp_path):
    agent = start_agent("--max-watchers", "200")
    watchers = [Watcher(agent.client, tmp_path) for _ in range(199)]
    with agent.client.stream("WatchDir", {"path": str(tmp_path)}) as stream:
        next(stream)
        with pytest.raises(RpcError, match="resource_exhausted.*--max-watchers"):
            Watcher(agent.client, tmp_path)
    (tmp_path / "d").mkdir()
    assert kernel_watches(agent) == [1]
    for watcher in watchers:
        assert watcher.seen() == ["create d"]
        agent.client.call("RemoveWatcher", watcher.id)
    wait_until(lambda: kernel_watches(agent) == [0])


def test_a_watcher_that_overflows_says_so_and_spares_the_others(start_agent, tmp_path):
    client = start_agent("--max-watcher-events", "10").client
    neglected, tended = Watcher(client, tmp_path), Watcher(client, tmp_path)
    for number in range(11):
        (tmp_path / str(number)).mkdir()
        assert tended.seen() == [f"create {number}"]
    assert len(neglected.seen()) == 10
    for _ in range(2):
        with pytest.raises(RpcError, match="resource_exhausted.*--max-watcher-events"):
            neglected.seen()


def test_a_mount_that_may_be_remote_is_watched_only_on_request(start_agent, cli, tmp_path):
    agent = start_agent(prefix=without("fstatfs"))  # a filesystem of unknown kind counts as remote
    with pytest.raises(RpcError, match="allow_network_mounts") as refusal:
        Watcher(agent.client, tmp_path)
    assert refusal.value.code == "invalid_argument"
    where = {"ENVD_ADDRESS": agent.address, "ENVD_ACCESS_TOKEN": agent.token}
    assert "--network-mounts" in cli.fails("watch", tmp_path, env=where)
    watcher = Watcher(agent.client, tmp_path, allowNetworkMounts=True)
    (tmp_path / "new").mkdir()
    assert watcher.seen() == ["create new"]


def test_removing_the_watch_of_a_large_tree_ends_no_other(in_memory, tmp_path):
    agent, top = in_memory, as_seen_by(in_memory, tmp_path)
    for name in ("tree", "other"):
        (top / name).mkdir()
    for number in range(20_000):  # More than the kernel's queue holds.
        (top / f"tree/{number}").mkdir()
    other = Watcher(agent.client, tmp_path / "other")
    large = Watcher(agent.client, tmp_path / "tree", recursive=True)
    agent.client.call("RemoveWatcher", large.id)
    Watcher(agent.client, tmp_path / "tree", recursive=True)
    (top / "tree").rename(top / "away")  # Moving the tree away also ends its watch.
    wait_until(lambda: kernel_watches(agent) == [1])
    (top / "other/new").mkdir()
    assert other.seen() == ["create new"]
