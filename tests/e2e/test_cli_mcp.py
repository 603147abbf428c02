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
