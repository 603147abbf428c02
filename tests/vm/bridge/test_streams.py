"""Clients' streams across a snapshot, a fork and a pause of their sandbox."""

import hashlib
import http.client
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.bridge import Sandbox
from support.code import Context
from support.connect import RpcError, wait_until
from support.lifecycles import lifecycle_command, run_lifecycle
from support.vm import GUEST_TIMEOUT

pytestmark = pytest.mark.timeout(600)


@pytest.fixture
def bridge(vm_launcher, start_bridge):
    bridge = start_bridge("--ready-timeout", "5m", launcher=vm_launcher)
    bridge.api.timeout = GUEST_TIMEOUT
    return bridge


@pytest.fixture
def sandbox(bridge):
    return bridge.create(timeout=900)


@pytest.fixture
def sdk_streams(tmp_path):
    return lifecycle_command("e2b", tmp_path, "with_e2b_streams.py")


def numbers(output):
    return [int(line) for line in output.split()]


def test_a_stock_sdk_sees_each_line_once_and_the_exit_code(sdk_streams, bridge):
    run_lifecycle(sdk_streams, bridge)


def test_floods_in_both_directions_arrive_whole(sandbox):
    done, sent = threading.Event(), hashlib.sha256()
    flood = sandbox.client.start("seq inf")
    upload = sandbox.client.dial()
    headers = {"Transfer-Encoding": "chunked", "Content-Type": "application/octet-stream"}
    upload.sendall(sandbox.client.head("POST", "/files", headers, {"path": "/tmp/up"}))

    def send():
        while not done.wait(0.02):
            data = sent.digest() * 256
            sent.update(data)
            upload.sendall(b"%x\r\n%s\r\n" % (len(data), data))
        upload.sendall(b"0\r\n\r\n")
        return upload.recv(12)

    pid = flood.pid
    with ThreadPoolExecutor() as pool, upload:
        reading, sending = pool.submit(flood.wait), pool.submit(send)
        try:
            for _ in range(3):
                assert sandbox.post("snapshots").status == 201
                size = len(flood.output.stdout)
                wait_until(lambda size=size: len(flood.output.stdout) > size, GUEST_TIMEOUT)
        finally:
            done.set()
            sandbox.client.send_signal(pid)
        assert sending.result() == b"HTTP/1.1 200"
        lines = reading.result().stdout.split(b"\n")[:-1]
    assert lines == [b"%d" % n for n in range(1, len(lines) + 1)]
    assert sandbox.client.run("sha256sum < /tmp/up").stdout.decode()[:64] == sent.hexdigest()


def test_a_running_cell_is_not_interrupted_in_the_source_or_its_fork(bridge, sandbox):
    cell = """
import os, time
print("begun", flush=True)
while not os.path.exists("/tmp/go"):
    time.sleep(0.05)
finished = True
print("ended")"""
    running = Context(sandbox.client, language="python").start(cell).until_printed("begun")
    [forked] = sandbox.post("fork").json()
    for each in (sandbox, Sandbox(bridge, forked["sandbox"])):
        each.client.upload("/tmp/go", b"")
        assert Context(each.client, language="python")("finished").text == "True"
    assert (running.wait().stdout, running.error) == ("begun\nended\n", None)


def test_output_in_flight_at_a_pause_reaches_whoever_reattaches(sandbox):
    loop = "for ((i = 1; ; i++)); do echo $i; ((i % 50)) || sleep 0.01; [ -e stop ] && exit 3; done"
    stream = sandbox.client.start(["bash", "-c", loop])
    pid, seen = stream.pid, b""

    def read_to_the_cut(stream):
        with pytest.raises((EOFError, RpcError, OSError, http.client.HTTPException)):
            stream.wait()
        return stream.output.stdout

    with ThreadPoolExecutor() as pool:
        for _ in range(2):
            stream.read_until(lambda output: output.stdout)
            reading = pool.submit(read_to_the_cut, stream)
            assert sandbox.post("pause").status == 204
            seen += reading.result()
            assert sandbox.post("connect", timeout=900).status == 201
            stream = sandbox.client.stream("Connect", {"process": {"pid": pid}})
    sandbox.client.upload("stop", b"")
    last = stream.wait()
    counted = numbers(seen + last.stdout)
    assert (counted, last.exit_code) == (list(range(1, len(counted) + 1)), 3)
