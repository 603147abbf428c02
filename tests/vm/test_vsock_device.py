"""envd-vsock under a real guest. Whatever a client does, it keeps serving and frees its streams."""

import contextlib
import json
import os
import random
import re
import resource
import select
import socket
import struct
import subprocess
import tempfile
import textwrap
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.agent import BIN_DIR, SANITIZED
from support.bridge import Bridge
from support.connect import Stream, dial, read_line, read_response, read_to_end, wait_until
from support.launcher import Launcher
from support.vm import Vm, is_serving, new_qemu_launcher

pytestmark = pytest.mark.qemu

DEVICE = BIN_DIR / "envd-vsock"
MAX_STREAMS = 1024
MAX_UNANSWERED_DIALS = 16
AGENT = 49983
PORT = 5000
HEALTH = b"GET /health HTTP/1.1\r\nHost: guest\r\n\r\n"
ECHO = "while data := sock.recv(1 << 16): sock.sendall(data)"

StartBridge = Callable[..., Bridge]


class Guest(Vm):
    """A guest, and a view of the device that serves it."""

    def __init__(self, launcher: Launcher) -> None:
        super().__init__(launcher)
        self.path = self.address.removeprefix("hvsock://").rpartition(":")[0]
        with self.connect() as sock:
            credentials = sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            self.device_pid = struct.unpack("iII", credentials)[0]
        self.device = Path(f"/proc/{self.device_pid}")
        assert (self.device / "exe").samefile(DEVICE)

    def connect(self, first_bytes: bytes = b"") -> socket.socket:
        sock = dial(f"unix://{self.path}")
        sock.send(first_bytes)
        return sock

    def dial(self, port: int = PORT) -> socket.socket:
        return dial(f"hvsock://{self.path}:{port}")

    def streams(self) -> int:
        """The device's sockets, less its listener and QEMU's."""
        count = -2
        for fd in (self.device / "fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                count += os.readlink(fd).startswith("socket:")
        return count

    def device_status(self, field: str) -> int:
        text = (self.device / "status").read_text()
        return int(re.findall(rf"^{field}:\s*(\d+)", text, re.MULTILINE)[0])

    def python(self, program: str) -> Stream:
        """Starts a program that has an unconnected vsock socket, `sock`."""
        prelude = "import select, socket, sys\nsock = socket.socket(socket.AF_VSOCK)\n"
        program = prelude + textwrap.dedent(program)
        return self.client.start(["python3", "-uSc", program], stdin=True)

    def listen(self, program: str) -> Stream:
        """As `python`, with `sock` listening on PORT."""
        listening = f"sock.bind((socket.VMADDR_CID_ANY, {PORT})); sock.listen(); print()\n"
        stream = self.python(listening + textwrap.dedent(program))
        stream.read_until(lambda output: output.stdout)
        return stream

    def serve(self, program: str) -> Stream:
        """As `python`, with `sock` the first connection to PORT."""
        return self.listen("sock = sock.accept()[0]\n" + textwrap.dedent(program))

    def qmp(self, command: str) -> None:
        with dial(f"unix://{self.directory}/qmp.sock") as sock, sock.makefile() as lines:
            for name in ("qmp_capabilities", command):
                sock.sendall(json.dumps({"execute": name}).encode())
                next(reply for reply in map(json.loads, lines) if "return" in reply)

    @contextlib.contextmanager
    def stopped(self, how: str) -> Iterator[None]:
        self.pause() if how == "signal" else self.qmp("stop")
        try:
            yield
        finally:
            self.resume() if how == "signal" else self.qmp("cont")


@pytest.fixture(scope="module")
def shared_guest(vm_templates: Path) -> Iterator[Guest]:
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
    with new_qemu_launcher(vm_templates) as launcher, Guest(launcher) as guest:
        yield guest
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.fixture
def guest(shared_guest: Guest) -> Iterator[Guest]:
    """List this before a bridge's fixture, so that the bridge has stopped by the final checks."""
    yield shared_guest
    assert shared_guest.sh("echo alive") == "alive\n"
    wait_until(lambda: shared_guest.streams() == 0, what="the device to close every stream")


def printed(program: Stream) -> str:
    output = program.wait()
    assert output.exit_code == 0, output.stderr.decode()
    return output.stdout.decode().strip()


def fill(sock: socket.socket, data: bytes) -> bytes:
    """Sends until the socket has no room, and gives the rest."""
    while data and select.select([], [sock], [], 0)[1]:
        data = data[sock.send(data[: 1 << 14]) :]
    return data


def echoed(sock: socket.socket, data: bytes) -> bytes:
    """Sends and half-closes, while it reads to the end."""
    with ThreadPoolExecutor(1) as pool:
        received = pool.submit(read_to_end, sock)
        sock.sendall(data)
        sock.shutdown(socket.SHUT_WR)
        return received.result()


# The handshake.


def test_a_connect_line_may_come_in_pieces_or_with_data(guest: Guest) -> None:
    with guest.connect() as sock:
        for piece in (b"CONN", b"ECT 499", b"83\r"):
            sock.sendall(piece)
            assert is_serving(guest.address)  # So the device has seen the piece by itself.
        sock.sendall(b"\n" + HEALTH)
        assert re.fullmatch(rb"OK \d+\n", read_line(sock))
        assert read_response(sock).status == 204


@pytest.mark.parametrize("line", [b"CONNECT 1\n", b"CONNECT 1\ndata", b"CONNECT x\n", b"x" * 100])
def test_a_closed_port_or_a_bad_line_gets_end_of_file(guest: Guest, line: bytes) -> None:
    with guest.connect(line) as sock:
        assert sock.recv(1) == b""


def test_a_guest_dials_the_socket_that_is_named_after_the_port(guest: Guest) -> None:
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{guest.path}_7000")
        listener.listen()
        listener.settimeout(30)
        program = guest.python(f"""
            import errno
            print(errno.errorcode[socket.socket(socket.AF_VSOCK).connect_ex((2, 7001))])
            sock.connect((2, 7000))
            {ECHO}
        """)
        with listener.accept()[0] as sock:
            assert echoed(sock, b"hello") == b"hello"
    assert printed(program) == "ECONNRESET"


# Closing.


def test_megabytes_pass_both_ways_at_once_and_outlast_a_half_close(guest: Guest) -> None:
    program = guest.serve(ECHO + "\nsock.sendall(b'end')")
    data = random.Random(1).randbytes(16 << 20)
    with guest.dial() as sock:
        assert echoed(sock, data) == data + b"end"
    printed(program)


def test_a_guest_that_half_closes_still_reads(guest: Guest) -> None:
    program = guest.serve("sock.shutdown(socket.SHUT_WR); print(sock.makefile().read())")
    with guest.dial() as sock:
        assert sock.recv(1) == b""
        sock.sendall(b"still heard")
    assert printed(program) == "still heard"


def test_a_client_that_never_reads_delays_nobody_and_its_close_arrives(guest: Guest) -> None:
    program = guest.serve("""
        while select.select([], [sock], [], 0.3)[1]: sock.send(bytes(4096))
        print("full")
        try: sock.sendall(bytes(1 << 24))
        except BrokenPipeError: print("broken")
    """)
    with guest.dial():
        program.read_until(lambda output: b"full" in output.stdout)
        assert guest.sh("echo served") == "served\n"
    assert printed(program) == "full\nbroken"


def test_a_guest_that_closes_before_the_client_reads_loses_nothing(guest: Guest) -> None:
    program = guest.serve("""
        sent = 0
        while select.select([], [sock], [], 0.3)[1]:
            sent += sock.send(bytes(4096), socket.MSG_DONTWAIT)
        print(sent)
    """)
    with guest.dial() as sock:
        sock.sendall(b"never read")
        sent = int(printed(program))
        assert len(read_to_end(sock)) == sent


def test_a_client_that_closes_before_the_guest_reads_loses_nothing(guest: Guest) -> None:
    program = guest.serve("input(); print(len(sock.makefile('rb').read()))")
    with guest.dial() as sock:
        sock.sendall(bytes(300_000))  # More than the guest has room for.
    guest.client.send_input(program.pid, "\n")
    assert printed(program) == "300000"


# Stopping and resetting.


@pytest.mark.parametrize("how", ["signal", "qmp"])
def test_streams_and_dials_wait_for_a_stopped_guest(guest: Guest, how: str) -> None:
    program = guest.serve(ECHO)
    data = random.Random(2).randbytes(4 << 20)
    with guest.dial() as sock, contextlib.ExitStack() as stack:
        rest = fill(sock, data)
        with guest.stopped(how):
            rest = fill(sock, rest)
            line = b"CONNECT %d\n" % AGENT
            dials = [stack.enter_context(guest.connect(line + HEALTH)) for _ in range(40)]
        assert echoed(sock, rest) == data
        for waiting in dials:
            assert read_line(waiting).startswith(b"OK ")
            assert read_response(waiting).status == 204
    printed(program)


@pytest.mark.parametrize("how", ["signal", "qmp"])
def test_dials_abandoned_during_a_stop_do_not_pile_up(guest: Guest, how: str) -> None:
    program = guest.listen("""
        count = 0
        while not sock.accept()[0].recv(1): count += 1
        print(count)
    """)
    with guest.stopped(how):
        for _ in range(20):
            dials = [guest.connect(b"CONNECT %d\n" % PORT) for _ in range(100)]
            wait_until(lambda: guest.streams() > 100)
            for sock in dials:
                sock.close()
            wait_until(lambda: guest.streams() <= 1 + MAX_UNANSWERED_DIALS)
    with guest.dial() as sock:
        sock.sendall(b"!")
        assert int(printed(program)) <= MAX_UNANSWERED_DIALS


def test_a_reset_of_the_driver_ends_streams_and_new_dials_work(guest: Guest) -> None:
    reset = """
        cd /sys/bus/virtio/drivers/vmw_vsock_virtio_transport; device=$(echo virtio*)
        read go; echo $device > unbind; echo $device > bind
    """
    with guest.dial(AGENT) as idle, guest.client.start(reset, stdin=True) as resetting:
        pid = resetting.pid
        with contextlib.suppress(ConnectionError):  # The reset may overtake the answer.
            guest.client.send_input(pid, "\n")
        assert idle.recv(1) == b""
    wait_until(lambda: is_serving(guest.address))


# Careless clients.


def test_dials_may_be_abandoned_at_any_moment(guest: Guest) -> None:
    chance = random.Random(3)
    whole = b"CONNECT %d\n" % AGENT + HEALTH
    with guest.dial(AGENT) as bystander:
        for _ in range(600):
            with guest.connect(whole[: chance.choice([0, 5, 14, 20, len(whole)])]):
                time.sleep(chance.choice([0, chance.uniform(0, 0.003)]))
        bystander.sendall(HEALTH)
        assert read_response(bystander).status == 204


def test_silent_clients_give_way_to_hundreds_of_dials(guest: Guest) -> None:
    with contextlib.ExitStack() as stack:
        silent = [stack.enter_context(guest.connect()) for _ in range(MAX_STREAMS + 50)]
        assert silent[0].recv(1) == b""
        line = b"CONNECT %d\n" % AGENT
        dials = [stack.enter_context(guest.connect(line)) for _ in range(300)]
        assert all(read_line(sock).startswith(b"OK ") for sock in dials)
        assert guest.streams() <= MAX_STREAMS


def test_a_dial_waits_while_descriptors_have_run_out(guest: Guest) -> None:
    limits = resource.prlimit(guest.device_pid, resource.RLIMIT_NOFILE)
    with guest.dial(AGENT) as bystander:
        resource.prlimit(guest.device_pid, resource.RLIMIT_NOFILE, (5, limits[1]))
        try:
            late = guest.connect(b"CONNECT %d\n" % AGENT)
            bystander.sendall(HEALTH)
            assert read_response(bystander).status == 204
            assert not select.select([late], [], [], 0)[0]
        finally:
            resource.prlimit(guest.device_pid, resource.RLIMIT_NOFILE, limits)
        with late:
            assert read_line(late).startswith(b"OK ")


# Careless callers of a bridge.


def test_callers_with_no_key_may_leave_during_the_dial(guest: Guest, bridge: Bridge) -> None:
    sandbox = bridge.register(guest)
    request = bridge.anonymous.head("GET", f"/{AGENT}-{sandbox.id}/health")
    for turn in range(300):
        with bridge.anonymous.dial() as sock:
            sock.sendall(request)
            time.sleep(turn % 11 * 0.0005)
    assert sandbox.client.run("echo served").stdout == b"served\n"


def test_the_bridge_and_the_agent_can_each_close_first(guest: Guest, bridge: Bridge) -> None:
    client = bridge.register(guest).client
    guest.sh("truncate --size=1G /tmp/large")
    with client.open("GET", "/files", query={"path": "/tmp/large"}) as abandoned:
        assert abandoned.response.read(1) == b"\0"
    refused = client.upload("/tmp/large/below", bytes(8 << 20))  # Answered with most of it unread.
    assert refused.status >= 400 and "/tmp/large" in refused.json()["message"]
    wait_until(lambda: guest.streams() == 0)
    # ls exits with 1 if a descriptor closes while it looks.
    assert "/tmp/large" not in guest.sh("rm /tmp/large; ls -l /proc/1/fd || [ $? = 1 ]")


def test_a_pause_beside_running_streams(qemu_launcher: Launcher, start_bridge: StartBridge) -> None:
    """Only a guest that the bridge has made can be paused through it."""
    sandbox = start_bridge(launcher=qemu_launcher).create("base-vsock")
    running = sandbox.client.start("while echo more; do sleep 0.01; done")
    with running, callers(lambda: sandbox.client.get("/health")):
        pid = running.pid
        for _ in range(3):
            assert sandbox.post("pause").status == 204
            assert sandbox.post("connect", timeout=300).status in (200, 201)
            with sandbox.client.stream("Connect", {"process": {"pid": pid}}) as reattached:
                reattached.read_until(lambda output: b"more" in output.stdout)
    assert sandbox.client.run("echo served").stdout == b"served\n"


def test_a_bridge_may_be_killed_during_its_dials(
    guest: Guest, start_bridge: StartBridge, tmp_path: Path
) -> None:
    bridge = start_bridge("--state-dir", tmp_path)
    sandbox = bridge.register(guest)
    for is_held in (True, False, False):  # A stopped guest holds every dial short of its OK.
        with (
            guest.stopped("signal") if is_held else contextlib.nullcontext(),
            callers(lambda client=sandbox.client: client.get("/envs")),
        ):
            wait_until(lambda: guest.streams() >= 4)
            bridge.kill()
        bridge = start_bridge("--state-dir", tmp_path)
        sandbox = sandbox.on(bridge)
        assert sandbox.client.run("echo served").stdout == b"served\n"


def test_400_uploads_at_once(guest: Guest, bridge: Bridge) -> None:
    client = bridge.register(guest).client
    client.timeout = 100
    content = random.Random(4).randbytes(20_000)
    together = threading.Barrier(400)

    def upload(number: int) -> int:
        together.wait()
        return client.upload(f"/tmp/uploads/{number}", content).status

    with ThreadPoolExecutor(400) as pool:
        assert list(pool.map(upload, range(400))) == [200] * 400
    assert guest.sh("cat /tmp/uploads/* | wc -c; rm -r /tmp/uploads") == f"{400 * len(content)}\n"


@contextlib.contextmanager
def callers(call: Callable[[], object]) -> Iterator[None]:
    """Eight threads that call again and again, whether or not it works."""
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(0.002):
            with contextlib.suppress(Exception):
                call()

    with ThreadPoolExecutor(8) as pool:
        for _ in range(8):
            pool.submit(repeat)
        try:
            yield
        finally:
            done.set()


# The process.


def test_it_is_confined_and_sleeps_when_idle(guest: Guest) -> None:
    assert guest.device_status("Seccomp") == 2 or SANITIZED

    def stays_asleep() -> bool:
        before = (guest.device / "schedstat").read_text()
        time.sleep(0.3)
        return (guest.device / "schedstat").read_text() == before

    with guest.dial(AGENT):
        wait_until(stays_asleep)


@pytest.fixture
def lone_device() -> Iterator[tuple[subprocess.Popen[bytes], Path]]:
    """A device that no QEMU has connected to yet, and the directory of its sockets."""
    command = [DEVICE, "--guest-cid", "3", "--socket", "vhost.sock", "--uds-path", "vsock.sock"]
    with (
        tempfile.TemporaryDirectory(prefix="envd-") as directory,
        subprocess.Popen(command, cwd=directory, stderr=subprocess.PIPE) as device,
    ):
        try:
            wait_until(Path(directory, "vhost.sock").exists)
            assert refuses_dials(Path(directory))
            yield device, Path(directory)
        finally:
            device.kill()


def refuses_dials(directory: Path) -> bool:
    with dial(f"unix://{directory}/vsock.sock") as sock:
        sock.sendall(b"CONNECT 1\n")
        return sock.recv(1) == b""


@pytest.mark.usefixtures("vm_templates")  # Which installs QEMU.
def test_it_refuses_dials_until_there_is_a_driver_and_ends_with_qemu(
    lone_device: tuple[subprocess.Popen[bytes], Path],
) -> None:
    device, directory = lone_device
    command = """qemu-system-x86_64 -S -nodefaults -display none -qmp stdio -m 32M
        -machine microvm,memory-backend=ram -object memory-backend-memfd,id=ram,size=32M,share=on
        -chardev socket,id=vsock,path=vhost.sock -device vhost-user-vsock-device,chardev=vsock"""
    pipe = subprocess.PIPE
    with subprocess.Popen(command.split(), cwd=directory, stdin=pipe, stdout=pipe) as qemu:
        try:
            os.write(qemu.stdin.fileno(), b'{"execute": "qmp_capabilities"}')
            assert any(b"return" in line for line in qemu.stdout)  # It has set the device up.
            assert refuses_dials(directory)
        finally:
            qemu.kill()
    assert device.wait(30) == 0


def test_a_driver_with_impossible_rings_neither_kills_it_nor_fills_its_log(
    lone_device: tuple[subprocess.Popen[bytes], Path],
) -> None:
    """Linux makes no such rings, so the test acts as QEMU."""
    device, directory = lone_device
    get_vring_base, set_vring_kick = 11, 12
    with dial(f"unix://{directory}/vhost.sock") as qemu, open(os.eventfd(0), "rb") as kick:
        for queue in [0, 1] * 50:
            start, stop = (
                struct.pack("<IIIQ", request, 1, 8, queue)
                for request in (set_vring_kick, get_vring_base)
            )
            qemu.sendall(stop)
            assert len(qemu.recv(20)) == 20
            socket.send_fds(qemu, [start], [kick.fileno()])
        assert refuses_dials(directory)
    log = device.communicate(timeout=30)[1]
    assert device.returncode == 0
    assert log.count(b"a queue has an impossible size") == 10


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("--socket a", "--uds-path"),
        ("--socket a --uds-path b --guest-cid 2", "a number from 3"),
        ("--socket a --uds-path notes", "notes: Address already in use"),
        ("--socket a --uds-path " + "b" * 108, "too long"),
    ],
)
def test_bad_flags_are_explained(tmp_path: Path, arguments: str, complaint: str) -> None:
    (tmp_path / "notes").write_text("kept")
    command = [DEVICE, *arguments.split()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=30)
    assert done.returncode != 0 and complaint.lower() in done.stderr.lower()
    assert (tmp_path / "notes").read_text() == "kept"
