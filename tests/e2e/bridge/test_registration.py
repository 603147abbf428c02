"""PUT /sandboxes/{id}, the API key, and lists."""

import base64
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from urllib.parse import quote, urlencode

import pytest

from support.connect import RpcError, wait_until
from support.mock_guest import NO_CONTENT, answer


def test_a_registered_agent_runs_commands_with_its_settings(bridge, agent, tmp_path):
    sandbox = bridge.register(agent, envVars={"GREETING": "hi"}, defaultWorkdir=str(tmp_path))
    assert sandbox.client.run("echo $GREETING; pwd").stdout.decode() == f"hi\n{tmp_path}\n"
    with pytest.raises(RpcError) as refused:
        sandbox.client.with_token("wrong").run("true")
    assert refused.value.status == 401


def test_an_agent_with_no_token_is_given_one(bridge, start_agent):
    agent = start_agent(token=None)
    assert "Unix socket" in bridge.put("box", agent.address).json()["message"]
    token = bridge.put("box", agent.unix_address).json()["envdAccessToken"]
    assert agent.client.with_token(token).run("true").exit_code == 0


def test_rotation_needs_the_previous_token(bridge, agent):
    refused = bridge.put("box", agent.address, accessToken="new")
    assert refused.status == 502 and "previousAccessToken" in refused.json()["message"]
    assert bridge.ids() == []

    sandbox = bridge.register(agent, "box", accessToken="new", previousAccessToken=agent.token)
    assert sandbox.client.run("true").exit_code == 0
    assert agent.client.get("/envs").status == 401
    # The bridge knows the token of a sandbox that it has.
    assert bridge.register(agent, "box", accessToken="newer").client.run("true").exit_code == 0


def test_init_carries_token_settings_time_and_entropy(bridge, mock_guest):
    sandbox = bridge.register(mock_guest, defaultUser="ada", envVars={"A": "é\n"})
    [(header, body)] = mock_guest.inits
    assert header == body["accessToken"] == sandbox.token
    assert (body["defaultUser"], body["envVars"]) == ("ada", {"A": "é\n"})
    assert len(base64.b64decode(body["entropy"])) >= 32
    assert abs(datetime.fromisoformat(body["timestamp"]).timestamp() - time.time()) < 30


def test_registering_again_keeps_the_tokens_and_may_move_the_guest(bridge, start_mock_guest):
    old, new = start_mock_guest(), start_mock_guest()
    first, second = (
        bridge.put("box", old.address, envVars={"A": "1"}),
        bridge.put("box", new.address),
    )
    assert (first.status, second.status) == (201, 200)
    assert first.json() == second.json() and new.inits[0][1]["envVars"] == {"A": "1"}
    assert bridge.anonymous.get("/49983-box/where").status == 200
    assert (len(old.requests), len(new.requests)) == (0, 1)


def test_registering_again_changes_only_what_it_names(bridge, mock_guest):
    fields = {"metadata": {"k": "v"}, "idleTimeout": 9000, "allowPublicTraffic": True}
    sandbox = bridge.register(mock_guest, timeout=600, envVars={"A": "1"}, **fields)
    before = sandbox.info()
    bridge.register(mock_guest, sandbox.id, resetConnections=True)
    assert sandbox.info() == before
    assert mock_guest.inits[-1][1]["envVars"] == {"A": "1"}

    fields = {"metadata": {}, "idleTimeout": 0, "allowPublicTraffic": False}
    bridge.register(mock_guest, sandbox.id, timeout=-1, envVars={"B": "2"}, **fields)
    info = sandbox.info()
    assert (info["endAt"][:4], info["metadata"]) == ("9999", {})
    assert sandbox.port(80, token=None).get("/").status == 403
    assert mock_guest.inits[-1][1]["envVars"] == {"B": "2"}


def test_a_failed_second_registration_leaves_the_first(bridge, mock_guest):
    sandbox = bridge.register(mock_guest)
    assert bridge.put(sandbox.id, mock_guest.address + ".absent", readyTimeoutMs=50).status == 504
    assert sandbox.client.get("/x").status == 200


def test_registrations_of_one_id_at_once_make_one_sandbox(bridge, mock_guest):
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: bridge.put("box", mock_guest.address), range(8)))
    assert sorted(each.status for each in answers) == [200] * 7 + [201]
    assert len({each.json()["envdAccessToken"] for each in answers}) == 1


def test_bad_registrations_name_the_cause_and_reach_no_guest(bridge, mock_guest):
    cases = [
        ("Upper", {}, "sandbox id"),
        ("-first", {}, "sandbox id"),
        ("a" * 58, {}, "sandbox id"),
        ("..%2Fetc", {}, "sandbox id"),
        ("box", {"address": None}, "address is required"),
        ("box", {"address": 7}, "address must be a string"),
        ("box", {"address": "ftp://x"}, "ftp://x"),
        ("box", {"address": "hvsock:///no-port"}, "hvsock:///no-port"),
        ("box", {"address": "tcp://127.0.0.1:99999"}, "99999"),
        ("box", {"accessToken": "a\r\nX-Evil: 1"}, "accessToken"),
        ("box", {"accessToken": ""}, "accessToken"),
        ("box", {"timeout": "soon"}, "timeout"),
        ("box", {"timeout": 1e300}, "timeout"),
        ("box", {"idleTimeout": -1}, "idleTimeout"),
        ("box", {"envVars": {"A": 1}}, "envVars"),
        ("box", {"envVars": {"A=B": ""}}, "envVars"),
        ("box", {"envVars": {"": "x"}}, "envVars"),
        ("box", {"envVars": {"A": "\0"}}, "envVars"),
        ("box", {"idleTimout": 5}, "idleTimout"),
    ]
    for sandbox_id, fields, cause in cases:
        refused = bridge.put(sandbox_id, **{"address": mock_guest.address, **fields})
        assert (refused.status, refused.json()["code"]) == (400, 400), (fields, refused)
        assert cause in refused.json()["message"]
    for body in ("{", "[]", "[" * 100_000, b"\xff"):
        assert bridge.api.request("PUT", "/sandboxes/box", body).status == 400
    assert bridge.api.request("PUT", "/sandboxes/box", b" " * (2 << 20)).status == 413
    assert (bridge.ids(), mock_guest.connections) == ([], 0)


def test_a_guest_that_is_not_there_fails_at_the_limit(bridge, start_mock_guest):
    failed = bridge.put("box", start_mock_guest(listening=False).address, readyTimeoutMs=100)
    assert failed.status == 504 and "connect" in failed.json()["message"]
    assert bridge.ids() == []


def test_only_a_plain_version_is_passed_on_from_the_guest(bridge, mock_guest):
    mock_guest.control["/init"] = answer(status=200, headers=["X-Envd-Version: 0.5.3"])
    assert bridge.register(mock_guest).fields["envdVersion"] == "0.5.3"
    mock_guest.control["/init"] = answer(status=200, headers=["X-Envd-Version: <script>"])
    odd = bridge.register(mock_guest).fields["envdVersion"]
    mock_guest.control["/init"] = NO_CONTENT
    assert odd == bridge.register(mock_guest).fields["envdVersion"]


def test_the_api_needs_its_key(bridge, mock_guest):
    sandbox = bridge.register(mock_guest)
    assert bridge.anonymous.get("/health").json() == {"status": "ok"}
    for headers in ({}, {"X-API-Key": "wrong"}, {"Authorization": f"Bearer {sandbox.token}"}):
        for path in ("/v2/sandboxes", f"/sandboxes/{sandbox.id}", "/metrics", "/unknown"):
            refused = bridge.anonymous.get(path, headers=headers)
            assert (refused.status, refused.json()["code"]) == (401, 401)
    bearer = {"Authorization": f"bearer {bridge.api_key}"}
    assert bridge.anonymous.get("/sandboxes", headers=bearer).status == 200
    assert bridge.api.get("/unknown").status == 404
    assert bridge.api.request("PATCH", "/sandboxes").status == 405


def test_connect_gives_the_tokens_and_only_ever_extends(bridge, mock_guest):
    sandbox = bridge.register(mock_guest, timeout=1000)

    for prefix in ("", "/v2"):
        connected = bridge.api.post(f"{prefix}/sandboxes/{sandbox.id}/connect", json={"timeout": 9})
        assert (connected.status, connected.json()) == (200, sandbox.fields)
    assert 900 < sandbox.seconds_left() <= 1000
    sandbox.post("connect", timeout=2000)
    assert 1900 < sandbox.seconds_left() <= 2000
    assert sandbox.post("timeout", timeout=500).status == 204
    assert 400 < sandbox.seconds_left() <= 500
    sandbox.post("timeout", timeout=-1)
    sandbox.post("connect", timeout=5)
    assert sandbox.seconds_left() > 1e9
    assert bridge.api.post("/sandboxes/absent/connect").json()["code"] == 404


def test_a_sandbox_is_forgotten_at_its_timeout(bridge, mock_guest):
    expiring, kept = bridge.register(mock_guest, timeout=1), bridge.register(mock_guest)
    wait_until(lambda: bridge.ids() == [kept.id])
    assert expiring.client.get("/health").status == 502
    kept.post("timeout", timeout=0)
    wait_until(lambda: bridge.ids() == [])


def test_only_requests_with_a_token_hold_off_the_idle_timeout(bridge, start_mock_guest):
    guest = start_mock_guest(lambda peer, request: peer.wait_for_close())
    used = bridge.register(guest, idleTimeout=2)
    with used.client.dial() as proved:
        proved.sendall(used.client.head("GET", "/wait"))
        visited = bridge.register(guest, idleTimeout=2, allowPublicTraffic=True)
        with visited.client.dial() as unproved:
            unproved.sendall(visited.port(80, token=None).head("GET", "/wait"))
            wait_until(lambda: visited.client.with_token("wrong").get("/health").status == 502)
        assert bridge.ids() == [used.id]
    wait_until(lambda: bridge.ids() == [])


def test_lists_are_filtered(bridge, mock_guest):
    awkward = {"k&=y é": "a+b%20 c&d=e"}
    first = bridge.register(mock_guest, metadata={"team": "a", **awkward})
    second = bridge.register(mock_guest, metadata={"team": "b"}, templateID="gpu")
    assert bridge.ids() == [second.id, first.id]
    assert bridge.ids(order="asc") == [first.id, second.id]
    assert bridge.ids(metadata="team=b") == bridge.ids(template="gpu") == [second.id]
    as_sdks_do = urlencode({quote(k): quote(v) for k, v in (awkward | {"team": "a"}).items()})
    assert bridge.ids(metadata=as_sdks_do) == [first.id]
    assert bridge.ids(startedAfter=second.info()["startedAt"]) == [second.id]
    assert (bridge.ids(state="paused"), len(bridge.ids(state="paused,running"))) == ([], 2)
    assert len(bridge.ids(state=["running", "paused"])) == 2
    assert first.token not in bridge.api.get("/sandboxes").text
    for bad in ("state", "limit", "order", "nextToken", "startedAfter", "metadata"):
        refused = bridge.api.get("/v2/sandboxes", query={bad: "x"})
        assert refused.status == 400 and bad in refused.json()["message"]


@pytest.mark.parametrize("order", ["asc", "desc"])
def test_pages_survive_the_end_of_their_last_item(bridge, mock_guest, order):
    sandboxes = {each.id: each for each in (bridge.register(mock_guest) for _ in range(6))}
    expected, seen, token = bridge.ids(order=order), [], None
    for _ in range(3):
        query = {"limit": 2, "order": order, "nextToken": token}
        page = bridge.api.get("/v2/sandboxes", query=query)
        seen += [info["sandboxID"] for info in page.json()]
        token = page.headers["X-Next-Token"]
        assert token is None or quote(token) == token
        sandboxes[seen[-1]].kill()
    assert (seen, token) == (expected, None)


def test_the_count_of_sandboxes_has_a_limit(start_bridge, mock_guest):
    bridge = start_bridge("--max-sandboxes", "1")
    sandbox = bridge.register(mock_guest)
    refused = bridge.put("more", mock_guest.address)
    assert refused.status == 429 and "--max-sandboxes" in refused.json()["message"]
    assert (sandbox.kill().status, sandbox.kill().status) == (204, 404)
    assert bridge.put("more", mock_guest.address).status == 201
