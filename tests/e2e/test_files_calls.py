"""Stat, ListDir, MakeDir, Move and Remove."""

import os
import subprocess

import pytest

from support.connect import rpc_path
from support.files import ODD_NAMES, code_of, names_in, pull, push, tar, without


def stat(client, path):
    return client.call("Stat", {"path": str(path)})["entry"]


def listed(client, path, **fields):
    return client.call("ListDir", {"path": str(path), **fields}).get("entries", [])


def test_stat_gives_every_field(client, tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("hello")
    path.chmod(0o4640)
    os.setxattr(path, "user.e2b.colour", b"red")
    os.setxattr(path, "user.e2b.binary", b"\xff")
    os.setxattr(path, "user.other", b"x")
    os.utime(path, ns=(0, 1_700_000_000_250_000_000))
    assert stat(client, path) == {
        "name": "a.txt",
        "type": "FILE_TYPE_FILE",
        "path": str(path),
        "size": "5",
        "mode": 0o640,
        "permissions": "urw-r-----",
        "owner": path.owner(),
        "group": path.group(),
        "modifiedTime": "2023-11-14T22:13:20.250Z",
        "metadata": {"colour": "red"},
    }
    os.utime(path, (0, 0))
    assert "modifiedTime" not in stat(client, path)


def test_a_link_is_described_by_its_target(client, tmp_path):
    (tmp_path / "real").mkdir(mode=0o750)
    (tmp_path / "near").symlink_to("real")
    (tmp_path / "far").symlink_to("near")
    entry = stat(client, tmp_path / "far")
    assert entry["type"] == "FILE_TYPE_DIRECTORY"
    assert (entry["mode"], entry["permissions"], entry["size"]) == (0o750, "Lrwxrwxrwx", "4")
    assert (entry["symlinkTarget"], entry["isSymlink"]) == (str(tmp_path / "real"), True)


def test_bad_paths_are_named_as_such(client, tmp_path):
    assert code_of(client, "Stat", path=tmp_path / "no/such") == "not_found"
    for path in ("~nobody/x", "/a\0b", "/" + "x" * 300, "/x" * 3000):
        assert code_of(client, "Stat", path=path) == "invalid_argument"


@pytest.mark.parametrize("prefix", [(), without("openat2")], ids=["openat2", "fallback"])
def test_listing_is_depth_first_in_byte_order(start_agent, tmp_path, prefix):
    client = start_agent(prefix=prefix).client
    subprocess.run(
        "mkdir -p t/a/deep t/B; touch t/.dot t/a.txt t/a/deep/f; ln -s a t/l; ln -s t door",
        shell=True,
        cwd=tmp_path,
        check=True,
    )

    def paths(root, **fields):
        entries = listed(client, tmp_path / root, **fields)
        return [entry["path"].removeprefix(f"{tmp_path / root}/") for entry in entries]

    assert paths("t") == paths("t", depth=1) == [".dot", "B", "a", "a.txt", "l"]
    assert paths("door", depth=2) == [".dot", "B", "a", "a/deep", "a.txt", "l"]
    assert "a/deep/f" in paths("t", depth=99)
    assert client.call("ListDir", {"path": str(tmp_path / "t/B")}) == {}


def test_awkward_entries_spoil_no_listing(client, tmp_path):
    for name in [*ODD_NAMES, os.fsdecode(b"caf\xe9")]:
        (tmp_path / name).touch()
    (tmp_path / "dangling").symlink_to("nowhere")
    (tmp_path / "loop").symlink_to("loop")
    os.mkfifo(tmp_path / "fifo")
    entries = {entry["name"]: entry for entry in listed(client, tmp_path, depth=5)}
    assert set(entries) == {*ODD_NAMES, "caf\ufffd", "dangling", "loop", "fifo"}
    for name in ("dangling", "loop"):
        assert entries[name]["symlinkTarget"] == str(tmp_path / name)
        assert not {"type", "mode"} & set(entries[name])
    assert code_of(client, "ListDir", path=tmp_path / "loop") == "failed_precondition"
    assert code_of(client, "ListDir", path=tmp_path / "fifo") == "invalid_argument"
    assert code_of(client, "ListDir", path=tmp_path / "dangling") == "not_found"


def test_a_long_listing_is_streamed_whole_and_a_longer_one_refused(start_agent, tmp_path):
    client = start_agent("--max-listing-entries", "3000").client
    names = [f"{number:04}" for number in range(3000)]
    for name in names:
        (tmp_path / name).touch()
    answer = client.post(rpc_path("ListDir"), json={"path": str(tmp_path)})
    assert answer.headers["Transfer-Encoding"] == "chunked"
    assert [entry["name"] for entry in answer.json()["entries"]] == names

    (tmp_path / "one more").touch()
    error = client.post(rpc_path("ListDir"), json={"path": str(tmp_path)}).error()
    assert error.code == "resource_exhausted"
    assert "--max-listing-entries" in error.message


def test_make_dir(client, tmp_path):
    entry = client.call("MakeDir", {"path": f"{tmp_path}/a/b/c/"})["entry"]
    assert (entry["name"], entry["permissions"]) == ("c", "drwxr-xr-x")
    (tmp_path / "file").touch()
    (tmp_path / "link").symlink_to("a")
    assert code_of(client, "MakeDir", path=tmp_path / "a/b") == "already_exists"
    assert code_of(client, "MakeDir", path=tmp_path / "link") == "already_exists"
    assert code_of(client, "MakeDir", path=tmp_path / "file") == "invalid_argument"


def test_move_makes_parents_and_replaces_a_file(client, tmp_path):
    target = tmp_path / "x/y/moved"
    for text in ("first", "second"):
        (tmp_path / "a").write_text(text)
        answer = client.call("Move", {"source": str(tmp_path / "a"), "destination": str(target)})
        assert (answer["entry"]["path"], target.read_text()) == (str(target), text)
    assert names_in(tmp_path) == ["x"]


def test_a_refused_move_changes_nothing(client, tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "b").mkdir()

    def move(source, destination):
        return code_of(client, "Move", source=tmp_path / source, destination=tmp_path / destination)

    assert move("missing", "new/place") == "not_found"
    assert move("a", "a/new/place") == "invalid_argument"
    assert move("a", "b") == "already_exists"
    assert (names_in(tmp_path), names_in(tmp_path / "a")) == (["a", "b"], [])


def test_remove_is_recursive_and_follows_no_link(client, tmp_path):
    subprocess.run(
        "mkdir -p keep t/a/b; touch keep/f t/a/b/f; ln -s ../keep t/l; ln -s keep l",
        shell=True,
        cwd=tmp_path,
        check=True,
    )
    for path in ("t", "l/", "missing", "missing/deeper"):
        assert client.call("Remove", {"path": f"{tmp_path}/{path}"}) == {}
    assert (names_in(tmp_path), names_in(tmp_path / "keep")) == (["keep"], ["f"])


def test_remove_refuses_an_empty_path_and_dots(agent, tmp_path):
    (tmp_path / "work/inner").mkdir(parents=True)
    settings = {"accessToken": agent.token, "defaultWorkdir": str(tmp_path / "work")}
    assert agent.client.post("/init", json=settings).status == 204
    assert stat(agent.client, "")["path"] == str(tmp_path / "work")
    for path in ("", f"{tmp_path}/work/.", f"{tmp_path}/work/inner/.."):
        assert code_of(agent.client, "Remove", path=path) == "invalid_argument"
    assert names_in(tmp_path / "work") == ["inner"]


def test_a_path_below_a_file_is_missing_and_cannot_be_made(client, tmp_path):
    (tmp_path / ".git").write_text("gitdir: elsewhere")
    (tmp_path / "tree").mkdir()
    for below in (tmp_path / ".git/HEAD", tmp_path / ".git/refs/heads"):
        for method in ("Stat", "ListDir", "CreateWatcher"):
            assert code_of(client, method, path=below) == "not_found"
        assert (client.download(below).status, pull(client, below).status) == (404, 404)
        assert code_of(client, "Move", source=below, destination=tmp_path / "x") == "not_found"
        assert code_of(client, "Remove", path=below) == "ok"

        refusal = client.upload(below, b"x")
        assert refusal.status == 400 and f"'{tmp_path}/.git' is not a directory" in refusal.text
        assert push(client, below, tar(("f", b""))).status == 400
        assert code_of(client, "MakeDir", path=below) == "invalid_argument"
        moved = code_of(client, "Move", source=tmp_path / "tree", destination=below)
        assert moved == "invalid_argument"
    moved = code_of(client, "Move", source=tmp_path / "tree", destination=tmp_path / ".git")
    assert moved == "already_exists"
    assert (tmp_path / ".git").read_text() == "gitdir: elsewhere"
