"""`--dialect cubesandbox`, against mocks. tests/clients has the stock SDK."""

import pytest

from support.connect import wait_until


@pytest.fixture
def bridge(mock_launcher, start_bridge):
    return start_bridge("--dialect", "CubeSandbox", launcher=mock_launcher)


def test_visitors_of_a_public_port_count_as_use_and_refused_ones_do_not(bridge):
    public = bridge.create(timeout=3)
    private = bridge.create(timeout=3, network={"allowPublicTraffic": False})

    def visit():
        assert public.port(80, token=None).get("/").status == 200
        return private.port(80, token=None).get("/").status != 403

    wait_until(visit)
    assert bridge.ids() == [public.id]


def test_connect_never_shortens_the_idle_time(bridge):
    sandbox = bridge.create(timeout=1000)
    assert sandbox.post("connect", timeout=5).status == 200 and sandbox.seconds_left() > 900
    assert sandbox.post("connect", timeout=2000).status == 200 and sandbox.seconds_left() > 1900
    assert sandbox.post("connect", timeout=0).status == 400


def test_two_idle_times_are_refused(bridge):
    refused = bridge.try_create(timeout=1000, idleTimeout=2)
    assert refused.status == 400 and "idleTimeout" in refused.json()["message"]


def test_an_idle_sandbox_pauses_and_keeps_its_idle_time_when_traffic_resumes_it(bridge):
    sandbox = bridge.create(timeout=1, lifecycle={"onTimeout": "pause", "autoResume": True})
    for _ in range(2):
        wait_until(lambda: sandbox.info()["state"] == "paused")
        assert [info["state"] for info in bridge.api.get("/sandboxes").json()] == ["paused"]
        assert sandbox.client.get("/x").status == 200


def test_e2b_stays_the_default(mock_launcher, start_bridge):
    sandbox = start_bridge(launcher=mock_launcher).create(timeout=1)
    wait_until(lambda: sandbox.client.get("/x").status == 502)
    assert sandbox.get().status == 404
