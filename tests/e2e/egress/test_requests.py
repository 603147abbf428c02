"""What rules do to requests: headers, bodies, secrets, and CubeSandbox's matches."""

import gzip
import json
import os
import urllib.parse

import pytest

from support.fake_agent import ask
from support.internet import API, OTHER

URL = "https://api.example.com"
SECRET = 'sk-"quoted"&more=1'
JSON = {"Content-Type": "Application/JSON; charset=utf-8"}
FORM = {"Content-Type": "application/x-www-form-urlencoded"}


def transforming(**transform):
    return {"api.example.com": [{"transform": transform}]}


def rule(allow=True, inject=(), name="", **match):
    action = {"allow": allow, "inject": list(inject)}
    return {"name": name, "match": {"host": "api.example.com"} | match, "action": action}


@pytest.fixture
def secret(egress):
    answer = egress.api.post("/secrets", json={"name": "Key", "value": SECRET})
    assert answer.status == 201, answer
    return answer.json()["placeholder"]


def test_a_header_replaces_the_guests_and_follows_its_secret(start_guest, egress, secret, internet):
    guest = start_guest(rules=transforming(headers={"Authorization": f"Bearer {secret}"}))
    with guest.open(URL) as sock:
        ask(sock, f"{URL}/a?token=hush", headers={"authorization": "mine", "X-Own": "kept"})
        assert internet.web.last.headers.get_all("Authorization") == [f"Bearer {SECRET}"]
        assert internet.web.last.headers["X-Own"] == "kept"

        egress.api.post("/secrets/key", json={"value": "the-second-one\n"})
        ask(sock, URL, headers={"Connection": "Authorization, Host"})
        assert internet.web.last.headers["Authorization"] == "Bearer the-second-one"
        assert internet.web.last.headers["Host"] == "api.example.com"

        egress.api.request("DELETE", "/secrets/key")
        refused = ask(sock, URL)
        assert (refused.status, "there is no secret key" in refused.text) == (403, True)
    assert len(internet.connections) == 1

    lines = [(e["kind"], e["outcome"], e["request"]) for e in egress.logged("egress")]
    assert lines == [
        ("query", "allowed", ""),
        ("connection", "allowed", ""),
        ("request", "allowed", "GET /a"),
        ("request", "allowed", "GET /"),
        ("request", "refused", "GET /"),
    ]
    assert not any(word in egress.log() for word in ("sk-", "second-one", "hush", "mine"))
    assert egress.metric('egress_decisions_total{kind="request",outcome="allowed"}') == 2


def test_the_exact_host_wins_and_then_the_longest_wildcard(start_guest, internet):
    keys = ["*.com", "*.Example.com", "api.example.com"]
    guest = start_guest(rules={k: [{"transform": {"headers": {f"X-{len(k)}": k}}}] for k in keys})
    for host, key in [("api", keys[2]), ("other", keys[1])]:
        guest.fetch(f"https://{host}.example.com")
        assert [v for n, v in internet.web.last.headers.items() if n[:2] == "X-"] == [key]


def test_a_transform_grants_no_access(start_guest):
    guest = start_guest(denyOut=["0.0.0.0/0"], rules=transforming(headers={"X-A": "b"}))
    assert guest.cannot_fetch(URL, address=API)


def test_a_randomized_placeholder_is_filled_only_when_the_guest_sends_it(
    start_guest, egress, internet
):
    made = egress.api.post(
        "/secrets", json={"name": "r", "value": "the-real-value", "randomizedPlaceholder": True}
    )
    mark = made.json()["placeholder"]
    body = {"json": {"/key": mark}, "form": {"key": mark}}
    guest = start_guest(rules=transforming(headers={"X-Key": f"K {mark}"}, body=body))
    for sent, arrives in [(f"K {mark}\t", "K the-real-value"), ("K other", None)]:
        guest.fetch(URL, headers={"X-Key": sent})
        assert internet.web.last.headers["X-Key"] == arrives
    for sent, arrives in [(mark, "the-real-value"), ("other", "other")]:
        guest.fetch(URL, "POST", JSON, json.dumps({"key": sent}))
        assert json.loads(internet.web.last.body) == {"key": arrives}
        guest.fetch(URL, "POST", FORM, urllib.parse.urlencode({"key": sent}))
        assert internet.web.last.body == f"key={arrives}".encode()
    assert mark not in guest.sandbox.get().text
    by_name = start_guest(rules=transforming(headers={"X-Key": "${e2b.secrets.r}"}))
    assert by_name.fetch(URL).status == 403


def test_large_bodies_pass_both_ways_and_a_closed_server_is_dialled_again(start_guest, internet):
    internet.web.root.mkdir()
    (internet.web.root / "large").write_bytes(data := os.urandom(5 << 20))
    with start_guest(rules=transforming(body={"json": {"/a": 1}})).open(URL) as sock:
        assert ask(sock, f"{URL}/files/large").body == data
        assert ask(sock, f"{URL}/files/large", "HEAD").headers["Content-Length"] == str(len(data))
        for body in (data, iter([data[:100], data[100:]])):
            assert ask(sock, URL, "PUT", body=body).status == 200
            assert internet.web.last.body == data
        assert ask(sock, f"{URL}/last").status == 200
        internet.web.wait_until_idle()
        assert ask(sock, URL).status == 200
    assert len(internet.connections) == 2


def test_json_members_are_set_and_added(start_guest, secret, internet):
    members = {"/key": secret, "/a~1b/c/d": f"x {secret}", "/list/0": False, "/list/-": {"n": 1}}
    guest = start_guest(rules=transforming(body={"json": members}))
    body = '\ufeff{"z": 12345678901234567890123.10, "key": 1, "list": [1, "é"], "key": 2}'.encode()
    for sent in (body, iter([body[:9], body[9:]])):
        assert guest.fetch(URL, "POST", JSON, sent).status == 200
        assert internet.web.last.body.startswith(b'{"z":12345678901234567890123.10,')
        assert json.loads(internet.web.last.body, object_pairs_hook=list)[1:] == [
            ("list", [False, "é", [("n", 1)]]),
            ("key", SECRET),
            ("a/b", [("c", [("d", f"x {SECRET}")])]),
        ]


def test_form_fields_are_set_and_added(start_guest, secret, internet):
    guest = start_guest(rules=transforming(body={"form": {"client secret": secret, "new": "1"}}))
    guest.fetch(URL, "POST", FORM, "a=%7e+b&client+secret=x&client%20secret=y&flag")
    assert internet.web.last.body.startswith(b"a=%7e+b&flag&")
    fields = urllib.parse.parse_qs(internet.web.last.body.decode())
    assert fields == {"a": ["~ b"], "client secret": [SECRET], "new": ["1"]}


def test_a_body_that_cannot_be_changed_is_refused_with_the_reason(start_guest, internet):
    guest = start_guest(rules=transforming(body={"json": {"/a/b": "v"}, "form": {"a": "v"}}))
    for headers, body, status, reason in [
        (JSON, '{"a": hush}', 400, "not JSON at byte"),
        (JSON, "{}\0x", 400, "NUL"),
        (JSON, r'{"t": "\ud83d"}', 400, "half of a surrogate pair"),
        (JSON, "[" * 1000, 400, "nested"),
        (JSON, '{"a": 1}', 400, "no place for /a/b"),
        (JSON, " " * (1 << 20) + "{}", 413, "1048576"),
        (JSON | {"Content-Encoding": "gzip"}, gzip.compress(b"{}"), 415, "compressed"),
        (FORM, "a=%zz", 400, "not a form"),
    ]:
        answer = guest.fetch(URL, "POST", headers, body)
        assert (answer.status, reason in answer.text) == (status, True), answer
        assert answer.headers["X-Envd-Egress-Rule"] == "transform.body"
    assert internet.web.requests == []
    assert "hush" not in guest.sandbox.bridge.log()

    assert guest.fetch(URL, "POST", JSON, " " * ((1 << 20) - 2) + "{}").status == 200
    for headers, body in [({"Content-Type": "text/plain"}, b"{not json"), (JSON, b"")]:
        assert guest.fetch(URL, "POST", headers, body).status == 200
        assert internet.web.last.body == body


def test_the_first_rule_that_matches_decides(start_guest, internet):
    inject = {"header": "Authorization", "secret": "hush", "format": "Bearer ${SECRET} ${SECRET}"}
    rules = [
        rule(False, name="no deletes", method=["delete"]),
        rule(inject=[inject], path="/v1/*", scheme="https"),
        rule(path="/exact"),
        rule(scheme="https", port=8443),
    ]
    guest = start_guest(denyOut=["0.0.0.0/0"], rules=rules)
    assert guest.fetch(f"{URL}/v1/a").status == 200
    assert internet.web.last.headers["Authorization"] == "Bearer hush ${SECRET}"
    assert guest.fetch("http://api.example.com/exact?q").status == 200
    assert guest.fetch(f"{URL}:8443/anything").status == 200
    for url, method, blamed in [
        (f"{URL}/v1/a", "DELETE", "rules[0] no deletes"),
        (f"{URL}:8443/", "DELETE", "rules[0] no deletes"),
        (f"{URL}/exact/more", "GET", "rules"),
        ("http://api.example.com/v1/a", "GET", "rules"),
    ]:
        answer = guest.fetch(url, method)
        assert (answer.status, answer.headers["X-Envd-Egress-Rule"]) == (403, blamed)
        assert guest.last_refusal()["rule"] == blamed
    assert len(internet.connections) == 3
    assert guest.is_reset("api.example.com", 7007)


def test_other_hosts_never_meet_the_rules(start_guest):
    guest = start_guest(rules=[rule(False), rule(False, host="")])
    assert guest.fetch(URL).status == 403
    assert guest.fetch("https://other.example.com").status == 200
    assert guest.cannot_fetch(f"https://{API}")  # No SNI, to the address of a host with rules.


def test_a_host_that_is_denied_whole_is_denied_on_every_port(start_guest):
    guest = start_guest(allowOut=["*.example.com"], denyOut=["0.0.0.0/0"], rules=[rule(False)])
    assert guest.is_reset("api.example.com", 7007)
    assert not guest.is_reset("other.example.com", 7007)


def test_a_rules_path_is_normalized_as_a_requests_is(start_guest):
    guest = start_guest(
        rules=[rule(False, path="/my%20files/*"), rule(False, path="/a//b"), rule()]
    )
    assert [guest.fetch(URL + path).status for path in ("/my%20files/x", "/a/b")] == [403, 403]
    assert start_guest(rules=[rule(path="/*")]).fetch(f"{URL}/@types%2fnode").status == 200


def test_a_secret_is_kept_out_of_answers_whatever_its_format(start_guest):
    inject = {"header": "Cookie", "secret": "com/landed", "format": "a=${SECRET};b"}
    guest = start_guest(rules=[rule(inject=[inject])])
    assert guest.fetch(f"{URL}/redirect").headers["Location"] == "[redacted]"
    assert guest.last_refusal()["rule"] == "redaction"


def test_a_rule_may_name_an_address_or_an_sni(start_guest, internet):
    inject = [{"header": "X-Key", "secret": "v"}]
    rules = [rule(host=API, inject=inject), rule(host="", sni="other.example.com")]
    guest = start_guest(denyOut=["0.0.0.0/0"], rules=rules)
    assert guest.fetch(f"https://{API}").status == 200
    assert internet.web.last.headers["X-Key"] == "v"
    assert guest.fetch("https://other.example.com").status == 200
    assert internet.web.last.address == OTHER
    assert guest.fetch("http://other.example.com").status == 403


def test_an_update_reaches_an_open_connection(start_guest, internet):
    guest = start_guest(rules=transforming(headers={"X-Key": "old"}))
    with guest.open(URL) as sock:
        ask(sock, URL)
        guest.sandbox.put("network", rules=transforming(headers={"X-Key": "new"}))
        ask(sock, URL)
        guest.sandbox.put("network")
        ask(sock, URL)
    assert [request.headers["X-Key"] for request in internet.web.requests] == ["old", "new", None]


def test_no_other_protocol_can_be_switched_to(start_guest, internet):
    guest = start_guest(rules=[rule()])
    answer = guest.fetch(f"{URL}/upgrade", headers={"Connection": "Upgrade", "Upgrade": "h2c"})
    assert (answer.status, internet.web.last.headers["Upgrade"]) == (502, None)


def test_a_sloppy_server_still_works_under_a_rule(start_guest):
    with start_guest(rules=transforming(headers={"X-Added": "1"})).open(URL) as sock:
        got = ask(sock, f"{URL}/sloppy")
    assert (got.status, got.headers["X-Plain"], got.body) == (200, "kept", b"hello")
