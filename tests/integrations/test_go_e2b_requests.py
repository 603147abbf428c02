"""Requests written after go-e2b's source. The client itself does not run here."""

import pytest

from support.internet import own_network


@pytest.fixture(autouse=True)
def network():
    with own_network():
        yield


def test_pause(local_launcher, start_bridge):
    """Its `Pause` always sends `keepMemory`, where E2B's SDKs send `memory`."""
    sandbox = start_bridge(launcher=local_launcher).create()
    answer = sandbox.post("pause", keepMemory=True)
    assert answer.status == 204, answer
    assert sandbox.info()["state"] == "paused"
