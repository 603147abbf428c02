"""Times `envd grep` beside ripgrep, each as a whole command, on a large tree in the page cache."""

import subprocess
from functools import partial
from pathlib import Path

from bench.measures import Reading
from bench.run_code import timed
from bench.servers import ENVIRONMENT, Daemon
from bench.table import Row

# The headers that the build needs. Boost's alone are 15,000 files.
TREE = Path("/usr/include")
SEARCHES = {
    "A rare word": ["pthread_rwlock_timedwrlock"],
    "The same, in any case": ["-i", "pthread_rwlock_timedwrlock"],
    "One of three words": ["TODO|FIXME|XXX"],
    "A word within a pattern": [r"\w+_handler\s*\("],
    "A pattern with no word": [r"\b[0-9A-F]{16}\b"],
    "Counts of a common word": ["-c", "const"],
}


def measure(programs: Path, rounds: int) -> list[Row]:
    with Daemon.ours(programs).running() as agent:
        variables = ENVIRONMENT | {"ENVD_ADDRESS": agent.address, "ENVD_ACCESS_TOKEN": agent.token}
        commands = {
            "envd": [str(programs / "envd"), "grep"],
            "ripgrep": ["rg", "--no-config", "--hidden", "--line-number"],
        }

        def output(side: str, search: list[str]) -> bytes:
            return subprocess.check_output([*commands[side], *search, TREE], env=variables)

        def reading(side: str, search: list[str]) -> Reading:
            return Reading(timed(partial(output, side, search)))

        rows = []
        for title, search in SEARCHES.items():
            if len({output(side, search).count(b"\n") for side in commands}) > 1:
                raise RuntimeError(f"the two do not agree on {search}")
            runs = {side: partial(reading, side, search) for side in commands}
            rows.append(Row(title, "ms").fill(dict(runs), rounds))
        return rows
