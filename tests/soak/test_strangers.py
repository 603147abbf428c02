"""Far more callers with no token than a server has room for, while one with the token works."""

import contextlib
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.connect import Client
from support.strangers import MANNERS, crowd

MIB = 1 << 20
pytestmark = pytest.mark.timeout(600)


@contextlib.contextmanager
def working(client):
    """Runs commands meanwhile, each on a new connection, and fails if any does."""
    stop, done = threading.Event(), []

    def work():
        while not stop.wait(0.02):
            done.append(client.run(["printf", "x"]).stdout)

    with ThreadPoolExecutor(1) as pool:
        worker = pool.submit(work)
        try:
            yield done
        finally:
            stop.set()
        worker.result()
    assert set(map(bytes, done)) == {b"x"}


def besiege(server, client, strangers, manner, figure):
    before = server.rss()
    with working(client) as done, crowd(strangers, 12_000, manner):
        assert client.get("/health").status == 204
    growth = server.peak_rss() - before
    figure(f"grew by {growth / MIB:.1f} MiB; all {len(done)} commands ran")
    return growth


@pytest.mark.parametrize("manner", MANNERS)
def test_agent(agent, manner, figure):
    assert besiege(agent, agent.client, agent.client.with_token(None), manner, figure) < 12 * MIB


@pytest.mark.parametrize("manner", MANNERS)
def test_bridge(agent, bridge, manner, figure):
    client = bridge.register(agent).client
    assert besiege(bridge, client, client.with_token(None), manner, figure) < 192 * MIB


def test_bridge_in_the_tls_handshake(agent, start_bridge, certificates, figure, monkeypatch):
    bridge = start_bridge(tls=certificates)
    hello = ssl.MemoryBIO()
    with pytest.raises(ssl.SSLWantReadError):
        ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), hello, False, "a").do_handshake()
    monkeypatch.setitem(MANNERS, "hello", lambda _, sent=hello.read(): sent)  # noqa: B008
    client = bridge.register(agent).client
    assert besiege(bridge, client, Client(bridge.address), "hello", figure) < 192 * MIB
