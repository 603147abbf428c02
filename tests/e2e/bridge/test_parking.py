"""Connections move to new sockets at each snapshot. The agent is real, and the snapshot a no-op."""

import contextlib
import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from support.connect import read_response


@pytest.fixture
def sandbox(local_launcher, start_bridge, tmp_path):
    program = tmp_path / "launcher"
    program.write_text(f"""#!/bin/sh
        case $1 in *snapshot) echo "{{}}"; exit;; esac
        exec {local_launcher.program} $1""")
    program.chmod(0o755)
    return start_bridge(launcher=SimpleNamespace(program=program, env=local_launcher.env)).create()


@contextlib.contextmanager
def snapshots_of(sandbox):
    """Takes snapshots back to back in the background, at least five in all."""
    done = threading.Event()

    def take():
        taken = 0
        while taken < 5 or not done.is_set():
            assert sandbox.post("snapshots").status == 201
            taken += 1

    with ThreadPoolExecutor() as pool:
        taking = pool.submit(take)
        try:
            yield
        finally:
            done.set()
        taking.result()


def test_transfers_and_short_calls_go_on_and_each_runs_once(sandbox):
    data = os.urandom(24 << 20)
    with snapshots_of(sandbox):
        assert sandbox.client.upload("data", data).status == 200
        assert sandbox.client.download("data").body == data
        assert sandbox.client.run("cat data").stdout == data
        for number in range(100):
            assert sandbox.client.run(f"echo {number} >> log").exit_code == 0
    assert sandbox.client.download("log").text.split() == [str(n) for n in range(100)]


def test_a_stalled_reader_loses_nothing(sandbox):
    data = os.urandom(24 << 20)
    assert sandbox.client.upload("data", data).status == 200
    with sandbox.client.open("GET", "/files", query={"path": "data"}) as download:
        with snapshots_of(sandbox):
            pass
        assert download.rest().body == data


def test_a_connection_to_a_guest_port_lasts(sandbox):
    with socket.create_server(("127.0.0.1", 0)) as server:
        visitor = sandbox.port(server.getsockname()[1])
        with visitor.dial() as client:
            client.sendall(visitor.head("GET", "/"))
            with server.accept()[0] as served:
                assert served.recv(4096).startswith(b"GET / ")
                served.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 11\r\n\r\nbefore")
                with snapshots_of(sandbox):
                    pass
                served.sendall(b"after")
                assert read_response(client).body == b"beforeafter"
