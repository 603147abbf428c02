"""File calls that need a guest of their own: on its root, its devices and a hung mount."""

import socket
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.connect import read_to_end, wait_until
from support.files import OCTETS, code_of, pull, push, tar

# A FUSE filesystem of one long file, which stops answering at a request of the kind given.
STALLING_FUSE = """
import ctypes, os, struct, sys, time
LOOKUP, GETATTR, OPEN, READ, WRITE, FLUSH, INIT = 1, 3, 14, 15, 16, 25, 26
path, stalls_at = sys.argv[1], globals()[sys.argv[2]]
fuse = os.open("/dev/fuse", os.O_RDWR)
os.makedirs(path, exist_ok=True)
options = b"fd=%d,rootmode=40000,user_id=0,group_id=0" % fuse
assert ctypes.CDLL(None).mount(b"stall", path.encode(), b"fuse", 0, options) == 0
print("mounted", flush=True)

def attributes(node):
    mode = 0o40755 if node == 1 else 0o100644
    return struct.pack("<6Q10I", node, 1 << 30, 0, 0, 0, 0, 0, 0, 0, mode, 1, 0, 0, 0, 4096, 0)

while True:
    request = os.read(fuse, 1 << 20)
    _, kind, unique, node = struct.unpack_from("<IIQQ", request)
    if kind == stalls_at and (kind != READ or struct.unpack_from("<Q", request, 48)[0] > 1 << 18):
        print("stalled", flush=True)
        time.sleep(600)
    answers = {
        INIT: lambda: struct.pack("<4I2HI", 7, 22, 65536, 0, 0, 0, 65536),
        LOOKUP: lambda: struct.pack("<4Q2I", 2, 0, 0, 0, 0, 0) + attributes(2),
        GETATTR: lambda: bytes(16) + attributes(node),
        OPEN: lambda: bytes(16),
        FLUSH: lambda: b"",
        READ: lambda: bytes(struct.unpack_from("<I", request, 56)[0]),
    }
    body, error = (answers[kind](), 0) if kind in answers else (b"", -38)
    try:
        os.write(fuse, struct.pack("<IiQ", 16 + len(body), error, unique) + body)
    except OSError:
        pass  # Some requests want no answer.
"""


def test_remove_refuses_the_root_however_it_is_spelt(start_vm):
    vm = start_vm()
    vm.sh("ln -s / /tmp/root")
    for path in ("/", "//", "/.", "/usr/..", "../../..", "/tmp/root/.", ""):
        assert code_of(vm.client, "Remove", path=path) == "invalid_argument"
    assert code_of(vm.client, "Remove", path="/tmp/root/") == "ok"
    assert vm.sh("ls /etc/passwd") == "/etc/passwd\n"


def test_devices_and_kernel_files_are_written_and_not_replaced(vm):
    describe = "stat -c '%F %a %u:%g %i' /dev/null /proc/sys/vm/swappiness"
    before, swappiness = vm.sh(describe), vm.client.download("/proc/sys/vm/swappiness").body
    assert vm.client.upload("/dev/null", bytes(1 << 20), username="user").status == 200
    assert vm.client.upload("/dev/full", b"x").status == 507
    for value in (b"33\n", swappiness):
        assert vm.client.upload("/proc/sys/vm/swappiness", value, username="user").status == 200
        assert vm.client.download("/proc/sys/vm/swappiness").body == value
    assert vm.sh(describe) == before


def test_files_reach_fat_which_has_no_owners_links_or_unnamed_files(vm):
    vm.insmod("loop", "fat", "vfat", "nls_cp437", "nls_ascii")
    vm.sh("truncate -s 4M fat.img && busybox mkdosfs fat.img", cwd="/tmp")
    vm.sh("mkdir fat && mount -o loop fat.img fat", cwd="/tmp")
    try:
        for content in (b"first", b"second"):
            answer = vm.client.upload(
                "/tmp/fat/a/f", content, {"X-Metadata-A": "b"}, username="user"
            )
            assert answer.status == 200
        assert vm.client.upload("/tmp/fat/a/f", bytes(5 << 20)).status == 507
        assert push(vm.client, "/tmp/fat/a", tar(("g", b" third")), username="user").status == 200
        wait_until(lambda: vm.sh("ls -A /tmp/fat/a") == "f\ng\n")
        assert vm.sh("cat /tmp/fat/a/*") == "second third"
        assert b"second" in pull(vm.client, "/tmp/fat").body
    finally:
        vm.sh("cd /tmp; umount -l fat; rm -r fat fat.img")


@pytest.mark.parametrize("stalls_at", ["LOOKUP", "READ", "FLUSH"])
def test_a_dead_mount_stalls_only_the_file_calls_that_touch_it(vm, stalls_at):
    client, mount = vm.client, f"/tmp/dead-{stalls_at}"
    vm.insmod("fuse")
    with client.start(["python3", "-c", STALLING_FUSE, mount, stalls_at]) as server:
        server.read_until(lambda output: b"mounted" in output.stdout)
        stuck = [client.dial() for _ in range(8)]
        try:
            with client.dial() as download, ThreadPoolExecutor(1) as reader:
                headers = {} if stalls_at == "READ" else {"Range": "bytes=0-9"}
                download.sendall(client.head("GET", "/files", headers, {"path": f"{mount}/f"}))
                reader.submit(read_to_end, download)
                server.read_until(lambda output: b"stalled" in output.stdout)
                download.shutdown(socket.SHUT_RDWR)
            for sock in stuck:
                headers = OCTETS | {"Content-Length": 1 << 20}
                sock.sendall(client.head("POST", "/files", headers, {"path": f"{mount}/f"}))
            assert client.get("/health").status == 204
            assert client.upload("/tmp/alive", b"yes").status == 200
            assert client.download("/tmp/alive").body == b"yes"
            assert client.run("cat /tmp/alive").stdout == b"yes"
            client.call("Remove", {"path": "/tmp/alive"})
        finally:
            for sock in stuck:
                sock.close()
            client.send_signal(server.pid)
    vm.sh(f"umount -l {mount}; rmdir {mount}")


@pytest.mark.timeout(600)
def test_clients_that_retry_on_a_dead_mount_pile_nothing_up(start_vm):
    vm = start_vm()
    client, mount = vm.client, "/tmp/dead"
    vm.insmod("fuse")

    def threads():
        return int(client.run("ls /proc/1/task | wc -l").stdout)

    def send(path, size):
        sock = client.dial()
        headers = OCTETS | {"Content-Length": size}
        sock.sendall(client.head("POST", "/files", headers, {"path": path}))
        return sock

    def leave(sockets):
        for sock in sockets:
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            sock.close()

    def connections():
        return int(client.run("ls -l /proc/1/fd | grep -c socket:").stdout)

    with client.start(["python3", "-c", STALLING_FUSE, mount, "LOOKUP"]) as server:
        server.read_until(lambda output: b"mounted" in output.stdout)
        idle = connections()
        for _ in range(7):  # A large upload has a thread of its own.
            batch = [send(f"{mount}/f", 1 << 20) for _ in range(100)]
            wait_until(lambda: connections() >= idle + 100, 120)
            leave(batch)
            wait_until(lambda: connections() <= idle, 120)
        assert 512 <= threads() < 620

        abandoned = [send(f"/tmp/abandoned-{number}", 0) for number in range(50)]
        wait_until(lambda: connections() >= idle + 50, 120)
        leave(abandoned)
        wait_until(lambda: connections() <= idle, 120)
        client.send_signal(server.pid)
    assert client.upload("/tmp/last", b"").status == 200
    assert vm.sh("ls /tmp | grep -c abandoned || true") == "0\n"


def test_a_fuse_mount_is_watched_only_on_request(vm):
    client, mount = vm.client, "/tmp/watched-fuse"
    vm.insmod("fuse")
    with client.start(["python3", "-c", STALLING_FUSE, mount, "WRITE"]) as server:
        server.read_until(lambda output: b"mounted" in output.stdout)
        try:
            assert code_of(client, "CreateWatcher", path=mount) == "invalid_argument"
            watcher = client.call("CreateWatcher", {"path": mount, "allowNetworkMounts": True})
            client.call("RemoveWatcher", watcher)
        finally:
            client.send_signal(server.pid)
    vm.sh(f"umount -l {mount}; rmdir {mount}")


def test_metadata_is_listed_on_a_kernel_without_listxattrat(vm):
    vm.client.upload("/var/lib/labelled/f", b"", {"X-Metadata-Colour": "red"})
    (entry,) = vm.client.call("ListDir", {"path": "/var/lib/labelled"})["entries"]
    assert entry["metadata"] == {"colour": "red"}
