"""GET and POST /archive."""

import bz2
import gzip
import http.client
import io
import lzma
import os
import stat
import subprocess
import tarfile
import zipfile

import pytest

from support.connect import wait_until
from support.files import (
    as_seen_by,
    hard_link_to,
    names_in,
    open_files,
    pull,
    push,
    symlink_to,
    tar,
)

DIRECTORY = {"type": tarfile.DIRTYPE, "mode": 0o755}


def make_tree(top, files):
    (top / "empty").mkdir(parents=True)
    deep = top / ("d" * 120) / ("e" * 120)
    deep.mkdir(parents=True)
    (deep / ("f" * 58)).write_text("300 characters away")
    for number in range(files):
        (top / f"file{number}").write_text(str(number))
    # The third is in Unicode's decomposed form, which must not be normalised.
    for name in ("雪😀", os.fsdecode(b"caf\xe9"), "e\u0301", "run.sh"):
        (top / name).write_bytes(os.fsencode(name))
    (top / "run.sh").chmod(0o755)
    (top / "link").symlink_to("雪😀")
    os.link(top / "file0", top / "twin")
    for path in top.rglob("*"):
        os.utime(path, (1_600_000_000, 1_600_000_000), follow_symlinks=False)
    return top


def contents(top):
    return {
        path.relative_to(top): os.readlink(path)
        if path.is_symlink()
        else path.is_dir() or path.read_bytes()
        for path in top.rglob("*")
    }


def snapshot(top):
    statuses = {path.relative_to(top): path.lstat() for path in top.rglob("*")}
    return contents(top), {
        path: (s.st_mode, s.st_mtime, s.st_nlink) for path, s in statuses.items()
    }


@pytest.mark.parametrize("compress", [None, "gzip"])
def test_a_tree_goes_in_and_comes_back_the_same(client, tmp_path, compress):
    source = make_tree(tmp_path / "source", 1000)
    archive = subprocess.check_output(["tar", "-czC" if compress else "-cC", source, "."])
    for _ in ("into nothing", "over itself"):
        totals = push(client, tmp_path / "new/guest", archive).json()
        assert snapshot(tmp_path / "new/guest") == snapshot(source)
    assert totals == {"files": 1007, "bytes": 2890 + 19 + 20}

    (back := tmp_path / "back").mkdir()
    pulled = pull(client, tmp_path / "new/guest", compress=compress).body
    subprocess.run(["tar", "-xzC" if compress else "-xC", back], input=pulled, check=True)
    assert snapshot(back) == snapshot(source)
    assert push(client, tmp_path / "again", pulled).status == 200
    assert snapshot(tmp_path / "again") == snapshot(source)


@pytest.mark.parametrize(
    "command",
    [
        "tar -c --format=gnu .",
        "tar -cz --format=pax .",
        "bsdtar -czf - .",
        "bsdtar -cf - --format=pax *",
        "busybox tar -cf - .",
        "python3 -m tarfile -c ../made.tar.gz . && cat ../made.tar.gz",
        "export GIT_DIR=../git; git init -q && git --work-tree=. add . && git archive "
        "$(git -c user.name=a -c user.email=a@example.com commit-tree -m a $(git write-tree))",
    ],
)
def test_archives_of_other_programs_unpack(client, tmp_path, command):
    source = make_tree(tmp_path / "source", 3)
    if "git" in command:
        (source / "empty").rmdir()
    archive = subprocess.check_output(
        command, shell=True, cwd=source, env=os.environ | {"LC_ALL": "C.UTF-8"}
    )
    assert push(client, tmp_path / "guest", archive).status == 200
    assert contents(tmp_path / "guest") == contents(source)


def test_gnu_tar_does_not_warn_about_utf8_names(client, tmp_path):
    (tmp_path / "雪😀").touch()
    listing = subprocess.run(
        ["tar", "-t", "--quoting-style=literal"],
        input=pull(client, tmp_path).body,
        capture_output=True,
    )
    assert (listing.stdout.decode(), listing.stderr) == ("雪😀\n", b"")


def test_sparse_files_of_9_gib_keep_their_holes(client, tmp_path):
    size, marks = 9 << 30, {4096: b"near", (8 << 30) + 5: b"far"}
    (source := tmp_path / "source").mkdir()
    with (source / "sparse").open("wb") as file, (source / "void").open("wb") as void:
        file.truncate(size)
        void.truncate(size)
        for offset, mark in marks.items():
            os.pwrite(file.fileno(), mark, offset)
    assert (
        push(
            client, tmp_path / "guest", subprocess.check_output(["tar", "-cSC", source, "."])
        ).status
        == 200
    )
    pulled = pull(client, tmp_path / "guest").body
    assert len(pulled) < 1 << 20
    assert push(client, tmp_path / "ours", pulled).json() == {"files": 2, "bytes": 2 * size}
    (tmp_path / "gnu").mkdir()
    subprocess.run(["tar", "-xC", tmp_path / "gnu"], input=pulled, check=True)
    for copy in (tmp_path / "ours", tmp_path / "gnu"):
        for name in ("sparse", "void"):
            status = (copy / name).stat()
            assert (status.st_size, status.st_blocks < 2048) == (size, True)
        with (copy / "sparse").open("rb") as file:
            assert {
                at: os.pread(file.fileno(), len(mark), at) for at, mark in marks.items()
            } == marks


def test_other_formats_are_named(client, tmp_path):
    zipped = io.BytesIO()
    with zipfile.ZipFile(zipped, "w") as archive:
        archive.writestr("f", "x")
    plain = tar(("f", b"x" * 2000))
    for body, word in [
        (zipped.getvalue(), "zip file"),
        (bz2.compress(plain), "bzip2"),
        (lzma.compress(plain), "xz"),
        (b"", "empty"),
        (gzip.compress(b"just text" * 100), "not a tar"),
    ]:
        error = push(client, tmp_path / "target", body).error()
        assert error.code == 400
        assert word in error.message
    assert names_in(tmp_path) == []


@pytest.mark.parametrize("size", [1024, 1200, 2000])
def test_a_truncated_archive_is_refused_and_tears_no_file(client, tmp_path, size):
    (tmp_path / "second").write_text("old")
    error = push(client, tmp_path, tar(("first", b"1"), ("second", b"2" * 5000))[:size]).error()
    assert error.code == 400
    assert "truncated" in error.message
    assert {str(path): content for path, content in contents(tmp_path).items()} == {
        "first": b"1",
        "second": b"old",
    }


def test_no_entry_lands_outside(client, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "victim").write_text("old")
    before = snapshot(outside)
    attempts = [
        [("../outside/new", b"x")],
        [("a/../../outside/new", b"x")],
        [(f"{outside}/new", b"x")],
        [("door", symlink_to(outside)), ("door/victim", b"x")],
        [("door", symlink_to("../outside")), ("door/sub", DIRECTORY)],
        [("door", symlink_to(outside)), ("door", DIRECTORY | {"mode": 0o777})],
        [("door", symlink_to(outside)), ("twin", hard_link_to("door/victim"))],
        [("twin", hard_link_to("../outside/victim"))],
        [("twin", hard_link_to(outside / "victim"))],
        [("real", DIRECTORY), ("real", symlink_to(outside)), ("real/new", b"x")],
    ]
    for number, entries in enumerate(attempts):
        assert push(client, tmp_path / str(number), tar(*entries)).status == 400, entries
    # A file takes the place of a link; it is not written through it.
    assert (
        push(
            client, tmp_path / "last", tar(("f", symlink_to(outside / "victim")), ("f", b"x"))
        ).status
        == 200
    )
    assert snapshot(outside) == before


def test_setuid_bits_and_devices_are_dropped_and_the_target_keeps_its_mode(client, tmp_path):
    tmp_path.chmod(0o1777)
    entries = [
        (".", DIRECTORY),
        ("closed", DIRECTORY | {"mode": 0o555}),
        ("closed/program", {"mode": 0o6755}),
        ("device", {"type": tarfile.CHRTYPE, "devmajor": 1, "devminor": 3}),
    ]
    assert push(client, tmp_path, tar(*entries)).json() == {"files": 1, "bytes": 0}
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (tmp_path, *tmp_path.rglob("*"))]
    assert modes == [0o1777, 0o555, 0o755]


def test_pull_takes_one_file_or_leaves_things_out(client, tmp_path):
    subprocess.run(
        "mkdir -p a/node_modules; touch a/node_modules/x a/b.o a/b.c; mkfifo fifo",
        shell=True,
        cwd=tmp_path,
        check=True,
    )

    def names(path, **query):
        with tarfile.open(fileobj=io.BytesIO(pull(client, path, **query).body)) as archive:
            return archive.getnames()

    assert names(tmp_path, exclude=["node_modules", "*.o"]) == ["a", "a/b.c"]
    assert names(tmp_path / "a/b.c") == ["b.c"]
    assert pull(client, tmp_path / "missing").status == 404
    assert (
        pull(client, tmp_path / "fifo").status
        == pull(client, tmp_path, compress="zstd").status
        == 400
    )


def test_a_failure_midway_cuts_the_stream(client, tmp_path):
    (tmp_path / "f").write_bytes(bytes(64 << 20))
    with client.open("GET", "/archive", query={"path": tmp_path}) as download:
        os.truncate(tmp_path / "f", 0)
        with pytest.raises(http.client.IncompleteRead):
            download.rest()


def test_a_client_that_leaves_ends_the_packing(agent, tmp_path):
    (tmp_path / "f").write_bytes(bytes(64 << 20))
    with agent.client.open("GET", "/archive", query={"path": tmp_path}):
        assert open_files(agent, tmp_path)
    wait_until(lambda: not open_files(agent, tmp_path))


def dated(seconds, mode=0o755):
    return DIRECTORY | {"mtime": seconds, "mode": mode}


def test_a_directory_keeps_its_time_however_much_is_in_it(in_memory, tmp_path):
    inner = [(f"top/{number}", dated(2000)) for number in range(100_000)]
    assert push(in_memory.client, tmp_path, tar(("top", dated(1000)), *inner)).status == 200
    top = as_seen_by(in_memory, tmp_path / "top")
    assert top.stat().st_mtime == 1000
    assert {entry.stat().st_mtime for entry in os.scandir(top)} == {2000}


def test_a_deep_archive_is_unpacked_with_every_time(in_memory, tmp_path):
    nested = [("d/" * depth, dated(depth)) for depth in range(1, 1901)]
    assert push(in_memory.client, tmp_path, tar(*nested)).status == 200
    for depth in (1, 950, 1900):
        assert as_seen_by(in_memory, tmp_path / ("d/" * depth)).stat().st_mtime == depth


@pytest.mark.parametrize("prefix", [[], ["unshare", "--map-user=4001", "--map-group=4001"]])
def test_an_archive_may_come_back_to_a_directory(start_agent, tmp_path, prefix):
    agent = start_agent(prefix=prefix)  # The second agent is not root, so file modes restrict it.
    target = tmp_path / "target"
    archive = tar(
        ("a", dated(1, 0o555)),
        ("a/inner", dated(2, 0o500)),
        ("b", dated(3)),
        ("a/inner/late", b"x"),
        ("b/link", hard_link_to("a/inner/late")),
        ("a/later", b"y"),
        ("b", dated(4, 0o750)),
        ("unlisted/file", b"z"),
    )
    for _ in ("a new target", "an earlier copy"):
        assert push(agent.client, target, archive).status == 200
        found = [(target / name).stat() for name in ("a", "a/inner", "b")]
        expected = [(1, 0o555), (2, 0o500), (4, 0o750)]
        assert [(one.st_mtime, stat.S_IMODE(one.st_mode)) for one in found] == expected
        assert (target / "b/link").read_text() == "x"
        assert (target / "unlisted").stat().st_mtime > 5  # Tools tell from this that it changed.
        os.utime(target / "unlisted", (5, 5))
