"""What only a real guest can show of the bridge's dialling."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from support.bridge import BRIDGE

pytestmark = pytest.mark.timeout(400)

ASK = """
import sys, urllib.request
headers = {"X-Access-Token": sys.argv[1]}
request = urllib.request.Request("http://127.0.0.1:3000/49983-self/envs", headers=headers)
print(urllib.request.urlopen(request).read().decode())
"""


def test_a_vm_outlives_a_crash_of_its_bridge(qemu_launcher, start_bridge, tmp_path):
    bridge = start_bridge("--state-dir", tmp_path, launcher=qemu_launcher)
    sandbox = bridge.create("base-vsock")
    with sandbox.client.start("read x; id -un", stdin=True) as started:
        pid = started.pid
        bridge.kill()

    sandbox = sandbox.on(start_bridge("--state-dir", tmp_path, launcher=qemu_launcher))
    refused = sandbox.post("snapshots")
    assert refused.status == 501 and "vsock" in refused.json()["message"]
    assert sandbox.port(8000).get("/").json()["port"] == 8000
    reattached = sandbox.client.stream("Connect", {"process": {"pid": pid}})
    sandbox.client.send_input(pid, "\n")
    assert reattached.wait().stdout == b"user\n"
    assert sandbox.kill().status == 204 and qemu_launcher.sandboxes() == []


def test_a_bridge_in_the_guest_dials_vsock(start_vm):
    """The test machine may have no AF_VSOCK to spare, so the guest talks to itself."""
    vm = start_vm()
    vm.insmod("vsock_loopback")
    vm.push(BRIDGE, "/tmp/bridge/envd-bridge")
    needed = subprocess.run(["ldd", BRIDGE], capture_output=True, text=True, check=True).stdout
    for library in map(Path, re.findall(r"(/\S+) \(0x", needed)):
        vm.push(library, f"/tmp/bridge/{library.name}")
    vm.push(vm.token, "/tmp/token")

    run = "/tmp/bridge/ld-* --library-path /tmp/bridge /tmp/bridge/envd-bridge"
    envs = {"ENVD_BRIDGE_API_KEY": "key", "ENVD_BRIDGE_URL": "http://127.0.0.1:3000"}
    with vm.client.start(f"{run} serve --listen tcp://127.0.0.1:3000", envs=envs) as serving:
        serving.read_until(lambda output: b"listening" in output.stderr)
        vm.sh(f"{run} add self vsock://1:49983 --token-file /tmp/token -e VIA=vsock", envs=envs)
        assert json.loads(vm.sh(["python3", "-c", ASK, vm.token]))["VIA"] == "vsock"
