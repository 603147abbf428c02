"""An upload is all or nothing, however it is cut and wherever it lands."""

import os

import pytest

from support.connect import wait_until
from support.files import (
    OCTETS,
    after_mounting,
    as_seen_by,
    compose,
    names_in,
    open_files,
    push,
    tar,
    without,
)

NO_RENAME = "O_TMPFILE renameat renameat2 linkat"
# Each entry lists system calls to disable, to imitate kernels or filesystems that lack them.
LACKING = [
    "",
    "O_TMPFILE",
    "O_TMPFILE renameat2",
    NO_RENAME,
    f"{NO_RENAME} fallocate copy_file_range splice",
]


def half_an_upload(agent, path):
    sock = agent.client.dial()
    head = agent.client.head("POST", "/files", OCTETS | {"Content-Length": 8 << 20}, {"path": path})
    sock.sendall(head + bytes(4 << 20))
    wait_until(lambda: len(open_files(agent, path.parent)) >= 2, what="the staged file")
    return sock


@pytest.mark.parametrize("lacking", ["", "O_TMPFILE"])
def test_a_cut_upload_leaves_the_old_content(start_agent, tmp_path, lacking):
    agent = start_agent(prefix=without(lacking))
    (tmp_path / "f").write_text("old")
    with half_an_upload(agent, tmp_path / "f"):
        assert agent.client.download(tmp_path / "f").body == b"old"
    wait_until(lambda: not open_files(agent, tmp_path))
    assert (names_in(tmp_path), (tmp_path / "f").read_text()) == (["f"], "old")


def test_a_killed_agent_leaves_the_old_content(agent, tmp_path):
    (tmp_path / "f").write_text("old")
    with half_an_upload(agent, tmp_path / "f"):
        agent.kill()
    assert (names_in(tmp_path), (tmp_path / "f").read_text()) == (["f"], "old")


@pytest.mark.parametrize("lacking", LACKING)
def test_writes_work_whatever_the_filesystem_lacks(start_agent, tmp_path, lacking):
    client = start_agent(prefix=without(lacking)).client
    path = tmp_path / "f"
    assert client.upload(path, b"first", {"If-None-Match": "*"}).status == 200
    for content in (os.urandom(1 << 20), b"short"):
        assert client.upload(path, content).status == 200
        assert path.read_bytes() == content
    assert push(client, tmp_path, tar(("f", b"a"), ("g", b"b"))).status == 200
    assert compose(client, [path, tmp_path / "g"], tmp_path / "h").status == 200
    assert (names_in(tmp_path), (tmp_path / "h").read_text()) == (["h"], "ab")


@pytest.mark.parametrize("lacking", LACKING)
def test_a_full_filesystem_is_507_and_keeps_the_old_content(start_agent, tmp_path, lacking):
    mount = after_mounting(f"mount -t tmpfs -o size=1m none {tmp_path}")
    agent = start_agent(prefix=mount + without(lacking))
    client, inside = agent.client, as_seen_by(agent, tmp_path)
    for name in ("plain", "linked"):
        (inside / name).write_text("old")
    os.link(inside / "linked", inside / "twin")

    assert client.upload(tmp_path / "plain", bytes(8 << 20)).status == 507
    assert push(client, tmp_path, tar(("plain", bytes(2 << 20)))).status == 507
    # This fits once, to be staged, but not a second time.
    assert client.upload(tmp_path / "linked", bytes(700 << 10)).status == 507
    assert {path.name: path.read_text() for path in inside.iterdir()} == dict.fromkeys(
        ["plain", "linked", "twin"], "old"
    )
    wait_until(lambda: client.upload(tmp_path / "new", bytes(400 << 10)).status == 200)


def test_an_overwrite_keeps_links_of_both_kinds(client, tmp_path):
    (tmp_path / "real").write_text("old")
    (tmp_path / "soft").symlink_to("real")
    (tmp_path / "dangling").symlink_to("made/here")
    client.upload(tmp_path / "soft", b"by symlink")
    assert ((tmp_path / "real").read_text(), (tmp_path / "soft").is_symlink()) == (
        "by symlink",
        True,
    )
    os.link(tmp_path / "real", tmp_path / "hard")
    client.upload(tmp_path / "hard", b"by link")
    assert (tmp_path / "real").read_text() == "by link"
    client.upload(tmp_path / "dangling", b"new")
    assert (tmp_path / "made/here").read_text() == "new"


@pytest.mark.parametrize("directory", ["rw", "ro"])
def test_a_bind_mounted_file_is_overwritten(start_agent, tmp_path, directory):
    (tmp_path / "source").write_text("old content")
    (tmp_path / "d").mkdir()
    (tmp_path / "d/mounted").touch()
    script = f"cd {tmp_path}; mount --bind -o {directory} d d; mount --bind source d/mounted"
    client = start_agent(prefix=after_mounting(script)).client
    assert client.upload(tmp_path / "d/mounted", b"new").status == 200
    assert ((tmp_path / "source").read_text(), names_in(tmp_path / "d")) == ("new", ["mounted"])


def test_metadata_on_a_filesystem_without_attributes_is_no_error(start_agent, tmp_path):
    client = start_agent(prefix=after_mounting(f"mount -t ramfs none {tmp_path}")).client
    answer = client.upload(tmp_path / "f", b"x", {"X-Metadata-Key": "value"})
    assert answer.json() == [{"name": "f", "path": str(tmp_path / "f"), "type": "file"}]
