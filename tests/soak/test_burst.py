"""1,000 commands at once, each with a client that follows it."""

import contextlib

from support.connect import wait_until
from support.holdings import holdings_at_rest, wait_for_holdings

MIB = 1 << 20


def test_1000_commands_at_once(agent, figure):
    client = agent.client
    client.run("true")
    held, idle = holdings_at_rest(agent), agent.rss()
    with contextlib.ExitStack() as streams:
        commands = [
            streams.enter_context(client.start(["head", "-c", "1"], stdin=True))
            for _ in range(1000)
        ]
        assert len(client.call("List")["processes"]) == 1000
        for command in commands:
            client.send_input(command.pid, "x")
        assert all(command.wait().stdout == b"x" for command in commands)
    wait_for_holdings(agent, held)
    with contextlib.suppress(AssertionError):
        wait_until(lambda: agent.rss() < idle + MIB, timeout=5)
    sizes = (idle / MIB, agent.peak_rss() / MIB, agent.rss() / MIB)
    figure("RSS {:.1f} MiB before, {:.1f} at the peak, {:.1f} after".format(*sizes))
    assert agent.peak_rss() < 32 * MIB
