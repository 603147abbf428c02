"""The agent replaces itself, under whatever is running."""

import gzip
import os
import socket
import struct
import time
from pathlib import Path

import pytest

from support.agent import ENVD
from support.code import Context
from support.connect import (
    END_OF_STREAM,
    chunk,
    frame,
    read_line,
    read_response,
    rpc_path,
    wait_until,
)
from support.files import Watcher, file_part, form, open_files
from support.holdings import holdings_at_rest, wait_for_holdings
from support.processes import state_of
from support.workload import ROUNDS, Workload, new_agent, upgrade


@pytest.fixture
def replace(agent):
    def replace():
        before = os.stat(f"/proc/{agent.pid}/exe").st_ino
        answer = upgrade(agent.client)
        assert answer.status == 200, answer
        assert os.stat(f"/proc/{agent.pid}/exe").st_ino != before

    return replace


@pytest.mark.timeout(300)
def test_fifty_upgrades_lose_repeat_and_leak_nothing(agent, client, replace, tmp_path):
    client.run("true")
    before = holdings_at_rest(agent)
    with Workload(client, tmp_path).running():
        for _ in range(ROUNDS):
            replace()
    for context in client.get("/contexts").json():
        client.request("DELETE", f"/contexts/{context['id']}")
    wait_for_holdings(agent, before)
    assert client.run("ls /proc/self/fd; env | grep HANDOVER").stdout.split() == [
        b"0",
        b"1",
        b"2",
        b"3",
    ]


def test_settings_limits_and_the_name_carry_over(agent, client, replace, tmp_path):
    settings = {"accessToken": "new", "envVars": {"A": "b"}, "defaultWorkdir": str(tmp_path)}
    assert client.post("/init", json=settings).status == 204
    agent.client = client.with_token("new")
    look = "echo $A; pwd; ulimit -n; umask; grep ^Sig[BI] /proc/self/status; cat /proc/$PPID/comm"
    before = agent.client.run(look).stdout
    replace()
    assert agent.client.run(look).stdout == before
    assert client.get("/envs").status == 401


def test_held_output_exits_and_deadlines_carry_over(client, replace, tmp_path):
    ended = client.run("seq 100000; exit 3")
    stalled = client.start("seq 3000000")
    timed = client.start("echo waiting; sleep 600", headers={"Connect-Timeout-Ms": "3000"})
    pid = timed.read_until(lambda output: output.stdout).pid
    replace()
    again = client.stream("Connect", {"process": {"pid": ended.pid}, "offset": 2}).wait()
    assert (again.stdout, again.exit_code) == (ended.stdout[2:], 3)
    assert stalled.wait().stdout.split() == [b"%d" % n for n in range(1, 3000001)]
    wait_until(lambda: state_of(pid) is None, what="the deadline")
    timed.close()


def test_input_streams_and_open_connections_go_on(client, replace):
    cat = client.start("cat", stdin=True)
    with client.dial() as feed, client.dial() as idle:
        headers = {"Content-Type": "application/connect+json", "Transfer-Encoding": "chunked"}
        feed.sendall(client.head("POST", rpc_path("StreamInput"), headers))
        feed.sendall(chunk(frame({"start": {"process": {"pid": cat.pid}}})))
        message = chunk(frame({"data": {"input": {"stdin": "YWJj"}}}))
        for number in range(1, 4):
            feed.sendall(message)
            cat.read_until(lambda output, size=3 * number: len(output.stdout) == size)
            replace()
            idle.sendall(client.head("GET", "/envs"))
            assert read_response(idle).status == 200
        feed.sendall(chunk(b""))
        assert read_response(feed).status == 200
    client.call("CloseStdin", {"process": {"pid": cat.pid}})
    assert cat.wait().stdout == b"abc" * 3


def test_watchers_miss_nothing(client, replace, tmp_path):
    (tmp_path / "deep").mkdir()
    polled = Watcher(client, tmp_path, recursive=True)
    with client.stream("WatchDir", {"path": str(tmp_path), "recursive": True}) as streamed:
        next(streamed)
        (tmp_path / "before").mkdir()
        replace()
        (tmp_path / "deep/after").mkdir()
        assert [next(streamed)["filesystem"]["name"] for _ in range(2)] == ["before", "deep/after"]
    assert polled.seen() == ["create before", "create deep/after"]


def test_forms_and_downloads_go_on_from_where_they_were(client, replace, tmp_path):
    data = os.urandom(24 << 20)
    headers = {"Content-Type": "multipart/form-data; boundary=frontier"}
    body = form(file_part(tmp_path / "one", data), file_part(tmp_path / "two", b"small"))

    def pieces():
        for start, end in [
            (0, 20),
            (20, 5 << 20),
            (5 << 20, len(body) - 60),
            (len(body) - 60, None),
        ]:
            replace()
            yield body[start:end]

    answer = client.post("/files", pieces(), headers=headers)
    assert [entry["name"] for entry in answer.json()] == ["one", "two"]
    with client.open("GET", "/files", query={"path": tmp_path / "one"}) as download:
        first = download.response.read(1000)
        replace()
        assert first + download.response.read() == data
    assert sorted(os.listdir(tmp_path)) == ["one", "two"]


def test_a_tunnel_goes_on_in_the_middle_of_a_frame(client, replace):
    with socket.create_server(("127.0.0.1", 0)) as server, client.dial() as caller:
        headers = {"Connection": "Upgrade", "Upgrade": "envd-tunnel"}
        caller.sendall(client.head("GET", "/tunnel", headers, {"port": server.getsockname()[1]}))
        while read_line(caller).strip():
            pass
        with server.accept()[0] as served, served.makefile("rb") as received:
            for byte in frame(b"ping") + frame(b"", END_OF_STREAM):
                caller.sendall(bytes([byte]))
                replace()
            assert received.read() == b"ping"
            served.sendall(b"pong")
        assert caller.recv(9, socket.MSG_WAITALL) == frame(b"pong")


def test_a_cell_can_still_be_interrupted_and_its_context_restarted(client, replace):
    python = Context.create(client, language="python")
    run = python.start("import time; x = 1; print('go', flush=True); time.sleep(600)")
    run.until_printed("go")
    replace()
    python.post("interrupt")
    assert run.wait().error["name"] == "KeyboardInterrupt"
    assert python("x").text == "1"
    python.post("restart")
    assert python("x").error["name"] == "NameError"


def test_what_cannot_be_carried_is_waited_for(agent, client, replace, tmp_path):
    packed = gzip.compress(data := os.urandom(100_000))

    def pieces():
        yield packed[:50_000]
        wait_until(lambda: open_files(agent, tmp_path))
        refused = upgrade(client, wait="100ms")
        assert (refused.status, "stayed busy" in refused.text) == (409, True)
        yield packed[50_000:]

    assert client.upload(tmp_path / "file", pieces(), {"Content-Encoding": "gzip"}).status == 200
    assert (tmp_path / "file").read_bytes() == data
    replace()


@pytest.mark.parametrize("delay", [0.002, 0.005, 0.01, 0.02, 0.04])
def test_a_stop_at_any_moment_of_an_upgrade_is_a_clean_one(agent, client, delay):
    program = new_agent().read_bytes()
    with client.start("trap '' TERM; echo on; sleep 0.3") as slow, client.dial() as sock:
        slow.read_until(lambda output: output.stdout)
        head = client.head("POST", "/upgrade/binary", {"Content-Length": len(program)})
        sock.sendall(head + program)
        time.sleep(delay)
        agent.stop()


def test_a_caller_with_no_token_cannot_hold_it_up(client, replace):
    with client.dial() as unauthenticated:
        unauthenticated.sendall(b"GET /health HTTP/1.1\r\nHost:")
        replace()


def for_another_cpu(program):
    return program[:18] + struct.pack("<H", 243) + program[20:]


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda program: program[:-1], "truncated"),
        (lambda program: program[:1000], "truncated"),
        (for_another_cpu, "another CPU"),
        (lambda _: b"#!/bin/sh\n", "not an ELF"),
        (lambda _: Path("/bin/true").read_bytes(), "cannot take over"),
    ],
)
def test_a_bad_file_leaves_the_old_agent_serving(agent, client, spoil, reason):
    cat = client.start("cat", stdin=True)
    answer = upgrade(client, spoil(new_agent().read_bytes()))
    assert (answer.status, reason in answer.text) == (400, True), answer
    assert os.readlink(f"/proc/{agent.pid}/exe") == str(ENVD)
    client.call("CloseStdin", {"process": {"pid": cat.pid}})
    assert cat.wait().exit_code == 0


def test_a_state_of_a_later_version_is_refused(client, tmp_path):
    (tmp_path / "state").write_bytes(b"\x08\x02")
    check = client.run(f"ENVD_HANDOVER_FD=3 {ENVD} check-handover 3< {tmp_path}/state")
    assert (check.exit_code, b"version 2" in check.stdout) == (1, True)


def test_only_a_caller_with_the_token_may_ask(agent, client):
    assert upgrade(client.with_token("wrong")).status == 401
    assert upgrade(agent.unix).status == 401
    command = [ENVD, "upgrade", "--address", agent.unix_address, new_agent()]
    variables = {"ENVD_ACCESS_TOKEN": agent.token}
    confined = client.run(command, envs=variables, seccompProfile="restricted")
    assert (confined.exit_code, b"cannot upgrade" in confined.stderr) == (1, True), confined
    free = client.run(command, envs=variables)
    assert (free.exit_code, b"Upgraded to" in free.stderr) == (0, True), free
