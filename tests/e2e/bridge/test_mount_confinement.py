"""Root in a guest can send a mount's worker anything. None of it reaches past the folder."""

import contextlib
import errno
import os
import random
import signal
import stat
import struct
import threading
import time
from pathlib import Path

import pytest

from support import mounts
from support.connect import wait_until
from support.mounts import ROOT_NODE, host_mount, names, workers_of
from support.namespaces import needs_root


def state_of(tree):
    def facts(path):
        status = path.lstat()
        content = path.read_bytes() if stat.S_ISREG(status.st_mode) else None
        return status.st_mode, status.st_uid, status.st_nlink, status.st_ctime_ns, content

    return {path: facts(path) for path in [tree, *tree.rglob("*")]}


@contextlib.contextmanager
def refused(*codes):
    with pytest.raises(OSError) as caught:
        yield
    assert caught.value.errno in codes, caught.value


@pytest.fixture
def outside(tmp_path):
    """A folder beside the root, which must end the test as it began."""
    (folder := tmp_path / "outside").mkdir()
    (folder / "secret").write_text("classified")
    before = state_of(folder)
    yield folder
    assert state_of(folder) == before


@pytest.fixture
def bridge(start_bridge, mount_root):
    bridge = start_bridge("--mount-root", mount_root)
    yield bridge
    bridge.kill()  # These guests never disconnect, and a graceful stop would wait for them.


@pytest.fixture
def guest(start_mounting_agent):
    return start_mounting_agent()


@pytest.fixture
def attach(bridge, guest, project):
    def attach(**fields):
        bridge.register(guest, metadata=host_mount(project, **fields))
        return guest.kernel()

    return attach


@pytest.fixture
def kernel(attach):
    return attach()


def test_no_name_leads_out(kernel, outside):
    file = kernel.create("file")
    for name in ("..", ".", "", "../../outside/secret", f"{outside}/new", "a/b"):
        for call in (kernel.lookup, kernel.create, kernel.mkdir, kernel.unlink):
            with refused(errno.EINVAL):
                call(name)
        with refused(errno.EINVAL):
            kernel.link(file, name)
        for pair in (("file", name), (name, "stolen")):
            with refused(errno.EINVAL):
                kernel.rename(*pair)


def test_no_link_is_followed(kernel, outside):
    folder, file = kernel.symlink("folder", outside), kernel.symlink("file", outside / "secret")
    assert kernel.call(mounts.READLINK, folder) == bytes(outside)
    for call in (kernel.lookup, kernel.create, kernel.unlink):
        with refused(errno.ENOTDIR):
            call("secret", folder)
    with refused(errno.ENOTDIR):
        kernel.list(folder)
    with refused(errno.ENOTDIR):
        kernel.rename("file", "planted", folder)
    for call in (
        kernel.read,
        lambda node: kernel.write(node, b"x"),
        lambda node: kernel.set(node, size=0),
    ):
        with refused(errno.EINVAL):
            call(file)
    with refused(errno.EOPNOTSUPP):
        kernel.set(file, mode=0o777)
    with refused(errno.EEXIST):
        kernel.create("file")
    kernel.set(file, time=1, owner=5)
    with refused(errno.EINVAL):
        kernel.read(kernel.link(file, "twin"))


def test_what_the_host_moves_out_is_out_of_reach(kernel, project, tmp_path):
    file = kernel.create("file", folder := kernel.mkdir("folder"))
    kernel.write(file, b"inside")
    (project / "folder").rename(tmp_path / "moved")
    (project / "folder").symlink_to(tmp_path / "moved")
    with refused(errno.ESTALE):
        kernel.write(file, b"outside")
    with refused(errno.ESTALE):
        kernel.create("more", folder)
    with refused(errno.ESTALE):
        kernel.link(file, "back")


def test_a_rename_onto_itself_does_not_hold_a_directory(attach, project, tmp_path):
    (project / "folder").mkdir()
    kernel = attach()
    kernel.rename("folder", "folder")
    folder = kernel.lookup("folder")
    (project / "folder").rename(tmp_path / "moved")
    with refused(errno.ESTALE):
        kernel.create("more", folder)


def test_no_race_leads_out(attach, project, outside):
    (project / "real").mkdir()
    (project / "link").symlink_to(outside)
    kernel, is_over, made = attach(), threading.Event(), 0

    def swap():
        while not is_over.is_set():
            for name in ("real", "link"):
                os.rename(project / name, project / "swapped")
                os.rename(project / "swapped", project / name)

    (swapper := threading.Thread(target=swap)).start()
    # Each rename is an event for the worker, so on a busy machine the calls can crawl.
    enough = time.monotonic() + 10
    try:
        for number in range(2000):
            if made > 0 and time.monotonic() > enough:
                break
            with contextlib.suppress(OSError):
                parent = kernel.lookup(("swapped", "real")[number % 2])
                assert kernel.lookup("secret", parent) == 0
                made += bool(kernel.create(str(number), parent))
    finally:
        is_over.set()
        swapper.join()
    assert made > 0


def test_nothing_privileged_is_made(attach, project):
    (project / "setuid").write_text("the host's")
    (project / "setuid").chmod(0o6755)
    os.mkfifo(project / "fifo")
    kernel = attach()
    with refused(errno.EPERM):
        kernel.link(kernel.lookup("setuid"), "twin")
    kernel.write(kernel.lookup("setuid"), b"the guest's")
    with refused(errno.EINVAL):
        kernel.read(kernel.lookup("fifo"))

    made = [kernel.create("a", mode=0o6777), kernel.mkdir("b", mode=0o6777)]
    kernel.mknod("c", stat.S_IFREG | 0o6777)
    for node in made:
        kernel.set(node, mode=0o6777, owner=12345)
    for kind in (stat.S_IFCHR, stat.S_IFBLK):
        with refused(errno.EPERM):
            kernel.mknod("device", kind | 0o666)
    with refused(errno.EINVAL):
        kernel.rename("a", "d", flags=4)  # Would leave a whiteout, which is a device.
    with refused(errno.ENOSYS):
        kernel.call(
            mounts.SETXATTR, made[0], struct.pack("<2I", 1, 0) + names("security.capability") + b"x"
        )
    for path in project.iterdir():
        assert path.stat().st_mode & 0o6000 == 0 and path.stat().st_uid == os.geteuid(), path


@needs_root
def test_a_bridge_that_is_root_works_as_the_folders_owner(attach, project):
    os.chown(project, 4321, 4321)
    (project / "roots").write_text("secret")
    (project / "roots").chmod(0o600)
    kernel = attach()
    kernel.write(kernel.create("new", mode=0o444), b"as git writes")
    status = (project / "new").stat()
    assert (status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)) == (4321, 4321, 0o444)
    with refused(errno.EACCES):
        kernel.read(kernel.lookup("roots"))


def test_the_host_enforces_read_only(attach, project):
    (project / "file").write_text("kept")
    before = state_of(project)
    kernel = attach(readOnly=True)
    file = kernel.lookup("file")
    for change in (
        lambda: kernel.create("new"),
        lambda: kernel.mkdir("new"),
        lambda: kernel.symlink("new", "file"),
        lambda: kernel.link(file, "new"),
        lambda: kernel.rename("file", "new"),
        lambda: kernel.unlink("file"),
        lambda: kernel.write(file, b"x"),
        lambda: kernel.call(mounts.FALLOCATE, file, struct.pack("<3Q8x", 0, 0, 100)),
        *(
            lambda field=field: kernel.set(file, **{field: 1})
            for field in ("mode", "owner", "size", "time")
        ),
    ):
        with refused(errno.EROFS):
            change()
    with refused(errno.EIO):
        kernel.call(mounts.RESTORE, kernel.read(file) and file, bytes(16) + b"lost")
    assert kernel.read(file) == b"kept" and state_of(project) == before


def test_random_requests_neither_escape_nor_crash_it(kernel, bridge, outside):
    [worker] = workers_of(bridge)
    nodes = [ROOT_NODE, kernel.create("a"), kernel.mkdir("b"), kernel.symlink("c", outside), 0, 77]
    words = [names(name) for name in ("a", "b", "c", "..", "secret", outside / "secret")]
    words += [struct.pack("<Q", number) for number in (*nodes, 4096, 2**63, 2**64 - 1)]
    chance, served = random.Random(18), 0
    for _ in range(10_000):
        opcode = chance.choice([*range(3, 52), 1, mounts.RESTORE, mounts.CONFIRM, 4096])
        body = b"".join(chance.choices(words, k=chance.randrange(12)))
        with contextlib.suppress(OSError):
            assert b"classified" not in kernel.call(opcode, chance.choice(nodes), body)
            served += 1
    assert served > 300 and workers_of(bridge) == [worker]


@pytest.mark.parametrize("length", [0, 39, 2**31])
def test_a_frame_of_an_impossible_length_costs_the_stream(kernel, guest, length):
    kernel.peer.sock.sendall(struct.pack("<I36x", length))
    kernel.peer.wait_for_close()
    assert guest.kernel().lookup("anything") == 0


def test_descriptors_and_memory_are_bounded(kernel, bridge):
    for number in range(1500):
        kernel.write(kernel.create(str(number)), b"x")
        kernel.unlink(str(number))
    [worker] = workers_of(bridge)
    assert len(os.listdir(f"/proc/{worker}/fd")) < 1000
    refresh = (1001, 0, b"")
    for number in range(0, 200_000, 50):
        for each in range(number, number + 49):
            kernel.send(mounts.LOOKUP, ROOT_NODE, names(f"{each:0255}"))
        kernel.lookup("last")
        if refresh in kernel.notices:
            break
        kernel.notices.clear()
    assert refresh in kernel.notices, "it never dropped its tables"


def test_a_read_only_mount_takes_back_only_so_much_of_deleted_files(attach):
    kernel = attach(readOnly=True)
    with refused(errno.EIO):
        for page in range(5000):
            kernel.call(
                mounts.RESTORE, 7 + page // 1000, struct.pack("<2Q", page % 1000 << 12, 0) + b"x"
            )
    assert page == 4096 and kernel.read(7, 2) == b"x\0"


def test_the_worker_is_confined(kernel, bridge):
    [worker] = workers_of(bridge)
    kernel.lookup("anything")
    status = Path(f"/proc/{worker}/status").read_text()
    assert "NoNewPrivs:\t1" in status and "CapPrm:\t0000000000000000" in status
    assert "Seccomp:\t2" in status or os.environ.get("ENVD_SANITIZED")


def test_a_request_in_doubt_takes_effect_once(kernel, guest, bridge, project):
    log = kernel.create("log")

    def work(kernel):
        kernel.mkdir("folder")
        kernel.write(log, b"line\n", flags=os.O_APPEND)
        kernel.rename("old", "new")
        kernel.unlink("doomed")
        kernel.call(mounts.FSYNC, log, bytes(16))

    kernel.create("old"), kernel.create("doomed")
    work(kernel)
    [worker] = workers_of(bridge)
    os.kill(worker, signal.SIGKILL)
    assert (project / "log").read_text() == "line\n"
    kernel = guest.kernel()
    kernel.pid = mounts.IN_DOUBT
    work(kernel)
    assert sorted(os.listdir(project)) == ["folder", "log", "new"]
    assert (project / "log").read_text() == "line\n"


def test_a_kill_ends_even_a_worker_that_hangs(bridge, kernel):
    os.kill(*workers_of(bridge), signal.SIGSTOP)
    kernel.send(mounts.LOOKUP, ROOT_NODE, names("anything"))
    assert bridge.api.request("DELETE", f"/sandboxes/{bridge.ids()[0]}").status == 204
    wait_until(lambda: not bridge.children())
