"""Far more callers with no token than a server has room for, while one with the token works."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.unauthenticated import MANNERS, TLS_MANNERS, crowd, tls_crowd

MIB = 1 << 20
COUNT = 12_000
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


def growth_under(server, client, connections, figure):
    before = server.rss()
    with working(client) as done, connections:
        assert client.get("/health").status == 204
    growth = server.peak_rss() - before
    figure(f"grew by {growth / MIB:.1f} MiB; all {len(done)} commands ran")
    return growth


@pytest.mark.parametrize("manner", MANNERS)
def test_agent(agent, manner, figure):
    connections = crowd(agent.client.with_token(None), COUNT, manner)
    assert growth_under(agent, agent.client, connections, figure) < 12 * MIB


@pytest.mark.parametrize("manner", MANNERS)
def test_bridge(agent, bridge, manner, figure):
    client = bridge.register(agent).client
    connections = crowd(client.with_token(None), COUNT, manner)
    assert growth_under(bridge, client, connections, figure) < 192 * MIB


@pytest.mark.parametrize("manner", TLS_MANNERS)
def test_bridge_with_tls(agent, start_bridge, certificates, manner, figure):
    bridge = start_bridge(tls=certificates)
    client = bridge.register(agent).client
    connections = tls_crowd(bridge.address, COUNT // 2, manner)  # Handshakes are slow.
    assert growth_under(bridge, client, connections, figure) < 160 * MIB
