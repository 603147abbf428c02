"""The file commands. The guest is this machine, so both sides can be looked at directly."""

import io
import json
import os
import pwd
import random
import stat
import sys
import tarfile
import unicodedata
from subprocess import PIPE

import pytest

from support.connect import chunk, wait_until
from support.mock_guest import CHUNKED, answer
from support.namespaces import needs_root


@pytest.fixture
def tree(tmp_path):
    top = tmp_path / "tree"
    (top / "sub/empty").mkdir(parents=True)
    (top / "a.txt").write_text("alpha\n")
    (top / ".hidden").touch()
    (top / "sub/run.sh").write_text("#!/bin/sh\n")
    (top / "sub/run.sh").chmod(0o755)
    (top / "link").symlink_to("a.txt")
    return top


def describe(top):
    found = {}
    for path in top.rglob("*"):
        status = path.lstat()
        content = path.read_bytes() if stat.S_ISREG(status.st_mode) else None
        target = os.readlink(path) if path.is_symlink() else None
        facts = (status.st_mode, status.st_nlink, int(status.st_mtime), content, target)
        found[path.relative_to(top)] = facts
    return found


def test_ls(cli, tree):
    assert cli("ls", tree) == "a.txt\nlink\nsub\n"
    assert cli("ls", "-a", tree).split() == [".hidden", "a.txt", "link", "sub"]
    assert cli("ls", "-R", f"{tree}/").split() == [
        "a.txt",
        "link",
        "sub",
        "sub/empty",
        "sub/run.sh",
    ]
    assert cli("ls", tree / "a.txt") == f"{tree}/a.txt\n"
    assert cli("ls", tree / "sub", tree / "sub/empty") == (
        f"{tree}/sub:\nempty\nrun.sh\n\n{tree}/sub/empty:\n"
    )
    done = cli.run("ls", tree / "missing", tree / "sub")
    assert (done.returncode, b"run.sh" in done.stdout, b"missing" in done.stderr) == (1, True, True)


def test_ls_long_writes_modes_as_ls_does(cli, tree):
    (tree / "a.txt").chmod(0o4654)
    (tree / "sub").chmod(0o3777)
    os.mkfifo(tree / "fifo")
    os.utime(tree / "a.txt", (86400, 86400))
    rows = {row[5]: row for row in map(str.split, cli("ls", "-l", tree).splitlines())}
    assert {name: row[0] for name, row in rows.items()} == {
        name: stat.filemode((tree / name).lstat().st_mode)
        for name in ("a.txt", "fifo", "link", "sub")
    }
    assert rows["a.txt"][3:5] == ["6", "1970-01-02T00:00:00Z"]
    assert rows["link"][6:] == ["->", f"{tree}/a.txt"]
    assert cli("ls", "-l", "/dev/null").startswith("crw-rw-rw-")


def test_json_listings_and_stat(cli, tree):
    entries = json.loads(cli("ls", "--json", tree))
    kinds = {entry["name"]: entry["type"] for entry in entries}
    assert kinds == {".hidden": "file", "a.txt": "file", "link": "symlink", "sub": "directory"}
    script, link = json.loads(cli("stat", "--json", tree / "sub/run.sh", tree / "link"))
    assert (script["size"], script["mode"], link["target"]) == (10, "0755", f"{tree}/a.txt")
    assert link["mode"] == "0777"
    assert "Mode:      0755 (-rwxr-xr-x)\n" in cli("stat", tree / "sub/run.sh")


def test_hostile_names_stay_text(cli, tmp_path):
    name = "a\x1b]0;title\x07\nb\x9b\u202efdp.exe"
    (tmp_path / name).touch()
    assert cli("ls", tmp_path) == "a\\x1b]0;title\\x07\\nb\\xc2\\x9b\\u202efdp.exe\n"
    assert json.loads(cli("ls", "--json", tmp_path))[0]["name"] == name
    for text in (
        cli("ls", "-l", tmp_path),
        cli("ls", "--json", tmp_path),
        cli("stat", tmp_path / name),
        cli.fails("cat", tmp_path / (name + "x")),
    ):
        assert all(line.isprintable() for line in text.split("\n"))


def test_no_character_reorders_or_hides_part_of_a_listing(cli, tmp_path):
    characters = [chr(point) for point in range(0xA0, sys.maxunicode)]
    explicit = {"LRE", "RLE", "PDF", "LRO", "RLO", "LRI", "RLI", "FSI", "PDI"}
    hidden = [c for c in characters if unicodedata.bidirectional(c) in explicit]
    hidden += "\u061c\u200e\u200f\u2028\u2029\xad\u200b\u2060\u3164\ufeff\U000e0041"
    for character in hidden:
        (tmp_path / f"a{character}b").touch()
    shown = cli("ls", tmp_path).split()
    assert all(line.isascii() for line in shown)
    assert {line.encode().decode("unicode_escape") for line in shown} == {f"a{c}b" for c in hidden}


@pytest.mark.parametrize("name", ["שלום", "نامه\u200cها", "👩\u200d💻", "❤\ufe0f", "e\u0301"])
def test_names_in_any_script_are_listed_as_they_are(cli, tmp_path, name):
    (tmp_path / name).touch()
    assert cli("ls", tmp_path) == f"{name}\n"


def test_cat(cli, tree):
    data = random.Random(3).randbytes(3 << 20)
    (tree / "b & c+d%").write_bytes(data)
    assert cli.run("cat", tree / "b & c+d%", tree / "link").stdout == data + b"alpha\n"
    assert "is a directory" in cli.fails("cat", tree)
    reader = cli.start("cat", tree / "b & c+d%")
    reader.stdout.close()
    assert (reader.wait(), reader.stderr.read()) == (141, b"")


def test_mkdir_and_mv(cli, tree):
    cli("mkdir", tree / "x/y")
    assert "-p" in cli.fails("mkdir", tree / "x/y")
    cli("mkdir", "-p", tree / "x/y")
    cli("mv", tree / "a.txt", tree / "b.txt")
    assert "not a directory" in cli.fails("mv", tree / "link", tree / "sub", tree / "b.txt")
    cli("mv", tree / "b.txt", tree / "sub", tree / "x/y")
    cli("mv", tree / "link", f"{tree}/new/")
    assert sorted(os.listdir(tree / "x/y")) == ["b.txt", "sub"]
    assert os.listdir(tree / "new") == ["link"]


def test_rm_keeps_the_habits_of_rm(cli, tree):
    assert "Add -r" in cli.fails("rm", tree / "sub", tree / "a.txt")
    assert not (tree / "a.txt").exists()
    assert "missing" in cli.fails("rm", tree / "missing")
    assert "refusing" in cli.fails("rm", "-r", f"{tree}/sub/empty/..")
    assert "empty" in cli.fails("rm", "-rf", "", code=2)
    assert "not UTF-8" in cli.fails("rm", bytes(tree) + b"/\xff", code=2)
    (tree / "to-sub").symlink_to("sub")
    cli("rm", tree / "to-sub", tree / "link")
    assert (tree / "sub/run.sh").exists()
    cli("rm", "-rf", tree / "sub", tree / "missing")
    assert os.listdir(tree) == [".hidden"]


@pytest.mark.parametrize("flags", [[], ["-z"]])
def test_a_tree_goes_in_and_comes_back_the_same(cli, tree, tmp_path, flags):
    chance = random.Random(4)
    for number in range(300):
        (tree / "sub" / str(number)).write_bytes(chance.randbytes(chance.randrange(9000)))
    (tree / ("d" * 150)).mkdir()
    (tree / ("d" * 150) / ("f" * 150)).write_bytes(chance.randbytes(3 << 20))
    (tree / os.fsdecode(b"caf\xe9")).touch()
    os.link(tree / "a.txt", tree / "hard")
    for _ in range(2):  # the second time over what is there, and not inside it
        cli("push", *flags, ".", tmp_path / "guest/copy", cwd=tree)
        cli("pull", *flags, tmp_path / "guest/copy", "../back", cwd=tree)
        assert describe(tree) == describe(tmp_path / "guest/copy") == describe(tmp_path / "back")


@pytest.mark.parametrize("command", ["push", "pull"])
def test_exclude_and_what_else_is_there(cli, tree, tmp_path, command):
    (tmp_path / "copy").mkdir()
    (tmp_path / "copy/mine").touch()
    cli(command, "--exclude", "*.txt", tree, tmp_path / "copy", "--exclude", "sub")
    assert sorted(os.listdir(tmp_path / "copy")) == [".hidden", "link", "mine"]


@pytest.mark.parametrize("command", ["push", "pull"])
def test_one_file_lands_where_cp_would_put_it(cli, tree, tmp_path, command):
    script = tree / "sub/run.sh"
    for destination, lands in [
        (tmp_path / "renamed", tmp_path / "renamed"),
        (tmp_path, tmp_path / "run.sh"),
        (f"{tmp_path}/new/", tmp_path / "new/run.sh"),
    ]:
        cli(command, script, destination)
        assert (lands.read_text(), lands.stat().st_mode & 0o777) == ("#!/bin/sh\n", 0o755)
    cli(command, script, tree / "link")
    assert ((tree / "link").is_symlink(), (tree / "a.txt").read_text()) == (True, "#!/bin/sh\n")
    cli(command, tree / "link", tmp_path)
    assert not (tmp_path / "link").is_symlink()
    assert "missing" in cli.fails(command, tree / "missing", tmp_path / "never")
    assert not (tmp_path / "never").exists()
    cli.fails(command, tree, tmp_path / "renamed")
    assert (tmp_path / "renamed").read_text() == "#!/bin/sh\n"


@pytest.mark.parametrize("command", ["push", "pull"])
def test_a_new_directory_gets_its_sources_mode_and_an_old_one_keeps_its_own(cli, tree, command):
    copy = tree.parent / "copy"
    tree.chmod(0o700)
    cli(command, tree, copy)
    assert stat.S_IMODE(copy.stat().st_mode) == 0o700
    copy.chmod(0o751)
    cli(command, tree, copy)
    assert stat.S_IMODE(copy.stat().st_mode) == 0o751


@pytest.mark.parametrize("command", ["push", "pull"])
@pytest.mark.parametrize("source", ["/proc/version", "/sys/devices/system/cpu/possible"])
def test_a_file_of_the_kernels_comes_whole(cli, tmp_path, command, source):
    cli(command, source, tmp_path / "copy")
    with open(source) as original:
        assert (tmp_path / "copy").read_text() == original.read() != ""


def test_pull_replaces_no_stream_and_no_link(cli, tree):
    (tree / "stdout").symlink_to("/proc/self/fd/1")  # as /dev/stdout is
    assert cli("pull", tree / "a.txt", tree / "stdout") == "alpha\n"
    (tree / "log").write_text("before\n")
    with (tree / "log").open("a") as log:
        cli.run("pull", tree / "a.txt", tree / "stdout", stdout=log)
    assert (tree / "log").read_text() == "before\nalpha\n"

    reading, writing = os.pipe()
    cli("pull", tree / "a.txt", f"/proc/self/fd/{writing}", pass_fds=[writing])
    os.close(writing)
    with open(reading) as pipe:
        assert pipe.read() == "alpha\n"

    (tree / "dangling").symlink_to("missing")
    assert "link to nothing" in cli.fails("pull", tree / "a.txt", tree / "dangling")
    assert (tree / "stdout").is_symlink() and (tree / "dangling").is_symlink()


def test_a_dangling_link_is_not_shown_as_a_loop(cli, tree):
    (tree / "a.txt").unlink()
    assert "link -> (nothing)" in cli("ls", "-l", tree)


@pytest.mark.parametrize("command", ["rm -r", "mv .hidden", "push .hidden", "pull .hidden"])
def test_a_final_slash_means_a_directory_and_costs_no_file(cli, tree, command):
    words = [tree / word if word == ".hidden" else word for word in command.split()]
    assert "not a directory" in cli.fails(*words, f"{tree}/a.txt/")
    assert (tree / "a.txt").read_text() == "alpha\n"


@needs_root
def test_push_does_not_follow_a_planted_link(cli, tree):
    os.lchown(tree / "link", pwd.getpwnam("nobody").pw_uid, -1)
    cli.fails("push", tree / "sub/run.sh", tree / "link")
    assert (tree / "a.txt").read_text() == "alpha\n"


def test_relative_paths_start_here_and_at_the_guests_home(cli, tree, tmp_path):
    from_home = os.path.relpath(tmp_path / "copy", cli("exec", "printenv", "HOME").strip())
    (tree / "~odd").write_text("odd")
    cli("push", "~odd", from_home, cwd=tree)
    cli("pull", from_home, "~back", cwd=tree)
    assert (tmp_path / "copy").read_text() == (tree / "~back").read_text() == "odd"


def test_a_sparse_file_stays_small(cli, tree, tmp_path):
    with (tree / "sparse").open("wb") as file:
        file.seek(9 << 30)
        file.write(b"end")
    cli("push", tree / "sparse", tmp_path / "there")
    cli("pull", tmp_path / "there", tmp_path / "back")
    status = (tmp_path / "back").stat()
    assert (status.st_size, status.st_blocks < 1000) == ((9 << 30) + 3, True)


def test_stdin_and_stdout(cli, tmp_path):
    cli("push", "/dev/stdin", tmp_path / "piped", input=b"first")
    assert (tmp_path / "piped").read_text() == "first"
    cli("push", "-", tmp_path / "piped", input=b"\0data")
    assert cli("pull", tmp_path / "piped", "-") == "\0data"


def test_an_interrupted_push_leaves_the_old_content(cli, agent, tree):
    idle = agent.fd_count()
    process = cli.start("push", "-", tree / "a.txt", stdin=PIPE)
    process.stdin.write(bytes(8 << 20))
    process.kill()
    wait_until(lambda: agent.fd_count() <= idle + 2)
    assert (tree / "a.txt").read_text() == "alpha\n"


def test_a_refused_push_does_not_wait_for_its_source(make_cli, agent, tree):
    process = make_cli(agent.address, "wrong").start("push", "-", tree / "new", stdin=PIPE)
    assert process.wait() == 1
    assert b"ENVD_ACCESS_TOKEN" in process.stderr.read()


def test_watch(cli, tree):
    plain, structured = cli.start("watch", "-r", tree), cli.start("watch", "--json", tree)
    for watcher in (plain, structured):
        assert watcher.stderr.readline().startswith(b"Watching")
    (tree / "sub/run.sh").unlink()
    (tree / "new\n").mkdir()
    assert [plain.stdout.readline() for _ in range(2)] == [
        b"remove  sub/run.sh\n",
        b"create  new\\n\n",
    ]
    event = json.loads(structured.stdout.readline())
    assert (event["event"], event["name"], event["entry"]["type"]) == (
        "create",
        "new\n",
        "directory",
    )
    assert "directory" in cli.fails("watch", tree / "a.txt")


def archive(*entries):
    """Entries are (name, content), or (name, tar type, target)."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as tar:
        for name, *rest in entries:
            info = tarfile.TarInfo(str(name))
            info.mode = 0o4755
            if len(rest) == 1:
                info.size = len(rest[0])
                tar.addfile(info, io.BytesIO(rest[0]))
            else:
                info.type, info.linkname = rest[0], str(rest[1])
                tar.addfile(info)
    return out.getvalue()


@pytest.fixture
def guest_sending(start_mock_guest, make_cli):
    """A client of a mock guest that answers /archive with these bytes, then closes."""

    def start(response, is_directory=True):
        def handle(peer, request):
            peer.read_body(request)
            if request.target.endswith("/Stat"):
                entry = b"\x0a\x07../name\x10" + (b"\x02" if is_directory else b"\x01")
                return peer.send(answer(b"\x0a" + bytes([len(entry)]) + entry))
            peer.send(response)
            return True

        return make_cli(start_mock_guest(handle).address)

    return start


def test_pull_lets_nothing_land_outside(guest_sending, tmp_path):
    (tmp_path / "victim").write_text("safe")
    for number, entries in enumerate(
        [
            [("../out", b"x")],
            [(tmp_path / "out", b"x")],
            [("up", tarfile.SYMTYPE, tmp_path), ("up/out", b"x")],
            [("hard", tarfile.LNKTYPE, "../victim"), ("hard", b"x")],
        ]
    ):
        cli = guest_sending(answer(archive(*entries)))
        assert "archive entry" in cli.fails("pull", "/dir", tmp_path / f"into{number}")
    replaced = archive(("link", tarfile.SYMTYPE, tmp_path / "victim"), ("link", b"x"))
    guest_sending(answer(replaced))("pull", "/dir", tmp_path / "into")
    assert (tmp_path / "into/link").lstat().st_mode == stat.S_IFREG | 0o755
    assert (tmp_path / "victim").read_text() == "safe"
    assert not (tmp_path / "out").exists()


def test_a_pulled_file_is_one_file_with_the_name_that_was_asked_for(guest_sending, tmp_path):
    guest_sending(answer(archive((".profile", b"x"))), False)("pull", "/report", tmp_path)
    for entries in ([("report", b"x"), (".profile", b"x")], [("report", tarfile.SYMTYPE, "/")]):
        guest_sending(answer(archive(*entries)), False).fails("pull", "/report", tmp_path)
    assert os.listdir(tmp_path) == ["report"]
    assert not (tmp_path / "report").is_symlink()


def test_a_directory_in_place_of_a_file_does_not_spill_over_ours(guest_sending, tree):
    cli = guest_sending(answer(archive(("a.txt", b"theirs"))))
    assert "write '/report/'" in cli.fails("pull", "/report", ".", cwd=tree)
    cli.fails("pull", "/report", tree, env={"HOME": tree})
    assert (tree / "a.txt").read_text() == "alpha\n"
    cli("pull", "/report", ".", cwd=tree / "sub/empty")
    cli("pull", "/report/", ".", cwd=tree)
    assert (tree / "a.txt").read_text() == (tree / "sub/empty/a.txt").read_text() == "theirs"


def test_a_cut_pull_fails_and_keeps_the_old_content(guest_sending, tree):
    before = sorted(os.listdir(tree))
    cli = guest_sending(CHUNKED + chunk(archive(("a.txt", bytes(100000)))[:50000]))
    assert "cut short" in cli.fails("pull", "/dir", tree)
    assert "cut short" in cli.fails("cat", "/file")
    assert ((tree / "a.txt").read_text(), sorted(os.listdir(tree))) == ("alpha\n", before)
