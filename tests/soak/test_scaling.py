"""At ten times the size, a job takes the agent about ten times the CPU and memory, or less.

CPU time is the agent's own, so other work on the machine counts for little. A job prepares, yields,
and then does what is measured.
"""

import contextlib
import itertools
import shutil

import pytest

from support.agent import Agent
from support.connect import wait_until
from support.files import FORM, file_part, form, pull, push, tar

MIB = 1 << 20


def make_files(top, count):
    for number in range(count):
        (top / str(number)).touch()


def commands_in_turn(client, count, _):
    yield
    assert all(client.run(["true"]).exit_code == 0 for _ in range(count))


def commands_at_once(client, count, _):
    yield
    with contextlib.ExitStack() as streams:
        commands = [streams.enter_context(client.start(["sleep", "600"])) for _ in range(count)]
        for command in reversed(commands):
            client.send_signal(command.pid)
            assert command.wait().exit_code == -1


def variables(client, count, _):
    yield
    for _ in range(20):
        assert client.run(["true"], envs={f"V{n}": "" for n in range(count)}).exit_code == 0


def mib_of_output(client, count, _):
    yield
    with client.start(["head", "-c", count * MIB, "/dev/zero"]) as stream:
        assert sum(map(len, iter(lambda: stream.response.read(MIB), b""))) > count * MIB


def mib_up_and_down(client, count, top):
    yield
    assert client.upload(top / "file", itertools.repeat(bytes(MIB), count)).status == 200
    with client.open("GET", "/files", query={"path": top / "file"}) as stream:
        assert sum(map(len, iter(lambda: stream.response.read(MIB), b""))) == count * MIB


def files_in_a_form(client, count, top):
    yield
    body = form(*(file_part(top / str(number), b"x") for number in range(count)))
    assert len(client.post("/files", body, headers=FORM).json()) == count


def files_pushed_and_pulled(client, count, top):
    archive = tar(*((str(number), b"x") for number in range(count)))
    yield
    assert push(client, top, archive).json()["files"] == count
    assert len(pull(client, top).body) > count * 1024


def files_listed_and_removed(client, count, top):
    make_files(top, count)
    yield
    assert len(client.call("ListDir", {"path": str(top)})["entries"]) == count
    client.call("Remove", {"path": str(top)})


def directories_watched(client, count, top):
    for number in range(count):
        (top / str(number)).mkdir()
    yield
    client.call(
        "RemoveWatcher", client.call("CreateWatcher", {"path": str(top), "recursive": True})
    )


def events_watched(client, count, top):
    with client.stream("WatchDir", {"path": str(top)}) as watch:
        next(watch)
        yield
        for first in range(0, count, 1000):
            for number in range(first, first + 1000):
                (top / str(number)).mkdir()
            assert len(list(itertools.islice(watch, 1000))) == 1000


def idle_connections(client, count, _):
    yield
    with contextlib.ExitStack() as sockets:
        for _ in range(count):
            assert sockets.enter_context(client.open("GET", "/envs")).rest().status == 200


USUAL_SIZES = {
    commands_in_turn: 200,
    commands_at_once: 400,
    variables: 2000,
    mib_of_output: 50,
    mib_up_and_down: 50,
    files_in_a_form: 2000,
    files_pushed_and_pulled: 2000,
    files_listed_and_removed: 10_000,
    directories_watched: 2000,
    events_watched: 5000,
    idle_connections: 800,
}


def measure(job, size, top):
    """Seconds of CPU, and growth in bytes."""
    top.mkdir()
    with Agent() as agent:
        steps = job(agent.client, size, top)
        next(steps)
        cpu, memory = agent.cpu_seconds(), agent.rss()
        next(steps, None)
        wait_until(lambda: not agent.children())
        cost = agent.cpu_seconds() - cpu, agent.peak_rss() - memory
    shutil.rmtree(top, ignore_errors=True)
    return cost


@pytest.mark.timeout(600)
@pytest.mark.parametrize("job", USUAL_SIZES, ids=lambda job: job.__name__)
def test_ten_times(job, tmp_path, figure):
    size = USUAL_SIZES[job]
    cpu, memory = sorted(measure(job, size, tmp_path / "job") for _ in range(3))[1]
    more_cpu, more_memory = measure(job, 10 * size, tmp_path / "job")
    figure(
        f"{size} to {10 * size}: CPU {cpu * 1000:.0f} to {more_cpu * 1000:.0f} ms "
        f"({more_cpu / cpu:.1f}x), memory +{memory / MIB:.1f} to +{more_memory / MIB:.1f} MiB"
    )
    # Quadratic would be 100. Caches and a busy machine account for up to twice the 10.
    assert more_cpu < 20 * cpu
    assert more_memory < 10 * memory + 2 * MIB
