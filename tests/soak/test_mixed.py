"""100,000 calls of every kind, a quarter of them cut at random, leave nothing behind."""

import contextlib
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.calls import leave
from support.connect import wait_until
from support.holdings import connections_of, holdings_at_rest, wait_for_holdings

MIB = 1 << 20
CALLS = 100_000
WORKERS = 8  # Every other one goes through the bridge.
WEIGHTS = {"Start": 14, "Start on a terminal": 4, "run": 4, "WatchDir": 8, "polled watch": 2}
WEIGHTS |= {"upload": 5, "download": 5, "execute": 0.2, "ports": 0.02}  # The rest weigh 1.
# A call that was left may still be at work on the files that the next one has just prepared.
MAY_COLLIDE = {"compose", "Move", "MakeDir", "Remove"}


def cut(calls, name, rng):
    request = calls.requests[name]
    calls.prepare(name)
    sock = calls.client.dial()
    if rng.random() < 0.4:
        sock.sendall(request[: rng.randrange(len(request))])
    else:
        sock.sendall(request)
        if rng.random() < 0.6:
            sock.recv(rng.randrange(1, 4096))
    leave(sock, abruptly=rng.random() < 0.5)
    calls.hang_up_tunnels()


def poll_a_watch(calls):
    watcher = calls.client.call("CreateWatcher", {"path": str(calls.top), "recursive": True})
    (calls.top / "touched").touch()
    assert calls.client.call("GetWatcherEvents", watcher)["events"]
    calls.client.call("RemoveWatcher", watcher)


def work(calls, count, seed):
    rng, tally = random.Random(seed), Counter()
    names = [*calls.requests, "polled watch"]
    for name in rng.choices(names, [WEIGHTS.get(name, 1) for name in names], k=count):
        if name == "polled watch":
            poll_a_watch(calls)
        elif rng.random() < 0.25:
            cut(calls, name, rng)
            tally["cut"] += 1
        elif error := calls.attempt(name):
            assert name in MAY_COLLIDE, (name, error)
            tally["collided"] += 1
        tally["calls"] += 1
    return tally


@pytest.mark.timeout(3600)
def test_mixed_calls(start_agent, bridge, calls_of, tmp_path, seed, figure):
    agent = start_agent("--max-ended-time", "2s")  # Or their output would be held for 10 minutes.
    servers = {"agent": agent, "bridge": bridge}
    routes = [agent.client, bridge.register(agent).client]
    workers = [calls_of(routes[number % 2], tmp_path / str(number)) for number in range(WORKERS)]

    def heap(server):
        return server.status("RssAnon") * 1024

    # The first calls make what stays: a pool thread, the inotify descriptor, a shell.
    assert workers[0].failures() == {}
    wait_until(lambda: connections_of(bridge) == 0)
    held = {name: holdings_at_rest(server) for name, server in servers.items()}
    began = {name: heap(server) for name, server in servers.items()}

    with ThreadPoolExecutor(WORKERS) as pool:
        seeds = [f"{seed} {number}" for number in range(WORKERS)]
        tally = sum(pool.map(work, workers, [CALLS // WORKERS] * WORKERS, seeds), Counter())
    wait_until(lambda: not workers[0].failures())
    figure(f"seed {seed}: {dict(tally)}")
    assert [name for calls in workers for name in calls.torn_files()] == []
    for name, server in servers.items():
        wait_for_holdings(server, held[name])
        most = began[name] + MIB
        with contextlib.suppress(AssertionError):
            wait_until(lambda server=server, most=most: heap(server) < most)
        figure(
            f"{name}: heap {began[name] / MIB:.2f} MiB before and {heap(server) / MIB:.2f} after, "
            f"peak RSS {server.peak_rss() / MIB:.1f} MiB, {server.cpu_seconds():.0f} s of CPU"
        )
        figure(f"{name} held {dict(held[name])}, and now holds no more")
    assert all(heap(server) < began[name] + MIB for name, server in servers.items())
