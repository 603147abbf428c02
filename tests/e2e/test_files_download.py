"""GET /files, signed URLs, and transfers of real size."""

import base64
import contextlib
import email
import email.utils
import gzip
import hashlib
import http.client
import itertools
import os
import random
import time
import zlib
from pathlib import Path

import pytest

from support.agent import SANITIZED
from support.connect import read_response, wait_until
from support.files import OCTETS, ODD_NAMES, open_files

MODIFIED = 1_700_000_000
DATE = email.utils.formatdate(MODIFIED, usegmt=True)
EARLIER = email.utils.formatdate(MODIFIED - 1, usegmt=True)


@pytest.fixture(params=[100, 1 << 20], ids=["from memory", "by sendfile"])
def file(request, tmp_path):
    path = tmp_path / "data.png"
    path.write_bytes(random.Random(2).randbytes(request.param))
    os.utime(path, (MODIFIED, MODIFIED))
    return path


def test_a_download_describes_itself(client, file):
    answer = client.download(file, {"Accept-Encoding": "gzip, deflate"})
    assert answer.body == file.read_bytes()
    assert "Accept-Encoding" in ", ".join(answer.headers.get_all("Vary"))
    assert (
        dict(answer.headers).items()
        >= {
            "Content-Type": "image/png",
            "Content-Length": str(len(answer.body)),
            "Content-Disposition": "inline; filename=data.png",
            "Last-Modified": DATE,
            "Accept-Ranges": "bytes",
        }.items()
    )


def test_ranges(client, file):
    data = file.read_bytes()
    size = len(data)
    for header, first, last in [("5-9", 5, 9), ("90-", 90, size - 1), ("-3", size - 3, size - 1)]:
        answer = client.download(file, {"Range": f"bytes={header}"})
        assert (answer.status, answer.body) == (206, data[first : last + 1])
        assert answer.headers["Content-Range"] == f"bytes {first}-{last}/{size}"
    beyond = client.download(file, {"Range": f"bytes={size}-"})
    assert (beyond.status, beyond.headers["Content-Range"]) == (416, f"bytes */{size}")

    several = client.download(file, {"Range": "bytes=0-1,-2"})
    head = f"Content-Type: {several.headers['Content-Type']}\r\n\r\n".encode()
    parts = email.message_from_bytes(head + several.body).get_payload()
    assert [part.get_payload(decode=True) for part in parts] == [data[:2], data[-2:]]


def test_conditions(client, file):
    for headers, status in [
        ({"If-Modified-Since": DATE}, 304),
        ({"If-Modified-Since": EARLIER}, 200),
        ({"If-None-Match": "*"}, 304),
        ({"If-Unmodified-Since": EARLIER}, 412),
        ({"Range": "bytes=1-", "If-Range": DATE}, 206),
        ({"Range": "bytes=1-", "If-Range": EARLIER}, 200),
    ]:
        assert client.download(file, headers).status == status, headers


def test_gzip_is_for_clients_that_prefer_it(client, file):
    only_gzip = {"Accept-Encoding": "gzip, identity;q=0"}
    answer = client.download(file, only_gzip)
    assert answer.headers["Content-Encoding"] == "gzip"
    assert gzip.decompress(answer.body) == file.read_bytes()
    assert client.download(file, only_gzip | {"Range": "bytes=1-"}).status == 406
    assert client.download(file, {"Accept-Encoding": "br, *;q=0"}).status == 406


def test_errors_say_what_is_wrong(client, tmp_path):
    missing = {"code": 404, "message": f"path '{tmp_path}/no/file' does not exist"}
    assert client.download(tmp_path / "no/file").json() == missing
    assert client.download(tmp_path).json() == {
        "code": 400,
        "message": f"path '{tmp_path}' is a directory",
    }
    assert client.download(tmp_path, username="no-such-user").status == 401


def test_odd_names_come_back_in_content_disposition(client, tmp_path):
    for name in ODD_NAMES:
        (tmp_path / name).write_text(name)
        answer = client.download(tmp_path / name)
        assert (answer.text, answer.headers.get_filename()) == (name, name)


def test_files_whose_size_is_wrong_come_whole(client):
    def fields(text):
        return [line.partition(":")[0] for line in text.splitlines()]

    assert fields(client.download("/proc/cpuinfo").text) == fields(
        Path("/proc/cpuinfo").read_text()
    )
    online = Path("/sys/devices/system/cpu/online")
    assert client.download(online).body == online.read_bytes()


def test_a_long_file_of_proc_comes_whole(client):
    envs = {f"V{number}": "x" * 50_000 for number in range(4)}
    with client.start("echo ready; read line", envs=envs, stdin=True) as command:
        path = Path(f"/proc/{command.read_until(lambda output: output.stdout).pid}/environ")
        assert client.download(path).body == path.read_bytes()


def test_a_fifo_is_read_until_its_writer_leaves(client, tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    with client.open("GET", "/files", query={"path": fifo}) as download:
        with fifo.open("wb", buffering=0) as writer:
            writer.write(b"one")
            assert download.response.read(3) == b"one"
            writer.write(b"two")
        assert download.rest().body == b"two"


def test_a_silent_fifo_holds_nothing_once_its_clients_leave(agent, tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    agent.client.upload(tmp_path / "other", b"")  # Starts the threads that stay.
    threads = agent.status("Threads")
    downloads = [agent.client.open("GET", "/files", query={"path": fifo}) for _ in range(20)]
    assert len(open_files(agent, fifo)) == 20
    assert agent.client.upload(tmp_path / "other", b"x").status == 200
    for download in downloads:
        download.close()
    wait_until(lambda: not open_files(agent, fifo) and agent.status("Threads") <= threads)


def test_many_waiting_transfers_starve_no_other_call(client, tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    with contextlib.ExitStack() as waiting:
        for _ in range(520):
            waiting.enter_context(client.open("GET", "/files", query={"path": fifo}))
        assert client.upload(tmp_path / "other", b"x").status == 200


def test_a_file_that_shrinks_cuts_its_download(client, tmp_path):
    (path := tmp_path / "f").touch()
    os.truncate(path, 1 << 30)
    with client.open("GET", "/files", query={"path": path}) as download:
        os.truncate(path, 0)
        with pytest.raises(http.client.IncompleteRead):
            download.rest()


def test_a_gibibyte_goes_each_way_in_flat_memory_and_resumes(agent, tmp_path):
    client, path, size = agent.client, tmp_path / "big", 1 << 30
    block, sent, received = random.Random(3).randbytes((1 << 20) - 8), 0, 0
    before = agent.peak_rss()
    with client.dial() as sock:
        sock.sendall(
            client.head("POST", "/files", OCTETS | {"Content-Length": size}, {"path": path})
        )
        for number in range(1024):
            piece = number.to_bytes(8) + block
            sock.sendall(piece)
            sent = zlib.crc32(piece, sent)
        assert read_response(sock).status == 200

    with client.open("GET", "/files", query={"path": path}) as cut:
        received = zlib.crc32(cut.response.read(12_345_678))
        resume = {"Range": "bytes=12345678-", "If-Range": cut.headers["Last-Modified"]}
    with client.open("GET", "/files", query={"path": path}, headers=resume) as rest:
        while piece := rest.response.read(1 << 20):
            received = zlib.crc32(piece, received)
    path.unlink()
    assert received == sent
    assert SANITIZED or agent.peak_rss() - before < 8 << 20


def sign(token, path, operation, username="", expiration=None):
    fields = [path, operation, username, token] + ([] if expiration is None else [expiration])
    digest = hashlib.sha256(":".join(map(str, fields)).encode()).digest()
    signature = "v1_" + base64.b64encode(digest).decode().rstrip("=")
    return {"signature": signature, "signature_expiration": expiration}


def test_a_signature_stands_for_the_token(agent, tmp_path):
    unauthenticated, path, user = (
        agent.client.with_token(None),
        tmp_path / "a b+雪",
        tmp_path.owner(),
    )
    soon = int(time.time()) + 600
    assert unauthenticated.upload(path, b"x", **sign(agent.token, path, "write")).status == 200
    query = sign(agent.token, path, "read", user, soon)
    assert unauthenticated.download(path, username=user, **query).body == b"x"
    assert agent.client.with_token("").download(path, username=user, **query).body == b"x"
    assert query["signature"] not in agent.log()


def test_a_signature_with_an_unescaped_plus_still_holds(agent, tmp_path):
    (path := tmp_path / "f").touch()
    queries = (sign(agent.token, path, "read", "", 4_000_000_000 + n) for n in itertools.count())
    query = next(query for query in queries if "+" in query["signature"])
    target = "/files?path={}&signature={signature}&signature_expiration={signature_expiration}"
    assert agent.client.with_token(None).get(target.format(path, **query)).status == 200


def test_a_signature_allows_only_what_was_signed(agent, tmp_path):
    unauthenticated, path = agent.client.with_token(None), tmp_path / "f"
    path.write_text("old")
    good = sign(agent.token, path, "read", expiration=4_000_000_000)
    for answer, message in [
        (unauthenticated.download(path), "missing signature query parameter"),
        (unauthenticated.download(tmp_path / "other", **good), "invalid signature"),
        (unauthenticated.download(path, username="root", **good), "invalid signature"),
        (unauthenticated.download(path, signature=good["signature"]), "invalid signature"),
        (unauthenticated.upload(path, b"new", **good), "invalid signature"),
        (
            unauthenticated.download(path, **sign(agent.token, path, "read", "", 1)),
            "signature is already expired",
        ),
        (
            unauthenticated.with_token("wrong").download(path, **good),
            "access token present in header but does not match",
        ),
    ]:
        assert answer.json() == {"code": 401, "message": message}
    assert unauthenticated.download(path, signature="x", signature_expiration="soon").status == 400
    assert unauthenticated.get("/archive", query={"path": path, **good}).status == 401
    assert path.read_text() == "old"
