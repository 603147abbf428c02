"""Callers with no token can neither grow a server nor lock out a caller who has it."""

import contextlib
import select

import pytest

from support.agent import SANITIZED
from support.connect import Client, read_response, wait_until
from support.strangers import MANNERS, crowd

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
    stranger = Client(agent.address)
    unfinished = stranger.head("POST", "/init", {"Content-Length": MIB}) + bytes(MIB - 1)
    with contextlib.ExitStack() as sockets:
        caller = sockets.enter_context(agent.client.dial())
        caller.sendall(request[:10])
        others = [sockets.enter_context(stranger.dial()) for _ in range(16)]
        for sock in others:
            with contextlib.suppress(ConnectionError):
                sock.sendall(unfinished)
        wait_until(
            lambda: len(select.select(others, [], [], 0)[0]) >= 12, what="some to be dropped"
        )
        caller.sendall(request[10:])
        assert read_response(caller).status == 200
