"""Unauthenticated callers can neither grow a server's memory nor lock out authenticated ones."""

import contextlib
import itertools
import resource
import select
import socket

import pytest

from support.agent import SANITIZED
from support.connect import Client, chunk, read_response, wait_until
from support.mock_guest import CHUNKED
from support.unauthenticated import MANNERS, crowd, tls_crowd

MIB = 1 << 20


@pytest.mark.parametrize("manner", MANNERS)
@pytest.mark.parametrize("route", ["direct", "bridge"])
def test_a_crowd_leaves_descriptors_for_others(start_agent, start_bridge, route, manner):
    few_descriptors = ["prlimit", "--nofile=256", "setpriv", "--bounding-set=-sys_resource"]
    agent = start_agent(prefix=few_descriptors)
    client = agent.client
    if route == "bridge":
        client = start_bridge(prefix=few_descriptors).register(agent).client
    with crowd(client.with_token(None), 400, manner):
        assert client.run("printf x").stdout == b"x"
        assert client.get("/health").status == 204


@pytest.mark.parametrize("manner", ["long head", "unfinished /init"])
def test_a_crowd_cannot_grow_the_agent(agent, manner):
    before = agent.rss()
    with crowd(agent.client.with_token(None), 700, manner):  # They send over 40 MiB.
        assert agent.client.run("printf x").stdout == b"x"
    assert SANITIZED or agent.peak_rss() - before < 20 * MIB


def test_stalled_tls_handshakes_are_in_the_budget(agent, start_bridge, certificates):
    bridge = start_bridge(tls=certificates)
    client = bridge.register(agent).client
    before, descriptors = bridge.rss(), bridge.fd_count()
    with client.dial() as proven:
        proven.sendall(client.head("GET", "/envs"))
        assert read_response(proven).status == 200
        # Each takes over 200 KiB, and there are too few to reach the limit on their count.
        with tls_crowd(bridge.address, 900, "part of a large ClientHello"):
            assert client.run("printf x").stdout == b"x"
            assert bridge.fd_count() - descriptors < 700
            proven.sendall(client.head("GET", "/envs"))
            assert read_response(proven).status == 200
    assert SANITIZED or bridge.peak_rss() - before < 160 * MIB


def test_crowds_of_different_sizes_stay_near_the_budget(agent, start_bridge, certificates):
    bridge = start_bridge(tls=certificates)
    client = bridge.register(agent).client
    before = bridge.rss()
    for manner, count in (("ClientHello", 2500), ("part of a large ClientHello", 1000)):
        with tls_crowd(bridge.address, count, manner):
            assert client.run("printf x").stdout == b"x"
    assert SANITIZED or bridge.peak_rss() - before < 170 * MIB


def test_answers_that_visitors_do_not_read_are_in_the_budget(start_bridge, start_mock_guest):
    piece, cut = chunk(bytes(MIB // 4)), []

    def send_until_cut(peer, request):
        with contextlib.suppress(ConnectionError):
            peer.send(CHUNKED)
            for _ in range(256):
                peer.send(piece)
        return cut.append(request) or True

    bridge = start_bridge("--max-sandbox-connections", "4096")
    sandbox = bridge.register(start_mock_guest(send_until_cut), allowPublicTraffic=True)
    visitor = sandbox.port(80, token=None)
    with contextlib.ExitStack() as sockets:
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        sockets.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
        # Some 400 fill the budget, depending on how much the bridge has read when each stalls.
        for _ in itertools.takewhile(lambda _: not cut, range(1500)):
            sock = sockets.enter_context(socket.socket())
            # Small segments keep the kernel's buffers small, so the bridge's writes stall soon.
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 536)
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            sock.connect(("127.0.0.1", bridge.port))
            sock.sendall(visitor.head("GET", "/"))
            sock.settimeout(visitor.timeout)
            assert sock.recv(12) == b"HTTP/1.1 200"
        wait_until(lambda: cut, what="a visitor to be dropped")
        assert sandbox.client.get("/health").status == 204


def test_a_crowd_of_small_heads_does_not_keep_out_a_large_init(start_agent):
    agent = start_agent("--max-stranger-memory", "1M")
    with contextlib.ExitStack() as sockets:
        others = [sockets.enter_context(agent.client.dial()) for _ in range(200)]
        for sock in others:
            with contextlib.suppress(ConnectionError):
                sock.sendall(b"GET / HTTP/1.1\r\nX: " + b"x" * 3000)
        wait_until(lambda: select.select(others, [], [], 0)[0], what="the budget to be full")
        body = {"accessToken": agent.token, "envVars": {"A": "x" * 100_000}}
        assert agent.client.with_token(None).post("/init", json=body).status == 204


def test_large_bodies_do_not_push_out_a_caller_whose_token_is_on_its_way(agent):
    request = agent.client.head("GET", "/envs")
    unauthenticated = Client(agent.address)
    unfinished = unauthenticated.head("POST", "/init", {"Content-Length": MIB}) + bytes(MIB - 1)
    with contextlib.ExitStack() as sockets:
        caller = sockets.enter_context(agent.client.dial())
        caller.sendall(request[:10])
        others = [sockets.enter_context(unauthenticated.dial()) for _ in range(16)]
        for sock in others:
            with contextlib.suppress(ConnectionError):
                sock.sendall(unfinished)
        wait_until(
            lambda: len(select.select(others, [], [], 0)[0]) >= 12, what="some to be dropped"
        )
        caller.sendall(request[10:])
        assert read_response(caller).status == 200
