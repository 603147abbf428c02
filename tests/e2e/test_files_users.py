"""Who owns what is created, and what a planted link cannot gain."""

import io
import os
import stat
import struct
import tarfile
from pathlib import Path

import pytest

from support.files import ALICE, BOB, STAFF, code_of, compose, names_in, pull, push, symlink_to, tar
from support.namespaces import needs_root

pytestmark = needs_root


def owner_of(path):
    return path.lstat().st_uid, path.lstat().st_gid


def make_file(path, mode, uid=0, gid=0):
    path.write_text("old")
    os.chown(path, uid, gid)
    path.chmod(mode)
    return path


def test_what_is_created_belongs_to_the_user(machine):
    client, home = machine.client, machine.home
    assert (
        client.upload("a/b/c.txt", b"x", username="alice").json()[0]["path"] == f"{home}/a/b/c.txt"
    )
    machine.alice.call("MakeDir", {"path": "~/a/made/dir"})
    machine.alice.call("Move", {"source": "a/b/c.txt", "destination": "a/moved/c.txt"})
    assert (
        push(client, "a/tree", tar(("d/f", b"x"), ("l", symlink_to("d"))), username="alice").status
        == 200
    )
    assert compose(client, ["a/moved/c.txt"], "a/whole/f", username="alice").status == 200
    assert {owner_of(path) for path in home.rglob("*")} == {(ALICE, ALICE)}
    assert machine.alice.run("rm -r a").exit_code == 0


def test_the_user_is_no_limit_on_where_files_go(machine):
    closed = machine.top / "root"
    make_file(closed / "old", 0o4750)
    for name in ("old", "new/file"):
        assert machine.client.upload(closed / name, b"x", username="alice").status == 200
    assert {owner_of(path) for path in closed.rglob("*")} == {(ALICE, ALICE)}
    assert (owner_of(closed), stat.S_IMODE((closed / "old").stat().st_mode)) == ((0, 0), 0o750)


def test_files_takes_its_user_from_the_query_alone(machine):
    assert machine.alice.upload("f", b"x").json()[0]["path"] == f"{machine.top}/root/f"


def test_a_file_reached_by_a_link_keeps_its_owner(machine):
    soft, hard = (make_file(machine.top / name, 0o644, BOB, STAFF) for name in ("soft", "hard"))
    (machine.home / "soft").symlink_to(soft)
    os.link(hard, machine.home / "hard")
    for path in (soft, hard):
        assert machine.client.upload(path.name, b"new", username="alice").status == 200
        assert (path.read_text(), owner_of(path)) == ("new", (BOB, STAFF))


def test_a_device_is_written_to_and_left_as_it_was(machine):
    null = machine.top / "null"
    os.mknod(null, stat.S_IFCHR | 0o666, os.makedev(1, 3))
    before = null.stat()
    answer = machine.client.upload(
        null, bytes(1 << 20), {"X-Metadata-A": "b"}, username="alice", mode="600"
    )
    assert (answer.status, null.stat()) == (200, before)


@pytest.mark.parametrize("username", ["alice", "root"])
def test_a_planted_link_gains_nothing(machine, username):
    client, home = machine.client, machine.home
    secret = make_file(machine.top / "root/secret", 0o644)
    os.setxattr(secret, "user.e2b.label", b"hidden")
    to_file = machine.plant(home / "out.txt", secret)
    to_directory = machine.plant(home / "door", "../root")
    to_new = machine.plant(home / "dangling", machine.top / "new")
    (machine.top / "roots-own").symlink_to(to_file)
    (home / "mine").touch()

    for path in (to_file, to_directory / "secret", machine.top / "roots-own"):
        assert client.download(path, username=username).status == 403
        assert pull(client, path, username=username).status == 403
        assert compose(client, [path], home / "copy", username=username).status == 403
    for path in (to_file, to_directory / "secret", to_directory / "a/b", to_new):
        assert client.upload(path, b"new", username=username).status == 403
        assert compose(client, [home / "mine"], path, username=username).status == 403
    assert pull(client, to_directory, username=username).status == 403
    for path in (to_directory, to_new):
        assert push(client, path, tar(("secret", b"new")), username=username).status == 403

    caller = client.as_user(username)
    for method in ("ListDir", "CreateWatcher"):
        assert code_of(caller, method, path=to_directory) == "permission_denied"
    text = {"pattern": "old", "oldString": "old", "newString": "new"}
    for method in ("ReadLines", "Edit", "Grep"):
        assert code_of(caller, method, path=to_file, **text) == "permission_denied"
    for method in ("Glob", "Grep"):
        assert code_of(caller, method, path=to_directory, **text) == "permission_denied"
    assert code_of(caller, "Glob", path=home, pattern="door/*") == "permission_denied"
    assert "files" not in caller.call("Grep", {"path": str(home), "pattern": "old"})
    for method in ("Stat", "Remove", "MakeDir"):
        assert code_of(caller, method, path=to_directory / "secret") == "permission_denied"
    for source, destination in [
        (to_directory / "secret", home / "x"),
        (home / "mine", to_directory / "x"),
    ]:
        assert (
            code_of(caller, "Move", source=source, destination=destination) == "permission_denied"
        )
    assert "metadata" not in caller.call("Stat", {"path": str(to_file)})["entry"]
    with tarfile.open(fileobj=io.BytesIO(pull(client, home, username=username).body)) as archive:
        assert archive.getmember("out.txt").issym()

    assert (secret.read_text(), owner_of(secret), names_in(secret.parent)) == (
        "old",
        (0, 0),
        ["secret"],
    )
    assert not (machine.top / "new").exists()


def test_a_planted_link_cannot_borrow_the_directory_of_roots_process(machine):
    (inner := machine.top / "root/inner").mkdir()
    make_file(inner / "secret", 0o644)
    with machine.client.start("echo ready; read line", cwd=inner, stdin=True) as command:
        path = f"/proc/{command.read_until(lambda output: output.stdout).pid}/cwd/secret"
        assert machine.client.download(path).body == b"old"
        assert machine.client.download(machine.plant(machine.home / "l", path)).status == 403


def test_a_link_to_an_open_directory_does_not_open_what_is_in_it(machine):
    (shared := machine.top / "shared/closed").mkdir(parents=True, mode=0o700)
    shared.parent.chmod(0o1777)
    make_file(shared / "secret", 0o644)
    make_file(shared.parent / "roots", 0o644)
    door = machine.plant(machine.home / "door", shared.parent)
    listing = machine.client.call("ListDir", {"path": str(door), "depth": 9})["entries"]
    assert [entry["name"] for entry in listing] == ["closed", "roots"]
    assert pull(machine.client, door).status == 403
    assert push(machine.client, door, tar(("roots", b"new"))).status == 403
    assert code_of(machine.client, "Remove", path=door / "roots") == "permission_denied"
    assert machine.client.upload(door / "fresh", b"x").status == 200


def test_a_link_works_as_far_as_its_owner_could_go(machine):
    def statuses(uid, target):
        link = machine.plant(machine.top / f"{uid}-{target.name}", target, uid)
        return machine.client.download(link).status, machine.client.upload(link, b"new").status

    public = make_file(machine.top / "public", 0o644)
    staff_only = make_file(machine.top / "staff", 0o660, 0, STAFF)
    assert statuses(ALICE, make_file(machine.home / "own", 0o600, ALICE, ALICE)) == (200, 200)
    assert statuses(ALICE, public) == (200, 403)
    assert statuses(ALICE, staff_only) == (403, 403)
    assert statuses(BOB, staff_only) == (200, 200)
    assert machine.client.upload(machine.top / f"{BOB}-staff", b"", mode="666").status == 403
    assert statuses(ALICE, Path(f"/proc/{machine.agent.pid}/maps")) == (403, 403)

    # The ACL lets alice write and shuts bob out, whatever the mode says.
    listed = make_file(machine.top / "listed", 0o644)
    rules = [
        (0x01, 6, 0),
        (0x02, 6, ALICE),
        (0x02, 0, BOB),
        (0x04, 4, 0),
        (0x10, 6, 0),
        (0x20, 4, 0),
    ]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *rule) for rule in rules)
    os.setxattr(listed, "system.posix_acl_access", acl)
    assert statuses(ALICE, listed) == (200, 200)
    assert statuses(BOB, listed) == (403, 403)


def test_past_a_link_an_archive_may_fill_the_directories_that_it_makes(machine):
    link = machine.plant(machine.top / "workspace", machine.home)
    archive = tar(("flat", b"1"), ("sub/deep", b"2"))
    assert push(machine.client, link / "new", archive).status == 200
    assert (machine.home / "new/sub/deep").read_text() == "2"
    # The directory now exists and belongs to root.
    assert push(machine.client, link / "new", archive).status == 403
