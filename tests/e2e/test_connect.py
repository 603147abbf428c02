"""The Connect protocol: content types, frames, errors, and the headers that steer a call."""

import gzip
import json
import struct

import pytest

from support.connect import RpcError, b64, chunk, frame, rpc_path, start_request
from support.connect import Stream as OpenStream
from support.schema import message_class

STAT_ROOT = b'{"path":"/"}'
FRAMED_JSON = {"Content-Type": "application/connect+json"}


def post(client, method, body, content_type="application/json", headers=None):
    headers = {"Content-Type": content_type, **(headers or {})}
    return client.post(rpc_path(method), body, headers=headers)


def start_raw(client, body, headers=None):
    return client.open("POST", rpc_path("Start"), body, headers=FRAMED_JSON | (headers or {}))


def failure(stream):
    with pytest.raises(RpcError) as caught:
        stream.wait()
    return caught.value


@pytest.mark.parametrize(
    "content_type",
    ["application/json", "application/json; charset=utf-8", 'Application/JSON;Charset="UTF-8"'],
)
def test_json_content_types(client, content_type):
    response = post(client, "Stat", STAT_ROOT, content_type)
    assert response.json()["entry"]["type"] == "FILE_TYPE_DIRECTORY"
    assert response.headers["Content-Type"].lower().startswith("application/json")

    streamed = content_type.replace("/", "/connect+")
    stream = client.start("printf x", {"Content-Type": streamed})
    assert stream.headers["Content-Type"].lower().startswith("application/connect+json")
    assert stream.wait().stdout == b"x"


@pytest.mark.parametrize(
    ("method", "content_type", "accepted"),
    [
        ("Stat", None, "application/proto"),
        ("Stat", "application/x-www-form-urlencoded", "application/json"),
        ("Stat", "application/connect+json", "application/json"),
        ("Start", "application/json", "application/connect+json"),
        ("Start", "application/grpc", "application/connect+proto"),
    ],
)
def test_a_wrong_content_type_is_415(client, method, content_type, accepted):
    response = post(client, method, b"{}", content_type)
    assert response.status == 415
    assert accepted in response.headers["Accept-Post"]


def test_binary_calls_have_json_errors(client):
    request = message_class("filesystem.StatRequest")
    response = post(client, "Stat", request(path="/").SerializeToString(), "application/proto")
    assert response.headers["Content-Type"] == "application/proto"
    assert message_class("filesystem.StatResponse").FromString(response.body).entry.path == "/"

    response = post(client, "Stat", request(path="/no").SerializeToString(), "application/proto")
    assert (response.status, response.json()["code"]) == (404, "not_found")
    assert response.headers["Content-Type"].startswith("application/json")


def test_empty_messages(client):
    assert post(client, "List", b"{}").body == b"{}"
    response = post(client, "List", b"", "application/proto")
    assert (response.status, response.body) == (200, b"")


def test_a_binary_stream_closes_with_a_json_frame(client):
    request = message_class("process.StartRequest")(process={"cmd": "false"})
    binary = {"Content-Type": "application/connect+proto"}
    with client.stream("Start", request.SerializeToString(), binary) as stream:
        start, end, closing = (stream.read_frame() for _ in range(3))
        assert stream.rest().body == b""
    decode = message_class("process.StartResponse").FromString
    assert decode(start[1]).event.start.pid > 0
    assert decode(end[1]).event.end.exit_code == 1
    assert (start[0], end[0], closing) == (0, 0, (2, b"{}"))


def test_a_failed_stream_is_200_with_the_error_in_its_only_frame(client):
    with client.stream("Connect", {"process": {"tag": "nobody"}}) as stream:
        flags, payload = stream.read_frame()
        assert (stream.status, flags, stream.rest().body) == (200, 2, b"")
    error = {"code": "not_found", "message": "process with tag nobody not found"}
    assert json.loads(payload) == {"error": error}


@pytest.mark.parametrize(
    ("method", "message", "status", "code"),
    [
        ("ListDir", {"path": "/etc/passwd"}, 400, "invalid_argument"),
        ("Stat", {"path": "/no/such/file"}, 404, "not_found"),
        ("MakeDir", {"path": "/etc"}, 409, "already_exists"),
        ("CloseStdin", {"process": {}}, 501, "unimplemented"),
    ],
)
def test_codes_and_their_statuses(client, method, message, status, code):
    response = client.post(rpc_path(method), json=message)
    assert (response.status, response.json()["code"]) == (status, code)
    assert list(response.json()) == ["code", "message"]


def test_json_as_people_write_it(client, tmp_path):
    (tmp_path / "a/b").mkdir(parents=True)
    message = {"path": str(tmp_path), "depth": "2", "comment": {"any": [None]}}
    body = "\ufeff" + json.dumps(message, indent=2).replace("\n", "\r\n") + "\r\n"
    assert [entry["name"] for entry in post(client, "ListDir", body).json()["entries"]] == [
        "a",
        "b",
    ]

    watcher = client.call("CreateWatcher", {"path": str(tmp_path), "recursive": None})
    assert client.call("RemoveWatcher", {"watcher_id": watcher["watcherId"]}) == {}

    head = client.start("head -c 2", stdin=True)
    client.call("SendInput", {"process": {"pid": str(head.pid)}, "input": {"stdin": "-_8"}})
    assert head.wait().stdout == b"\xfb\xff"


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"{",
        b"[]",
        b"null",
        b'{"path":"/"} x',
        b'{"path":7}',
        b'{"path":"\xff"}',
        b"[" * 100_000,
    ],
    ids=lambda body: repr(body[:16]),
)
def test_malformed_json_is_invalid_argument(client, body):
    error = post(client, "Stat", body).error()
    assert (error.status, error.code) == (400, "invalid_argument")
    assert error.message and len(error.message) < 500


@pytest.mark.parametrize(
    "body", [b"\x0a\x05ab", b"\x0a", b"\x00\x00", b"\x0f", b"\xff" * 11, b"\x0a\x01\xff"]
)
def test_malformed_protobuf_is_invalid_argument(client, body):
    assert post(client, "Stat", body, "application/proto").error().code == "invalid_argument"


def test_a_command_with_a_null_argument_does_not_run(client, tmp_path):
    args = ["--", None, str(tmp_path / "ran")]
    with pytest.raises(RpcError, match="each of 'args' must be a string") as refusal:
        client.stream("Start", {"process": {"cmd": "touch", "args": args}}).wait()
    assert refusal.value.code == "invalid_argument"
    assert not (tmp_path / "ran").exists()


def test_a_selector_takes_a_pid_or_a_tag(client):
    cat = client.start("cat", stdin=True, tag="cat")
    error = client.post(rpc_path("CloseStdin"), json={"process": {"pid": cat.pid, "tag": "cat"}})
    assert error.error().code == "invalid_argument"
    assert "only one of 'pid' and 'tag'" in error.text


def test_a_nul_does_not_shorten_a_path_or_an_argument(client):
    assert client.post(rpc_path("Stat"), json={"path": "/etc\0/x"}).status == 400
    assert client.download("/etc/passwd\0.txt").status == 400
    assert failure(client.start(["echo", "a\0b"])).code == "invalid_argument"


BAD_FRAMES = {
    "nothing": lambda whole: b"",
    "half a header": lambda whole: whole[:3],
    "half a payload": lambda whole: whole[:-1],
    "not JSON": lambda whole: frame(b"start!"),
    "closing frame": lambda whole: b"\x02" + whole[1:],
    "compressed with no encoding": lambda whole: b"\x01" + whole[1:],
    "4 GiB": lambda whole: struct.pack(">BI", 0, 2**32 - 1) + whole[5:],
}


@pytest.mark.parametrize("spoil", BAD_FRAMES.values(), ids=BAD_FRAMES)
def test_a_bad_frame_starts_nothing(agent, spoil):
    stream = start_raw(agent.client, spoil(frame(start_request("sleep 300"))))
    assert failure(stream).code == "invalid_argument"
    assert agent.children() == []


def test_a_frame_may_span_chunks(client):
    whole = frame(start_request("printf x"))
    assert start_raw(client, (bytes([byte]) for byte in whole)).wait().stdout == b"x"


def test_compressed_requests(client):
    members = gzip.compress(STAT_ROOT[:5]) + gzip.compress(STAT_ROOT[5:])
    assert post(client, "Stat", members, headers={"Content-Encoding": "GZip"}).status == 200
    assert post(client, "Stat", STAT_ROOT, headers={"Content-Encoding": "identity"}).status == 200

    request = json.dumps(start_request("printf x")).encode()
    for body in (frame(gzip.compress(request), flags=1), frame(request)):
        assert start_raw(client, body, {"Connect-Content-Encoding": "gzip"}).wait().stdout == b"x"


def test_bad_compression(client):
    for body in (STAT_ROOT, gzip.compress(STAT_ROOT)[:-4]):
        response = post(client, "Stat", body, headers={"Content-Encoding": "gzip"})
        assert response.error().code == "invalid_argument"
    response = post(client, "Stat", STAT_ROOT, headers={"Content-Encoding": "br"})
    assert response.error().code == "unimplemented"
    assert failure(client.start("true", {"Connect-Content-Encoding": "br"})).code == "unimplemented"


def test_streams_are_never_compressed(client):
    stream = client.start(
        "seq 9999", {"Accept-Encoding": "gzip", "Connect-Accept-Encoding": "gzip"}
    )
    assert "Content-Encoding" not in stream.headers
    assert stream.wait().stdout.endswith(b"\n9999\n")


@pytest.mark.parametrize("timeout", ["soon", "1.5", "12345678901"])
def test_a_bad_timeout_starts_nothing(agent, timeout):
    header = {"Connect-Timeout-Ms": timeout}
    assert failure(agent.client.start("sleep 300", header)).code == "invalid_argument"
    assert post(agent.client, "List", b"{}", headers=header).error().code == "invalid_argument"
    assert agent.children() == []


def test_deadlines(client, tmp_path):
    short = {"Connect-Timeout-Ms": "50"}
    watch = client.stream("WatchDir", {"path": str(tmp_path)}, short)
    assert failure(watch).code == "deadline_exceeded"
    assert failure(client.start("true", {"Connect-Timeout-Ms": "0"})).code == "deadline_exceeded"
    assert client.run("true", {"Connect-Timeout-Ms": "9999999999"}).exit_code == 0

    with client.start("sleep 300", stdin=True) as sleeper:
        message = {"process": {"pid": sleeper.pid}, "input": {"stdin": b64(bytes(4 << 20))}}
        error = client.post(rpc_path("SendInput"), json=message, headers=short).error()
    assert (error.status, error.code) == (504, "deadline_exceeded")


def test_silent_streams_get_keepalives_after_start(client, tmp_path):
    every_second = {"Keepalive-Ping-Interval": "1"}
    with (
        client.start("sleep 300", every_second) as command,
        client.stream("WatchDir", {"path": str(tmp_path)}, every_second) as watch,
    ):
        assert list(next(command)["event"]) == ["start"]
        assert next(command) == {"event": {"keepalive": {}}}
        assert [next(watch), next(watch)] == [{"start": {}}, {"keepalive": {}}]


@pytest.mark.parametrize("interval", ["0", "-1", "often", "99999999999999999999", "9999999999999"])
def test_an_unusable_keepalive_interval_means_the_default(client, interval):
    events = client.run("sleep 0.05", {"Keepalive-Ping-Interval": interval}).events
    assert [list(event) for event in events] == [["start"], ["end"]]


def test_extension_fields_go_only_to_callers_that_ask(client):
    plain = client.run("printf a; sleep 0.05; printf b; kill -9 $$")
    assert all(list(event["data"]) == ["stdout"] for event in plain.events[1:-1])
    assert plain.end == {"exitCode": -1, "status": "signal: killed", "error": "signal: killed"}
    extended = client.with_extensions().run("kill -9 $$")
    assert extended.end["signal"] == 9 and int(extended.end["usage"]["wallMicros"]) > 0


def test_the_legacy_python_sdk_gets_only_the_fields_it_knows(client):
    legacy = client.with_headers({"User-Agent": "connect-python"})
    response = legacy.post(rpc_path("Stat"), json={"path": "/etc"})
    assert response.json() == {
        "entry": {"name": "etc", "type": "FILE_TYPE_DIRECTORY", "path": "/etc"}
    }
    assert response.headers["X-E2B-Legacy-SDK"] == "true"
    newer = client.with_headers({"User-Agent": "connect-python/1.0"})
    assert "owner" in newer.call("Stat", {"path": "/etc"})["entry"]


def test_stream_input_is_written_as_it_arrives(client):
    cat = client.start("cat", stdin=True)
    sock = client.dial()
    chunked = FRAMED_JSON | {"Transfer-Encoding": "chunked"}
    sock.sendall(client.head("POST", rpc_path("StreamInput"), chunked))
    for message in (
        {"start": {"process": {"pid": cat.pid}}},
        {"keepalive": {}},
        {"data": {"input": {"stdin": b64("live")}}},
    ):
        sock.sendall(chunk(frame(message)))
    cat.read_until(lambda output: output.stdout == b"live")

    sock.sendall(chunk(b""))
    with OpenStream(sock) as answer:
        assert list(answer) == [{}]
    client.send_input(cat.pid, " and still open")
    client.call("CloseStdin", {"process": {"pid": cat.pid}})
    assert cat.wait().stdout == b"live and still open"


def test_stream_input_out_of_order(client):
    early = client.stream("StreamInput", {"data": {"input": {"stdin": b64("x")}}})
    assert failure(early).code == "invalid_argument"
    assert failure(client.stream("StreamInput", {})).code == "unimplemented"
