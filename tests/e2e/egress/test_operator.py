"""The operator's switches, both kinds of proxy, and what can be seen from outside."""

import json
import subprocess

import pytest

from support.agent import clean_environment
from support.bridge import BRIDGE
from support.internet import (
    API,
    ECHO_PORT,
    GREETING_PORT,
    HOST,
    OTHER,
    PRIVATE_HOST,
    PROXY,
    PROXY_PORT,
    TLS_PROXY_PORT,
)
from support.mock_servers import NXDOMAIN

URL = "https://api.example.com"
CLOSED = {"allowOut": ["api.example.com"], "denyOut": ["0.0.0.0/0"]}
RULES = {"api.example.com": [{"transform": {"headers": {"X-Key": "value"}}}]}


def test_without_the_flag_no_agent_is_asked(bridge, start_fake_agent):
    bridge.register(agent := start_fake_agent())
    assert agent.requests == []
    assert bridge.api.get("/secrets").status == 501


def test_no_sandbox_can_raise_the_ceiling(start_egress, start_guest, internet, tmp_path):
    (tmp_path / "list").write_bytes(b"\xef\xbb\xbf# ours\r\n API.example.com. \r\n")
    bridge = start_egress(
        "--egress-only", f"@{tmp_path}/list", "--egress-only=203.0.113.128/25, a.b"
    )
    everything = {"allowOut": ["*", "0.0.0.0/0"], "denyOut": ["0.0.0.0/0"]}
    rules = [{"match": {"host": "*"}, "action": {"allow": True}}]
    for network in ({}, everything, {"rules": rules}):
        guest = start_guest(bridge, **network)
        assert guest.fetch(URL, address=OTHER).status == 200
        assert not guest.is_reset("api.example.com", ECHO_PORT)
        assert not guest.is_reset("203.0.113.200", ECHO_PORT)
        assert guest.resolve("other.example.com").code == NXDOMAIN
        assert guest.cannot_fetch("https://other.example.com", address=API)
        assert guest.is_reset(OTHER, ECHO_PORT)
        assert guest.last_refusal()["rule"] == "--egress-only"
    assert {address for address, _ in internet.connections} == {API, "203.0.113.200"}
    assert set(internet.resolver.asked) == {"api.example.com"}


def test_a_sandboxs_resolver_cannot_redirect_names_that_the_operator_allows(
    start_egress, start_guest, internet
):
    internet.start_resolver("203.0.113.53").records["api.example.com"] = [OTHER]
    bridge = start_egress("--egress-only=api.example.com,203.0.113.53")
    guest = start_guest(bridge, dnsServers=["203.0.113.53"])
    assert guest.is_reset("api.example.com", ECHO_PORT)
    assert guest.fetch(URL).status == 200
    assert internet.connections == [(API, 443)]


def test_reach_opens_a_private_range_but_not_the_host(start_egress, start_guest, internet):
    internet.resolver.records["mirror.test"] = ["10.1.2.3"]
    bridge = start_egress("--egress-reach", "10.0.0.0/8")
    guest = start_guest(bridge)
    assert not guest.is_reset("mirror.test", ECHO_PORT)
    assert guest.is_reset("192.168.0.1", ECHO_PORT)
    assert guest.is_reset(PRIVATE_HOST, ECHO_PORT)
    assert guest.last_refusal()["reason"] == f"{PRIVATE_HOST} is the host's own"
    assert start_guest(bridge, **CLOSED).is_reset("10.1.2.3", ECHO_PORT)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--egress-only=a.test", "need --egress"),
        ("--egress --egress-only=a.test,http://b.test", "'http://b.test'"),
        ("--egress --egress-only=@/no/such/file", "/no/such/file"),
        ("--egress --egress-reach=127.0.0.0/8", "'127.0.0.0/8' is not within"),
        ("--egress --egress-reach=0.0.0.0/0", "is not within"),
        ("--egress --egress-proxy=ftp://me:hush@a.test:1", "--egress-proxy: expected"),
        ("--egress --egress-proxy-resolves", "needs --egress-proxy"),
        ("--egress", "/no/roots"),
    ],
)
def test_bad_flags_stop_the_bridge(flags, said):
    env = clean_environment({"ENVD_BRIDGE_API_KEY": "k" * 20, "SSL_CERT_FILE": "/no/roots"})
    command = [BRIDGE, "serve", "--listen=tcp://127.0.0.1:0", *flags.split()]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=30)
    assert (done.returncode != 0, said in done.stderr) == (True, True), done.stderr
    assert "hush" not in done.stderr


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_the_operators_proxy_carries_everything(scheme, start_egress, start_guest, internet):
    internet.resolver.records["proxy.test"] = ["10.1.1.1"]
    internet.proxy.credentials = ("me", "p@ss:word")
    url = f"{scheme}://me:p%40ss:word@proxy.test:{PROXY_PORT}/"
    bridge = start_egress(ENVD_BRIDGE_EGRESS_PROXY=url)
    guest = start_guest(bridge, **CLOSED, rules=RULES)
    assert guest.fetch(URL).status == 200
    with guest.connect(API, GREETING_PORT) as sock:
        assert sock.recv(100) == b"SSH-2.0-mock\r\n"
    assert internet.proxy.targets == [(API, 443), (API, GREETING_PORT)]

    internet.proxy.credentials = ("me", "changed")
    internet.connections.clear()
    assert guest.is_reset(API, ECHO_PORT)
    assert "the host's proxy" in guest.last_refusal()["reason"]
    assert internet.connections == [("10.1.1.1", PROXY_PORT)]
    assert "ss:word" not in bridge.log()
    assert guest.sandbox.put("network", dnsServers=["203.0.113.53"]).status == 501


def test_the_proxy_may_be_left_to_resolve(start_egress, start_guest, internet):
    bridge = start_egress(f"--egress-proxy=http://{PROXY}:{PROXY_PORT}", "--egress-proxy-resolves")
    for guest in (start_guest(bridge), start_guest(bridge, **CLOSED)):
        assert guest.fetch(URL).status == 200
        assert not guest.is_reset("api.example.com", ECHO_PORT)
    assert internet.proxy.targets == [("api.example.com", 443), ("api.example.com", ECHO_PORT)] * 2
    assert internet.resolver.asked == []
    assert guest.sandbox.put("network", denyOut=["203.0.113.0/24"]).status == 501


def test_a_proxy_is_not_given_a_name_whose_address_is_denied(start_guest, internet):
    guest = start_guest(
        denyOut=[API], rules=RULES, egressProxy={"address": f"{PROXY}:{PROXY_PORT}"}
    )
    assert guest.fetch(URL, address=OTHER).status == 403
    assert internet.proxy.targets == []


@pytest.mark.parametrize("encrypted", [False, True])
def test_a_sandboxs_proxy_comes_after_its_rules(encrypted, start_guest, internet):
    internet.resolver.records["proxy.example.com"] = [PROXY]
    internet.proxy.credentials = ("me", "hush")
    port = TLS_PROXY_PORT if encrypted else PROXY_PORT
    proxy = {"address": f"proxy.example.com:{port}", "username": "me", "password": "hush"}
    tls = {"enabled": encrypted, "caCert": internet.certificates.ca.read_text()}
    guest = start_guest(**CLOSED, rules=RULES, egressProxy=proxy | {"tls": tls})
    assert guest.fetch(URL).status == 200
    assert internet.web.last.headers["X-Key"] == "value"
    assert not guest.is_reset("api.example.com", ECHO_PORT)
    assert guest.is_reset(OTHER, ECHO_PORT)
    assert internet.proxy.targets == [("api.example.com", 443), ("api.example.com", ECHO_PORT)]
    shown = guest.sandbox.get()
    assert "hush" not in shown.text and "CERTIFICATE" not in shown.text
    public = {"address": proxy["address"], "username": "me"}
    if encrypted:
        public["tls"] = {"enabled": True}
    assert shown.json()["network"]["egressProxy"] == public


def test_a_sandboxs_proxy_that_fails_is_not_passed_over(start_guest, internet):
    internet.proxy.credentials = ("me", "hush")
    wrong_name = {"enabled": True, "serverName": "proxy.test"}
    for proxy, reason in [
        ({"address": f"{PROXY}:9"}, "refused"),
        ({"address": f"{PROXY}:{PROXY_PORT}", "username": "me"}, "username and password"),
        ({"address": f"{PROXY}:{TLS_PROXY_PORT}", "tls": wrong_name}, "hostname mismatch"),
        ({"address": f"{PROXY}:{GREETING_PORT}"}, "does not speak SOCKS5"),
    ]:
        guest = start_guest(egressProxy=proxy)
        assert guest.is_reset(API, ECHO_PORT)
        failure = guest.last_refusal()
        assert (failure["rule"], reason in failure["reason"]) == ("egressProxy", True), failure
    assert {address for address, _ in internet.connections} == {PROXY}


def test_a_sandboxs_servers_are_held_to_the_hosts_limits(start_egress, start_guest, internet):
    internet.resolver.records |= {"in.test": ["10.1.2.3"], "proxy.test": [PROXY]}
    guest = start_guest(start_egress("--egress-only=in.test,proxy.test,none.test,api.example.com"))
    for fields, said in [
        ({"dnsServers": ["10.1.2.3"]}, "10.1.2.3 is private"),
        ({"dnsServers": [OTHER]}, "not among what this host allows"),
        ({"egressProxy": {"address": f"{HOST}:1080"}}, "the host's own"),
        ({"egressProxy": {"address": "in.test:1080"}}, "10.1.2.3 is private"),
        ({"egressProxy": {"address": "none.test:1080"}}, "has no IPv4 address"),
        ({"egressProxy": {"address": "secret.evil.test:1080"}}, "not among what this host allows"),
    ]:
        answer = guest.sandbox.put("network", **fields)
        assert (answer.status, said in answer.text) == (400, True), answer
    assert "secret.evil.test" not in internet.resolver.asked

    assert guest.sandbox.put("network", egressProxy={"address": "proxy.test:1080"}).status == 204
    assert guest.is_reset(OTHER, ECHO_PORT)
    internet.resolver.records["proxy.test"] = ["10.1.2.3"]
    assert guest.is_reset("api.example.com", ECHO_PORT)
    assert internet.connections == []


def test_the_owner_can_learn_which_rule_refused(start_guest, egress):
    guest = start_guest(**CLOSED)
    guest.resolve([b"\x1b[31m"])
    guest.resolve("other.example.com")
    assert guest.is_reset(OTHER, 5432) and guest.is_reset(OTHER, 5432)
    table = [
        line.split()[1:5]
        for line in egress.command("refusals", guest.sandbox.id).stdout.splitlines()
    ]
    assert table[:3] == [
        ["COUNT", "KIND", "DESTINATION", "RULE"],
        ["2", "connection", f"{OTHER}:5432", "denyOut"],
        ["1", "query", "other.example.com", "denyOut"],
    ]
    assert "\x1b" not in table[3][2]
    as_json = egress.command("refusals", "--json", guest.sandbox.id).stdout
    assert json.loads(as_json) == guest.refusals()
    assert "nobody" in egress.command("refusals", "nobody").stderr
