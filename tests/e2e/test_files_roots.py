"""--fs-root, which confines file calls to the given directories."""

import ctypes
import os
import subprocess
import threading

import pytest

from support.agent import ENVD, clean_environment
from support.connect import RpcError
from support.files import code_of, compose, hard_link_to, names_in, pull, push, tar, without

AT_FDCWD, RENAME_EXCHANGE = -100, 2


@pytest.fixture(params=["", "openat2"], ids=["openat2", "fallback"])
def client(request, start_agent, tmp_path):
    for directory in ("work/docs", "outside"):
        (tmp_path / directory).mkdir(parents=True)
    (tmp_path / "outside/file").write_text("SECRET")
    (tmp_path / "outside/SECRET").touch()
    (tmp_path / "work/docs/file").write_text("docs")
    (tmp_path / "work/escape").symlink_to(tmp_path / "outside")
    roots = ["--fs-root", tmp_path / "work", "--fs-root", f"{tmp_path}/work/docs:ro"]
    yield start_agent(*roots, prefix=without(request.param)).client
    assert names_in(tmp_path / "outside") == ["SECRET", "file"]
    assert (tmp_path / "outside/file").read_text() == "SECRET"
    assert names_in(tmp_path / "work/docs") == ["file"]


def assert_unwritable(client, directory, mine):
    mine.touch()
    for path in (directory / "file", directory / "new/file"):
        assert client.upload(path, b"x").status == 403
        assert compose(client, [mine], path).status == 403
        assert code_of(client, "Remove", path=path) in ("permission_denied", "ok")
        assert code_of(client, "Move", source=mine, destination=path) == "permission_denied"
    assert code_of(client, "Remove", path=directory / "file") == "permission_denied"
    assert (
        code_of(client, "Move", source=directory / "file", destination=mine) == "permission_denied"
    )
    assert code_of(client, "MakeDir", path=directory / "new") == "permission_denied"
    assert code_of(client, "Edit", path=directory / "file", oldString="d") == "permission_denied"
    assert compose(client, [directory / "file"], mine).status == 403
    assert push(client, directory, tar(("new", b"x"))).status == 403


@pytest.mark.parametrize("way", ["outside", "work/../outside", "work/escape"])
def test_no_call_reaches_outside(client, tmp_path, way):
    outside = tmp_path / way
    assert_unwritable(client, outside, tmp_path / "work/mine")
    for name in ("file", "missing"):
        assert client.download(outside / name).status == pull(client, outside / name).status == 403
        for method in ("Stat", "ReadLines", "Glob", "Grep"):
            assert code_of(client, method, path=outside / name, pattern="S") == "permission_denied"
    for pattern in (f"{outside}/*", f"../{way}/*"):
        assert (
            code_of(client, "Glob", path=tmp_path / "work", pattern=pattern) == "permission_denied"
        )
    assert "files" not in client.call("Grep", {"path": str(tmp_path / "work"), "pattern": "SECRET"})
    for method in ("ListDir", "CreateWatcher"):
        assert code_of(client, method, path=outside) == "permission_denied"
    assert client.download(f"/proc/self/root{outside}/file").status == 403


def test_a_read_only_tree_is_read_and_not_changed(client, tmp_path):
    work = tmp_path / "work"
    assert client.download(work / "docs/file").body == b"docs"
    assert_unwritable(client, work / "docs", work / "mine")
    for entry in (("docs/file", b"x"), ("twin", hard_link_to("docs/file"))):
        assert push(client, work, tar(entry)).status == 403
    for tree in (work, work / "docs"):
        assert code_of(client, "Remove", path=tree) == "permission_denied"


def test_a_link_out_is_listed_as_if_it_dangled(client, tmp_path):
    escape = tmp_path / "work/escape"
    entry = client.call("Stat", {"path": str(escape)})["entry"]
    assert (entry["symlinkTarget"], entry.get("type")) == (str(escape), None)
    assert code_of(client, "Remove", path=escape) == "ok"


def test_a_directory_swapped_for_a_link_lets_nothing_out(client, tmp_path):
    arena = tmp_path / "work/arena"
    (swapped := arena / "swapped").mkdir(parents=True)
    (arena / "spare").symlink_to(tmp_path / "outside")
    watch = {"path": str(arena), "recursive": True, "includeEntry": True}
    watcher = client.call("CreateWatcher", watch)
    done = threading.Event()

    def swap():
        renameat2 = ctypes.CDLL(None).renameat2
        while not done.wait(0.0001):
            renameat2(AT_FDCWD, bytes(swapped), AT_FDCWD, bytes(arena / "spare"), RENAME_EXCHANGE)

    swapper = threading.Thread(target=swap)
    swapper.start()
    statuses, seen = set(), b""
    try:
        while not {200, 403} <= statuses or len(seen) < 500_000:
            statuses.add(client.upload(swapped / "file", b"inside").status)
            push(client, arena, tar(("swapped/pushed", b"x")))
            code_of(client, "MakeDir", path=swapped / "made/deep")
            seen += client.download(swapped / "file").body + pull(client, arena).body
            seen += str(client.call("ListDir", {"path": str(arena), "depth": 3})).encode()
            try:
                seen += str(client.call("GetWatcherEvents", watcher)).encode()
            except RpcError as error:  # In a slow round, the swaps overflow the watcher's queue.
                assert error.code == "resource_exhausted"
                watcher = client.call("CreateWatcher", watch)
            os.utime(tmp_path / "outside/SECRET")
            for name in ("file", "made"):
                code_of(client, "Remove", path=swapped / name)
    finally:
        done.set()
        swapper.join()
    assert b"SECRET" not in seen


def test_a_root_that_is_not_there_stops_the_start(tmp_path):
    command = [ENVD, "serve", "--listen", f"unix://{tmp_path}/s", "--fs-root", tmp_path / "typo"]
    outcome = subprocess.run(
        command, capture_output=True, text=True, env=clean_environment(), timeout=30
    )
    assert outcome.returncode != 0
    assert "typo" in outcome.stderr
