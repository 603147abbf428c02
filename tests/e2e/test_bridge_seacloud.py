"""What the bridge does for SeaCloud's clients, against a mock guest. tests/vm runs the real SDK."""

from support.connect import b64


def test_only_calls_in_the_dialect_get_the_agents_url(bridge, mock_guest):
    sandbox = bridge.register(mock_guest)
    path = f"/api/v1/sandboxes/{sandbox.id}"
    proxied = {"Host": "gateway.example:8443", "X-Forwarded-Proto": "https"}
    assert bridge.api.get(path).json()["envdUrl"] == f"http://localhost/49983-{sandbox.id}"
    assert (
        bridge.api.post(f"{path}/connect", json={}, headers=proxied).json()["envdUrl"]
        == f"https://gateway.example:8443/49983-{sandbox.id}"
    )
    assert "envdUrl" not in sandbox.info()
    assert bridge.anonymous.get(path).status == 401


def test_logs_have_a_message_and_a_level(bridge, mock_guest):
    sandbox = bridge.register(mock_guest)
    [entry] = bridge.api.get(f"/api/v1/sandboxes/{sandbox.id}/logs").json()["logs"]
    assert (entry["message"], entry["level"]) == ("sandbox created", "info")


def test_pages_go_by_offset(bridge, mock_guest):
    newest_first = [bridge.register(mock_guest).id for _ in range(3)][::-1]

    def page(offset):
        query = {"limit": 2, "nextToken": b64(str(offset)).rstrip("=")}
        return [
            item["sandboxID"] for item in bridge.api.get("/api/v1/sandboxes", query=query).json()
        ]

    assert [page(0), page(2), page(9)] == [newest_first[:2], newest_first[2:], []]
    assert bridge.api.get("/api/v1/sandboxes", query={"nextToken": "x"}).status == 400


def test_a_proxy_path_reaches_a_port_that_never_sees_the_token(bridge, mock_guest):
    sandbox = bridge.register(mock_guest)
    assert sandbox.client.post("/proxy/3000/a/b?c=d", b"body").body == b"body"
    assert sandbox.client.get("/proxy/3000?c=d").headers["Content-Security-Policy"] == "sandbox"
    assert [(r.port, r.target) for r in mock_guest.requests] == [
        (3000, "/a/b?c=d"),
        (3000, "/?c=d"),
    ]
    assert all("x-access-token" not in request.headers for request in mock_guest.requests)


def test_a_proxy_path_gets_around_no_guard(bridge, mock_guest):
    sandbox = bridge.register(mock_guest)
    assert sandbox.client.with_token("wrong").get("/proxy/3000/").status == 403
    assert sandbox.client.post("/proxy/49983/init").status == 404
    for path in ("/proxy/", "/proxy/0/", "/proxy/65536/", "/proxy/http/"):
        assert sandbox.client.get(path).status == 400
    assert mock_guest.requests == []
