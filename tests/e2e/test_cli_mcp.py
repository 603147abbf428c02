"""`envd mcp` on the wire. tests/clients has it under the official client."""

import json
import signal
import subprocess

import pytest

from support.connect import wait_until
from support.processes import state_of


def request(id, method, **params):
    return json.dumps({"jsonrpc": "2.0", "id": id, "method": method, "params": params})


def test_each_request_gets_one_answer_under_its_own_id(cli):
    lines = [
        "\ufeff" + request("7", "initialize", protocolVersion="2024-11-05") + "\r",
        "",
        request(7, "initialize", protocolVersion="1999"),
        '{"jsonrpc": "2.0", "method": "notifications/initialized"}',
        '{"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 99}}',
        "{broken",
        request(0, "resources/list"),
        request("é", "tools/call", name="nosuch"),
        request(-1, "ping"),
    ]
    answers = map(json.loads, cli("mcp", input="\n".join([*lines, ""]).encode()).splitlines())
    assert [
        (
            each["id"],
            each["error"]["code"] if "error" in each else each["result"].get("protocolVersion"),
        )
        for each in answers
    ] == [
        ("7", "2024-11-05"),
        (7, "2025-11-25"),
        (None, -32700),
        (0, -32601),
        ("é", -32602),
        (-1, None),
    ]


def test_changes_sent_together_are_made_in_order(cli, tmp_path):
    file = {"file_path": str(tmp_path / "f")}
    calls = [("write", {"content": "0 \ud83d \\ud83d 😀"})]
    calls += [
        ("edit", {"old_string": f"{n} \ufffd", "new_string": f"{n + 1} \ufffd"}) for n in range(20)
    ]
    server = cli.start("mcp", stdin=subprocess.PIPE, text=True)
    for id, (name, arguments) in enumerate(calls):
        print(request(id, "tools/call", name=name, arguments=file | arguments), file=server.stdin)
    server.stdin.flush()
    assert [json.loads(server.stdout.readline())["id"] for _ in calls] == list(range(21))
    assert (tmp_path / "f").read_text() == "20 \ufffd \\ud83d 😀"


@pytest.mark.parametrize("ending", ["stdin", "signal"])
def test_a_client_that_leaves_takes_its_commands_with_it(cli, tmp_path, ending):
    server = cli.start("mcp", stdin=subprocess.PIPE, text=True)
    command = f"cd {tmp_path}; echo $$ > new; mv new pid; sleep 300"
    line = request(1, "tools/call", name="bash", arguments={"command": command})
    print(line, file=server.stdin, flush=True)
    wait_until((tmp_path / "pid").exists)
    server.stdin.close() if ending == "stdin" else server.send_signal(signal.SIGTERM)
    assert (server.wait(30), server.stdout.read()) == (0, "")
    wait_until(lambda: state_of((tmp_path / "pid").read_text().strip()) in (None, "Z"))


def test_a_call_cancelled_at_once_leaves_nothing_running(cli, agent):
    lines = [
        request(1, "tools/call", name="bash", arguments={"command": "sleep 300"}),
        '{"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}\n',
    ]
    assert cli("mcp", input="\n".join(lines).encode()) == ""
    wait_until(lambda: agent.children() == [])
