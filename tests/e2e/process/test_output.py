"""No output is lost, however it is read, and none is held without bound."""

import base64
import random
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.agent import SANITIZED
from support.connect import RpcError, wait_until

MIB = 1 << 20


def written_by(pid):
    return int(Path(f"/proc/{pid}/io").read_text().split("wchar: ")[1].split()[0])


def wait_until_blocked(pid):
    """Waits until the command has written something, and then nothing for a while."""
    seen = []

    def blocked():
        seen.append(written_by(pid))
        return len(seen) > 12 and seen[-1] == seen[-5] > 0

    wait_until(blocked, what="the command to block")


def wait_until_ended(client):
    wait_until(lambda: not client.call("List"), what="the command to end")


def connect(client, pid, **fields):
    return client.stream("Connect", {"process": {"pid": pid}, **fields})


def assert_flat(agent, before):
    if not SANITIZED:  # A sanitizer's allocator holds on to freed memory.
        assert agent.peak_rss() - before < 8 * MIB


@pytest.mark.parametrize("habit", ["slow", "stalled"])
def test_a_lone_reader_gets_every_byte_before_the_end(start_agent, habit):
    agent = start_agent("--max-slow-reader-time", "100ms")
    before = agent.rss()
    stream = agent.client.start(["head", "-c", "20000000", "/dev/zero"])
    if habit == "stalled":
        wait_until_blocked(stream.pid)
    for _ in stream:
        if habit == "slow":
            time.sleep(0.002)
    output = stream.wait()
    assert output.stdout == bytes(20_000_000)
    assert output.events[-1] == {"end": output.end}
    assert_flat(agent, before)


def test_what_was_written_before_the_exit_waits_for_a_reader(client):
    stream = client.start(["head", "-c", "30000000", "/dev/zero"])
    wait_until_blocked(stream.pid)
    written = written_by(stream.pid)
    client.send_signal(stream.pid)
    wait_until_ended(client)
    assert len(stream.wait().stdout) >= written


def test_a_stalled_reader_is_cut_off_with_an_error_for_another(agent):
    client = agent.client.with_extensions()
    first = client.start(["yes"])
    wait_until_blocked(first.pid)

    began = time.monotonic()
    with connect(client, first.pid) as second:
        second.read_until(lambda output: output.stdout)
        assert time.monotonic() - began < 5
        second.read_until(lambda output: len(output.stdout) > 8 * MIB)
        assert 4 < time.monotonic() - began < 25
    client.send_signal(first.pid)

    with pytest.raises(RpcError, match="aborted") as raised:
        first.wait()
    received = len(first.output.stdout)
    assert f"from offset {received}" in raised.value.message
    assert first.output.stdout == b"y\n" * (received // 2)


def test_a_reader_that_takes_nothing_is_cut_off_and_the_command_goes_on(start_agent):
    client = start_agent("--max-dead-reader-time", "500ms").client
    stream = client.start(["head", "-c", "50000000", "/dev/zero"])
    wait_until_ended(client)
    with pytest.raises(RpcError, match="aborted: this stream took nothing"):
        stream.wait()


NUMBERED = "for i in $(seq 25); do echo $i >&$((i % 2 + 1)); sleep .1; done; exit 7"
LINES = sorted(b"%d" % number for number in range(1, 26))


@pytest.mark.parametrize("seed", [1, 2])
def test_cut_at_random_and_resumed_by_offset_each_line_comes_once(agent, seed):
    chance = random.Random(seed)
    client = agent.client.with_extensions()
    stream = client.start(NUMBERED)
    pid, received, end = stream.pid, b"", None
    while True:
        for _, message in zip(range(chance.randint(1, 5)), stream, strict=False):
            if data := message["event"].get("data"):
                assert int(data.pop("offset", 0)) == len(received)
                received += base64.b64decode(*data.values())
            end = message["event"].get("end", end)
        chance.choice([stream.close, stream.reset])()
        if end:
            break
        if received.count(b"\n") >= 20:
            wait_until_ended(client)
        stream = connect(client, pid, offset=len(received))
    assert sorted(received.split()) == LINES
    assert end["exitCode"] == 7


def test_a_plain_connect_gets_the_undelivered_output(agent, tmp_path):
    idle = agent.fd_count()
    script = "echo seen; until [ -e go ]; do sleep .02; done; echo missed; exit 7"
    with agent.client.start(script, cwd=tmp_path) as stream:
        pid = stream.read_until(lambda output: output.stdout).pid
    wait_until(lambda: agent.fd_count() == idle + 2, what="the agent to see the client leave")
    (tmp_path / "go").touch()
    wait_until_ended(agent.client)

    output = connect(agent.client, pid).wait()
    assert (output.stdout, output.exit_code) == (b"missed\n", 7)
    assert connect(agent.client, pid).wait().stdout == b""


def test_past_the_window_comes_a_gap_of_the_right_size(client):
    whole = client.run(["seq", "500000"])
    size = len(whole.stdout)

    resumed = connect(client.with_extensions(), whole.pid, offset=100).wait()
    assert resumed.events[1] == {"gap": {"offset": "100", "bytes": str(size - MIB - 100)}}
    assert resumed.stdout == whole.stdout[-MIB:]
    # A client without the extensions gets no gap events.
    assert all("gap" not in event for event in connect(client, whole.pid, offset=0).wait().events)
    with pytest.raises(RpcError, match="out_of_range"):
        connect(client, whole.pid, offset=size + 1).wait()


def test_unattended_floods_never_block_and_do_not_grow_the_agent(start_agent):
    agent = start_agent("--max-held-output", "2M")
    before = agent.rss()
    pids = []
    for _ in range(12):
        with agent.client.start(["yes"]) as stream:
            pids.append(stream.pid)
    wait_until(lambda: min(map(written_by, pids)) > 100 * MIB, 90, "every flood to go on")
    assert_flat(agent, before)


def test_ended_output_is_replayed_exactly_once_it_is_compressed(start_agent, tmp_path):
    agent = start_agent()
    noise = random.Random(1).randbytes(200_000)
    (tmp_path / "noise").write_bytes(noise)
    expected = b"".join(b"%d\n" % n for n in range(1, 30_001)) + noise + bytes(600_000)
    agent.client.run("true")
    before = agent.rss()
    script = "seq 30000; cat noise; head -c 600000 /dev/zero"
    pids = [agent.client.run(script, cwd=tmp_path).pid for _ in range(16)]
    if not SANITIZED:
        wait_until(lambda: agent.rss() < before + 11 * MIB, 60, "15 MiB of output to shrink")
    for pid, offset in zip(pids, range(0, len(expected), 61_001), strict=False):
        assert connect(agent.client, pid, offset=offset).wait().stdout == expected[offset:]


def test_a_flood_arrives_whole_while_someone_types(client):
    terminal = client.start(["cat"], pty={"size": {"cols": 80, "rows": 24}})
    pid = terminal.pid
    with ThreadPoolExecutor(1) as pool:
        flood = pool.submit(client.run, "seq 2000000")
        while not flood.done():
            client.send_input(pid, "\x15", kind="pty")  # Ctrl-U, so that no line fills up.
    assert flood.result().stdout == b"".join(b"%d\n" % n for n in range(1, 2_000_001))
    client.send_signal(pid)
    assert terminal.wait().exit_code == -1


def test_a_background_child_delays_nothing_and_lives_on(client, tmp_path):
    script = "(until [ -e go ]; do sleep .02; done; seq 100000 && touch ok) & echo hi"
    output = client.run(script, cwd=tmp_path)
    assert (output.stdout, output.exit_code) == (b"hi\n", 0)
    (tmp_path / "go").touch()
    wait_until((tmp_path / "ok").exists)


def test_a_background_child_that_never_stops_talking_cannot_keep_the_command_open(client, tmp_path):
    output = client.run("until [ -e go ]; do echo x; sleep .02; done & exit 3", cwd=tmp_path)
    (tmp_path / "go").touch()
    assert output.exit_code == 3


def test_output_through_a_process_substitution_is_whole(client):
    expected = "".join(f"{number}\n" for number in range(1, 100_001)).encode()
    assert client.run(["bash", "-c", "exec > >(cat); seq 100000"]).stdout == expected


def test_bytes_that_split_a_character_arrive_unchanged(client):
    stream = client.start(r"printf '\342\202'; read x; printf '\254\377'", stdin=True)
    assert stream.read_until(lambda output: output.stdout).stdout == b"\xe2\x82"
    client.send_input(stream.pid, "\n")
    assert stream.wait().stdout == b"\xe2\x82\xac\xff"


def test_a_keepalive_comes_before_the_deadline(client):
    """Some SDKs time out a read after as long as the call may take."""
    with client.start(["sleep", "300"], {"Connect-Timeout-Ms": 3000}) as stream:
        events = stream.read_until(lambda output: len(output.events) == 2).events
    assert events[1] == {"keepalive": {}}


def test_silence_brings_keepalives_after_start(client):
    with client.start(["sleep", "300"], {"Keepalive-Ping-Interval": 1}) as stream:
        events = stream.read_until(lambda output: len(output.events) == 3).events
    assert events[1:] == [{"keepalive": {}}] * 2
    assert client.run(["true"], {"Keepalive-Ping-Interval": 0}).exit_code == 0
