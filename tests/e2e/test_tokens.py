"""Who may call: the access token, failing closed, and how /init sets and rotates it."""

import hashlib
import http.client
import os
import subprocess
import sys

import pytest

from support.agent import BIN_DIR
from support.connect import Client, RpcError, b64, read_response, rpc_path, signature, wait_until
from support.namespaces import needs_root
from support.sdks import run_tool

NOBODY = 65534


def init(client, **body):
    return client.post("/init", json=body).status


def accepts(agent, token):
    return Client(agent.address, token).get("/envs").status == 200


def guarded_routes():
    routes = [line.split() for line in run_tool(BIN_DIR / "codec-probe", "--routes").splitlines()]
    assert len(routes) > 20
    return [(method, path) for method, path in routes if path not in ("/health", "/init")]


@pytest.mark.parametrize("configured", ["secret", None])
def test_every_route_but_health_and_init_needs_the_token(start_agent, configured):
    agent = start_agent(token=configured)
    for token in (None, "", "wrong", "secre", "secrets", "SECRET"):
        for method, path in guarded_routes():
            response = Client(agent.address, token).request(method, path, query={"path": "/no"})
            assert (response.status, response.json()["code"]) == (401, 401), (token, method, path)
    assert Client(agent.address).get("/nothing").status == 401
    assert Client(agent.address).get("/health").status == 204


def test_with_no_token_yet_no_signature_is_valid(start_agent):
    unauthenticated = start_agent(token=None).client
    assert (
        unauthenticated.download("/etc/passwd", signature=signature("/etc/passwd", "")).status
        == 401
    )


def test_a_signature_opens_only_files(agent):
    unauthenticated, signed = Client(agent.address), signature("/etc/passwd", agent.token)
    assert unauthenticated.download("/etc/passwd", signature=signed).status == 200
    for path in ("/archive", "/envs", "/files/../envs"):
        assert (
            unauthenticated.get(path, query={"path": "/etc/passwd", "signature": signed}).status
            == 401
        )


def test_the_token_is_checked_before_the_body_is_read(agent):
    unauthenticated = Client(agent.address, "wrong")
    headers = {"Content-Type": "application/json", "Content-Length": 30 << 20}
    with unauthenticated.dial() as sock:
        sock.sendall(unauthenticated.head("POST", rpc_path("Stat"), headers))
        assert read_response(sock).status == 401


def test_the_token_is_checked_on_each_request_of_a_connection(agent):
    with agent.client.dial() as sock:
        for token, status in ((agent.token, 200), (None, 401)):
            sock.sendall(agent.client.with_token(token).head("GET", "/envs"))
            assert read_response(sock).status == status


@pytest.mark.parametrize(
    "saved", [b"secret", b"secret\r\n", b"\xef\xbb\xbfsecret\n", b"\n\t secret \n\n"]
)
def test_token_files_as_editors_save_them(start_agent, tmp_path, saved):
    (tmp_path / "token").write_bytes(saved)
    agent = start_agent("--token-file", tmp_path / "token", token=None)
    assert accepts(agent, "secret") and not accepts(agent, None)


@pytest.mark.parametrize("saved", [None, b"", b" \r\n", b"two\nlines\n"])
def test_an_unusable_token_file_stops_the_start(start_agent, tmp_path, saved):
    if saved is not None:
        (tmp_path / "my-token").write_bytes(saved)
    with pytest.raises(AssertionError, match=r"(?s)exited with [12]:.*my-token"):
        start_agent("--token-file", tmp_path / "my-token", token=None)


def test_a_token_from_the_environment_reaches_no_command(start_agent):
    agent = start_agent(token=None, env={"ENVD_ACCESS_TOKEN": "secret"})
    assert not accepts(agent, None)
    assert b"secret" not in agent.client.with_token("secret").run("env").stdout


def test_the_agents_own_uid_needs_no_token_on_the_unix_socket(agent):
    assert agent.unix.run("printf x").stdout == b"x"


@needs_root
def test_another_uid_on_the_unix_socket_is_unauthenticated(start_agent):
    agent = start_agent(token=None)
    agent.directory.chmod(0o755)
    agent.socket_path.chmod(0o666)
    script = (
        "import os, socket, sys\n"
        f"os.setuid({NOBODY})\n"
        "sock = socket.socket(socket.AF_UNIX)\n"
        "sock.connect(sys.argv[1])\n"
        "sock.sendall(sys.stdin.buffer.read())\n"
        "print(sock.recv(99).split()[1].decode())"
    )
    body = b'{"accessToken":"mine"}'
    for request in (
        agent.unix.head("GET", "/envs"),
        agent.unix.head("POST", "/init", {"Content-Length": len(body)}) + body,
    ):
        command = [sys.executable, "-c", script, agent.socket_path]
        assert subprocess.check_output(command, input=request) == b"401\n"


def test_the_first_token_may_not_come_over_tcp(start_agent):
    agent = start_agent(token=None)
    assert init(agent.client, accessToken="first", envVars={"A": "1"}) == 401
    assert init(agent.client) == 401
    assert not accepts(agent, "first")
    assert init(agent.unix, accessToken="first") == 204
    assert "A" not in agent.client.with_token("first").get("/envs").json()


def test_a_hash_lets_any_peer_bring_that_token_once(start_agent):
    digest = hashlib.sha512(b"first").hexdigest()
    agent = start_agent("--token-sha512", digest.upper(), token=None)
    assert [init(agent.client, accessToken=token) for token in ("other", digest)] == [401, 401]
    assert init(agent.client, accessToken="first") == 204
    assert init(agent.client.with_token("first"), accessToken="second") == 204
    assert init(agent.client, accessToken="first") == 401
    assert accepts(agent, "second")


def test_anonymous_access_ends_when_a_token_is_set(start_agent):
    agent = start_agent("--allow-anonymous", token=None)
    wait_until(lambda: any(entry["level"].startswith("warn") for entry in agent.logged()))
    assert agent.client.run("printf x").stdout == b"x"
    assert init(agent.client, accessToken="first") == 204
    assert accepts(agent, "first") and not accepts(agent, None)


def test_no_web_page_may_drive_an_open_agent(start_agent):
    client = start_agent("--allow-anonymous", token=None).client
    for host in ("localhost:8080", "LOCALHOST", "127.0.0.1:1", "[::1]:1"):
        assert client.get("/envs", headers={"Host": host}).status == 200, host
    for headers in (
        {"Origin": "https://app.example"},
        {"Origin": "null"},
        {"Host": "rebound.example"},
        {"Host": "localhost.example"},
        {"Host": "127.0.0.1.example"},
    ):
        page = client.with_headers(headers)
        assert page.get("/envs").status == 403, headers
        assert page.download("/etc/passwd").status == 403, headers
        assert init(page, accessToken="theirs") == 403, headers


def test_init_is_authorised_by_its_body_and_may_be_repeated(agent):
    orchestrator = Client(agent.address)
    assert [init(orchestrator, accessToken=agent.token) for _ in range(2)] == [204, 204]
    assert init(orchestrator, accessToken="other") == 401
    assert init(orchestrator.with_token("other"), accessToken="other") == 401
    assert init(orchestrator, envVars={"A": "1"}) == 401
    assert "A" not in agent.client.get("/envs").json()


def test_init_never_clears_the_token(agent):
    assert init(agent.client, envVars={"A": "1"}) == 204
    assert init(agent.client, accessToken=None) == 204
    assert init(agent.client, accessToken="") == 400
    assert accepts(agent, agent.token) and not accepts(agent, None)


def test_rotation_ends_all_that_the_old_token_opened(agent, tmp_path):
    old, new = agent.client, agent.client.with_token("second")
    command = old.start("read line; echo $line", stdin=True)
    watch = old.stream("WatchDir", {"path": str(tmp_path)})
    pid = command.pid
    assert next(watch) == {"start": {}}

    assert init(old, accessToken=agent.token, timestamp="2030-01-01T00:00:00Z") == 204
    assert init(old, accessToken="second", timestamp="2020-01-01T00:00:00Z") == 204
    assert init(old, accessToken="second") == 204, "a retry, after a lost answer"

    for stream in (command, watch):
        with pytest.raises((RpcError, EOFError, http.client.IncompleteRead, ConnectionError)):
            stream.wait()
    assert not accepts(agent, agent.token)
    for token, status in ((agent.token, 401), ("second", 200)):
        signed = signature("/etc/passwd", token)
        assert Client(agent.address).download("/etc/passwd", signature=signed).status == status

    new.send_input(pid, "still running\n")
    assert new.stream("Connect", {"process": {"pid": pid}}).wait().stdout == b"still running\n"


def test_the_user_comes_from_basic_authorization_alone(client):
    def uid(authorization):
        return int(client.run("id -u", {"Authorization": authorization}).stdout)

    assert uid("Bearer " + b64("stranger:")) == os.geteuid()
    for scheme in ("Basic", "basic"):
        with pytest.raises(RpcError, match="^unauthenticated: invalid username: 'stranger'"):
            uid(f"{scheme} {b64('stranger:password')}")


def test_no_secret_reaches_the_log(start_agent, tmp_path):
    agent = start_agent("--verbose", token="hush-token")
    client, signed = agent.client, signature("/etc/passwd", "hush-token")
    client.with_token("hush-wrong").get("/envs")
    client.download("/etc/passwd", signature=signed)
    client.upload(tmp_path / "file", "hush-content")
    client.post("/init", b'{"accessToken":"hush-malformed')
    cat = client.start("head -n 1", envs={"KEY": "hush-value"}, stdin=True)
    client.send_input(cat.pid, "hush-input\n")
    cat.wait()
    assert init(client, accessToken="hush-second", envVars={"KEY": "hush-variable"}) == 204
    agent.stop()
    assert "hush" not in agent.log() and signed[3:12] not in agent.log()
