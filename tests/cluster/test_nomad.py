"""The jobs of packaging/nomad, on three nodes. Sandboxes are the `local` launcher's."""

import contextlib
import secrets
import subprocess
import threading
import time
from types import SimpleNamespace

import pytest

from support.agent import BIN_DIR, ENVD, ROOT
from support.bridge import BRIDGE, DOMAIN, Bridge, Certificates, team_keys
from support.cluster import statuses
from support.connect import Client, wait_until
from support.lifecycles import lifecycle_command
from support.nomad import ADDRESSES, NAMES, Nomad, nomad_program
from support.sdks import sdk_environment

pytestmark = pytest.mark.timeout(900)
JOBS = ROOT / "packaging/nomad"


class Balancer(Bridge):
    """The cluster's load balancer, with the methods of a Bridge."""

    def __init__(self, certificates):
        self.api_key = "e2b_" + secrets.token_hex(20)
        self.url = f"https://{ADDRESSES['one']}:443"
        self.anonymous = Client(f"tcp://{ADDRESSES['one']}:443", wrap=certificates.wrap)
        self.api = self.anonymous.with_headers({"X-API-Key": self.api_key})

    def statuses(self):
        with contextlib.suppress(OSError):
            return statuses(self)
        return {}

    def create_one_on_each_node(self):
        """Waits until the balancer sends creates to all: Nomad reloads it after a random delay."""
        kept = {}

        def reaches_all():
            # With no other call between them, round robin takes these to each node in turn.
            for sandbox in [self.create(timeout=3600) for _ in NAMES]:
                if kept.setdefault(sandbox.info()["nodeID"], sandbox) is not sandbox:
                    sandbox.kill()
            return set(kept) == set(NAMES)

        wait_until(reaches_all, timeout=40)
        return kept


class Jobs:
    """Runs the SDKs' main jobs again and again, in the background."""

    def __init__(self, commands, env):
        self.outcomes, self._stop = [], threading.Event()
        self._threads = [threading.Thread(target=self._repeat, args=[c, env]) for c in commands]

    def _repeat(self, command, env):
        while not self._stop.is_set():
            done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)
            self.outcomes.append(done)

    def wait_for_more(self, count=4):
        before = len(self.outcomes)
        wait_until(lambda: len(self.outcomes) >= before + count, timeout=300)

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        for thread in self._threads:
            thread.join()
        assert [done.stderr for done in self.outcomes if done.returncode != 0] == []


@pytest.fixture
def site(tmp_path_factory, monkeypatch):
    program = nomad_program()
    commands = [lifecycle_command(sdk, tmp_path_factory.mktemp("sdk")) for sdk in ("e2b", "e2b-js")]
    top = tmp_path_factory.mktemp("nomad")
    (top / "shared").mkdir()
    (top / "local").symlink_to(BIN_DIR / "envd-launcher")
    tls = Certificates(top, f"IP:{ADDRESSES['one']},DNS:localhost,DNS:*.{DOMAIN}")
    trust = {"SSL_CERT_FILE": str(tls.ca), "NODE_EXTRA_CA_CERTS": str(tls.ca)}
    monkeypatch.setenv("SSL_CERT_FILE", str(tls.ca))
    balancer = Balancer(tls)

    with Nomad(program, top, {"ENVD_LAUNCHER_AGENT": ENVD}) as nomad:

        def put_keys(more=""):
            items = [
                f"api_key={balancer.api_key}\n{more}",
                f"tls_cert=@{tls.cert}",
                f"tls_key=@{tls.key}",
            ]
            nomad.run("var", "put", "-force", "nomad/jobs/envd-bridge", *items)

        nomad.start()
        put_keys()
        settings = {"domain": DOMAIN, "shared_dir": top / "shared", "bridge": BRIDGE}
        settings |= {"launcher": top / "local", "flags": "[]"}
        variables = [f"-var={name}={value}" for name, value in settings.items()]
        nomad.run("job", "run", "-detach", *variables, JOBS / "envd-bridge.nomad.hcl")
        nomad.run("job", "run", "-detach", JOBS / "envd-balancer.nomad.hcl")
        ready = dict.fromkeys(NAMES, "ready")
        wait_until(lambda: all(balancer.statuses() == ready for _ in range(6)), timeout=180)
        env = sdk_environment(balancer.url, balancer.api_key, **trust)
        yield SimpleNamespace(
            nomad=nomad, balancer=balancer, put_keys=put_keys, jobs=lambda: Jobs(commands, env)
        )


def command(balancer, *arguments):
    done = balancer.command(*arguments)
    assert done.returncode == 0, done
    return done.stdout


def seconds_until(condition):
    began = time.monotonic()
    wait_until(condition, timeout=180)
    return time.monotonic() - began


def test_the_sdks_work_while_one_node_is_drained_and_another_dies(site, capsys):
    balancer, nomad = site.balancer, site.nomad
    kept = balancer.create_one_on_each_node()
    site.put_keys(team_keys("acme"))
    acme = balancer.as_team("acme")
    wait_until(lambda: all(acme.api.get("/sandboxes").status == 200 for _ in range(6)), timeout=60)

    with site.jobs() as draining:
        draining.wait_for_more()
        command(balancer, "drain", "two")
        assert kept["two"].client.run("hostname").stdout == b"two\n"
        draining.wait_for_more()
        kept.pop("two").kill()
        command(balancer, "drain", "two", "--wait=2m")
        nomad.run("node", "drain", "-enable", "-yes", nomad.id_of("two"))
        wait_until(lambda: "two" not in balancer.statuses(), timeout=60)
        draining.wait_for_more()
    nomad.run("node", "eligibility", "-enable", nomad.id_of("two"))
    wait_until(lambda: balancer.statuses().get("two") == "draining", timeout=120)

    # One node is draining and one is dead, so every new sandbox lands on the first.
    nomad.cut_power("three")
    with site.jobs() as after_death:
        noticed = seconds_until(lambda: kept["three"].get().status == 503)
        assert "node 'three' does not answer" in kept["three"].client.get("/health").text
        assert balancer.api.get("/sandboxes").headers["X-Unreachable-Nodes"] == "three"
        delisted = noticed + seconds_until(lambda: balancer.statuses().get("three") == "gone")
        after_death.wait_for_more()
    assert kept["one"].client.run("hostname").stdout == b"one\n"
    assert balancer.ids() == [kept["one"].id]

    with capsys.disabled():
        print(f"\n{command(balancer, 'nodes')}")
        print(f"SDK jobs that passed around the drain: {len(draining.outcomes)}")
        print(f"SDK jobs that passed after the death: {len(after_death.outcomes)}")
        print(f"The dead node's sandbox failed after {noticed:.1f} s")
        print(f"Nomad delisted the node after {delisted:.0f} s")
