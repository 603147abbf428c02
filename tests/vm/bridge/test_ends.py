"""How the bridge handles a real guest that dies, and one that starts as a fork."""

import json
import os
import signal
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from support.bridge import Sandbox
from support.connect import wait_until

pytestmark = pytest.mark.timeout(400)


def test_a_panic_during_the_boot_fails_the_create(qemu_launcher, start_bridge, tmp_path):
    templates = Path(qemu_launcher.env["ENVD_LAUNCHER_TEMPLATES"])
    base = json.loads((templates / "base/template.json").read_text())
    (tmp_path / "broken").mkdir()
    broken = base | {"initArgs": ["serve", "--no-such-flag"]}
    (tmp_path / "broken/template.json").write_text(json.dumps(broken))
    env = {"ENVD_LAUNCHER_TEMPLATES": str(tmp_path)}
    bridge = start_bridge("--ready-timeout", "1h", launcher=qemu_launcher, env=env)
    bridge.api.timeout = 200

    failed = bridge.try_create(templateID="broken")
    assert failed.status == 500 and "--no-such-flag" in failed.json()["message"]
    assert bridge.events()[0]["eventData"]["reason"] == "failed_to_boot"
    assert qemu_launcher.sandboxes() == []


def test_a_sandbox_ends_with_its_vsock_device(qemu_launcher, start_bridge):
    bridge = start_bridge(launcher=qemu_launcher)
    sandbox = bridge.create("base-vsock")
    os.kill(qemu_launcher.pid(sandbox.id, "envd-vsock"), signal.SIGKILL)
    wait_until(lambda: "not found" in sandbox.client.get("/health").text)
    wait_until(lambda: bridge.ids() == qemu_launcher.sandboxes() == [])
    end = bridge.end_of(sandbox.id)
    assert end["reason"] == "crashed" and "vsock" in end["message"]


def test_a_forks_workload_stays_frozen_until_it_has_its_own_clock(
    qemu_launcher, start_bridge, tmp_path
):
    # This launcher answers late, so that a fork that was not frozen would have run for a while.
    slow = tmp_path / "launcher"
    slow.write_text(
        f'#!/bin/sh\n{qemu_launcher.program} "$1" || exit\n[ "$1" != create ] || sleep 2'
    )
    slow.chmod(0o755)
    bridge = start_bridge(launcher=SimpleNamespace(program=slow, env=qemu_launcher.env))
    parent = bridge.create("base-tcp")
    assert parent.client.as_user("root").run("date -s '-1 day'").exit_code == 0
    with parent.client.start("while :; do date +%s >> /tmp/times; sleep 0.05; done"):
        wait_until(lambda: parent.client.download("/tmp/times").status == 200)
    [forked] = parent.post("fork").json()

    def lines_with_the_old_clock(sandbox):
        def times():
            return [int(line) for line in sandbox.client.download("/tmp/times").text.split()]

        recently = time.time() - 3600
        wait_until(lambda: any(each > recently for each in times()))
        return sum(each < recently for each in times())

    copy = Sandbox(bridge, forked["sandbox"])
    assert lines_with_the_old_clock(copy) == lines_with_the_old_clock(parent)
