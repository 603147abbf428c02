"""Tests of code contexts that need a real guest: cgroups, and peers outside the guest."""

import pytest

from support.code import Context
from support.connect import Client


def test_a_context_killed_for_memory_says_so_and_is_replaced(vm):
    user = vm.client.as_user("user")
    py = Context.create(user, limits={"memory_bytes": 64 << 20})
    assert py("import getpass; getpass.getuser()").text == "user"
    assert py("x = b'x' * (200 << 20)").error["name"] == "OutOfMemory"
    assert py("'getpass' in dir()").text == "False"
    vm.client.request("DELETE", f"/contexts/{py.id}")


@pytest.mark.qemu  # A nested Firecracker is reached at one port only.
def test_the_code_port_over_vsock_with_and_without_the_bridge(start_vm, bridge):
    vm = start_vm("envd.code-listen=vsock://any:49999", "envd.code-listen=tcp://0.0.0.0:49999")
    port = bridge.register(vm, defaultUser="user").port(49999)
    sh = Context(port, language="bash")
    assert sh("kept=yes; bash -ic true; id -un").stdout == "user\n"
    sh.start("echo waiting; sleep 300").until_printed("waiting").leave()

    from_host = Client(vm.address.rpartition(":")[0] + ":49999")
    assert Context(from_host, language="bash")("echo $kept").stdout == "yes\n"
    assert from_host.get("/envs").status == 404

    # An address that is not loopback, and still the guest's own.
    assert vm.client.as_user("root").run("busybox ip address add 10.9.9.9/32 dev lo").exit_code == 0
    for host in ("127.0.0.1", "10.9.9.9"):
        assert "401" in sh(f"busybox wget -O- http://{host}:49999/contexts").stderr
