"""Move, from one filesystem to another."""

import os
import stat
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.connect import RpcError
from support.files import ALICE, BOB, Watcher, after_mounting, as_seen_by, code_of, names_in, sh

TREE = """
mkdir -p tree/sub/deep tree/closed; cd tree
echo text > file; chmod 640 file; ln file sub/same; ln -s ../nowhere sub/link
echo run > sub/deep/run; chmod 755 sub/deep/run; mkfifo -m 666 fifo
truncate -s 1G sparse; printf middle | dd of=sparse bs=1M seek=512 conv=notrunc status=none
echo inside > closed/file; chmod 500 closed; chmod 2750 sub
find . -depth -exec touch -h -d @1000000000.5 {} +
"""
DESCRIBE = r"""find . -printf '%p %y %m %U:%G %T@ %l\n' -type f -printf '%p %s %n\n' | sort"""


class Mounts:
    """An agent with three tmpfs of its own beside the directory `disk`."""

    def __init__(self, start_agent, top, extra="true"):
        self.memory, self.tiny, self.disk = top / "memory", top / "tiny", top / "disk"
        self.roomy = top / "roomy"
        script = (
            f"cd {top}; mkdir memory roomy tiny disk; mount -t tmpfs none memory; "
            f"mount -t tmpfs none roomy; mount -t tmpfs -o size=64k none tiny; {extra}"
        )
        self.agent = start_agent(prefix=after_mounting(script))
        self.client = self.agent.client

    def seen(self, path):
        return as_seen_by(self.agent, path)

    def move(self, source, destination):
        return self.client.call("Move", {"source": str(source), "destination": str(destination)})


@pytest.fixture
def mounts(start_agent, tmp_path):
    return Mounts(start_agent, tmp_path)


def test_a_file_is_moved_and_replaces_another(mounts):
    mounts.seen(mounts.memory / "f").write_text("new")
    (mounts.disk / "f").write_text("old")
    watcher = Watcher(mounts.client, mounts.disk)
    entry = mounts.move(mounts.memory / "f", mounts.disk / "f")["entry"]
    assert (entry["path"], entry["size"]) == (str(mounts.disk / "f"), "3")
    assert (mounts.disk / "f").read_text() == "new"
    assert names_in(mounts.seen(mounts.memory)) == []
    assert watcher.seen() == ["create f"]


def test_a_tree_arrives_as_a_rename_would_have_left_it(mounts):
    sh(TREE, mounts.seen(mounts.memory))
    before = sh(DESCRIBE, mounts.seen(mounts.memory / "tree"))
    arrived = mounts.disk / "new/parents/tree"
    mounts.move(mounts.memory / "tree", arrived)
    assert sh(DESCRIBE, arrived) == before
    assert (arrived / "sparse").stat().st_blocks < 1000
    assert (
        sh("cat file; dd if=sparse bs=1 skip=512M count=6 status=none", arrived) == "text\nmiddle"
    )
    assert (names_in(mounts.seen(mounts.memory)), names_in(arrived.parent)) == ([], ["tree"])


def test_metadata_is_kept_and_setuid_is_not(mounts, tmp_path):
    os.mkdir(bound := tmp_path / "bound")
    mounts.client.run(["mount", "--bind", str(bound), str(bound)])
    mounts.client.upload(bound / "f", b"", {"X-Metadata-Colour": "red"})
    (bound / "f").chmod(0o4755)
    assert mounts.move(bound / "f", mounts.disk / "f")["entry"]["metadata"] == {"colour": "red"}
    assert stat.S_IMODE((mounts.disk / "f").stat().st_mode) == 0o755


def test_a_full_destination_keeps_the_source_and_what_was_there(mounts):
    sh("mkdir -p tree/a; echo small > tree/a/f; head -c 1M /dev/urandom > tree/z", mounts.disk)
    mounts.seen(mounts.tiny / "z").write_text("old")
    before = sh(DESCRIBE, mounts.disk)
    for name in ("tree", "tree/z"):
        with pytest.raises(RpcError, match="another filesystem.*no space left"):
            mounts.move(mounts.disk / name, mounts.tiny / os.path.basename(name))
    assert sh(DESCRIBE, mounts.disk) == before
    assert sh("ls -A; cat z", mounts.seen(mounts.tiny)) == "z\nold"


@pytest.mark.parametrize(
    ("setup", "reason"),
    [
        ("mount -t tmpfs none memory/tree/a", "is a mount point"),
        ("mount -o remount,ro memory", "read-only file system"),
    ],
)
def test_what_could_not_be_removed_is_not_copied(start_agent, tmp_path, setup, reason):
    mounts = Mounts(start_agent, tmp_path, f"mkdir -p memory/tree/a; touch memory/tree/f; {setup}")
    with pytest.raises(RpcError, match=reason):
        mounts.move(mounts.memory / "tree", mounts.disk / "tree")
    assert (names_in(mounts.seen(mounts.memory / "tree")), names_in(mounts.disk)) == (
        ["a", "f"],
        [],
    )


def test_a_mount_point_stays(mounts):
    refused = code_of(mounts.client, "Move", source=mounts.memory, destination=mounts.disk / "x")
    assert refused == "failed_precondition"


def test_one_file_seen_through_two_mounts_is_not_lost(start_agent, tmp_path):
    mounts = Mounts(start_agent, tmp_path, "echo only > disk/f; mount --bind disk memory")
    mounts.move(mounts.disk / "f", mounts.memory / "f")
    assert (mounts.disk / "f").read_text() == "only\n"


def test_a_source_that_is_being_written_stays(mounts):
    sh("mkdir tree; head -c 200M /dev/zero > tree/large", mounts.disk)
    stop = threading.Event()

    def append():
        with open(mounts.disk / "tree/a.log", "ab", 0) as log:
            while not stop.is_set():
                log.write(b"x")

    (writer := threading.Thread(target=append)).start()
    try:
        with pytest.raises(RpcError, match="^aborted.*changed while it was copied"):
            mounts.move(mounts.disk / "tree", mounts.memory / "tree")
    finally:
        stop.set()
        writer.join()
    assert names_in(mounts.disk / "tree") == ["a.log", "large"]
    assert names_in(mounts.seen(mounts.memory)) == []
    (mounts.disk / "tree/large").unlink()


def test_what_is_written_while_the_source_is_removed_is_left_there(mounts):
    source, arrived = mounts.seen(mounts.memory / "tree"), mounts.seen(mounts.roomy / "tree")
    sh(
        "mkdir -p tree/a tree/z; echo old > tree/z/old; cd tree/a; seq 30000 | xargs touch",
        source.parent,
    )
    with ThreadPoolExecutor(1) as background:
        moving = background.submit(mounts.move, mounts.memory / "tree", mounts.roomy / "tree")
        while not arrived.exists() and not moving.done():
            pass
        try:
            (source / "z/new").write_text("late")
        except FileNotFoundError:  # The move finished first, so the write failed visibly.
            assert moving.result() and not source.exists()
            return
        with pytest.raises(RpcError, match="not all of it was removed"):
            moving.result()
    assert (names_in(source), names_in(source / "z")) == (["z"], ["new"])
    assert (arrived / "z/old").read_text() == "old\n"


def test_a_tree_cannot_be_moved_into_itself_through_a_bind_mount(start_agent, tmp_path):
    mounts = Mounts(
        start_agent, tmp_path, "mkdir -p disk/tree/in; mount --bind disk/tree/in memory"
    )
    refused = code_of(
        mounts.client, "Move", source=mounts.disk / "tree", destination=mounts.memory / "x"
    )
    assert (refused, names_in(mounts.disk / "tree/in")) == ("invalid_argument", [])


def test_owners_are_kept_and_a_planted_link_reads_nothing_more(machine):
    client, away = machine.client, machine.top / "away"
    away.mkdir()
    assert client.run(["mount", "-t", "tmpfs", "none", str(away)]).exit_code == 0
    sh(f"mkdir own; echo a > own/f; chown -R {ALICE}:{BOB} own", machine.home)
    sh("echo secret > closed; chmod 600 closed", machine.home)
    link = machine.plant(machine.home / "link", machine.home)

    assert code_of(client, "Move", source=link / "own", destination=away / "own") == "ok"
    moved = as_seen_by(machine.agent, away)
    assert sh("stat -c %u:%g own own/f", moved).split() == [f"{ALICE}:{BOB}"] * 2
    refused = code_of(client, "Move", source=link / "closed", destination=away / "closed")
    assert (refused, names_in(moved)) == ("permission_denied", ["own"])
