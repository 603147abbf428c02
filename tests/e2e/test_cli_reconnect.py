"""`envd exec` over a link that fails."""

import itertools
import random
from subprocess import PIPE

from support.connect import wait_until
from support.processes import state_of


def start_cat(cli, *flags):
    process = cli.start("exec", *flags, "cat", stdin=PIPE, bufsize=0)
    assert echoes(process, b"first\n")
    return process


def echoes(process, line):
    process.stdin.write(line)
    return process.stdout.readline() == line


def gated(gate, then):
    """A command that prints its pid, and goes on once `gate` exists."""
    return ["sh", "-c", f"echo $$; until [ -e {gate} ]; do sleep 0.02; done; {then}"]


def test_cuts_at_any_moment_lose_and_repeat_nothing(linked_cli, link):
    process = start_cat(linked_cli)
    chance = random.Random(5)
    for _ in range(25):
        data = chance.randbytes(chance.randrange(1, 30000))
        process.stdin.write(data)
        received = process.stdout.read(1) if chance.random() < 0.5 else b""
        link.cut()
        while len(received) < len(data):
            received += process.stdout.read(len(data) - len(received)) or b"<end>"
        assert received == data
    process.stdin.close()
    assert (process.wait(), process.stdout.read(), process.stderr.read()) == (0, b"", b"")
    assert link.connections > 25


def test_input_whose_answer_is_lost_is_written_once(linked_cli, link):
    count = itertools.count()
    link.loses_answer = lambda data: b"/SendInput" in data and next(count) % 2 == 0
    data = random.Random(2).randbytes(1 << 20)
    assert linked_cli.run("exec", "cat", input=data).stdout == data
    assert next(count) >= 8


def test_a_start_whose_answer_is_lost_runs_once(linked_cli, link, tmp_path):
    count = itertools.count()
    link.loses_answer = lambda data: b"/Start" in data and next(count) < 2
    assert linked_cli("exec", "sh", "-c", f"echo ran | tee -a {tmp_path}/runs") == "ran\n"
    assert (tmp_path / "runs").read_text() == "ran\n"
    assert next(count) == 3


def test_a_command_that_ends_while_the_link_is_down(linked_cli, link, tmp_path):
    process = linked_cli.start("exec", *gated(tmp_path / "go", "echo out; echo err >&2; exit 3"))
    pid = int(process.stdout.readline())
    link.is_down = True
    link.cut()
    (tmp_path / "go").touch()
    wait_until(lambda: state_of(pid) is None)
    link.is_down = False
    assert (process.stdout.read(), process.stderr.read(), process.wait()) == (b"out\n", b"err\n", 3)


def test_lost_output_is_counted_and_exits_125(linked_cli, link, tmp_path):
    process = linked_cli.start("exec", *gated(tmp_path / "go", "head -c 5000000 /dev/zero"))
    pid = int(process.stdout.readline())
    link.is_down = True
    link.cut()
    (tmp_path / "go").touch()
    wait_until(lambda: state_of(pid) is None)
    link.is_down = False
    lost = 5000000 - len(process.stdout.read())
    assert process.wait() == 125
    assert f"{lost} bytes of output were lost" in process.stderr.read().decode()


def test_a_silent_link_is_noticed(linked_cli, link):
    process = start_cat(linked_cli, "--reconnect", "4s")
    link.silence()
    assert echoes(process, b"second\n")


def test_a_link_that_stays_down_says_how_to_return(linked_cli, cli, link):
    process = start_cat(linked_cli, "--reconnect", "300ms")
    link.is_down = True
    link.cut()
    assert process.wait() == 125
    error = process.stderr.read().decode()
    assert "lost the link" in error
    way_back = error.split("Return with: envd ")[1].split()
    assert cli(*way_back, input=b"second\n") == "first\nsecond\n"


def test_a_signal_is_not_kept_waiting_by_a_dead_link(linked_cli, link):
    process = start_cat(linked_cli, "--reconnect", "1h")
    link.is_down = True
    before = link.connections
    link.cut()
    wait_until(lambda: link.connections > before)
    process.terminate()
    assert process.wait() == 125
    assert b"could not pass SIGTERM on" in process.stderr.read()


def test_an_agent_that_has_forgotten_the_command(linked_cli, link, agent, start_agent):
    process = start_cat(linked_cli)
    link.target = start_agent(token=agent.token).address
    link.cut()
    assert process.wait() == 125
    assert b"exit code were lost" in process.stderr.read()


def test_a_cut_between_bridge_and_guest(agent, link, bridge, make_cli):
    sandbox = bridge.register(link, accessToken=agent.token)
    process = start_cat(make_cli(bridge.address, sandbox.token, sandbox.id))
    link.cut()
    assert echoes(process, b"second\n")
    process.stdin.close()
    assert process.wait() == 0
