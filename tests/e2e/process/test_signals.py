"""Signals, timeouts and terminals, and which processes each one affects."""

import contextlib
import os
import re
import signal
import time
from pathlib import Path

import pytest

from support.connect import RpcError, wait_until
from support.processes import state_of

SHELL = ["bash", "--norc", "--noprofile", "-i"]
PROMPT = {"PS1": "ready> "}


def is_sleep(pid):
    return Path(f"/proc/{pid}/comm").read_text() == "sleep\n"


def wait_until_gone(pid):
    wait_until(lambda: state_of(pid) is None, what=f"process {pid} to end")


@pytest.fixture
def family(client):
    """A shell, a sleeper in its group and a sleeper in a session of its own."""
    stream = client.start("sleep 300 & echo $!; setsid sleep 300 & echo $!; wait")
    output = stream.read_until(lambda output: output.stdout.count(b"\n") == 2)
    sleepers = [int(pid) for pid in output.stdout.split()]
    wait_until(lambda: all(map(is_sleep, sleepers)))
    yield stream, *sleepers
    for pid in sleepers:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize(
    ("scope", "dead"),
    [("PROCESS", 0), ("UNSPECIFIED", 1), ("GROUP", 1), ("TREE", 2)],
)
@pytest.mark.parametrize("name", ["SIGKILL", "SIGTERM"])
def test_a_signal_reaches_its_scope(client, family, name, scope, dead):
    stream, *sleepers = family
    client.send_signal(stream.pid, name, scope=f"SIGNAL_SCOPE_{scope}")
    assert stream.wait().exit_code == -1
    for pid in sleepers[:dead]:
        wait_until_gone(pid)
    assert [state_of(pid) for pid in sleepers[dead:]] == ["S"] * (2 - dead)


@pytest.mark.parametrize("scope", ["SIGNAL_SCOPE_PROCES", "", 4])
def test_a_scope_that_does_not_exist_signals_nobody(client, family, scope):
    stream, *sleepers = family
    with pytest.raises(RpcError, match="^invalid_argument: .*scope"):
        client.send_signal(stream.pid, scope=scope)
    assert all(map(state_of, [stream.pid, *sleepers]))


def test_every_signal_can_be_sent_by_name_or_number(client):
    catchable = [number for number in signal.Signals if number.name not in ("SIGKILL", "SIGSTOP")]
    program = (
        "import signal; every = signal.valid_signals()\n"
        "signal.pthread_sigmask(signal.SIG_BLOCK, every); print(0, flush=True)\n"
        "while True: print(int(signal.sigwait(every)), flush=True)"
    )
    with client.start(["python3", "-c", program]) as stream:
        stream.read_until(lambda output: output.stdout.endswith(b"0\n"))
        for number in catchable:
            wire = f"SIGNAL_{number.name}" if number < signal.SIGRTMIN else int(number)
            client.call("SendSignal", {"process": {"pid": stream.pid}, "signal": wire})
            stream.read_until(lambda output, n=number: output.stdout.endswith(b"\n%d\n" % n))
        client.send_signal(stream.pid, "SIGSTOP")
        wait_until(lambda: state_of(stream.pid) == "T")
        for bad in (0, 65, "SIGNAL_SIGNOPE"):
            with pytest.raises(RpcError, match="unimplemented"):
                client.call("SendSignal", {"process": {"pid": stream.pid}, "signal": bad})


def test_a_timeout_kills_the_group_and_is_remembered(client, tmp_path):
    began = time.monotonic()
    script = "sleep 300 & echo $!; wait; touch late"
    stream = client.start(script, {"Connect-Timeout-Ms": 2000}, cwd=tmp_path)
    with pytest.raises(RpcError, match="deadline_exceeded"):
        stream.wait()
    assert 2 <= time.monotonic() - began < 20
    assert stream.output.end is None
    wait_until_gone(int(stream.output.stdout))

    later = client.with_extensions().stream("Connect", {"process": {"pid": stream.pid}}).wait()
    assert (later.end["timedOut"], later.end["signal"]) == (True, 9)
    assert not (tmp_path / "late").exists()


def test_a_timeout_holds_after_the_client_has_left(client):
    with client.start(["sleep", "300"], {"Connect-Timeout-Ms": 1500}) as stream:
        pid = stream.pid
    wait_until_gone(pid)


def test_timeout_ms_gives_an_end_rather_than_an_error(client):
    assert client.with_extensions().run(["sleep", "300"], timeoutMs=200).end["timedOut"]


def test_a_timeout_stops_counting_once_the_command_has_ended(client):
    sleeper = int(client.run("sleep 300 >/dev/null 2>&1 & echo $!", timeoutMs=3000).stdout)
    client.run(["sleep", "300"], timeoutMs=3100)
    assert state_of(sleeper) == "S"
    os.kill(sleeper, signal.SIGKILL)


def test_the_timeout_of_connect_ends_only_the_stream(client):
    with client.start(["sleep", "300"]) as stream:
        selector = {"process": {"pid": stream.pid}}
        with pytest.raises(RpcError, match="deadline_exceeded"):
            client.stream("Connect", selector, {"Connect-Timeout-Ms": 100}).wait()
        assert len(client.call("List")["processes"]) == 1


def test_stopping_the_agent_ends_its_commands_and_tells_their_clients(agent):
    polite = agent.client.start(["sleep", "300"])
    stubborn = agent.client.start("trap '' TERM; echo up; sleep 300")
    stubborn.read_until(lambda output: output.stdout)
    agent.stop()
    assert polite.wait().end["status"] == "signal: terminated"
    assert stubborn.wait().end["status"] == "signal: killed"


@pytest.mark.parametrize(
    ("options", "fields"), [("", {}), ("", {"pty": {}}), ("set -m;", {"pty": {}})]
)
def test_stopping_the_agent_kills_a_child_that_outlives_its_leader(agent, options, fields):
    child = "sh -c 'trap \"\" TERM HUP; echo pid=$$.; exec sleep 300' </dev/null"
    stream = agent.client.start(["bash", "-c", f"{options} {child} & wait"], **fields)
    output = stream.read_until(lambda output: b"." in output.stdout + output.pty)
    pid = int(re.search(rb"pid=(\d+)", output.stdout + output.pty)[1])
    wait_until(lambda: is_sleep(pid))
    agent.stop()
    wait_until(lambda: state_of(pid) is None)


def test_stopping_the_agent_gives_a_child_time_to_finish(agent, tmp_path):
    child = f"trap 'sleep 0.6; touch {tmp_path}/saved; exit' TERM; echo up; sleep 300 & wait"
    stream = agent.client.start(f"({child}) & wait")
    stream.read_until(lambda output: output.stdout)
    agent.stop()
    assert (tmp_path / "saved").exists()


def test_a_start_during_shutdown_gets_an_error_that_says_so(agent):
    stubborn = agent.client.start("trap '' TERM; echo up; sleep 300")
    stubborn.read_until(lambda output: output.stdout)
    os.kill(agent.pid, signal.SIGTERM)
    wait_until(lambda: agent.logged("stopping"))
    with pytest.raises(RpcError, match="aborted: the agent is stopping"):
        agent.client.run(["true"])
    stubborn.wait()


def test_a_hangup_stops_the_agent_with_its_commands(start_agent):
    agent = start_agent(prefix=["env", "--default-signal=HUP"])
    stream = agent.client.start(["sleep", "300"])
    assert stream.pid
    os.kill(agent.pid, signal.SIGHUP)
    assert stream.wait().end["status"] == "signal: terminated"
    assert agent.process.wait(timeout=30) == 0
    assert not agent.socket_path.exists()


def test_under_nohup_the_agent_outlives_a_hangup(start_agent):
    agent = start_agent(prefix=["nohup"])
    os.kill(agent.pid, signal.SIGHUP)
    assert agent.client.run("echo alive").stdout == b"alive\n"
    assert not agent.logged("stopping")


class Terminal:
    def __init__(self, client):
        self.client = client
        self.stream = client.start(SHELL, envs=PROMPT, pty={"size": {"cols": 100, "rows": 30}})
        self.expect(rb"ready> ")

    def type(self, text):
        self.stream.output.pty.clear()
        self.client.send_input(self.stream.pid, text, "pty")

    def expect(self, pattern):
        output = self.stream.read_until(lambda output: re.search(pattern, output.pty))
        return re.search(pattern, output.pty)

    def start_sleeper(self, suffix=""):
        self.type(f"sh -c 'echo pid=$$.; exec sleep 300' {suffix}\n")
        pid = int(self.expect(rb"pid=(\d+)\.")[1])
        wait_until(lambda: is_sleep(pid))
        return pid


def test_a_terminal_that_its_command_closes_and_opens_again_loses_nothing(client):
    script = "exec </dev/null >/dev/null 2>&1; sleep .3; seq 20000 >/dev/tty"
    output = client.run(script, pty={}, timeoutMs=20_000)
    assert output.exit_code == 0
    assert output.pty.split() == [b"%d" % number for number in range(1, 20001)]


def test_a_terminal_has_its_first_size_and_follows_resizes(client):
    terminal = Terminal(client)
    terminal.type("stty size\n")
    terminal.expect(rb"30 100")
    size = {"size": {"cols": 132, "rows": 43}}
    client.call("Update", {"process": {"pid": terminal.stream.pid}, "pty": size})
    terminal.type("stty size; exit 4\n")
    output = terminal.stream.wait()
    assert b"43 132" in output.pty
    assert (output.exit_code, output.stdout) == (4, b"")

    with client.start(["sleep", "300"]) as plain, pytest.raises(RpcError, match="no terminal"):
        client.call("Update", {"process": {"pid": plain.pid}, "pty": size})


def test_all_output_of_a_terminal_precedes_its_end(client):
    lines = client.run(["seq", "50000"], pty={}).pty.split()
    assert lines == [b"%d" % number for number in range(1, 50_001)]


@pytest.mark.parametrize("way", ["signal", "key"])
def test_an_interrupt_reaches_the_foreground_job_and_spares_the_shell(start_agent, way):
    client = start_agent(preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN)).client
    terminal = Terminal(client)
    sleeper = terminal.start_sleeper()
    if way == "signal":
        client.send_signal(terminal.stream.pid, "SIGINT")
    else:
        terminal.type("\x03")
    wait_until_gone(sleeper)
    terminal.type("exit 5\n")
    assert terminal.stream.wait().exit_code == 5


def test_a_terminal_ends_promptly_with_a_job_in_the_background(client):
    terminal = Terminal(client)
    sleeper = terminal.start_sleeper("&")
    terminal.type("exit\n")
    assert terminal.stream.wait().exit_code == 0
    os.kill(sleeper, signal.SIGKILL)


def test_killing_a_terminal_kills_its_whole_session(client):
    terminal = Terminal(client)
    sleeper = terminal.start_sleeper("&")
    client.send_signal(terminal.stream.pid)
    assert terminal.stream.wait().end["status"] == "signal: killed"
    wait_until_gone(sleeper)
