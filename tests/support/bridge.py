"""Runs the real `envd-bridge serve` on a free loopback port."""

import contextlib
import copy
import os
import secrets
import shutil
import signal
import ssl
import subprocess
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import pytest

from support.agent import BIN_DIR, Daemon, clean_environment
from support.connect import Client, wait_until

BRIDGE = BIN_DIR / "envd-bridge"
DOMAIN = "sandbox.localhost"
AGENT_PORT = 49983  # Used only for routing, in a header, host or path; never bound or dialled.


def team_key(name):
    return "e2b_" + name.encode().hex().ljust(40, "0")


def team_keys(*names):
    return "".join(f"{team_key(name)} {name}\n" for name in names)


class Certificates:
    """A private CA, and a leaf for `names`."""

    def __init__(self, directory, names=f"IP:127.0.0.1,DNS:localhost,DNS:*.{DOMAIN}"):
        self.directory, self.names = Path(directory), names
        self.ca, self.cert, self.key = (self.directory / f"{n}.pem" for n in ("ca", "cert", "key"))
        files = ["-out", self.ca, "-keyout", self.directory / "ca.key"]
        self._request("/CN=test CA", *files, "-addext", "keyUsage=critical,keyCertSign")
        self.issue("first")

    def issue(self, common_name):
        """Replaces the leaf and its key."""
        self._request(
            f"/CN={common_name}",
            *("-out", self.cert, "-keyout", self.key),
            *("-CA", self.ca, "-CAkey", self.directory / "ca.key"),
            *("-addext", f"subjectAltName={self.names}"),
            *("-addext", "basicConstraints=CA:FALSE"),
        )

    def wrap(self, sock, protocols=("http/1.1",)):
        context = ssl.create_default_context(cafile=self.ca)
        context.set_alpn_protocols(protocols)
        return context.wrap_socket(sock, server_hostname="localhost")

    def accept(self, sock):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.cert, self.key)
        return context.wrap_socket(sock, server_side=True)

    def _request(self, subject, *arguments):
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        command = ["openssl", "req", "-x509", "-days", "2", "-subj", subject, *key, *arguments]
        subprocess.run(command, check=True, capture_output=True)


class Bridge(Daemon):
    """One bridge. `api` has the API key; `anonymous` has nothing.

    `launcher` is anything with `program` and `env`; `tls` is a Certificates; `prefix` wraps the
    command; `keys` are more lines for the key file.
    """

    def __init__(
        self,
        *flags,
        launcher=None,
        tls=None,
        domain=DOMAIN,
        env=None,
        prefix=(),
        api_key=None,
        keys="",
        **options,
    ):
        self.directory = Path(tempfile.mkdtemp(prefix="envd-"))
        self.api_key = api_key or "e2b_" + secrets.token_hex(20)
        self.key_file = self.directory / "api-key"
        self.key_file.write_text(f"{self.api_key}\n{keys}")
        command = [*prefix, BRIDGE, "serve", "--listen", "tcp://127.0.0.1:0"]
        command += ["--api-key-file", self.key_file]
        if "--drain-timeout" not in flags:
            command += ["--drain-timeout", "0"]
        if domain:
            command += ["--domain", domain]
        if launcher:
            command += ["--launcher", launcher.program]
            env = launcher.env | (env or {})
        if tls:
            command += ["--tls-cert", tls.cert, "--tls-key", tls.key]
        try:
            super().__init__([*command, *flags], self.directory / "log", env=env, **options)
        except BaseException:
            shutil.rmtree(self.directory)
            raise
        self.address = self.addresses[0]
        self.port = int(self.address.rpartition(":")[2])
        self.url = self.address.replace("tcp", "https" if tls else "http")
        self.anonymous = Client(self.address, wrap=tls and tls.wrap)
        self.api = self.anonymous.with_headers({"X-API-Key": self.api_key})

    def as_team(self, name):
        """A view of this bridge that authenticates with the team's key from `team_keys`."""
        view = copy.copy(self)
        view.api_key = team_key(name)
        view.api = self.anonymous.with_headers({"X-API-Key": view.api_key})
        return view

    def hang_up(self, message="keys loaded"):
        """Sends SIGHUP, and gives the log's next entry with this message."""
        before = len(self.logged(message))
        os.kill(self.pid, signal.SIGHUP)
        return wait_until(lambda: self.logged(message)[before:])[0]

    def put(self, sandbox_id, address, **fields):
        """Registers a sandbox, and returns the response without checking its status."""
        body = {"address": address, **fields}
        return self.api.request("PUT", f"/sandboxes/{sandbox_id}", json=body)

    def register(self, guest, sandbox_id=None, **fields):
        """Registers an Agent, a Vm or a MockGuest, with its token, and gives the Sandbox."""
        if token := getattr(guest, "token", None):
            fields.setdefault("accessToken", token)
        answer = self.put(sandbox_id or secrets.token_hex(6), guest.address, **fields)
        assert answer.status in (200, 201), answer
        return Sandbox(self, answer.json())

    def create(self, template="base", **fields):
        answer = self.api.post("/v2/sandboxes", json={"templateID": template, **fields})
        assert answer.status == 201, answer
        return Sandbox(self, answer.json())

    def try_create(self, headers=None, **fields):
        return self.api.post("/sandboxes", json={"templateID": "base", **fields}, headers=headers)

    def events(self, sandbox_id=None, **query):
        answer = self.api.get(f"/events/sandboxes/{sandbox_id or ''}".rstrip("/"), query=query)
        assert answer.status == 200, answer
        return answer.json()

    def end_of(self, sandbox_id):
        [event] = self.events(sandbox_id, types="sandbox.lifecycle.killed")
        return event["eventData"]

    def ids(self, **query):
        answer = self.api.get("/v2/sandboxes", query=query)
        assert answer.status == 200, answer
        return [info["sandboxID"] for info in answer.json()]

    def metric(self, series):
        lines = self.api.get("/metrics").text.splitlines()
        values = dict(line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return float(values.get(f"envd_bridge_{series}", 0))

    def command(self, *arguments, **env):
        """Runs `envd-bridge ls` and the like against this bridge."""
        env = {"ENVD_BRIDGE_URL": self.url, "ENVD_BRIDGE_API_KEY": self.api_key} | env
        return subprocess.run(
            [BRIDGE, *arguments], env=clean_environment(env), capture_output=True, text=True
        )

    def close(self):
        try:
            self.stop()
        finally:
            shutil.rmtree(self.directory, ignore_errors=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


class Sandbox:
    """A sandbox of a bridge. `client` reaches its agent by routing headers, with the token."""

    def __init__(self, bridge, fields):
        self.bridge, self.fields = bridge, fields
        self.id = fields["sandboxID"]
        self.token = fields["envdAccessToken"]
        self.traffic_token = fields["trafficAccessToken"]
        routing = {"E2b-Sandbox-Id": self.id, "E2b-Sandbox-Port": AGENT_PORT}
        self.client = bridge.anonymous.with_headers(routing).with_token(self.token)

    def on(self, bridge):
        """The same sandbox through another bridge, such as a restarted one."""
        return Sandbox(bridge, self.fields)

    def port(self, number, token=""):
        """A client of a guest port, routed by host. `token=None` sends no traffic token."""
        headers = {
            "Host": f"{number}-{self.id}.{DOMAIN}",
            "E2B-Traffic-Access-Token": self.traffic_token if token == "" else token,
        }
        return self.bridge.anonymous.with_headers(headers)

    def post(self, action, **fields):
        return self.bridge.api.post(f"/sandboxes/{self.id}/{action}", json=fields)

    def put(self, setting, **fields):
        return self.bridge.api.request("PUT", f"/sandboxes/{self.id}/{setting}", json=fields)

    def get(self):
        return self.bridge.api.get(f"/sandboxes/{self.id}")

    def info(self):
        answer = self.get()
        assert answer.status == 200, answer
        return answer.json()

    def seconds_left(self):
        """Seconds until its `endAt`, which is in the past once it is paused."""
        return (datetime.fromisoformat(self.info()["endAt"]) - datetime.now(UTC)).total_seconds()

    def logs(self, **query):
        answer = self.bridge.api.get(f"/v2/sandboxes/{self.id}/logs", query=query)
        assert answer.status == 200, answer
        return answer.json()["logs"]

    def kill(self):
        return self.bridge.api.request("DELETE", f"/sandboxes/{self.id}")


@pytest.fixture
def start_bridge():
    """Starts bridges, taking `Bridge`'s arguments, and stops them when the test ends.

    Name a launcher's fixture before this one, so that the launcher outlives the bridge.
    """
    with contextlib.ExitStack() as bridges:
        yield lambda *flags, **options: bridges.enter_context(Bridge(*flags, **options))


@pytest.fixture
def bridge(start_bridge):
    return start_bridge()


@pytest.fixture
def certificates(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("tls"))
