"""Times how long an agent with 100 running commands is away when it is upgraded."""

import http.client
import json
import statistics
import subprocess
import threading
import time
from contextlib import closing
from pathlib import Path

from bench.servers import ENVIRONMENT, Daemon, children_of

COMMANDS = 100
UPGRADES = 20


def upgrade(address: str, token: str, program: bytes) -> float:
    with closing(http.client.HTTPConnection(address, timeout=60)) as link:
        link.request("POST", "/upgrade/binary", program, {"X-Access-Token": token})
        return float(json.loads(link.getresponse().read())["awayMicros"]) / 1000


def longest_silence(address: str, done: threading.Event, found: list[float]) -> None:
    """As a client sees it, by one call after another."""
    longest = 0.0
    with closing(http.client.HTTPConnection(address, timeout=60)) as link:
        while not done.is_set():
            began = time.perf_counter()
            link.request("GET", "/health")
            link.getresponse().read()
            longest = max(longest, time.perf_counter() - began)
    found.append(longest * 1000)


def measure(programs: Path) -> dict[str, float]:
    program = (programs / "envd").read_bytes()
    away: list[float] = []
    silences: list[float] = []
    with Daemon.ours(programs).running() as agent:
        address = agent.address.removeprefix("tcp://")
        variables = ENVIRONMENT | {"ENVD_ADDRESS": agent.address, "ENVD_ACCESS_TOKEN": agent.token}
        command = [str(programs / "envd"), "exec", "--", "sh", "-c", "seq 1000; exec sleep 600"]
        nowhere = subprocess.DEVNULL
        clients = [
            subprocess.Popen(command, env=variables, stdin=nowhere, stdout=nowhere)
            for _ in range(COMMANDS)
        ]
        try:
            while len(children_of(agent.pid)) < COMMANDS:
                time.sleep(0.1)
            for _ in range(UPGRADES):
                done = threading.Event()
                prober = threading.Thread(target=longest_silence, args=(address, done, silences))
                prober.start()
                try:
                    away.append(upgrade(address, agent.token, program))
                finally:
                    done.set()
                    prober.join()
        finally:
            for client in clients:
                client.terminate()
                client.wait()
    return {
        "Downtime, by its own clock (ms)": statistics.median(away),
        "The same, at worst (ms)": max(away),
        "A client's longest wait (ms)": statistics.median(silences),
        "That, at worst (ms)": max(silences),
    }
