"""SeaCloud's dialect on the wire, `POST /run` included. tests/vm runs its real SDK."""

import gzip
import json

import pytest

from support.connect import RpcError, b64, rpc_path, signature, start_request, wait_until
from support.namespaces import needs_root


@pytest.fixture
def seacloud(client):
    return client.with_headers({"User-Agent": "seacloudai-sandbox-python-cmd/0.3.4"})


def run(client, line, **fields):
    response = client.post("/run", json={"cmd": "sh", "args": ["-c", line], **fields})
    assert response.status == 200, response
    answer = response.json()
    assert answer.pop("duration_ms") >= 0
    return answer


def test_run(client, tmp_path):
    answer = run(
        client, "pwd; printf $A; cat >&2; exit 3", cwd=str(tmp_path), env={"A": "雪"}, stdin="in"
    )
    assert answer == {"stdout": f"{tmp_path}\n雪", "stderr": "in", "exit_code": 3}
    answer = run(client, r"cat; printf '\377'", cwd=None, env=None, stdin=None, timeoutMs=None)
    assert answer == {"stdout": "\ufffd", "stderr": "", "exit_code": 0}


def test_run_feeds_input_while_it_reads_output(client):
    text = "0123456789\n" * 300_000
    assert run(client, "cat", stdin=text)["stdout"] == text
    assert run(client, "true", stdin=text)["exit_code"] == 0


def test_run_says_why_a_command_was_killed(client):
    assert run(client, "kill $$")["error"] == "signal: terminated"
    answer = run(client, "sleep 300", timeoutMs=50)
    assert (answer["exit_code"], answer["error"]) == (-1, "timed out; signal: killed")


def test_run_says_how_much_output_it_left_out(start_agent):
    answer = run(start_agent("--max-message-size", "1000").client, "head -c 3000000 /dev/zero")
    assert (answer["stdout"], answer["exit_code"]) == ("\0" * 1000, 0)
    assert answer["error"] == "the last 2999000 bytes of output are over --max-message-size"


def test_run_failures(client):
    for body, named in [
        ({}, "cmd"),
        ({"cmd": ["ls"]}, "cmd"),
        ({"cmd": "true", "cwd": "/missing"}, "/missing"),
        ({"cmd": "true", "timeoutMs": -1}, "timeoutMs"),
    ]:
        error = client.post("/run", json=body).error()
        assert error.code == 400 and named in error.message
    assert client.as_user("stranger").post("/run", json={"cmd": "true"}).status == 401
    assert client.post("/run", json={"cmd": "no-such-program"}).json()["exit_code"] == 127


def test_run_ends_with_its_caller(agent):
    body = json.dumps({"cmd": "sleep", "args": ["300"]}).encode()
    with agent.client.dial() as sock:
        sock.sendall(agent.client.head("POST", "/run", {"Content-Length": len(body)}) + body)
        wait_until(lambda: agent.client.call("List"))
    wait_until(lambda: not agent.children())


def test_any_client_may_leave_a_stream_request_unframed(client):
    body = json.dumps(start_request("printf x"))
    headers = {"Content-Type": "application/connect+json"}
    assert client.open("POST", rpc_path("Start"), body, headers=headers).wait().stdout == b"x"


def test_get_result(seacloud):
    command = seacloud.start("read line; echo $line; exit 3", stdin=True)
    selector = {"cmdId": next(command)["event"]["start"]["cmdId"]}
    with pytest.raises(RpcError, match="not_found: .* not finished"):
        seacloud.call("GetResult", selector)
    seacloud.send_input(command.pid, "雪\n")
    command.wait()
    assert seacloud.call("GetResult", selector) == {"exitCode": 3, "stdout": "雪\n", "stderr": ""}
    with pytest.raises(RpcError, match="not_found: process not found"):
        seacloud.call("GetResult", {"cmdId": "other"})


def test_get_result_admits_to_output_that_is_no_longer_held(seacloud):
    start = seacloud.run("seq 500000").events[0]["start"]
    result = seacloud.call("GetResult", {"cmdId": start["cmdId"]})
    whole = "".join(f"{n}\n" for n in range(1, 500_001))
    lost = len(whole) - len(result["stdout"])
    assert result["stdout"] == whole[lost:]
    assert result["stderr"] == f"envd: the first {lost} bytes of output are no longer held\n"


def test_other_clients_see_none_of_it(client, seacloud, tmp_path):
    assert "cmdId" not in client.with_extensions().run("true").events[0]["start"]
    assert client.call("ListDir", {"path": str(tmp_path)}) == {}
    assert seacloud.call("ListDir", {"path": str(tmp_path)}) == {"entries": []}

    (tmp_path / "a").write_text("12345")
    for caller, size in ((client, "5"), (seacloud, 5)):
        assert caller.call("ListDir", {"path": str(tmp_path)})["entries"][0]["size"] == size


@needs_root
def test_root_is_implied_but_only_with_the_token(client, seacloud, tmp_path):
    assert client.post("/init", json={"defaultUser": "nobody"}).status == 204
    assert run(seacloud, "whoami")["stdout"] == "root\n"
    assert run(client, "whoami", cwd="/")["stdout"] == "nobody\n"

    own, signed = tmp_path / "own", tmp_path / "signed"
    seacloud.upload(own, "")
    seacloud.with_token(None).upload(signed, "", signature=signature(signed, client.token, "write"))
    assert (own.owner(), signed.owner()) == ("root", "nobody")


def test_file(client, tmp_path):
    query = {"path": f"{tmp_path}/new/雪"}
    response = client.post(
        "/file", gzip.compress(b"\xff\0"), query=query, headers={"Content-Encoding": "gzip"}
    )
    assert response.status == 204
    assert client.get("/file", query=query).body == (tmp_path / "new/雪").read_bytes() == b"\xff\0"
    assert client.post("/file", b"x").status == 400
    assert client.get("/file", query={"path": f"{tmp_path}/missing"}).status == 404


def test_batch(client, tmp_path):
    text, binary = tmp_path / "a", tmp_path / "new/b"
    files = [
        {"path": str(text), "content": "雪"},
        {"path": str(binary), "data": b64(b"\xff"), "mode": 0o700},
    ]
    assert client.post("/files/batch", json={"files": [*files, {"content": ""}]}).status == 400
    assert list(tmp_path.iterdir()) == []

    assert client.post("/files/batch", json={"files": files}).json() == {
        "files": [
            {"path": str(text), "bytes_written": 3},
            {"path": str(binary), "bytes_written": 1},
        ]
    }
    assert (text.read_text(), binary.read_bytes(), binary.stat().st_mode & 0o777) == (
        "雪",
        b"\xff",
        0o700,
    )
