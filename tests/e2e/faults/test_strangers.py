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
def test_a_crowd_leaves_descriptors_and_memory_for_others(start_agent, start_bridge, route, manner):
    few_descriptors = ["prlimit", "--nofile=256", "setpriv", "--bounding-set=-sys_resource"]
    server = agent = start_agent(prefix=few_descriptors)
    client = agent.client
    if route == "bridge":
        server = start_bridge(prefix=few_descriptors)
        client = server.register(agent).client
    before = server.rss()
    with crowd(client.with_token(None), 400, manner):
        assert client.run("printf x").stdout == b"x"
        assert client.get("/health").status == 204
    assert SANITIZED or server.peak_rss() - before < 16 * MIB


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
