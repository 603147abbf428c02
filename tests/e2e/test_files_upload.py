"""POST /files and /files/compose."""

import gzip
import os
import random
import shutil
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from support.connect import read_line, read_response, wait_until
from support.files import FORM, OCTETS, ODD_NAMES, compose, file_part, form, names_in, open_files

GZIP = {"Content-Encoding": "gzip"}
LARGE = random.Random(1).randbytes(3 << 20)


def pieces(data, size=70_001):
    return (data[at : at + size] for at in range(0, len(data), size))


@pytest.mark.parametrize("size", [0, 1, 128 << 10, len(LARGE)])
def test_every_form_of_upload_gives_the_same_file(client, tmp_path, size):
    data = LARGE[:size]
    as_form = form(file_part("ignored", data))
    two_members = gzip.compress(data[: size // 2], 1) + gzip.compress(data[size // 2 :], 1)
    bodies = [
        (data, OCTETS),
        (pieces(data), {"Content-Type": "Application/Octet-Stream; charset=UTF-8"}),
        (two_members, OCTETS | GZIP),
        (as_form, FORM),
        (pieces(gzip.compress(as_form, 1)), FORM | GZIP),
    ]
    for number, (body, headers) in enumerate(bodies):
        path = tmp_path / f"{number}/file"
        answer = client.upload(path, body, headers)
        assert answer.json() == [{"name": "file", "path": str(path), "type": "file"}]
        assert path.read_bytes() == data
        assert stat.S_IMODE(path.stat().st_mode) == 0o644


def test_a_form_carries_many_files_with_their_directories(client, tmp_path):
    paths = [tmp_path / f"d{number % 7}/f{number}" for number in range(300)]
    parts = [file_part(path, path.name.encode()) for path in paths]
    answer = client.post("/files", form(('name="note"', b"skipped"), *parts), headers=FORM)
    assert [entry["path"] for entry in answer.json()] == [str(path) for path in paths]
    assert all(path.read_text() == path.name for path in paths)


def test_a_form_whose_parts_all_have_other_names_is_refused(client, tmp_path):
    misnamed = form(('name="upload"; filename="a"', b"lost"))
    answer = client.post("/files", misnamed, headers=FORM, query={"path": tmp_path / "a"})
    assert (answer.status, "named 'file'" in answer.text) == (400, True)
    assert client.post("/files", form(), headers=FORM).json() == []


@pytest.mark.parametrize("name", ODD_NAMES)
def test_odd_names_arrive_unchanged(agent, tmp_path, name):
    agent.client.upload(tmp_path / "query" / name, b"1")
    encoded = f"name=file; filename*=UTF-8''{quote(str(tmp_path / 'star' / name), safe='')}"
    agent.client.post("/files", form((encoded, b"1")), headers=FORM)
    quoted = str(tmp_path / "curl" / name).replace("\\", "\\\\").replace('"', '\\"')
    command = ["curl", "-fsS", "-H", f"X-Access-Token: {agent.token}", f"{agent.url}/files"]
    subprocess.run([*command, "-F", f'file=1;filename="{quoted}"'], check=True, capture_output=True)
    assert [names_in(tmp_path / way) for way in ("query", "star", "curl")] == [[name]] * 3


@pytest.mark.parametrize(
    ("body", "headers", "query", "cause"),
    [
        (b"new", {"Content-Type": "text/plain"}, {}, "Content-Type"),
        (b"new", {"Content-Encoding": "br"}, {}, "Content-Encoding"),
        (b"not gzip", GZIP, {}, "gzip"),
        (gzip.compress(LARGE, 1)[:-4], GZIP, {}, "gzip"),
        (gzip.compress(form(file_part("f", b"new")))[:-8] + bytes(8), FORM | GZIP, {}, "gzip"),
        (form(file_part("f", LARGE))[:-9], FORM, {}, "boundary"),
        (form(file_part("f", b"1"), file_part("g", b"2")), FORM, {}, "more than one"),
        (b"new", {"Content-Type": "multipart/form-data"}, {}, "boundary"),
        (b"new", {}, {"mode": "rwx"}, "mode"),
        (b"new", {}, {"mode": "4755"}, "mode"),
        (b"new", {"X-Metadata-Key": "é"}, {}, "metadata"),
        (b"new", {"X-Metadata-Key": "v" * 5000}, {}, "metadata"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_upload_is_named_and_changes_nothing(client, tmp_path, body, headers, query, cause):
    (tmp_path / "f").write_text("old")
    for path in ("f", "new/dir/f"):
        error = client.upload(tmp_path / path, body, headers, **query).error()
        assert error.code == 400
        assert cause in error.message
    assert (names_in(tmp_path), (tmp_path / "f").read_text()) == (["f"], "old")


def test_an_upload_needs_a_file_to_write(client, tmp_path):
    assert client.post("/files", b"x", headers=OCTETS).status == 400
    assert client.post("/files", form(('name="file"', b"x")), headers=FORM).status == 400
    assert "is a directory" in client.upload(tmp_path, LARGE).error().message
    assert client.upload(f"{tmp_path}/new/", b"x").status == 400


def test_expect_100_continue(client, tmp_path):
    headers = OCTETS | {"Content-Length": len(LARGE), "Expect": "100-continue"}
    with client.dial() as sock:
        sock.sendall(client.head("POST", "/files", headers, {"path": tmp_path / "f"}))
        assert read_line(sock) + read_line(sock) == b"HTTP/1.1 100 Continue\r\n\r\n"
        sock.sendall(LARGE)
        assert read_response(sock).status == 200
        sock.sendall(client.head("GET", "/files", query={"path": tmp_path / "f"}))
        assert read_response(sock).body == LARGE


def test_mode_and_if_none_match(client, tmp_path):
    path = tmp_path / "script"
    assert client.upload(path, b"1", {"If-None-Match": "*"}, mode="0750").status == 200
    assert client.upload(path, b"2", {"If-None-Match": "*"}).status == 412
    assert path.read_text() == "1"
    client.upload(path, b"3")
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("3", 0o750)


def test_each_upload_replaces_the_metadata_and_keeps_other_attributes(client, tmp_path):
    path = tmp_path / "f"
    answer = client.upload(path, b"", {"X-Metadata-Colour": "red", "x-metadata-colour": "blue"})
    assert answer.json()[0]["metadata"] == {"colour": "red"}
    os.setxattr(path, "user.mine", b"kept")
    client.upload(path, b"", {"X-Metadata-Size": "9"})
    assert client.call("Stat", {"path": str(path)})["entry"]["metadata"] == {"size": "9"}
    client.upload(path, b"")
    assert os.listxattr(path) == ["user.mine"]


def test_uploads_side_by_side_share_their_new_parents(client, tmp_path):
    with ThreadPoolExecutor(16) as pool:
        paths = [tmp_path / f"{n // 16}/a/b/c/{n % 8}" for n in range(96)]
        assert set(pool.map(lambda path: client.upload(path, b"x").status, paths)) == {200}
    assert names_in(tmp_path / "5/a/b/c") == list("01234567")


def test_a_running_program_can_be_replaced(client, tmp_path):
    program = shutil.copy(shutil.which("cat"), tmp_path / "cat")
    with subprocess.Popen([program], stdin=subprocess.PIPE):
        assert client.upload(program, b"#!/bin/sh\necho new\n").status == 200
    assert subprocess.check_output([program]) == b"new\n"


def test_a_fifo_is_written_to_once_it_has_a_reader(client, tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    with ThreadPoolExecutor(1) as pool:
        uploading = pool.submit(client.upload, fifo, LARGE)
        assert fifo.read_bytes() == LARGE
        assert uploading.result().status == 200
    assert fifo.is_fifo()


def test_an_upload_to_an_unread_fifo_ends_with_its_client(agent, tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    with agent.client.dial() as sock:
        head = agent.client.head("POST", "/files", OCTETS | {"Content-Length": 1}, {"path": fifo})
        sock.sendall(head + b"x")
        wait_until(lambda: open_files(agent, tmp_path))
    wait_until(lambda: not open_files(agent, tmp_path))


def test_compose_joins_in_order_and_removes_the_parts(client, tmp_path):
    parts = {tmp_path / "b": LARGE, tmp_path / "empty": b"", tmp_path / "a": b"end"}
    for path, content in parts.items():
        path.write_bytes(content)
    whole = tmp_path / "new/whole"
    assert compose(client, parts, whole).json() == {
        "name": "whole",
        "path": str(whole),
        "type": "file",
    }
    assert (whole.read_bytes(), names_in(tmp_path)) == (LARGE + b"end", ["new"])


def test_a_refused_compose_loses_nothing(client, tmp_path):
    part, whole = tmp_path / "part", tmp_path / "whole"
    part.write_text("part")
    whole.write_text("old")
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "alias").symlink_to("whole")
    assert compose(client, [part, tmp_path / "missing"], whole).status == 404
    for bad in (whole, tmp_path / "alias", tmp_path, tmp_path / "fifo", ""):
        assert compose(client, [part, bad], whole).status == 400
    assert compose(client, [], whole).status == compose(client, [part], "").status == 400
    assert compose(client, [part], whole, username="no-such-user").status == 401
    assert client.post("/files/compose", b"{").status == 400
    assert (part.read_text(), whole.read_text()) == ("part", "old")
