"""What warm templates, pools, pauses and forks cost, with the qemu launcher."""

import json
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

from bench import bare_qemu
from bench.measures import Reading
from bench.servers import Bridge, request, running_bridge
from bench.table import Row
from tools import guest

IDLE_SANDBOXES = 20
IDLE_SECONDS = 10


def since(began: float) -> Reading:
    return Reading((time.perf_counter() - began) * 1000)


@dataclass
class Host:
    """A bridge and its launcher."""

    bridge: Bridge
    launcher: Path
    env: dict[str, str]

    def call(self, method: str, path: str, body: Any = None) -> Any:
        return request(self.bridge.address, method, path, body, self.bridge.key)

    def launch(self, verb: str, **fields: object) -> None:
        text = json.dumps(fields).encode()
        command = [str(self.launcher), verb]
        subprocess.run(command, input=text, env=self.env, stdout=subprocess.DEVNULL, check=True)

    def directory(self, sandbox: Any) -> Path:
        return Path(self.env["ENVD_LAUNCHER_STATE"], "sandboxes", sandbox["sandboxID"])

    def process(self, sandbox: Any) -> Path:
        return Path("/proc", (self.directory(sandbox) / "qemu.pid").read_text().split()[0])

    @contextmanager
    def sandbox(self, template: str = "base") -> Iterator[Any]:
        made = self.call("POST", "/sandboxes", {"templateID": template, "timeout": 3600})
        try:
            yield made
        finally:
            self.call("DELETE", f"/sandboxes/{made['sandboxID']}")

    def run_true(self, sandbox: Any) -> None:
        url = f"{self.bridge.address.replace('tcp', 'http')}/49983-{sandbox['sandboxID']}/run"
        headers = {"X-Access-Token": sandbox["envdAccessToken"], "Content-Type": "application/json"}
        with urlopen(Request(url, b'{"cmd": "true"}', headers)) as answer:
            answer.read()

    def wait_for_pool(self) -> None:
        url = f"{self.bridge.address.replace('tcp', 'http')}/metrics"
        while True:
            with urlopen(Request(url, headers={"X-API-Key": self.bridge.key})) as answer:
                if b'pooled_sandboxes{template="base"} 1' in answer.read():
                    return
            time.sleep(0.1)


def to_first_command(host: Host, template: str) -> Reading:
    began = time.perf_counter()
    with host.sandbox(template) as made:
        host.run_true(made)
        return since(began)


def to_answer(host: Host) -> Reading:
    began = time.perf_counter()
    with host.sandbox():
        return since(began)


def from_pool(host: Host, measure: Callable[[], Reading]) -> Reading:
    host.wait_for_pool()
    reading = measure()
    host.wait_for_pool()  # Its refill must not run into the next measure.
    return reading


def launcher_alone(host: Host) -> Reading:
    began = time.perf_counter()
    host.launch("create", sandboxID="alone", templateID="base", rotatesToken=True)
    reading = since(began)
    host.launch("kill", sandboxID="alone")
    return reading


def bare(command: list[str], image: Path, *, until_answer: bool) -> Reading:
    with bare_qemu.restored(command, image) as (began, address):
        if until_answer:
            request(address, "GET", "/health")
        return since(began)


def forks(host: Host, count: int) -> Reading:
    with host.sandbox() as source:
        began = time.perf_counter()
        copies = host.call("POST", f"/sandboxes/{source['sandboxID']}/fork", {"count": count})
        reading = since(began)
    for copy in copies:
        host.call("DELETE", f"/sandboxes/{copy['sandbox']['sandboxID']}")
    return reading


def private_mib(process: Path) -> tuple[float, float]:
    """Of the guest's memory, and of the rest of its VMM."""
    kib, is_guests = {True: 0, False: 0}, False
    for line in (process / "smaps").read_text().splitlines():
        if re.match(r"\w+-\w+ ", line):
            is_guests = line.endswith("/ram")
        elif line.startswith("Anonymous:"):
            kib[is_guests] += int(line.split()[1])
    return kib[True] / 1024, kib[False] / 1024


def at_rest(host: Host) -> dict[str, float]:
    with ExitStack() as stack:
        idle = [stack.enter_context(host.sandbox()) for _ in range(IDLE_SANDBOXES)]
        for sandbox in idle:
            host.run_true(sandbox)
        time.sleep(IDLE_SECONDS)
        own, vmm = zip(*(private_mib(host.process(sandbox)) for sandbox in idle), strict=True)
    with host.sandbox() as sandbox:
        path, began = f"/sandboxes/{sandbox['sandboxID']}", time.perf_counter()
        host.call("POST", f"{path}/pause")
        pause = since(began)
        records = [file.read_text().split()[0] for file in host.directory(sandbox).glob("*.pid")]
        left = sum(Path(f"/proc/{pid}/cwd").exists() for pid in records)
        size = sum(file.stat().st_blocks for file in host.directory(sandbox).glob("paused/*"))
        began = time.perf_counter()
        host.call("POST", f"{path}/connect", {"timeout": 60})
        resume = since(began)
    return {
        f"Private guest memory of each of {IDLE_SANDBOXES} idle sandboxes (MiB)": statistics.mean(
            own
        ),
        "Private memory of QEMU itself (MiB)": statistics.mean(vmm),
        "Pause (ms)": pause.value,
        "Resume (ms)": resume.value,
        "Processes of a paused sandbox": left,
        "Its memory on disk (MiB)": size / 2048,
    }


def measure(programs: Path, rounds: int) -> tuple[bool, list[Row], dict[str, float]]:
    """The first result says whether the guests were emulated."""
    with ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="envd-")))
        templates, launcher = work / "templates", work / "qemu"
        launcher.symlink_to(programs / "envd-launcher")
        guest.write_templates(programs / "envd", templates)
        description = json.loads((templates / "base/template.json").read_text())
        (templates / "cold").mkdir()
        (templates / "cold/template.json").write_text(json.dumps(description | {"warm": False}))
        env = {"ENVD_LAUNCHER_STATE": str(work), "ENVD_LAUNCHER_TEMPLATES": str(templates)}

        def start(*flags: str) -> Host:
            words = ["--launcher", str(launcher), "--state-dir", tempfile.mkdtemp(dir=work), *flags]
            return Host(
                stack.enter_context(running_bridge(programs, *words, env=env)), launcher, env
            )

        @stack.callback
        def kill_pooled_guests() -> None:
            for left in work.glob("sandboxes/*"):
                host.launch("kill", sandboxID=left.name)

        host = start()
        with host.sandbox("cold"), host.sandbox() as first:
            command = (host.process(first) / "cmdline").read_text().split("\0")[:-1]
        [image] = work.glob("bases/*/warm-qemu")
        figures = at_rest(host)
        pool = start("--warm-pool=base=1")
        pool.wait_for_pool()
        tables: dict[str, dict[str, Callable[[], Reading]]] = {
            "Create, to the end of a first command": {
                "cold": partial(to_first_command, host, "cold"),
                "warm": partial(to_first_command, host, "base"),
                "from a pool": partial(from_pool, pool, partial(to_first_command, pool, "base")),
            },
            "Restore, until the guest runs": {
                "bare QEMU": partial(bare, command, image, until_answer=False),
                "the launcher": partial(launcher_alone, host),
            },
            "Create, to its answer": {
                "bare QEMU, to /health": partial(bare, command, image, until_answer=True),
                "warm": partial(to_answer, host),
                "from a pool": partial(from_pool, pool, partial(to_answer, pool)),
            },
            "Fork": {f"{count} copies": partial(forks, host, count) for count in (2, 20)},
        }
        rows = [Row(title, "ms").fill(runs, rounds) for title, runs in tables.items()]
        return "tcg" in command, rows, figures
