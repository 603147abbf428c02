"""Warm templates, and the launcher's own copies of templates."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.connect import wait_until

pytestmark = pytest.mark.timeout(600)

# The kernel generates boot_id when it is first read, so each start command reads it.
BOOT = "cat /proc/sys/kernel/random/boot_id"
START = f"""{BOOT}; id -un >> /tmp/started; sleep 1; touch /tmp/ready
while :; do echo $(hostname) $(date +%s) >> /tmp/seen; sleep 0.2; done"""


@pytest.fixture
def bridge(vm_launcher, start_bridge):
    vm_launcher.sh("rm bases files")
    bridge = start_bridge("--ready-timeout", "5m", launcher=vm_launcher)
    bridge.api.timeout = 300
    return bridge


def sh(sandbox, command):
    output = sandbox.client.run(command)
    assert output.exit_code == 0, output
    return output.stdout.decode().strip()


def test_creates_share_one_boot_and_nothing_else(vm_launcher, make_template, bridge):
    variables = {"A": "template", "B": "template"}
    name = make_template(startCommand=START, readyCommand="test -e /tmp/ready", envVars=variables)
    first = bridge.create(name, envVars={"B": "first"})
    sh(first, "echo mine > note; sync")
    created = time.time()
    second = bridge.create(name)

    assert len({sh(each, "head -c 16 /dev/urandom | od -An -tx1") for each in (first, second)}) == 2
    assert sh(first, BOOT) == sh(second, BOOT)
    assert sh(second, "cat /tmp/started; ls") == "root"
    assert (sh(first, "echo $A $B"), sh(second, "echo $B")) == ("template first", "template")
    shared_token = vm_launcher.sh("cat bases/*/warm-*/token")
    for token in (shared_token, first.token):
        assert second.client.with_token(token).get("/envs").status == 401

    wait_until(lambda: second.id in sh(second, "cat /tmp/seen"))
    seen = [line.split() for line in sh(second, "cat /tmp/seen").splitlines()]
    assert all(int(when) >= created - 2 for host, when in seen if host == second.id)
    assert sh(second, "getent hosts $(hostname)")


def test_what_cannot_be_restored_boots_cold_and_says_why(vm_launcher, make_template, bridge):
    name = make_template(startCommand=f"{BOOT}; echo ran >> /tmp/started", memoryMB=192)
    warm_boot = sh(bridge.create(name), BOOT)
    larger = bridge.create(name, memoryMB=224)
    assert (larger.info()["memoryMB"], sh(larger, "cat /tmp/started")) == (224, "ran")
    assert "boots cold: it is saved with 1 CPUs and 192 MiB" in bridge.log()

    vm_launcher.sh("truncate -s 2000 bases/*/warm-*/state")
    cold = bridge.create(name)
    assert "boots cold: its saved state did not load" in bridge.log()
    assert sh(cold, BOOT) != warm_boot and sh(cold, "cat /tmp/started") == "ran"
    assert sh(bridge.create(name), BOOT) == sh(bridge.create(name), BOOT)


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"startCommand": "echo no such app; exit 3", "readyCommand": "false"}, "exit status 3"),
        ({"readyCommand": "echo no such app; false", "readyTimeout": 10}, "did not succeed in 10"),
    ],
)
def test_a_template_that_never_gets_ready_is_quoted(vm_launcher, make_template, bridge, keys, said):
    name = make_template(**keys)
    with ThreadPoolExecutor() as pool:
        for failed in pool.map(lambda _: bridge.try_create(templateID=name), range(3)):
            message = failed.json()["message"]
            assert failed.status == 500 and said in message and "no such app" in message, message
    assert vm_launcher.sandboxes() == vm_launcher.processes() == []
    assert vm_launcher.sh("find bases -name 'warm-*'") == ""


def test_a_vmm_that_fails_for_a_moment_costs_no_image(qemu_launcher, tmp_path):
    request = {"templateID": "base", "rotatesToken": True}
    token = qemu_launcher.call("create", sandboxID="a", **request)["previousAccessToken"]
    (tmp_path / "qemu-system-x86_64").symlink_to("/bin/false")
    qemu_launcher.env["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    assert "qemu has exited" in qemu_launcher.refusal("create", sandboxID="b", **request).message
    del qemu_launcher.env["PATH"]
    assert qemu_launcher.call("create", sandboxID="b", **request)["previousAccessToken"] == token


def test_a_template_with_the_operators_devices_is_not_restored(qemu_launcher, make_template):
    name = make_template(qemuArgs=["-device", "virtio-rng-device"])
    made = qemu_launcher.call("create", sandboxID="a", templateID=name, rotatesToken=True)
    qemu_launcher.call("pause", sandboxID="a")
    assert "previousAccessToken" not in made and qemu_launcher.processes() != []


def test_a_template_may_be_overwritten_and_deleted(vm_launcher, make_template, bridge):
    name = make_template(disk="disk")
    template = f'"$ENVD_LAUNCHER_TEMPLATES"/{name}'
    disk = vm_launcher.sh('grep -o \'"disk": "[^"]*\' "$ENVD_LAUNCHER_TEMPLATES"/base/*.json')
    vm_launcher.sh(f"cp {disk.rpartition(chr(34))[2].strip()} {template}/disk")
    running, paused = bridge.create(name), bridge.create(name)
    snapshot = running.post("snapshots").json()["snapshotID"]
    assert paused.post("pause").status == 204

    vm_launcher.sh(f"truncate -s 0 {template}/disk; rm -r {template}")
    vm_launcher.call("templates")
    assert vm_launcher.names("bases") == []
    assert paused.post("connect", timeout=300).status == 201
    reread = "echo 3 > /proc/sys/vm/drop_caches; python3 -c 'print(6 * 7)'"
    for sandbox in (running, paused, bridge.create(snapshot)):
        assert sandbox.client.as_user("root").run(reread).stdout == b"42\n"
        assert sandbox.kill().status == 204
    assert vm_launcher.names("files") != []
    assert bridge.api.request("DELETE", f"/templates/{snapshot}").status == 204
    assert vm_launcher.sh("find . -type f") == ""


def test_a_pool_is_refilled_when_its_template_changes(vm_launcher, make_template, start_bridge):
    name = make_template(envVars={"BUILD": "old"})
    bridge = start_bridge(f"--warm-pool={name}=1", launcher=vm_launcher)

    def pooled():
        wait_until(lambda: bridge.metric(f'pooled_sandboxes{{template="{name}"}}') == 1, 300)
        return vm_launcher.sandboxes()

    [old] = pooled()
    vm_launcher.sh(f'sed -i s/old/new/ "$ENVD_LAUNCHER_TEMPLATES"/{name}/template.json')
    wait_until(lambda: old not in vm_launcher.sandboxes(), 300)
    [new] = pooled()
    sandbox = bridge.create(name, envVars={"WHO": "caller"})
    assert (sandbox.id, sh(sandbox, "echo $BUILD $WHO $(hostname)")) == (new, f"new caller {new}")
