"""Rules and secrets as the API takes, shows and refuses them."""

import pytest

from support.mock_guest import NO_CONTENT, MockLauncher, answer

ALL = ["0.0.0.0/0"]


def headers(host="a.test", **values):
    return {"rules": {host: [{"transform": {"headers": values}}]}}


def cube(action=None, **match):
    return {"rules": [{"name": "r", "match": match, "action": action or {"allow": True}}]}


BAD_RULES = [
    ({"denyOut": ["1.2.3.4", "example.com"]}, "denyOut has 'example.com'"),
    ({"denyOut": ["1.2.3.4/33"]}, "'1.2.3.4/33'"),
    ({"denyOut": ["::/0"]}, "'::/0'"),
    ({"denyOut": ["::ffff:1.2.3.4"]}, "'::ffff:1.2.3.4'"),
    ({"denyOut": ["0.0.0.0"]}, "0.0.0.0/0"),
    ({"denyOut": "1.2.3.4"}, "denyOut must be an array"),
    ({"allowOut": ["https://a.test"], "denyOut": ALL}, "'https://a.test'"),
    ({"allowOut": ["1.2.3.256"], "denyOut": ALL}, "'1.2.3.256'"),
    ({"allowOut": ["a.*.test"], "denyOut": ALL}, "'a.*.test'"),
    ({"allowOut": ["bücher.test"], "denyOut": ALL}, "'bücher.test'"),
    ({"allowOut": ["a.test"]}, "'a.test', which restricts nothing"),
    ({"dnsServers": ["dns.test"]}, "'dns.test'"),
    ({"egressProxy": {"address": "socks5://me:hush@a.test:1"}}, "egressProxy.address"),
    ({"egressProxy": {"address": "a.test:1", "password": "hush"}}, "needs a username"),
    (headers("*"), "'*'"),
    (headers("a.test:443"), "'a.test:443'"),
    ({"rules": {"a.test": [], "A.test.": []}}, "listed twice"),
    ({"rules": {"a.test": [{}, {}]}}, "more than one rule"),
    ({"rules": {"a.test": [{"transfrom": {"headers": {"A": "hush"}}}]}}, "a.test[0].transfrom"),
    ({"rules": {f"{n}.test": [] for n in "abcdefghijk"}}, "over 10 hosts"),
    (headers(Host="hush"), "headers['Host']"),
    (headers(**{"A B": "hush"}), "headers['A B']"),
    (headers(A="hush\r\nB: c"), "control character"),
    (headers(A="hush" * 600), "longer than 2048"),
    (headers(A="hush ${e2b.secrets.a"), "not closed"),
    (headers(A="${e2b.secrets.}"), "empty"),
    (headers(A="${e2b.identity.tokens.a}"), "iam"),
    (headers(A="[redacted]"), "how GET hides"),
    ({"rules": {"a.test": [{"transform": {"body": {"json": {"key": "hush"}}}}]}}, "json['key']"),
    ({"rules": {"a.test": [{"transform": {"body": {"xml": {"a": "hush"}}}}]}}, "body.xml"),
    (cube(host="a.test/24"), "rules[0].match.host"),
    (cube(host="a.test", port=8443), "needs a scheme"),
    (cube(host="a.test", path="/a/*/b"), "rules[0].match.path"),
    (cube(host="a.test", path="/a?b"), "rules[0].match.path"),
    (cube({"allow": True, "inject": [{"header": "A", "secret": "hush", "format": "x"}]}), "format"),
    (cube(hots="a.test"), "rules[0].match.hots"),
    (cube({"audit": "none"}), "rules[0].action.allow is required"),
    (cube({"allow": True, "inject": [{"header": "A", "secret": "hush"}]}, scheme="http"), "TLS"),
]


def test_bad_rules_are_a_400_that_names_the_entry_and_changes_nothing(start_guest, egress):
    sandbox = start_guest(denyOut=["1.2.3.4"]).sandbox
    before = sandbox.info()["network"]
    for network, said in BAD_RULES:
        for refused in (
            sandbox.put("network", **network, allowPublicTraffic=True),
            egress.put(sandbox.id, sandbox.info()["address"], network=network),
            egress.try_create(network=network),
        ):
            assert (refused.status, said in refused.json()["message"]) == (400, True), refused
            assert "hush" not in refused.text
    assert sandbox.info()["network"] == before


def test_get_shows_the_rules_with_no_secret(start_guest):
    values = {
        "A": "literal",
        "B": "Bearer ${e2b.secrets.key}",
        "C": "a-long-literal ${e2b.secrets.k}",
    }
    body = {"json": {"/a": "literal", "/b": "${e2b.secrets.key}"}, "form": {"a": "literal"}}
    rules = {"A.Test.": [{"transform": {"headers": values, "body": body}}]}
    lists = {"allowOut": ["a.test", "2001:db8::/32"], "denyOut": ALL, "dnsServers": ["203.0.113.1"]}
    sandbox = start_guest(**lists, rules=rules).sandbox
    hidden = "[redacted]"
    transform = {
        "headers": values | {"A": hidden, "C": hidden},
        "body": {"json": body["json"] | {"/a": hidden}, "form": {"a": hidden}},
    }
    expected = lists | {
        "allowPublicTraffic": False,
        "rules": {"a.test": [{"transform": transform}]},
    }
    assert (sandbox.info()["network"], sandbox.info()["allowInternetAccess"]) == (expected, None)

    action = {"allow": True, "audit": "none", "inject": [{"header": "A", "secret": "literal"}]}
    network = cube(action, host="a.test", method=["GET"], scheme="https", port=8443)
    assert sandbox.put("network", **network, allowInternetAccess=False).status == 204
    del action["inject"][0]["secret"]
    assert sandbox.info()["network"] == {
        "requestRules": network["rules"],
        "allowPublicTraffic": False,
    }
    assert sandbox.info()["allowInternetAccess"] is False


def test_a_call_that_is_silent_on_egress_keeps_the_rules(start_guest, egress):
    guest = start_guest(denyOut=ALL)
    assert egress.put(guest.sandbox.id, guest.agent.address).status == 200
    assert guest.sandbox.put("network", allowPublicTraffic=True).status == 204
    assert guest.sandbox.info()["network"]["denyOut"] == ALL
    assert egress.put(guest.sandbox.id, guest.agent.address, network={}).status == 200
    assert "denyOut" not in guest.sandbox.info()["network"]
    guest.sandbox.put("network", denyOut=ALL)
    guest.sandbox.put("network", egressProxy=None)
    assert "denyOut" not in guest.sandbox.info()["network"]


@pytest.mark.parametrize(
    ("status", "said"), [(404, "too old"), (412, "without --guest"), (501, "its own reason")]
)
def test_an_agent_that_cannot_enforce_rules_gets_none(status, said, egress, mock_guest):
    mock_guest.control["/egress"] = answer(b'{"message": "its own reason"}', status)
    refused = egress.put("box", mock_guest.address, allow_internet_access=False)
    assert (refused.status, said in refused.text, egress.ids()) == (501, True, [])

    # The agent accepted a token in /init, but the refused caller never received it.
    taken = mock_guest.inits[0][1]["accessToken"]
    del mock_guest.control["/init"]

    def answer_init(peer, request):
        peer.read_body(request)
        peer.send(NO_CONTENT if request.headers["x-access-token"] == taken else answer(status=401))

    mock_guest.handler = answer_init
    sandbox = egress.register(mock_guest, "box")
    refused = sandbox.put("network", denyOut=ALL)
    assert (refused.status, said in refused.text) == (501, True)


def test_a_guest_that_may_have_a_network_gets_no_rules(egress, start_fake_agent):
    agent = start_fake_agent(hasNetworkDevice=True)
    sandbox = egress.register(agent)
    agent.readiness["hasNetworkDevice"] = False  # As a workload could arrange.
    refused = sandbox.put("network", denyOut=ALL)
    assert (refused.status, "a network of its own" in refused.text) == (501, True)
    declared_isolated = egress.put(
        sandbox.id, agent.address, networkIsolated=True, network={"denyOut": ALL}
    )
    assert declared_isolated.status == 200


def test_the_local_launcher_takes_no_rules(local_launcher, start_egress):
    bridge = start_egress(launcher=local_launcher)
    refused = bridge.try_create(network={"denyOut": ALL})
    assert (refused.status, "cannot be enforced" in refused.text) == (501, True)
    assert local_launcher.sandboxes() == []
    assert bridge.create().put("network", allow_internet_access=False).status == 501
    assert bridge.try_create(iam={"tokens": {"a": {"audience": "b"}}}).status == 501


def test_copies_inherit_rules_and_a_rollback_keeps_the_current_ones(
    start_egress, start_fake_agent, tmp_path
):
    bridge = start_egress(launcher=MockLauncher(tmp_path, start_fake_agent()))
    sandbox = bridge.create(network={"denyOut": ["1.1.1.1"]})
    snapshot = sandbox.post("snapshots").json()["snapshotID"]
    assert sandbox.put("network", denyOut=["2.2.2.2"]).status == 204
    assert bridge.create(snapshot).info()["network"]["denyOut"] == ["1.1.1.1"]
    for asked, granted in [([], ["1.1.1.1"]), (["1.1.1.1", "3.3.3.3"],) * 2, (ALL, ALL)]:
        restored = bridge.create(snapshot, network={"denyOut": asked}, allow_internet_access=True)
        assert restored.info()["network"]["denyOut"] == granted
    for looser in ({"denyOut": ["3.3.3.3"]}, {"denyOut": ALL, "allowOut": ["1.1.1.1"]}):
        assert bridge.try_create(templateID=snapshot, network=looser).status == 409
    other = bridge.create()
    assert other.post("rollback", snapshotID=snapshot).status in (200, 204)
    assert other.info()["network"]["denyOut"] == ["1.1.1.1"]
    assert sandbox.post("rollback", snapshotID=snapshot).status in (200, 204)
    assert sandbox.info()["network"]["denyOut"] == ["2.2.2.2"]
    assert sandbox.post("pause").status == 204
    assert sandbox.put("network", denyOut=ALL).status == sandbox.put("network").status == 409


def test_copies_of_a_private_sandbox_are_private(start_egress, start_fake_agent, tmp_path):
    bridge = start_egress(launcher=MockLauncher(tmp_path, start_fake_agent()))
    sandbox = bridge.create(network={"allowPublicTraffic": False})
    snapshot = sandbox.post("snapshots").json()["snapshotID"]
    [fork] = sandbox.post("fork").json()
    restored = bridge.create(snapshot, network={"allowPublicTraffic": True})
    for copy in (fork["sandbox"]["sandboxID"], restored.id):
        assert bridge.api.get(f"/sandboxes/{copy}").json()["network"]["allowPublicTraffic"] is False


def test_secrets(egress):
    api = egress.api
    made = api.post("/secrets", json={"name": " My-Key ", "value": "hush", "metadata": {"a": "b"}})
    first = made.json()
    assert (made.status, first["name"], first["currentVersion"]) == (201, "my-key", 1)
    assert first.pop("placeholder") == "${e2b.secrets.my-key}"
    assert (
        api.get(f"/secrets/{first['secretID']}").json()
        == api.get("/secrets/MY-KEY").json()
        == first
    )
    assert "placeholder" in api.get("/secrets/my-key", query={"includePlaceholder": "true"}).json()
    updated = api.post("/secrets/my-key", json={"value": "hush"}).json()
    assert (updated["currentVersion"], updated["metadata"]) == (2, {"a": "b"})

    assert api.post("/secrets", json={"name": "my-key", "value": "hush"}).status == 409
    for name, value in [("a b", "hush"), ("sec_a", "hush"), ("a", ""), ("a", "hush" * 5000)]:
        refused = api.post("/secrets", json={"name": name, "value": value})
        assert (refused.status, "hush" in refused.text) == (400, False)

    api.post("/secrets", json={"name": "second", "value": "hush"})
    page = api.get("/secrets", query={"limit": 1})
    rest = api.get("/secrets", query={"nextToken": page.headers["X-Next-Token"]})
    assert [one["name"] for one in page.json() + rest.json()] == ["second", "my-key"]
    assert "hush" not in made.text + page.text + rest.text + egress.log()
    assert [api.request("DELETE", "/secrets/my-key").status for _ in range(2)] == [204, 404]
    assert egress.anonymous.get("/secrets").status == 401
