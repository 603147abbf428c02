"""What egress costs on the host, beside a direct connection to the same server.

The server is in another network namespace, behind a veth pair. This process stands in for the
agent, on a Unix socket such as a VMM offers, and does as little as it can.
"""

import os
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from bench.measures import Reading
from bench.servers import children_of, mib, request, running_bridge
from bench.table import Row

SERVER, PORT = "203.0.113.1", 127  # The port fits in one byte of protobuf.
SIZE, PIECE = 1 << 30, 256 << 10
CONNECTS, IDLE = 200, 250
ANNOUNCEMENT = bytes.fromhex("000000000a 0801 1081e281d80c 187f")  # Id 1, for SERVER and PORT.

NETWORK = f"""netns add far
link add near up type veth peer name far netns far
address add 203.0.113.2/24 dev near
netns exec far ip address add {SERVER}/24 dev far
"""

# Greets each caller, and then sends or takes SIZE bytes if it is told to.
SERVE = f"""
import selectors, socket
listener, waiting = socket.create_server(("", {PORT}), backlog=512), selectors.DefaultSelector()
waiting.register(listener, selectors.EVENT_READ)
piece = bytearray({PIECE})
print(flush=True)
while True:
    for key, _ in waiting.select():
        sock = key.fileobj
        if sock is listener:
            waiting.register(sock := listener.accept()[0], selectors.EVENT_READ)
            sock.send(b"!")
            continue
        try:
            order, left = sock.recv(1), {SIZE}
            while order == b"d" and left > 0:
                left -= sock.send(piece)
            while order == b"u" and left > 0:
                left -= sock.recv_into(piece)
            sock.send(b"!")
        except OSError:
            pass
        waiting.unregister(sock)
        sock.close()
"""

Connect = Callable[[], socket.socket]
Frame = Callable[[bytes], bytes]


def frame(payload: bytes) -> bytes:
    return b"\0" + len(payload).to_bytes(4) + payload


class StandIn:
    def __init__(self, listener: socket.socket) -> None:
        self.listener, self.stream = listener, listener

    def answer_until_asked_for_announcements(self) -> None:
        while True:
            sock = self.listener.accept()[0]
            if b"/announcements" in sock.recv(1 << 16):
                sock.sendall(b"HTTP/1.1 101 OK\r\n\r\n")
                self.stream = sock
                return
            with sock:
                sock.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}")
                while sock.recv(1 << 16):
                    pass

    def connect(self) -> socket.socket:
        self.stream.sendall(ANNOUNCEMENT)
        sock = self.listener.accept()[0]
        sock.recv(4096)
        sock.sendall(b"HTTP/1.1 101 OK\r\n\r\n")
        return greeted(sock)


def greeted(sock: socket.socket) -> socket.socket:
    assert sock.recv(64).endswith(b"!")
    return sock


def connect_directly() -> socket.socket:
    sock = socket.socket()
    sock.connect((SERVER, PORT))
    return greeted(sock)


def connect_time(connect: Connect) -> Reading:
    millis = []
    for _ in range(CONNECTS):
        time.sleep(0.003)  # Keeps within the rate that a sandbox is allowed.
        began = time.perf_counter()
        with connect():
            millis.append((time.perf_counter() - began) * 1000)
    return Reading(statistics.median(millis))


def download_time(connect: Connect, wrap: Frame) -> Reading:
    piece, left = bytearray(PIECE), SIZE
    with connect() as sock:
        began = time.perf_counter()
        sock.sendall(wrap(b"d"))
        while left > 0:  # The frames' headers count too, and are under 0.1% of it.
            left -= sock.recv_into(piece)
        return Reading((time.perf_counter() - began) * 1000)


def upload_time(connect: Connect, wrap: Frame) -> Reading:
    piece = wrap(bytes(PIECE))
    with connect() as sock:
        began = time.perf_counter()
        sock.sendall(wrap(b"u"))
        for _ in range(SIZE // PIECE):
            sock.sendall(piece)
        assert b"!" in sock.recv(64)
        return Reading((time.perf_counter() - began) * 1000)


def memory(bridge: int, connect: Connect) -> dict[str, float]:
    def resident() -> float:
        time.sleep(1.5)  # Freed memory goes back after a second.
        return sum(mib(pid) for pid in [bridge, *children_of(bridge)])

    with ExitStack() as held:
        held.enter_context(connect())
        before, [worker] = resident(), children_of(bridge)
        figures = {
            "A worker's RSS (MiB)": mib(worker),
            "of which not shared (MiB)": mib(worker, "RssAnon"),
        }
        for _ in range(IDLE):
            held.enter_context(connect())
        return figures | {"An idle connection (KiB)": (resident() - before) * 1024 / IDLE}


@contextmanager
def far_server() -> Iterator[None]:
    for line in [*NETWORK.splitlines(), "netns exec far ip link set far up"]:
        subprocess.run(["ip", *line.split()], check=True)
    reno = "echo reno > /proc/sys/net/ipv4/tcp_congestion_control"
    command = ["ip", "netns", "exec", "far", "sh", "-ec", f'{reno}; exec "$0" -c "$1"']
    with subprocess.Popen([*command, sys.executable, SERVE], stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout and os.read(server.stdout.fileno(), 1)
            yield
        finally:
            server.kill()


def measure(programs: Path, rounds: int) -> tuple[list[Row], dict[str, float]]:
    with ExitStack() as stack:
        stack.enter_context(far_server())
        path = f"{stack.enter_context(tempfile.TemporaryDirectory())}/guest.sock"
        agent = StandIn(stack.enter_context(socket.create_server(path, family=socket.AF_UNIX)))
        bridge = stack.enter_context(running_bridge(programs, "--egress"))
        answering = threading.Thread(target=agent.answer_until_asked_for_announcements)
        answering.start()
        request(bridge.address, "PUT", "/sandboxes/box", {"address": f"unix://{path}"}, bridge.key)
        answering.join()

        figures = memory(bridge.pid, agent.connect)
        sides: dict[str, tuple[Connect, Frame]] = {
            "direct": (connect_directly, bytes),
            "through the bridge": (agent.connect, frame),
        }
        connects = {name: partial(connect_time, side[0]) for name, side in sides.items()}
        rows = [Row("Connect, to the server's first byte", "ms").fill(dict(connects), rounds)]
        for title, run in [("1 GiB download", download_time), ("1 GiB upload", upload_time)]:
            runs = {name: partial(run, *side) for name, side in sides.items()}
            rows.append(Row(title, "ms").fill(dict(runs), rounds))
        return rows, figures
