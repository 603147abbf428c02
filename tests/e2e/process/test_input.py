"""Stdin, by single calls and by stream."""

import array
import fcntl
import random
import termios
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.connect import RpcError, Stream, b64, chunk, frame, rpc_path, wait_until

STREAMED = {"Content-Type": "application/connect+json"}


def close_stdin(client, pid):
    return client.call("CloseStdin", {"process": {"pid": pid}})


def wait_until_stdin_is_full(pid):
    with open(f"/proc/{pid}/fd/0", "rb") as pipe:
        waiting = array.array("i", [0])
        wait_until(lambda: fcntl.ioctl(pipe, termios.FIONREAD, waiting) or waiting[0] >= 1 << 16)


def test_16_mib_through_cat_comes_back_exact(client):
    data = random.Random(0).randbytes(16 << 20)
    stream = client.start(["cat"], stdin=True)
    pid = stream.pid
    with ThreadPoolExecutor(1) as pool:
        output = pool.submit(stream.wait)
        client.send_input(pid, data)
        close_stdin(client, pid)
        assert output.result().stdout == data


def test_stdin_is_a_pipe_unless_switched_off(client):
    assert client.run(["readlink", "/proc/self/fd/0"]).stdout == b"/dev/null\n"
    assert client.run(["readlink", "/proc/self/fd/0"], stdin=None).stdout.startswith(b"pipe:")


def test_blocked_input_delays_no_other_call_and_fails_at_the_exit(client):
    stream = client.start(["sleep", "60"], stdin=True)
    with ThreadPoolExecutor(1) as pool:
        blocked = pool.submit(client.send_input, stream.pid, bytes(1 << 20))
        wait_until_stdin_is_full(stream.pid)
        assert close_stdin(client, stream.pid) == {}
        assert client.run("echo free").stdout == b"free\n"
        assert not blocked.done()
        client.send_signal(stream.pid)
        with pytest.raises(RpcError, match="internal"):
            blocked.result()
    stream.wait()


def test_closing_stdin_loses_no_input_that_is_under_way(client, tmp_path):
    stream = client.start("until [ -e go ]; do sleep .02; done; wc -c", cwd=tmp_path, stdin=True)
    with ThreadPoolExecutor(1) as pool:
        blocked = pool.submit(client.send_input, stream.pid, bytes(1 << 20))
        wait_until_stdin_is_full(stream.pid)
        close_stdin(client, stream.pid)
        (tmp_path / "go").touch()
        assert blocked.result() == {}
    assert stream.wait().stdout == b"1048576\n"


def test_input_with_a_repeated_request_id_is_written_once(client):
    stream = client.start(["cat"], stdin=True)
    for name in "aabab":
        message = {"process": {"pid": stream.pid}, "input": {"stdin": b64(name)}, "requestId": name}
        client.call("SendInput", message)
    close_stdin(client, stream.pid)
    assert stream.wait().stdout == b"ab"


def test_input_of_the_wrong_kind_is_refused(client):
    with (
        client.start(["sleep", "300"]) as plain,
        client.start(["sleep", "300"], pty={}) as terminal,
    ):
        for pid, kind, cause in [
            (plain.pid, "stdin", "not enabled"),
            (plain.pid, "pty", "has no terminal"),
            (terminal.pid, "stdin", "has a terminal"),
        ]:
            with pytest.raises(RpcError, match=f"internal: .*{cause}"):
                client.send_input(pid, "x", kind)
        assert close_stdin(client, plain.pid) == {}
        with pytest.raises(RpcError, match="unknown: .*Ctrl-D"):
            close_stdin(client, terminal.pid)
        with pytest.raises(RpcError, match="unimplemented"):
            client.call("SendInput", {"process": {"pid": plain.pid}})


def test_streamed_input_is_written_as_it_comes_and_leaves_stdin_open(client):
    command = client.start(["cat"], stdin=True)
    with client.dial() as sock:
        headers = STREAMED | {"Transfer-Encoding": "chunked"}
        sock.sendall(client.head("POST", rpc_path("StreamInput"), headers))
        for message in (
            {"start": {"process": {"pid": command.pid}}},
            {"keepalive": {}},
            {"data": {"input": {"stdin": b64("one ")}}},
        ):
            sock.sendall(chunk(frame(message)))
        assert command.read_until(lambda output: output.stdout).stdout == b"one "
        sock.sendall(chunk(b""))
        assert list(Stream(sock)) == [{}]
    client.send_input(command.pid, "two")
    close_stdin(client, command.pid)
    assert command.wait().stdout == b"one two"


@pytest.mark.parametrize(
    ("message", "code"),
    [
        ({"data": {"input": {"stdin": "eA=="}}}, "invalid_argument"),
        ({}, "unimplemented"),
        ({"start": {"process": {"tag": "nobody"}}}, "not_found"),
    ],
)
def test_streamed_input_out_of_order_is_an_error(client, message, code):
    with pytest.raises(RpcError, match=code):
        client.stream("StreamInput", message).wait()
