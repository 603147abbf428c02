"""A real snapshot, from one node's launcher to another's."""

import pytest

from support.launcher import Launcher

pytestmark = [pytest.mark.timeout(600), pytest.mark.qemu]


@pytest.fixture
def second_launcher(vm_launcher):
    own = {name: value for name, value in vm_launcher.env.items() if name != "ENVD_LAUNCHER_STATE"}
    with Launcher(vm_launcher.program.name, **own) as launcher:
        yield launcher


def test_a_snapshot_of_one_node_runs_on_another(vm_launcher, second_launcher, cluster):
    a = cluster.start("a", "--ready-timeout=5m", launcher=vm_launcher)
    b = cluster.start("b", "--ready-timeout=5m", launcher=second_launcher)
    a.api.timeout = b.api.timeout = 300
    source = a.create()
    with source.client.start(
        "echo disk > note; read line; echo $line $(cat note)", stdin=True
    ) as command:
        pid = command.pid
    assert source.post("snapshots", name="saved").status == 201
    source.kill()

    copy = b.create("saved")
    assert [entry["message"] for entry in copy.logs()] == ["sandbox created"]
    with copy.client.stream("Connect", {"process": {"pid": pid}}) as command:
        copy.client.send_input(command.pid, b"memory\n")
        assert command.wait().stdout == b"memory disk\n"

    assert b.api.request("DELETE", "/templates/saved").status == 204
    assert copy.client.run("cat note").stdout == b"disk\n"
    vm_launcher.call("templates")
    assert vm_launcher.snapshots() == second_launcher.snapshots() == []
    assert list((cluster.shared / "launcher").iterdir()) == []
