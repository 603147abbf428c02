"""--warm-pool, with real agents from the local launcher."""

import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.bridge import BRIDGE
from support.connect import wait_until
from support.processes import state_of


def wait_until_full(bridge, size):
    wait_until(lambda: bridge.metric('pooled_sandboxes{template="base"}') == size)


def test_a_pooled_guest_is_in_no_list_and_is_handed_out_once(local_launcher, start_bridge):
    bridge = start_bridge("--warm-pool", "base=3", launcher=local_launcher)
    wait_until_full(bridge, 3)
    pooled = local_launcher.sandboxes()
    assert bridge.ids() == bridge.events() == []
    for hidden in pooled:
        assert bridge.api.get(f"/sandboxes/{hidden}").status == 404
        assert bridge.api.request("DELETE", f"/sandboxes/{hidden}").status == 404
        assert bridge.anonymous.get(f"/49983-{hidden}/health").status == 502

    def create(number):
        return bridge.create(envVars={"N": str(number)}, metadata={"n": str(number)}, timeout=100)

    with ThreadPoolExecutor() as threads:
        made = list(threads.map(create, range(6)))
    assert len(set(bridge.ids())) == 6 and set(pooled) < set(bridge.ids())
    for number, sandbox in enumerate(made):
        assert sandbox.client.run("echo $N").stdout == b"%d\n" % number
        assert (
            sandbox.info()["metadata"] == {"n": str(number)} and 50 < sandbox.seconds_left() <= 100
        )
        assert [event["type"] for event in bridge.events(sandbox.id)] == [
            "sandbox.lifecycle.created"
        ]
    wait_until_full(bridge, 3)
    assert len(local_launcher.sandboxes()) == 9


def test_neither_a_crash_nor_a_stop_leaks_one(local_launcher, start_bridge, tmp_path):
    bridge = start_bridge("--warm-pool", "base=2", "--state-dir", tmp_path, launcher=local_launcher)
    wait_until_full(bridge, 2)
    taken = bridge.create()
    wait_until_full(bridge, 2)
    left = set(local_launcher.sandboxes()) - {taken.id}
    bridge.kill()

    bridge = start_bridge("--warm-pool", "base=1", "--state-dir", tmp_path, launcher=local_launcher)
    wait_until(lambda: left.isdisjoint(local_launcher.sandboxes()))
    wait_until_full(bridge, 1)
    assert bridge.ids() == [taken.id] and taken.on(bridge).client.run("true").exit_code == 0
    bridge.stop()
    assert local_launcher.sandboxes() == [taken.id]


def test_one_that_has_died_is_replaced(local_launcher, start_bridge):
    bridge = start_bridge("--warm-pool", "base=1", "--guest-timeout", "2s", launcher=local_launcher)
    wait_until_full(bridge, 1)
    [dead] = local_launcher.sandboxes()
    os.kill(local_launcher.pid(dead, "agent"), signal.SIGKILL)
    wait_until(lambda: dead not in local_launcher.sandboxes())

    wait_until_full(bridge, 1)
    agent = local_launcher.pid(local_launcher.sandboxes()[0], "agent")
    os.kill(agent, signal.SIGKILL)
    wait_until(lambda: state_of(agent) is None)
    assert bridge.create().client.run("echo fine").stdout == b"fine\n"


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["--warm-pool", "base"], "as in base=4"),
        (["--warm-pool", "base=-1"], "as in base=4"),
        (["--warm-pool", "base=1", "--warm-pool", "base=2"], "has a pool already"),
        (["--warm-pool", "base=1"], "needs --launcher"),
    ],
)
def test_a_mistaken_flag_is_explained(flags, reason):
    command = [BRIDGE, "serve", "--listen", "tcp://127.0.0.1:0", *flags]
    done = subprocess.run(command, env={"ENVD_BRIDGE_API_KEY": "k"}, capture_output=True, text=True)
    assert done.returncode != 0 and reason in done.stderr, done.stderr
