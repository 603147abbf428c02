"""One bridge with 1,000 sandboxes and with 10,000: its memory, and whether its work grows faster.

A shell script stands for the launcher, and a server that answers 204 for every guest.
"""

import asyncio
import http.client
import json
import statistics
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from bench.servers import Bridge, mib, running_bridge

COUNTS = (1000, 10_000)
# Each launched guest is probed every 30 s.
ROUND_OF_PROBES = 35


async def _answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 204 No Content\r\n\r\n")
        await reader.read()


@contextmanager
def _guest(path: Path) -> Iterator[None]:
    loop = asyncio.new_event_loop()
    loop.run_until_complete(asyncio.start_unix_server(_answer, path, backlog=4096))
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()


class _Api(http.client.HTTPConnection):
    def __init__(self, bridge: Bridge) -> None:
        super().__init__(bridge.address.removeprefix("tcp://"), timeout=60)
        self._key = bridge.key

    def call(self, method: str, path: str, body: Any = None, key: str = "") -> tuple[Any, str]:
        """The answer, and the next page's token."""
        headers = {"X-API-Key": self._key, "Idempotency-Key": key}
        self.request(method, path, body and json.dumps(body), headers)
        response = self.getresponse()
        text = response.read()
        assert response.status < 300, text
        return json.loads(text), response.getheader("X-Next-Token", "")

    def count_listed(self) -> int:
        count, token = 0, ""
        while token or not count:
            page, token = self.call("GET", f"/v2/sandboxes?nextToken={token}")
            count += len(page)
        return count


def _millis_since(start: float) -> float:
    return (time.perf_counter() - start) * 1000


def _measure(programs: Path, top: Path, count: int) -> dict[str, float]:
    launcher = top / "launcher"
    answer = json.dumps({"address": f"unix://{top}/guest", "memoryMB": 512})
    launcher.write_text(f"#!/bin/sh\necho '{answer}'\n")
    launcher.chmod(0o755)
    flags = [f"--launcher={launcher}", f"--state-dir={top}/state", f"--max-sandboxes={count}"]
    figures = {}
    with running_bridge(programs, *flags) as bridge, closing(_Api(bridge)) as api:
        began = time.perf_counter()
        for number in range(count):
            labels = {"user": f"user-{number}", "task": "0123456789abcdef" * 2}
            body = {"templateID": "base", "timeout": 3600, "metadata": labels}
            api.call("POST", "/sandboxes", body, key=f"{number:036}")
        figures["Create them all (ms)"] = _millis_since(began)
        listings = []
        for _ in range(15):  # One takes a few milliseconds, which is within the noise.
            began = time.perf_counter()
            assert api.count_listed() == count
            listings.append(_millis_since(began))
        figures["List them, 100 a page (ms)"] = statistics.median(listings)
        time.sleep(ROUND_OF_PROBES)
        figures["Peak RSS (MiB)"] = mib(bridge.pid, "VmHWM")

    began = time.perf_counter()
    with running_bridge(programs, *flags) as bridge, closing(_Api(bridge)) as api:
        figures["Restart, until it answers (ms)"] = _millis_since(began)
        assert api.count_listed() == count
        time.sleep(ROUND_OF_PROBES)
        return figures | {"Peak RSS after the restart (MiB)": mib(bridge.pid, "VmHWM")}


def measure(programs: Path) -> str:
    """A table in Markdown."""
    columns = []
    for count in COUNTS:
        with tempfile.TemporaryDirectory(dir="/dev/shm") as top, _guest(Path(top) / "guest"):
            columns.append(_measure(programs, Path(top), count))
    few, many = columns
    lines = [f"| Measure | {COUNTS[0]:,} | {COUNTS[1]:,} | Growth |", "| --- | --- | --- | --- |"]
    for name in few:
        growth = f"{many[name] / few[name]:.1f}\N{MULTIPLICATION SIGN}"
        lines.append(f"| {name} | {few[name]:,.1f} | {many[name]:,.1f} | {growth} |")
    return "\n".join(lines)
