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
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from bench.measures import stopwatch
from bench.servers import Bridge, mib, running_bridge

COUNTS = (1000, 10_000)
TURNS = 100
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


def _millis(action: Callable[[], object]) -> float:
    return stopwatch(action).value


class _Side:
    """One bridge, which is to hold `count` sandboxes."""

    def __init__(self, programs: Path, top: Path, count: int) -> None:
        self.count, self._programs, self._made = count, programs, 0
        self._flags = [f"--launcher={top}/launcher", f"--state-dir={top}/state-{count}"]
        self._flags.append(f"--max-sandboxes={count}")
        self._running = ExitStack()

    def start(self) -> None:
        self.bridge = self._running.enter_context(running_bridge(self._programs, *self._flags))
        self._api = self._running.enter_context(closing(_Api(self.bridge)))

    def close(self) -> None:
        self._running.close()

    def create_a_share(self) -> None:
        for _ in range(self.count // TURNS):
            self._made += 1
            labels = {"user": f"user-{self._made}", "task": "0123456789abcdef" * 2}
            body = {"templateID": "base", "timeout": 3600, "metadata": labels}
            self._api.call("POST", "/sandboxes", body, key=f"{self._made:036}")

    def list_all(self) -> None:
        assert self._api.count_listed() == self.count


def _figures(sides: list[_Side]) -> dict[str, list[float]]:
    """The sides take turns, since the machine's speed drifts by more than is being measured."""

    def in_turn(action: Callable[[_Side], float], times: int) -> list[tuple[float, ...]]:
        return list(zip(*([action(side) for side in sides] for _ in range(times)), strict=True))

    def restart(side: _Side) -> float:
        side.close()
        return _millis(side.start)

    def peak_rss() -> list[float]:
        for side in sides:
            side.list_all()
        time.sleep(ROUND_OF_PROBES)
        return [mib(side.bridge.pid, "VmHWM") for side in sides]

    creates = in_turn(lambda side: _millis(side.create_a_share), TURNS)
    lists = in_turn(lambda side: _millis(side.list_all), 25)
    figures = {
        "Create them all (ms)": [sum(each) for each in creates],
        "List them, 100 a page (ms)": [statistics.median(each) for each in lists],
        "Peak RSS (MiB)": peak_rss(),
    }
    figures["Restart, until it answers (ms)"] = [statistics.median(x) for x in in_turn(restart, 5)]
    return figures | {"Peak RSS after the restart (MiB)": peak_rss()}


def measure(programs: Path) -> str:
    """A table in Markdown."""
    with ExitStack() as stack:
        top = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm")))
        stack.enter_context(_guest(top / "guest"))
        answer = json.dumps({"address": f"unix://{top}/guest", "memoryMB": 512})
        (top / "launcher").write_text(f"#!/bin/sh\necho '{answer}'\n")
        (top / "launcher").chmod(0o755)
        sides = [stack.enter_context(closing(_Side(programs, top, count))) for count in COUNTS]
        for side in sides:
            side.start()
        figures = _figures(sides)
    lines = [f"| Measure | {COUNTS[0]:,} | {COUNTS[1]:,} | Growth |", "| --- | --- | --- | --- |"]
    for name, (few, many) in figures.items():
        lines.append(
            f"| {name} | {few:,.1f} | {many:,.1f} | {many / few:.1f}\N{MULTIPLICATION SIGN} |"
        )
    return "\n".join(lines)
