"""The Debian packages and service files, installed in a guest and run by its init system."""

import json
import subprocess
from http.client import HTTPException

import pytest

from support import dev, stock_initramfs
from support.connect import wait_until
from support.vm import GUEST_TIMEOUT, Vm, new_qemu_launcher
from tools import guest, package

pytestmark = [pytest.mark.qemu, pytest.mark.timeout(600)]

BRIDGE_OPTIONS = "--listen tcp://127.0.0.1:8080 --launcher /usr/lib/envd/launchers/local"

# Alpine's and Gentoo's OpenRC bring such a service; Debian's leaves it to another package.
DEVFS = """#!/sbin/openrc-run
depend() { before cgroups; }
start() {
  mountpoint -q /sys || mount -t sysfs sys /sys
  mount -t devtmpfs dev /dev
  busybox ip link set lo up
}
"""


@pytest.fixture(scope="module")
def image(vm_templates, tmp_path_factory):
    """A template whose disk had the agent's package installed with no init running, as in an image.

    The bridge's package waits in /root.
    """
    work = tmp_path_factory.mktemp("services")
    package.write_debs(dev.PRESET, work)
    disk = guest.root_disk("services")
    with new_qemu_launcher(vm_templates) as launcher, Vm(launcher, disk=disk) as vm:
        for deb in work.glob("*.deb"):
            vm.push(deb, f"/root/{deb.name}")
        vm.push(DEVFS, "/etc/init.d/devfs")
        vm.sh("""set -e
            dpkg --install /root/envd_*.deb
            cp /usr/share/envd/openrc/envd /etc/init.d
            rc-update add envd default
            rm /etc/runlevels/sysinit/hwclock.sh /etc/runlevels/sysinit/procps
            rc-update add devfs sysinit
            sync""")
        launcher.call("pause", sandboxID=vm.id, memory=False)
        subprocess.run(["qemu-img", "convert", vm.directory / "overlay", work / "disk"], check=True)
    return {"disk": work / "disk", "initrd": stock_initramfs.write(work / "initrd"), "initArgs": []}


def call_bridge(vm, path, body=None):
    """The answer of the guest's own bridge, once that is up."""
    key = vm.sh("cat /etc/envd/bridge-api-key").strip()
    wget = ["busybox", "wget", "-qO-", f"--header=X-API-Key: {key}"]
    wait_until(
        lambda: vm.client.run([*wget, "127.0.0.1:8080/health"]).exit_code == 0, GUEST_TIMEOUT
    )
    post = [f"--post-data={json.dumps(body)}", "--header=Content-Type: application/json"]
    return json.loads(vm.sh([*wget, *(post if body else []), f"127.0.0.1:8080{path}"]))


def crash_agent(vm):
    """Kills the agent and waits for its successor."""
    agent = vm.sh("echo $PPID")
    vm.sh(f"(sleep 4; kill -9 {agent}) >/dev/null 2>&1 &")

    def replaced():
        try:
            return vm.sh("echo $PPID") != agent
        except (OSError, EOFError, HTTPException):
            return False

    wait_until(replaced, GUEST_TIMEOUT)
    assert vm.client.with_token("wrong").get("/envs").status == 401


def check_that_sandboxes_outlast(vm, restart):
    sandbox = call_bridge(vm, "/sandboxes", {"templateID": "base", "timeout": 600})
    vm.sh(restart)
    assert call_bridge(vm, f"/sandboxes/{sandbox['sandboxID']}")["state"] == "running"
    client = ["envd", "exec", "--address=tcp://127.0.0.1:8080", f"--sandbox={sandbox['sandboxID']}"]
    token = {"ENVD_ACCESS_TOKEN": sandbox["envdAccessToken"]}
    assert vm.sh([*client, "--", "id", "-un"], envs=token) == "envd-bridge\n"


@pytest.fixture(scope="module")
def systemd(vm_templates, image):
    init = "disk_init=/lib/systemd/systemd"
    with new_qemu_launcher(vm_templates) as launcher, Vm(launcher, init, **image) as vm:
        yield vm


def test_under_systemd_the_agent_boots_and_reports_ready(systemd):
    assert systemd.sh("cat /proc/1/comm; systemctl is-active envd") == "systemd\nactive\n"
    assert systemd.sh("envd exec -u user -- id -un") == "user\n"


def test_under_systemd_a_restart_keeps_the_token_and_the_listener(systemd):
    crash_agent(systemd)
    assert systemd.sh("systemctl show --value -p NRestarts envd") == "1\n"


def test_under_systemd_an_upgrade_is_no_restart(systemd):
    facts = "systemctl show -p MainPID -p NRestarts -p ActiveState envd"
    before = systemd.sh(facts)
    systemd.sh("envd upgrade /usr/bin/envd", envs={"ENVD_ACCESS_TOKEN": systemd.token})
    assert systemd.sh(facts) == before
    crash_agent(systemd)


def test_under_systemd_the_bridge_runs_under_its_own_account(systemd):
    systemd.push(f'BRIDGE_OPTIONS="{BRIDGE_OPTIONS}"\n', "/etc/default/envd-bridge", "644")
    systemd.sh("dpkg --install /root/envd-bridge_*.deb && systemctl enable --now envd-bridge")
    check_that_sandboxes_outlast(systemd, "systemctl restart envd-bridge")
    main_pid = systemd.sh("systemctl show --value -p MainPID envd-bridge")
    for replacement in ("systemctl reload envd-bridge", "dpkg --install /root/envd-bridge_*.deb"):
        check_that_sandboxes_outlast(systemd, replacement)
    assert systemd.sh("systemctl show --value -p MainPID envd-bridge") == main_pid
    assert (
        systemd.sh("journalctl --sync; journalctl -u envd-bridge | grep -c '\"replaced'") == "2\n"
    )
    assert "initramfs" in systemd.sh("envd-template --help")
    systemd.sh("dpkg --purge envd-bridge && ! pgrep -x envd-bridge && test ! -e /usr/lib/envd")


def test_openrc_runs_both_and_restarts_the_agent(start_vm, image):
    vm = start_vm("disk_init=/usr/sbin/openrc-init", **image)
    assert vm.sh("cat /proc/1/comm; rc-service --quiet envd status") == "openrc-init\n"
    crash_agent(vm)

    vm.push(f'BRIDGE_OPTIONS="{BRIDGE_OPTIONS}"\n', "/etc/conf.d/envd-bridge", "644")
    vm.push("key", "/etc/envd/bridge-api-key", "600")
    vm.sh("""set -e
        dpkg --install /root/envd-bridge_*.deb
        cp /usr/share/envd/openrc/envd-bridge /etc/init.d
        rc-service envd-bridge start""")
    check_that_sandboxes_outlast(vm, "rc-service envd-bridge restart")
