"""The one budget of bytes that the agent's queues and tables share."""

import io
import json
import os
import socket
import tarfile
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from support.agent import SANITIZED
from support.connect import RpcError, rpc_path, wait_until
from support.files import FORM, Watcher, code_of, file_part, form, pull

MIB = 1 << 20
JSON = {"Content-Type": "application/json"}
NO_ROOM = "^resource_exhausted.*--max-held-memory"


@pytest.fixture
def small(start_agent):
    """An agent with 768 KiB for all but command output. Watch events may take 204 KiB of it."""
    return start_agent("--max-held-memory", "1M")


def make_files(directory, count, prefix="f"):
    for number in range(count):
        os.close(os.open(directory / f"{prefix}{number}", os.O_CREAT))


def limits(agent):
    shown = agent.client.get("/capabilities").json()["limits"]
    return shown["max-held-memory"], shown["max-held-output"]


def test_the_budget_follows_the_machine_and_the_flags(agent, small, start_agent):
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    usual, usual_output = limits(agent)
    assert usual == min(memory // 8 // MIB, 128) * MIB
    assert limits(small) == (MIB, MIB // 4)
    generous = start_agent("--max-held-output", "512M")
    assert limits(generous) == (usual - usual_output + 512 * MIB, 512 * MIB)


def test_watchers_that_nobody_polls_end_and_one_that_is_polled_goes_on(agent, tmp_path):
    (watched := tmp_path / "watched").mkdir()
    forgotten = [Watcher(agent.client, watched) for _ in range(100)]
    polled, names = Watcher(agent.client, watched), []
    for batch in range(20):
        make_files(watched, 1000, f"{batch}-")
        names += [event["name"] for event in polled.events()]

    def has_all():
        names.extend(event["name"] for event in polled.events())
        return len(names) >= 20_000

    wait_until(has_all)
    assert names == [f"{batch}-{number}" for batch in range(20) for number in range(1000)]

    def outcome(watcher):
        try:
            return len(watcher.events())
        except RpcError as error:
            assert "its events are lost" in str(error) and "--max-held-memory" in str(error)
            return error.code

    assert {outcome(watcher) for watcher in forgotten} == {20_000, "resource_exhausted"}
    assert SANITIZED or agent.peak_rss() < 40 * MIB


def test_a_tree_that_is_moved_in_cannot_outgrow_the_budget(small, tmp_path):
    for name in ("watched", "quiet", "tree"):
        (tmp_path / name).mkdir()
    make_files(tmp_path / "tree", 5000)
    watcher = Watcher(small.client, tmp_path / "watched", recursive=True, includeEntry=True)
    quiet = Watcher(small.client, tmp_path / "quiet")
    (tmp_path / "tree").rename(tmp_path / "watched/tree")
    with pytest.raises(RpcError, match=NO_ROOM):
        wait_until(lambda: watcher.events() is None)
    (tmp_path / "quiet/new").mkdir()
    assert quiet.seen() == ["create new"]


def test_tables_that_do_not_fit_are_refused_and_give_their_bytes_back(small, tmp_path):
    client = small.client
    for name in ("names", "tree", "form"):
        (tmp_path / name).mkdir()
    make_files(tmp_path / "names", 4000, "n" * 200)
    for number in range(1200):
        (tmp_path / f"tree/{number:0200}").mkdir()
    parts = [file_part(tmp_path / f"form/{number:0200}", b"") for number in range(1500)]

    for _ in range(2):
        with pytest.raises(RpcError, match=NO_ROOM):
            client.call("ListDir", {"path": str(tmp_path / "names")})
        with pytest.raises(RpcError, match=NO_ROOM):
            Watcher(client, tmp_path / "tree", recursive=True)
        with pytest.raises(RpcError, match=NO_ROOM):
            client.run(["true", *["a"] * 30_000])
        with pytest.raises(RpcError, match=NO_ROOM):
            client.call("Stat", {"path": "/", "padding": "x" * 800_000})
        assert "--max-held-memory" in client.post("/files", form(*parts), headers=FORM).text
        wait_until(lambda: code_of(client, "Stat", path="/", padding="x" * 700_000) == "ok")


def test_input_that_waits_fills_the_budget_and_small_calls_still_work(small):
    client = small.client
    with client.start(["sleep", "300"], stdin=True) as stream, ExitStack() as waiting:
        message = {"process": {"pid": stream.pid}, "input": {"stdin": "AAAA" * 90_000}}
        body = json.dumps(message).encode()
        headers = JSON | {"Content-Length": len(body)}

        def fills_it():
            sock = waiting.enter_context(client.dial())
            with suppress(ConnectionError):  # It may be the one that is refused.
                sock.sendall(client.head("POST", rpc_path("SendInput"), headers) + body)
            return code_of(client, "Stat", path="/", padding="x" * 100_000) != "ok"

        wait_until(fills_it)
        assert client.run("echo alive").stdout == b"alive\n"
        client.send_signal(stream.pid)
        wait_until(lambda: code_of(client, "Stat", path="/", padding="x" * 700_000) == "ok")


def test_a_body_is_charged_as_it_arrives_whatever_its_framing(small):
    pieces = iter([b'{"path": "/", "padding": "', *[b"x" * 100_000] * 8, b'"}'])
    refusal = small.client.post(rpc_path("Stat"), pieces, headers=JSON)
    assert refusal.status == 429 and "--max-held-memory" in refusal.text
    with small.client.dial() as silent:
        silent.sendall(
            small.client.head("POST", rpc_path("Stat"), JSON | {"Content-Length": 10**6})
        )
        assert code_of(small.client, "Stat", path="/", padding="x" * 700_000) == "ok"


def test_callers_with_no_token_spend_none_of_it(small):
    unauthenticated = small.client.with_token(None)
    with ExitStack() as held:
        for _ in range(4):
            sock = held.enter_context(unauthenticated.dial())
            head = unauthenticated.head("POST", "/init", JSON | {"Content-Length": MIB})
            sock.sendall(head + b"{" + b" " * 180_000)
        for _ in range(5):
            assert code_of(small.client, "Stat", path="/", padding="x" * 700_000) == "ok"


def test_a_directory_too_large_to_list_can_be_removed(small, tmp_path):
    for directory in (tmp_path / "large", tmp_path / "large/inner"):
        directory.mkdir()
        make_files(directory, 4000, "n" * 200)
    assert code_of(small.client, "ListDir", path=tmp_path / "large") == "resource_exhausted"
    assert code_of(small.client, "Remove", path=tmp_path / "large") == "ok"
    assert not (tmp_path / "large").exists()


def test_hard_links_that_cannot_be_remembered_are_packed_as_copies(small, tmp_path):
    deep = tmp_path / "top" / ("d" * 250) / ("e" * 250)
    for side in ("a", "b"):
        (deep / side).mkdir(parents=True)
    for number in range(2000):
        (deep / f"a/{number}").write_text(str(number))
        os.link(deep / f"a/{number}", deep / f"b/{number}")
    with tarfile.open(fileobj=io.BytesIO(pull(small.client, tmp_path / "top").body)) as archive:
        seconds = [entry for entry in archive if "/b/" in entry.name]
        assert {entry.islnk() for entry in seconds} == {True, False}
        for entry in seconds[::50]:
            assert archive.extractfile(entry).read().decode() == Path(entry.name).name


def test_a_result_that_does_not_fit_is_dropped_and_the_context_lives(small):
    def lines(code):
        return small.client.post("/execute", json={"code": code}).text

    dropped = lines("kept = 7; 'x' * 2_000_000")
    assert "ResultTooLarge" in dropped and "--max-held-memory" in dropped
    assert '"42"' in lines("kept * 6")


def test_collected_output_is_cut_where_the_budget_ends(small):
    answer = small.client.post("/run", json={"cmd": "seq", "args": ["1000000"]}).json()
    assert answer["stdout"].startswith("1\n2\n") and len(answer["stdout"]) < MIB
    assert answer["error"].endswith("bytes of output are over --max-held-memory")


def test_tunnels_whose_far_end_takes_nothing_share_a_part_of_the_budget(start_agent):
    agent = start_agent("--max-held-memory", "16M")
    upgrade = {"Connection": "Upgrade", "Upgrade": "envd-tunnel"}
    with socket.create_server(("127.0.0.1", 0)) as server, ExitStack() as held:
        senders = []
        for _ in range(200):
            tunnel = held.enter_context(agent.client.dial())
            tunnel.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            query = {"port": server.getsockname()[1]}
            tunnel.sendall(agent.client.head("GET", "/tunnel", upgrade, query))
            senders.append(held.enter_context(server.accept()[0]))
            senders[-1].setblocking(False)

        def is_full(sender):
            try:
                return not sender.send(bytes(MIB))
            except BlockingIOError:
                return True

        wait_until(lambda: sum(map(is_full, senders)) == len(senders), 120)
        assert agent.client.get("/health").status == 204
        assert SANITIZED or agent.peak_rss() < 24 * MIB


def test_a_listing_is_whole_when_large_entries_make_its_pages_short(agent, tmp_path):
    (tmp_path / "file").touch()
    os.setxattr(tmp_path / "file", "user.e2b.large", b"x" * 3500)
    for number in range(300):
        (tmp_path / str(number)).symlink_to("file")
    entries = agent.client.call("ListDir", {"path": str(tmp_path)})["entries"]
    assert [len(entry["metadata"]["large"]) for entry in entries] == [3500] * 301
