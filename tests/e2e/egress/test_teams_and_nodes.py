"""Whose secrets a sandbox gets, on which node, and what its log says of refusals."""

from support.bridge import team_keys
from support.connect import wait_until

URL = "https://api.example.com"


def save_secret(bridge, value):
    return bridge.api.post("/secrets", json={"name": "key", "value": value}).json()["placeholder"]


def sending(placeholder):
    return {"api.example.com": [{"transform": {"headers": {"X-Key": placeholder}}}]}


def test_a_sandbox_gets_only_its_teams_secrets(internet, start_bridge, start_guest):
    keys = team_keys("acme", "other") + "team * allow=register"
    bridge = start_bridge("--egress", keys=keys, **internet.bridge_options())
    acme, other = bridge.as_team("acme"), bridge.as_team("other")
    save_secret(bridge, "the operator's")
    rules = sending(save_secret(acme, "that of acme"))
    assert start_guest(acme, rules=rules).fetch(URL).status == 200
    assert internet.web.last.headers["X-Key"] == "that of acme"
    assert start_guest(other, rules=rules).fetch(URL).status == 403


def test_nodes_share_secrets_and_the_ca(internet, cluster, start_guest):
    a, b = cluster.start_all("ab", "--egress", **internet.bridge_options())
    guest = start_guest(b, rules=sending(save_secret(a, "the first")))

    def sent():
        return guest.fetch(URL).status == 200 and internet.web.last.headers["X-Key"]

    assert sent() == "the first"
    a.api.post("/secrets/key", json={"value": "the second"})
    wait_until(lambda: sent() == "the second")
    a.api.request("DELETE", "/secrets/key")
    wait_until(lambda: not sent())
    assert [path.parent for path in cluster.directory.glob("*/egress-ca.pem")] == [cluster.shared]


def test_refusals_are_logged_and_repeats_ever_more_rarely(start_guest):
    guest = start_guest(denyOut=["0.0.0.0/0"])
    for _ in range(10):
        assert guest.is_reset("203.0.113.10", 80)
    logged = [entry["fields"] for entry in guest.sandbox.logs(search="egress refused")]
    assert [fields["count"] for fields in logged] == ["1", "2", "4", "8"]
    assert (logged[0]["destination"], logged[0]["logger"]) == ("203.0.113.10:80", "egress")
