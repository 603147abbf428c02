"""Bridges that share a directory. The test acts as the scheduler: it lists the live nodes."""

import secrets

import pytest

from support.connect import wait_until
from support.internet import own_network


class Cluster:
    def __init__(self, directory, start_bridge):
        self.directory, self._start_bridge = directory, start_bridge
        self.shared, self.peers = directory / "shared", directory / "peers"
        self.shared.mkdir()
        self.peers.touch()
        self.api_key = "e2b_" + secrets.token_hex(20)
        self.nodes = {}

    def start(self, name, *flags, **options):
        """Starts a node, or starts it again, and lists it as alive."""
        own = [f"--node={name}", f"--state-dir={self.directory / name}", f"--peers={self.peers}"]
        own.append(f"--shared-dir={self.shared}")
        self.nodes[name] = self._start_bridge(*own, *flags, api_key=self.api_key, **options)
        self.list(*self.nodes)
        return self.nodes[name]

    def start_all(self, names, *flags, **options):
        started = [self.start(name, *flags, **options) for name in names]
        self.settle()
        return started

    def list(self, *names):
        staged = self.directory / "peers.new"
        staged.write_text("".join(f"127.0.0.1:{self.nodes[name].port}\n" for name in names))
        staged.rename(self.peers)

    def settle(self):
        """Waits until every node reaches every other."""
        for node in self.nodes.values():
            wait_until(lambda node=node: self._reached_by(node) == set(self.nodes))

    @staticmethod
    def _reached_by(node):
        return {name for name, status in statuses(node).items() if status in ("ready", "draining")}


def statuses(bridge):
    return {node["nodeID"]: node["status"] for node in bridge.api.get("/nodes").json()}


def drain(bridge, name, status="draining"):
    assert bridge.api.post(f"/nodes/{name}", json={"status": status}).status == 204


@pytest.fixture
def cluster(request, tmp_path, start_bridge):
    """A cluster in its own network namespace, or in `internet`'s.

    List launcher and SDK fixtures before this one.
    """
    if "internet" in request.fixturenames:
        request.getfixturevalue("internet")
        yield Cluster(tmp_path, start_bridge)
    else:
        with own_network():
            yield Cluster(tmp_path, start_bridge)
