"""Running a bridge: flags, TLS, signals, logs, metrics, and its client commands."""

import json
import os
import re
import signal
import subprocess
import threading

import pytest

from support.agent import clean_environment
from support.bridge import BRIDGE
from support.connect import Client, chunk, dial, read_to_end, wait_until
from support.mock_guest import CHUNKED


def common_name(bridge):
    with bridge.api.dial() as sock:
        assert sock.selected_alpn_protocol() == "http/1.1"
        return sock.getpeercert()["subject"][0][0][1]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "--listen"),
        # The key is missing too, so that even a bridge that let this pass would not listen.
        (["--listen", "tcp://0.0.0.0:0"], "--insecure-http"),
        (["--listen", "tcp://127.0.0.1:0"], "API key"),
        (["--listen", "tcp://127.0.0.1:0", "--api-key-file", "/dev/null"], "empty"),
        (["--listen", "tcp://127.0.0.1:0", "--tls-cert", "cert.pem"], "--tls-key"),
        (["--listen", "tcp://127.0.0.1:0", "--domain", "https://x"], "--domain"),
        (["--listen", "tcp://127.0.0.1:0", "--launcher", "/absent/launcher"], "/absent/launcher"),
        (["--listen", "tcp://127.0.0.1:0", "--launcher", "absent-launcher"], "not on PATH"),
        (["--listen", "tcp://127.0.0.1:0", "--launcher", "/usr"], "directory"),
        (["--lisen", "x"], "lisen"),
    ],
)
def test_bad_flags_name_the_cause(flags, cause):
    done = subprocess.run(
        [BRIDGE, "serve", *flags], env=clean_environment(), capture_output=True, text=True
    )
    assert done.returncode != 0 and cause in done.stderr


def test_tls_carries_large_bodies_to_a_slow_reader(start_bridge, certificates, mock_guest):
    sandbox = start_bridge(tls=certificates).register(mock_guest)
    content = os.urandom(12 << 20)
    for client in (sandbox.client, sandbox.port(80)):
        assert client.post("/", content).body == content
        assert client.post("/", iter([content[:5], content[5:70_000]])).body == content[:70_000]
    assert mock_guest.requests[-1].headers["x-forwarded-proto"] == "https"


def test_non_tls_input_gets_an_error_and_does_no_harm(start_bridge, certificates):
    bridge = start_bridge(tls=certificates)
    with dial(bridge.address) as silent, dial(bridge.address) as garbled:
        silent.sendall(b"\x16\x03\x01")
        garbled.sendall(b"\x16\x03\x01\x00\x05hello")
        refused = Client(bridge.address).get("/health")
        assert refused.status == 400 and "HTTPS" in refused.text
        assert bridge.api.get("/health").status == 200


def test_sighup_reloads_the_certificate_and_keeps_streams(start_bridge, certificates, mock_guest):
    bridge = start_bridge(tls=certificates)
    reloaded = threading.Event()

    def finish_later(peer, request):
        peer.send(CHUNKED)
        reloaded.wait(30)
        peer.send(chunk(b"kept") + chunk(b""))

    mock_guest.handler = finish_later
    with bridge.register(mock_guest).client.open("GET", "/") as stream:
        certificates.issue("second")
        assert common_name(bridge) == "first"
        bridge.process.send_signal(signal.SIGHUP)
        wait_until(lambda: common_name(bridge) == "second")
        reloaded.set()
        assert stream.rest().body == b"kept"

    certificates.key.write_bytes((certificates.directory / "ca.key").read_bytes())
    bridge.process.send_signal(signal.SIGHUP)
    [failure] = wait_until(lambda: bridge.logged("keeping the old certificate"))
    assert str(certificates.key) in failure["error"] and common_name(bridge) == "second"


def test_pem_files_may_have_a_bom_and_crlf(start_bridge, certificates):
    for path in (certificates.cert, certificates.key):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert common_name(start_bridge(tls=certificates)) == "first"


def test_sigterm_lets_requests_finish(start_bridge, mock_guest):
    bridge = start_bridge("--drain-timeout", "60s")

    def finish_while_draining(peer, request):
        peer.send(CHUNKED)
        wait_until(lambda: bridge.logged("draining"))
        assert read_to_end(idle) == b""
        peer.send(chunk(b"whole") + chunk(b""))

    mock_guest.handler = finish_while_draining
    with (
        dial(bridge.address) as idle,
        bridge.register(mock_guest).client.open("GET", "/") as stream,
    ):
        bridge.process.terminate()
        assert stream.rest().body == b"whole"
    assert bridge.process.wait(30) == 0


@pytest.mark.parametrize(("limit", "signals"), [("200ms", 1), ("1h", 2)])
def test_draining_ends_at_its_limit_or_a_second_signal(start_bridge, mock_guest, limit, signals):
    bridge = start_bridge("--drain-timeout", limit)
    mock_guest.handler = lambda peer, request: peer.send(CHUNKED) or peer.wait_for_close()
    with bridge.register(mock_guest).client.open("GET", "/") as stream:
        for _ in range(signals):
            bridge.process.terminate()
            wait_until(lambda: bridge.logged("draining"))
        with pytest.raises(Exception, match="IncompleteRead|reset"):
            stream.rest()
    assert bridge.process.wait(30) == 0


def test_logs_are_json_and_hold_no_secret(mock_launcher, start_bridge):
    bridge = start_bridge("--verbose", launcher=mock_launcher)
    sandbox = bridge.create(envVars={"PASSWORD": "hunter2"})
    sandbox.client.post("/files", "hunter2", query={"signature": "v1_hunter2"})
    sandbox.port(80).get("/")
    bridge.api.post("/sandboxes", '{"envVars": {"PASSWORD": "hunter2')
    sandbox.kill()
    assert all(json.loads(line)["level"] for line in bridge.log().splitlines())
    assert "/files" in [entry["path"] for entry in bridge.logged("request")]
    for secret in (bridge.api_key, sandbox.token, sandbox.traffic_token, "hunter2"):
        assert secret not in bridge.log()


def test_prometheus_metrics(mock_launcher, start_bridge):
    bridge = start_bridge(launcher=mock_launcher)
    bridge.create().post("pause")
    bridge.create().port(80).post("/", b"12345")
    expected = {
        'sandboxes{state="running"}': 1,
        'sandboxes{state="paused"}': 1,
        'requests_total{kind="port",status="200"}': 1,
        'launcher_calls_total{verb="create",outcome="ok"}': 2,
        "bytes_to_guests_total": 5,
        "bytes_from_guests_total": 5,
        'answer_seconds_bucket{le="+Inf"}': 1,
        "launch_seconds_count": 2,
    }
    assert {series: bridge.metric(series) for series in expected} == expected
    for line in bridge.api.get("/metrics").text.splitlines():
        assert re.fullmatch(r'# (HELP|TYPE) \w+ .+|\w+(\{(\w+="[^"]*",?)+\})? [-+.e\d]+', line)


def test_add_ls_and_rm(bridge, agent):
    flags = ["--token-file", agent.token_file, "-e", "A=b=c", "--timeout", "2h"]
    added = bridge.command("add", "box", agent.address, *flags)
    assert json.loads(added.stdout)["envdAccessToken"] == agent.token
    assert agent.client.run("echo $A").stdout == b"b=c\n"
    heading, row = bridge.command("ls").stdout.splitlines()
    assert heading.startswith("ID")
    assert re.fullmatch(rf"box +running +- +(1h59|2h00)m +{agent.address}", row)

    removed = bridge.command("rm", "absent", "box")
    assert removed.returncode == 1 and "'absent' was not found" in removed.stderr
    assert bridge.command("ls", "--json").stdout == "[]\n"
    assert "sandbox id" in bridge.command("add", "Bad/id", agent.address).stderr
    assert "API key" in bridge.command("ls", ENVD_BRIDGE_API_KEY="wrong").stderr


def test_commands_and_logs_escape_text_that_would_reorder_a_line(start_bridge, agent):
    bridge = start_bridge("--verbose")
    text = "a\u202eb\U000e0041"
    flags = ["--token-file", agent.token_file, "--metadata", f"note={text}"]
    added = bridge.command("add", "box", agent.address, *flags).stdout
    listed = bridge.command("ls", "--json").stdout
    assert json.loads(listed)[0]["metadata"] == {"note": text}
    refused = bridge.command("rm", text).stderr
    assert "a\\u202eb" in refused

    with dial(f"tcp://127.0.0.1:{bridge.port}") as sock:
        sock.sendall(f"GET /{text} HTTP/1.1\r\nHost: a\r\n\r\n".encode())
        wait_until(lambda: any(f"/{text}" in line.values() for line in bridge.logged("request")))
    assert (added + listed + refused + bridge.log()).isascii()


def test_ls_follows_pages_and_shows_text_as_text(bridge, mock_guest):
    ids = [bridge.register(mock_guest, templateID="\x1b[2J\n").id for _ in range(101)]
    assert bridge.command("ls", "-q").stdout.split() == ids
    assert [info["sandboxID"] for info in json.loads(bridge.command("ls", "--json").stdout)] == ids
    table = bridge.command("ls").stdout
    assert "\x1b" not in table and len(table.splitlines()) == 102


def test_client_commands_check_the_certificate(start_bridge, certificates):
    bridge = start_bridge(tls=certificates)
    for url in (bridge.url, f"https://localhost:{bridge.port}/"):
        trusting = bridge.command("ls", "--url", url, SSL_CERT_FILE=certificates.ca)
        assert trusting.returncode == 0, trusting.stderr
    doubting = bridge.command("ls")
    assert doubting.returncode == 1 and "certificate" in doubting.stderr


def test_a_url_with_no_scheme_is_explained(bridge):
    refused = bridge.command("ls", "--url", f"127.0.0.1:{bridge.port}")
    assert refused.returncode != 0 and "http://" in refused.stderr
