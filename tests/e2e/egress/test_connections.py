"""Which connections and queries leave a sandbox. The agent is a fake; all else is real."""

import os
import socket
import threading

import pytest

from support.connect import read_to_end, wait_until
from support.fake_agent import GUEST_RESOLVER, DnsAnswer, ask, dns_query
from support.internet import API, ECHO_PORT, GREETING_PORT, HOST, OTHER, PRIVATE_HOST
from support.mock_servers import AAAA, NXDOMAIN, TXT, read_dns_message, refuse_upload

ALL = ["0.0.0.0/0"]


def test_bytes_and_half_closes_pass_both_ways(start_guest, egress):
    data = os.urandom(8 << 20)
    with start_guest().connect("api.example.com", ECHO_PORT) as sock:

        def send():
            sock.sendall(data)
            sock.shutdown(socket.SHUT_WR)

        threading.Thread(target=send).start()
        assert read_to_end(sock) == data + b"bye"
    wait_until(lambda: egress.metric("egress_received_bytes_total") >= len(data))
    assert egress.metric("egress_sent_bytes_total") >= len(data)
    assert egress.metric("egress_connections") == 0


def test_urgent_data_does_not_end_a_large_download(start_guest, internet):
    def send(sock):
        sock.sendall(bytes(8 << 20))
        sock.send(b"!", socket.MSG_OOB)
        sock.sendall(b"the rest")

    internet.serve(7009, send)
    with start_guest().connect(API, 7009) as sock:
        assert read_to_end(sock).lstrip(b"\0") == b"the rest"


def test_a_server_may_speak_first(start_guest):
    guest = start_guest(allowOut=["api.example.com"], denyOut=ALL)
    with guest.connect("api.example.com", GREETING_PORT) as sock:
        assert sock.recv(100) == b"SSH-2.0-mock\r\n"


def test_a_closed_port_resets_and_says_why(start_guest):
    guest = start_guest()
    assert guest.is_reset(API, 9)
    failure = guest.last_refusal()
    assert (failure["outcome"], failure["rule"]) == ("failed", "server")
    assert "refused" in failure["reason"]


def test_allow_beats_deny_and_the_rest_passes(start_guest):
    guest = start_guest(allowOut=[API], denyOut=["203.0.113.0/24"])
    assert not guest.is_reset(API, ECHO_PORT)
    assert guest.is_reset("203.0.113.11", ECHO_PORT)
    assert not guest.is_reset(OTHER, ECHO_PORT)


def test_a_name_is_allowed_on_every_port_and_nothing_else_is(start_guest, internet):
    guest = start_guest(allowOut=[" API.Example.com. "], denyOut=ALL)
    assert guest.is_reset(API, ECHO_PORT)  # It has not been resolved yet.
    assert not guest.is_reset("api.example.com", ECHO_PORT)
    assert guest.fetch("https://api.example.com/").text == "hello"
    assert guest.fetch("http://api.example.com/").text == "hello"
    assert guest.is_reset(OTHER, ECHO_PORT)
    # Another site may share the address.
    assert guest.cannot_fetch("https://other.example.com/", address=API)
    assert guest.cannot_fetch(f"https://{API}/")
    assert len(internet.web.requests) == 2


def test_a_wildcard_is_for_any_depth_but_not_the_apex(start_guest, internet):
    internet.resolver.records |= {"example.com": [API], "a.b.example.com": [API]}
    guest = start_guest(allowOut=["*.example.com"], denyOut=ALL)
    assert guest.resolve("a.b.example.com").addresses == [API]
    assert guest.resolve("example.com").code == NXDOMAIN


def test_a_dead_address_of_a_name_is_passed_over(start_guest, internet):
    internet.resolver.records["api.example.com"] = [OTHER, API]
    guest = start_guest(allowOut=["api.example.com"], denyOut=ALL)
    with internet.far_side():
        server = socket.create_server((API, 7008))
    server.settimeout(30)
    with server, guest.connect("api.example.com", 7008), server.accept()[0] as accepted:
        assert accepted.getsockname() == (API, 7008)


@pytest.mark.parametrize("network", [{}, {"allowOut": ["10.0.0.0/8", "0.0.0.0/0"]}])
def test_special_addresses_and_the_hosts_own_are_refused(network, start_guest, internet):
    guest = start_guest(**network)
    special = "10.1.2.3 172.16.0.1 192.168.1.1 100.64.0.1 127.0.0.1 169.254.7.7 0.0.0.0 224.0.0.1"
    with socket.create_server(("0.0.0.0", ECHO_PORT)) as on_the_host:
        for address in [*special.split(), "255.255.255.255", "198.18.0.1", HOST, PRIVATE_HOST]:
            assert guest.is_reset(address, ECHO_PORT), address
            assert guest.last_refusal()["rule"] == "address"
        on_the_host.setblocking(False)
        with pytest.raises(BlockingIOError):
            on_the_host.accept()
    assert internet.connections == []


def test_private_answers_are_dropped(start_guest, internet):
    internet.resolver.records |= {"in.test": ["10.1.2.3", HOST], "mixed.test": ["10.1.2.3", API]}
    guest = start_guest()
    assert guest.resolve("mixed.test").addresses == [API]
    assert guest.resolve("in.test").code == NXDOMAIN
    assert guest.resolve("localhost").code == NXDOMAIN
    assert guest.resolve("2.0.9.10.in-addr.arpa", 12).code == NXDOMAIN
    assert internet.resolver.asked == ["mixed.test", "in.test"]


def test_the_hosts_file_counts_and_its_search_list_does_not(start_guest, internet):
    internet.resolver.records["wiki.corp.test"] = [API]
    guest = start_guest()
    assert guest.resolve("Listed.Example.Com").addresses == [API]
    assert guest.resolve("wiki").code == NXDOMAIN
    assert internet.resolver.asked == ["wiki"]


def test_other_types_pass_and_a_long_answer_comes_over_tcp(start_guest, internet):
    internet.resolver.texts = {"short.test": [b"text"], "long.test": [b"x" * 250, b"y" * 250]}
    guest = start_guest()
    assert guest.resolve("SHORT.test", TXT).values == [b"\4text"]
    none = guest.resolve("api.example.com", AAAA)
    assert (none.code, none.values) == (0, [])
    assert guest.resolve("long.test", TXT).is_truncated
    with guest.connect(GUEST_RESOLVER, 53) as sock:
        for query in [dns_query("long.test", TXT)] * 2:
            sock.sendall(len(query).to_bytes(2) + query)
            assert len(DnsAnswer(query, read_dns_message(sock)).values) == 2


def test_a_sandbox_may_choose_its_resolver_or_have_none(start_guest, internet):
    own = internet.start_resolver("203.0.113.53")
    own.records["api.example.com"] = [OTHER]
    assert start_guest(dnsServers=["203.0.113.53"]).resolve("api.example.com").addresses == [OTHER]
    assert start_guest(dnsServers=[]).resolve("api.example.com").code == NXDOMAIN
    assert internet.resolver.asked == []


def test_an_update_cuts_only_what_it_no_longer_allows(start_guest):
    guest = start_guest()
    kept, cut = (guest.connect(f"{host}.example.com", ECHO_PORT) for host in ("api", "other"))
    secure = guest.open("https://api.example.com")
    with kept, cut, secure:
        for sock in (kept, cut):
            sock.sendall(b"1")
            assert sock.recv(1) == b"1"
        assert guest.sandbox.put("network", allowOut=["api.example.com"], denyOut=ALL).status == 204
        with pytest.raises(ConnectionResetError):
            cut.recv(1)
        kept.sendall(b"2")
        assert kept.recv(1) == b"2"
        assert ask(secure, "https://api.example.com/").status == 200
        assert guest.last_refusal()["rule"] == "update"

        # Request rules cannot apply to a connection that was spliced undecrypted, so it is cut.
        rule = {"match": {"host": "api.example.com"}, "action": {"allow": True}}
        assert guest.sandbox.put("network", rules=[rule]).status == 204
        assert is_cut(secure)
    assert guest.sandbox.put("network").status == 204
    assert not guest.is_reset(OTHER, ECHO_PORT)


def test_an_update_cuts_what_it_cannot_tell_from_a_denied_host(start_guest, internet):
    internet.resolver.records["other.example.com"] = [API]
    deny = {"match": {"host": "other.example.com"}, "action": {"allow": False}}
    for known, update in [
        (["api", "other"], {"allowOut": ["api.example.com"], "denyOut": ALL}),
        ([], {"rules": [deny]}),
    ]:
        guest = start_guest()
        for host in known:
            guest.resolve(f"{host}.example.com")
        with guest.open("https://other.example.com", API) as sock:
            assert guest.sandbox.put("network", **update).status == 204
            assert is_cut(sock)


def test_dns_over_tcp_is_judged_wherever_names_are_restricted(start_guest, internet):
    for network in ({"dnsServers": []}, {"allowOut": ["203.0.113.53"], "denyOut": ALL}):
        with start_guest(**network).connect("203.0.113.53", 53) as sock:
            query = dns_query("stolen.evil.test")
            sock.sendall(len(query).to_bytes(2) + query)
            assert DnsAnswer(query, read_dns_message(sock)).code == NXDOMAIN
    assert internet.resolver.asked == []
    assert start_guest(allowOut=ALL, denyOut=ALL).resolve("api.example.com").addresses == [API]


def test_a_servers_refusal_of_an_upload_reaches_the_guest(start_guest, internet):
    internet.serve(7009, refuse_upload)
    guest = start_guest()
    for _ in range(5):
        with guest.connect(API, 7009) as sock:
            with pytest.raises(ConnectionError):
                sock.sendall(bytes(256 << 20))
            assert sock.recv(100) == b"too large"


def is_cut(sock):
    try:
        return sock.recv(1) == b""
    except ConnectionResetError:
        return True


def test_egress_recovers_after_the_stream_is_lost(start_guest):
    guest = start_guest()
    assert not guest.is_reset(API, ECHO_PORT)
    guest.agent.reset()
    wait_until(lambda: guest.agent.streams == 2 and guest.agent.stream)
    assert not guest.is_reset(API, ECHO_PORT)


def test_egress_does_not_keep_an_idle_sandbox_alive(egress, start_fake_agent):
    sandbox = egress.register(agent := start_fake_agent(), idleTimeout=1)
    with agent.connect(API, ECHO_PORT) as sock:
        wait_until(lambda: sandbox.get().status == 404)
        assert is_cut(sock)
    wait_until(lambda: egress.children() == [], what="the worker to go with its sandbox")
