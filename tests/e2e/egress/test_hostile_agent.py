"""An agent that forges announcements, floods, opens endless connections or never reads."""

import contextlib
import os
import random
import signal
import threading
from pathlib import Path

import pytest

from support.agent import SANITIZED
from support.connect import frame, wait_until
from support.fake_agent import announcement, dns_query
from support.internet import API, ECHO_PORT, OTHER
from support.processes import state_of

CLOSED = {"allowOut": ["api.example.com"], "denyOut": ["0.0.0.0/0"]}
MAX_GROWTH = (400 if SANITIZED else 16) << 20


@pytest.fixture
def neighbour(start_guest, egress):
    """A sandbox that must go on working, on a bridge that must not grow."""
    guest = start_guest()
    assert not guest.is_reset("api.example.com", ECHO_PORT)
    before = egress.rss()
    yield guest
    assert not guest.is_reset("api.example.com", ECHO_PORT)
    assert egress.peak_rss() - before < MAX_GROWTH


def flood(agent, data):
    """Sends in the background, as fast as the bridge takes it."""

    def send():
        with contextlib.suppress(OSError):
            agent.send(data)

    threading.Thread(target=send, daemon=True).start()


def decisions(bridge, kind, outcome):
    return bridge.metric(f'egress_decisions_total{{kind="{kind}",outcome="{outcome}"}}')


def test_forged_announcements_gain_nothing(start_guest, neighbour, internet):
    assert neighbour.resolve("other.example.com").addresses == [OTHER]
    guest = start_guest(**CLOSED)
    internet.connections.clear()
    for address, port in [(OTHER, 7007), (API, 7007), ("10.0.0.1", 80), (API, 65536 + 7007)]:
        guest.agent.send(announcement(10_000, address, port))
    assert guest.is_reset(OTHER, ECHO_PORT)
    assert internet.connections == []


def test_garbage_only_ends_its_own_stream(start_guest, neighbour):
    guest, chance = start_guest(), random.Random(14)
    for query in (chance.randbytes(size) for size in range(1, 200, 7)):
        assert len(guest.agent.query(query)) <= 512
    for count, garbage in enumerate([frame(b"\xff" * 9), b"\0\xff\xff\xff\xff"], 2):
        guest.agent.send(garbage)
        wait_until(lambda count=count: guest.agent.streams == count)
    assert not guest.is_reset(API, ECHO_PORT)


def test_a_flood_of_queries_is_paced(start_guest, neighbour, egress, internet):
    queries = (announcement(n, dns=dns_query(f"{n}.flood.test")) for n in range(1, 100_000))
    flood(start_guest().agent, b"".join(queries))
    wait_until(lambda: len(internet.resolver.asked) > 100)
    for _ in range(20):
        assert not neighbour.is_reset("api.example.com", ECHO_PORT)
    assert len(internet.resolver.asked) < 30_000


@pytest.mark.parametrize("takes_tunnels", [True, False])
def test_opening_without_end_stops_at_the_limit(takes_tunnels, start_guest, neighbour, egress):
    guest = start_guest()
    guest.agent.takes_tunnels = takes_tunnels
    before = egress.fd_count()
    flood(guest.agent, b"".join(announcement(n, API, ECHO_PORT) for n in range(1000, 50_000)))
    assert guest.last_refusal()["rule"] == "limit"
    assert egress.metric("egress_connections") <= 257
    assert egress.fd_count() - before < 4 * 256
    assert not neighbour.is_reset(API, ECHO_PORT)
    guest.sandbox.kill()
    wait_until(lambda: egress.fd_count() <= before)


def test_an_agent_that_reads_no_replies_holds_up_nobody(start_fake_agent, neighbour, egress):
    agent = start_fake_agent()
    agent.reads_replies = False
    egress.register(agent, network=CLOSED)
    query = dns_query(".".join(["a" * 60] * 4))
    flood(agent, b"".join(announcement(n, dns=query) for n in range(1, 50_000)))
    wait_until(lambda: decisions(egress, "query", "refused") > 400)
    assert not neighbour.is_reset(API, ECHO_PORT)


def test_a_program_that_never_reads_holds_back_its_server(start_guest, neighbour, internet):
    sent = []

    def pour(sock):
        sock.settimeout(1)
        with contextlib.suppress(TimeoutError):
            for megabytes in range(500):
                sock.sendall(bytes(1 << 20))
                sent[:] = [megabytes]
        stalled.set()

    stalled = threading.Event()
    internet.serve(7009, pour)
    with start_guest().connect(API, 7009):
        assert stalled.wait(60) and sum(sent) < 64


def test_the_worker_is_confined_and_is_replaced_if_it_dies(start_guest, egress):
    guest = start_guest()
    assert egress.children() == []
    with guest.connect("api.example.com", ECHO_PORT) as sock:
        sock.sendall(b"1")
        assert sock.recv(1) == b"1"
        [worker] = egress.children()
        process = Path(f"/proc/{worker}")
        assert (process / "environ").read_bytes() == b""
        if not SANITIZED:
            assert "Seccomp:\t2" in (process / "status").read_text()
            files = {os.readlink(fd) for fd in (process / "fd").iterdir()}
            assert {name for name in files if name[0] == "/"} == {"/dev/null", str(guest.roots)}
        os.kill(worker, signal.SIGKILL)
        with pytest.raises(ConnectionResetError):
            sock.recv(1)
    wait_until(lambda: state_of(worker) is None, what="the worker to have closed all that it held")
    assert not guest.is_reset("api.example.com", ECHO_PORT)
