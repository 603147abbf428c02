"""ReadLines and Edit."""

import os
import random
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.connect import RpcError
from support.files import BOB, STAFF, code_of, names_in
from support.namespaces import needs_root

BOM = b"\xef\xbb\xbf"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "file"


def read(client, path, **fields):
    return client.call("ReadLines", {"path": str(path), **fields})


def edit(client, path, old, new, **fields):
    return client.call("Edit", {"path": str(path), "oldString": old, "newString": new, **fields})


def refusal(call, *arguments, **fields):
    with pytest.raises(RpcError) as raised:
        call(*arguments, **fields)
    return f"{raised.value.code}: {raised.value.message}"


@pytest.mark.parametrize("content", [b"a\nb\nc\n", b"a\nb\nc", BOM + b"a\r\nb\r\nc\r\n"])
def test_lines_are_read_by_number(client, file, content):
    file.write_bytes(content)
    assert read(client, file, limit=2) == {
        **{"path": str(file), "text": "a\nb\n", "startLine": "1"},
        **{"totalLines": "3", "nextLine": "3"},
    }
    last = read(client, file, startLine=3)
    assert (last["text"].strip(), "nextLine" in last) == ("c", False)
    assert "text" not in read(client, file, startLine=4)


def test_pages_of_any_size_add_up_to_the_file(client, file):
    rng = random.Random(1)
    text = "".join("é" * rng.randrange(400) + "\n" for _ in range(3000))
    file.write_bytes(text.replace("\n", "\r\n").encode())
    pages, start = [], 1
    while start:
        page = read(client, file, startLine=start, maxBytes=rng.randrange(1000, 200_000))
        pages.append(page["text"])
        start = page.get("nextLine")
    assert ("".join(pages), page["totalLines"]) == (text, "3000")


def test_a_line_too_long_is_cut_and_says_where(client, file):
    file.write_bytes(BOM + b"short\n" + "é".encode() * 1_000_000 + b"\nlast\xff")
    assert read(client, file, maxBytes=101)["text"] == "short\n"
    long = read(client, file, startLine=2, maxBytes=101)
    assert (long["text"], long["cutOffset"], long["nextLine"]) == ("é" * 50, "109", "3")
    assert read(client, file, startLine=3)["text"] == "last\ufffd"


def test_what_is_not_text_is_named(client, tmp_path):
    (tmp_path / "binary").write_bytes(b"a\0")
    (tmp_path / "wide").write_text("a", "utf-16")
    os.mkfifo(tmp_path / "fifo")
    causes = {"binary": "NUL", "wide": "UTF-16", "fifo": "regular", ".": "directory", "no": "not_f"}
    for name, cause in causes.items():
        assert cause in refusal(read, client, tmp_path / name)
        assert cause in refusal(edit, client, tmp_path / name, "a", "b")
    assert read(client, "/proc/self/status")["text"].startswith("Name:")


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\nb\nc", "b\n", "", b"a\nc"),
        (BOM + b"a\r\nb\r\n", "a\nb", "x\ny\nz", BOM + b"x\r\ny\r\nz\r\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\r\nb\nc\r\n", "b", "x\ny", b"a\r\nx\ny\nc\r\n"),
        (b"a\r\nb\r\n", "\nb\n", "", b"a"),
        (b"a\r\nb\r\n", "a\r\n", "x\n", b"x\nb\r\n"),
        (b"a\r\n", "a", "x\r\ny", b"x\r\ny\r\n"),
        (b"\xe9 a \xff\r", "a", "é", b"\xe9 \xc3\xa9 \xff\r"),
    ],
)
def test_an_edit_keeps_the_file_as_it_was_saved(client, file, before, old, new, after):
    file.write_bytes(before)
    file.chmod(0o751)
    os.setxattr(file, "user.e2b.label", b"kept")
    assert edit(client, file, old, new)["occurrences"] == "1"
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (after, 0o751)
    assert (os.getxattr(file, "user.e2b.label"), names_in(file.parent)) == (b"kept", ["file"])


def test_edits_match_a_model(client, file):
    rng = random.Random(2)
    for _ in range(300):
        text, old, new = ("".join(rng.choices("ab\n", k=rng.randint(1, n))) for n in (30, 3, 4))
        ending = rng.choice(["\n", "\r\n"])
        file.write_bytes(f"{text}\n".replace("\n", ending).encode())
        every = rng.random() < 0.5
        fields = {"oldString": old, "newString": new, "replaceAll": every}
        matches = len(re.findall(f"(?={old})", f"{text}\n"))
        applies = old != new and (matches == 1 or (every and matches > 0))
        assert (code_of(client, "Edit", path=file, **fields) == "ok") == applies
        expected = f"{text}\n".replace(old, new) if applies else f"{text}\n"
        assert file.read_bytes() == expected.replace("\n", ending).encode()


@pytest.mark.parametrize(
    ("old", "said"),
    [
        ("nothing", "failed_precondition: '.*' is unchanged: old_string matches nowhere$"),
        ("\tone\n", "nowhere; its first line is at line 1"),
        ("caf\ufffd", "not UTF-8"),
        ("two", "matches 2 times, at lines 2, 3; .* replace_all"),
        ("x", "more than 10 times"),
        ("", "invalid_argument.*empty"),
        ("new", "the same"),
    ],
)
def test_an_edit_that_is_not_clear_changes_nothing_and_says_why(client, file, old, said):
    file.write_bytes(b"  one\ntwo\ntwo caf\xe9\n" + b"x" * 20)
    before = file.stat()
    assert re.search(said, refusal(edit, client, file, old, "new"))
    assert (file.stat().st_ino, file.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


def test_edits_at_once_all_take_effect_and_a_reader_sees_whole_files(client, file):
    file.write_text("".join(f"<{n}>" for n in range(40)) + "." * 1_000_000)
    with ThreadPoolExecutor(8) as pool:
        edits = [pool.submit(edit, client, file, f"<{n}>", f"[{n}]") for n in range(40)]
        sizes = {len(file.read_bytes()) for _ in range(200)}
    assert [each.result()["occurrences"] for each in edits] == ["1"] * 40
    assert (sizes, "<" in file.read_text()) == ({file.stat().st_size}, False)


def test_an_edit_never_undoes_an_upload(client, file):
    with ThreadPoolExecutor(2) as pool:
        for _ in range(200):
            file.write_text("v0;")
            edited = pool.submit(edit, client, file, "v0", "v1")
            assert client.upload(file, b"v0;new").status == 200
            edited.result()
            assert file.read_text().endswith("new")


def test_an_edit_too_large_for_the_budget_is_refused(start_agent, file):
    client = start_agent("--max-held-memory", "8M").client
    file.write_text("a" * 100_000)
    assert "--max-held-memory" in refusal(edit, client, file, "a", "b" * 1000, replaceAll=True)
    file.write_text("a\n" * 10_000_000)
    assert "--max-held-memory" in refusal(edit, client, file, "a", "b", replaceAll=True)
    assert read(client, file, limit=1)["totalLines"] == "10000000"


@needs_root
def test_an_edit_keeps_the_owner_and_goes_through_a_link(machine):
    target = machine.home / "bobs"
    target.write_text("old")
    os.chown(target, BOB, STAFF)
    (machine.home / "link").symlink_to("bobs")
    assert edit(machine.alice, "bobs", "old", "mid")["path"] == str(target)
    edit(machine.alice, "link", "mid", "new")
    assert (target.read_text(), target.stat().st_uid, target.stat().st_gid) == ("new", BOB, STAFF)
    assert (machine.home / "link").is_symlink()
