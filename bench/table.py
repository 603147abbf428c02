"""The rows of the benchmark, their goals, and the order in which they are run."""

import statistics
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial

from bench import measures as m
from bench.measures import Reading, Scratch
from bench.servers import Daemon, Target, mib

Run = Callable[[], Reading]


@dataclass
class Row:
    """`goal` is how many times better than the peer envd must be."""

    title: str
    unit: str
    goal: float | None = None
    readings: dict[str, list[Reading]] = field(default_factory=dict)

    def values(self, side: str) -> list[float]:
        return [reading.value for reading in self.readings.get(side, [])]

    def median(self, side: str) -> float:
        return statistics.median(self.values(side))

    def gain(self) -> float | None:
        if "peer" not in self.readings:
            return None
        ratio = self.median("peer") / self.median("envd")
        return 1 / ratio if self.unit == "/s" else ratio

    def fill(self, runs: dict[str, Run], rounds: int) -> "Row":
        """The sides take turns, so that a change in the machine's mood falls on all of them."""
        for _ in range(rounds):
            for side, run in runs.items():
                self.readings.setdefault(side, []).append(run())
        return self


def compare(daemons: list[Daemon], scratch: Scratch, rounds: int, only: str) -> list[Row]:
    rows: list[Row] = []
    nobody = Target(daemons[0].programs)

    def add(row: Row, runs: dict[str, Run], floor: Run | None = None, times: int = rounds) -> None:
        if only.lower() in row.title.lower():
            rows.append(row.fill(runs | ({"floor": floor} if floor else {}), times))

    def fresh(measure: Callable[[Daemon], Reading]) -> dict[str, Run]:
        return {daemon.name: partial(measure, daemon) for daemon in daemons}

    size = fresh(lambda daemon: Reading(daemon.binary.stat().st_size / (1 << 20)))
    add(Row("Stripped static binary", "MiB", 4), size, times=1)
    add(Row("Start to first answer", "ms", 2), fresh(m.start_up))
    add(Row("Idle RSS", "MiB", 6), fresh(m.idle_memory), times=min(rounds, 3))

    with ExitStack() as stack:
        agents = {daemon.name: stack.enter_context(daemon.running()) for daemon in daemons}

        def each(measure: Callable[..., Reading], *arguments: object) -> dict[str, Run]:
            return {name: partial(measure, agent, *arguments) for name, agent in agents.items()}

        spawn = partial(m.true_latency, nobody, measure="spawn")
        drain = partial(m.stdout, nobody, measure="spawn")
        add(Row("Start /bin/true to end", "ms", 4), each(m.true_latency), spawn)
        add(Row("Commands a second, 32 at once", "/s", 2.5), each(m.command_rate))
        add(Row("256 MiB of stdout, JSON", "ms", 8), each(m.stdout), drain)
        add(Row("256 MiB of stdout, binary", "ms"), each(m.stdout, "--binary"), drain)
        add(Row("Keystroke echo p99, idle", "ms"), each(m.echo))
        add(Row("Keystroke echo p99, in a flood", "ms", 1), each(m.echo_in_flood))
        for row, measure, floor in [
            (Row("256 MiB upload", "ms"), m.upload, m.write_floor),
            (Row("256 MiB download", "ms", 1), m.download, m.read_floor),
            (Row("256 MiB download, the server's CPU", "ms"), m.download_cpu, None),
            (Row("ListDir of 10,000 entries", "ms", 7), m.listing, m.listing_floor),
            (Row("Push of 10,000 small files", "ms", 10), m.push, m.untar_floor),
        ]:
            add(row, each(measure, scratch), partial(floor, scratch) if floor else None)
        add(
            Row("Push, beside a pipe from tar to tar", "ms"),
            {"envd": partial(m.push, agents["envd"], scratch)},
            partial(m.tar_pipe_floor, scratch),
        )
        peak = each(lambda agent: Reading(mib(agent.pid, "VmHWM")))
        add(Row("Peak RSS over all of those", "MiB", 5), peak, times=1)

    add(Row("1,000 commands at once, RSS", "MiB", 4), fresh(m.held_memory), times=min(rounds, 3))
    return rows
