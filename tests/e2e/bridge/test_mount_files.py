"""What a mount does to the host's files, where the host and the guest both use them."""

import contextlib
import os
import socket
import stat
import subprocess

import pytest

from support.connect import wait_until
from support.mounts import CONFIRM, ROOT_NODE, host_mount


@pytest.fixture
def guest(start_mounting_agent):
    return start_mounting_agent()


@pytest.fixture
def kernel(start_bridge, guest, project):
    bridge = start_bridge("--mount-root", project)
    bridge.register(guest, metadata=host_mount(project))
    yield guest.kernel()
    bridge.kill()


def test_the_host_can_run_what_the_guest_wrote(kernel, project):
    kernel.write(kernel.create("program", mode=0o755), b"#!/bin/sh\necho ran")

    def output():
        with contextlib.suppress(OSError):  # "Text file busy"
            return subprocess.check_output([project / "program"])

    assert wait_until(output) == b"ran\n"


def test_a_file_in_use_outlives_its_name(kernel, project, tmp_path):
    for name in ("saved", "linked", "new"):
        (project / name).write_text(name)
    os.link(project / "linked", tmp_path / "store")
    saved, linked = kernel.lookup("saved"), kernel.lookup("linked")
    (project / "new").rename(project / "saved")
    kernel.unlink("linked")
    assert (kernel.read(saved), kernel.read(linked)) == (b"saved", b"linked")


def test_a_file_confirmed_to_a_new_worker_outlives_its_name(kernel, guest, project):
    (project / "log").write_text("kept")
    node = kernel.lookup("log")
    kernel.peer.sock.shutdown(socket.SHUT_RDWR)
    resumed = guest.kernel()
    resumed.call(CONFIRM, ROOT_NODE, node.to_bytes(8, "little") + b"log")
    (project / "log").unlink()
    assert resumed.read(node) == b"kept"


def test_modes_that_the_guest_has_judged_do_not_stop_it_and_stay(kernel, project):
    (project / "shared").mkdir()
    (project / "shared").chmod(0o2775)
    kernel.set(shared := kernel.lookup("shared"), mode=0o555)
    kernel.link(kernel.create("a", shared), "b", shared)
    kernel.unlink("a", shared)
    kernel.create("c")
    kernel.rename("c", "c", shared)
    assert sorted(os.listdir(project / "shared")) == ["b", "c"]
    assert stat.S_IMODE((project / "shared").stat().st_mode) == 0o2555


def test_a_root_that_is_moved_is_let_go(kernel, guest, project):
    project.rename(project.with_name("old"))
    project.mkdir()
    while kernel.receive()[0] != 1003:  # MountNotice::goodbye
        pass
    kernel.peer.sock.shutdown(socket.SHUT_RDWR)
    guest.kernel().create("made")
    assert os.listdir(project) == ["made"]
