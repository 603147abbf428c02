"""/ports and /tunnel, against this test's own servers on loopback."""

import contextlib
import os
import random
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.connect import END_OF_STREAM, TIMEOUT, frame, read_line, read_to_end, wait_until

UPGRADE = {"Connection": "Upgrade", "Upgrade": "envd-tunnel"}


def listen(host="127.0.0.1"):
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    server = socket.create_server((host, 0), family=family)
    server.settimeout(TIMEOUT)
    return server


def port_of(server):
    return server.getsockname()[1]


def open_tunnel(client, server):
    """Returns the caller's socket, which carries tunnel frames, and the server's socket."""
    sock = client.dial()
    sock.sendall(client.head("GET", "/tunnel", UPGRADE, {"port": port_of(server)}))
    head = list(iter(lambda: read_line(sock).strip().lower(), b""))
    assert head[0].startswith(b"http/1.1 101")
    assert b"upgrade: envd-tunnel" in head
    accepted = server.accept()[0]
    accepted.settimeout(TIMEOUT)
    return sock, accepted


def read_frames(sock):
    """All the data before the other side's end-of-file frame."""
    data = b""
    with sock.makefile("rb") as file:
        while not (header := struct.unpack(">BI", file.read(5)))[0] & END_OF_STREAM:
            data += file.read(header[1])
    return data


def refusal(client, port, headers=UPGRADE):
    return client.get("/tunnel", headers=headers, query={"port": port})


def test_ports_name_each_listener_and_its_process(client):
    with listen() as v4, listen("::1") as v6, socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        with socket.create_connection(v4.getsockname()):
            mine = [port for port in client.get("/ports").json() if port["pid"] == os.getpid()]
        owner = {"pid": os.getpid(), "process_name": Path("/proc/self/comm").read_text().strip()}
        for sock, protocol in ((v4, "tcp"), (v6, "tcp"), (udp, "udp")):
            address, port = sock.getsockname()[:2]
            assert mine.count({"port": port, "protocol": protocol, "address": address} | owner) == 1


@pytest.mark.parametrize("host", ["127.0.0.1", "::1", "127.0.0.7"])
def test_a_tunnel_finds_the_server_and_passes_each_end_of_file(client, host):
    with listen(host) as server:
        caller, callee = open_tunnel(client, server)
    with caller, callee:
        caller.sendall(frame(b"ques") + frame(b"tion") + frame(b"", END_OF_STREAM))
        assert read_to_end(callee) == b"question"
        callee.sendall(b"answer")
        callee.close()
        assert read_frames(caller) == b"answer"


def test_bulk_bytes_pass_both_ways_at_once(client):
    up, down = (random.Random(seed).randbytes(8 << 20) for seed in (1, 2))
    with listen() as server:
        caller, callee = open_tunnel(client, server)
    with caller, callee, ThreadPoolExecutor() as pool:
        pieces = [frame(up[at : at + 50_000]) for at in range(0, len(up), 50_000)]
        pool.submit(caller.sendall, b"".join(pieces) + frame(b"", END_OF_STREAM))
        pool.submit(lambda: (callee.sendall(down), callee.shutdown(socket.SHUT_WR)))
        received = pool.submit(read_to_end, callee)
        assert read_frames(caller) == down
        assert received.result() == up


def test_a_caller_that_leaves_is_passed_on_and_leaks_nothing(agent):
    before = agent.fd_count()
    with listen() as server:
        caller, callee = open_tunnel(agent.client, server)
    with callee:
        caller.close()
        with contextlib.suppress(ConnectionResetError):
            assert callee.recv(1) == b""
        wait_until(lambda: agent.fd_count() <= before)


def test_a_rotation_ends_open_tunnels(client):
    with listen() as server:
        caller, callee = open_tunnel(client, server)
    with caller, callee:
        assert client.post("/init", json={"accessToken": "next"}).status == 204
        with contextlib.suppress(ConnectionResetError):
            assert read_to_end(caller) == b""


def test_refusals(agent):
    client = agent.client
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        answer = refusal(client, port_of(closed))
        assert (answer.status, str(port_of(closed)) in answer.text) == (502, True)
        assert refusal(client, port_of(closed), headers={}).status == 400
        assert refusal(client.with_token(None), port_of(closed)).status == 401
    assert refusal(client, agent.port).status == 403
    for port in (None, "", "0", "65536", "-1", "http", "80 "):
        assert refusal(client, port).status == 400
    assert client.with_token(None).get("/ports").status == 401
