"""Times `1+1` through /execute: warm, and as the first run of a new interpreter.

Figures are medians, in milliseconds, over loopback TCP.
"""

import os
import secrets
import shutil
import socket
import statistics
import time
from collections.abc import Callable
from pathlib import Path

from bench.servers import Daemon, free_port, serving

# The system's interpreter: behind a version manager's shim, any driver would look quick.
PATH = "/usr/local/bin:/usr/bin:/bin"


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return (time.perf_counter() - began) * 1000


def post(link: socket.socket, token: str, path: str, body: str, last_bytes: bytes) -> bytes:
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nX-Access-Token: {token}\r\n"
    link.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
    answer = b""
    while not answer.endswith(last_bytes):
        piece = link.recv(1 << 16)
        answer += piece
        if not piece or not answer.startswith(b"HTTP/1.1 200"):
            raise RuntimeError(f"{path} answered {answer!r}")
    return answer


def measure_on(link: socket.socket, token: str, starts: int, runs: int) -> dict[str, float]:
    python = shutil.which("python3", path=PATH)
    if not python:
        raise RuntimeError(f"python3 is not in {PATH}")

    def start_python() -> None:
        os.waitpid(os.posix_spawn(python, [python, "-c", "1+1"], {"PATH": PATH}), 0)

    def run() -> None:
        body = '{"code":"1+1","context_id":"bench"}'
        if b'"text":"2"' not in (answer := post(link, token, "/execute", body, b"\r\n0\r\n\r\n")):
            raise RuntimeError(f"1+1 gave {answer!r}")

    post(link, token, "/contexts", '{"name":"bench"}', b"}")
    own, first = [], []
    for _ in range(starts):  # in turns, so that both meet the same load
        post(link, token, "/contexts/bench/restart", "", b"null")  # ends it; a run starts the next
        own.append(timed(start_python))
        first.append(timed(run))
    return {
        "A warm run (ms)": statistics.median(timed(run) for _ in range(runs)),
        "A first run (ms)": statistics.median(first),
        "The interpreter's own start (ms)": statistics.median(own),
        "First run over that start": statistics.median(first) / statistics.median(own),
    }


def measure(envd: Path, starts: int = 50, runs: int = 2000) -> dict[str, float]:
    agent, port = Daemon("envd", envd, envd.parent, secrets.token_hex(16)), free_port()
    command, env = agent.invocation(port)
    with (
        serving(port, command, env | {"PATH": PATH}),
        socket.create_connection(("127.0.0.1", port), 30) as link,
    ):
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return measure_on(link, agent.token, starts, runs)
