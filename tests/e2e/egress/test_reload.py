"""Outbound connections, when the bridge's process is replaced."""

import subprocess

import pytest

from support.connect import wait_until
from support.internet import API, ECHO_PORT
from support.workload import reload


@pytest.fixture
def egress(start_egress, tmp_path):
    return start_egress("--state-dir", tmp_path)


def echoes(sock):
    try:
        sock.sendall(b"ping")
        return sock.recv(4) == b"ping"
    except ConnectionError:
        return False


@pytest.mark.parametrize("change", ["rules", "secret", "end"])
def test_connections_survive_until_something_that_they_rely_on_changes(
    start_guest, egress, tmp_path, change
):
    guest = start_guest()
    secret = egress.api.post("/secrets", json={"name": "key", "value": "old"}).json()
    with guest.connect(API, ECHO_PORT) as sock:
        for _ in range(3):
            assert echoes(sock)
            subprocess.run(reload(tmp_path), check=True)
        assert echoes(sock) and not guest.is_reset("api.example.com", ECHO_PORT)
        if change == "rules":
            guest.sandbox.put("network", denyOut=["0.0.0.0/0"])
        elif change == "secret":
            egress.api.post(f"/secrets/{secret['secretID']}", json={"value": "new"})
        else:
            guest.sandbox.kill()
        wait_until(lambda: not echoes(sock), what="the connection to be cut")
    wait_until(lambda: len(egress.logged("retired")) == 3)
