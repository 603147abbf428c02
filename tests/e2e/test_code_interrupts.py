"""An interrupt may land at any moment of a run: before its code, in a fork, or as it ends."""

import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.code import Context, path_with
from support.sdks import node

ROUNDS = int(os.environ.get("ENVD_INTERRUPT_ROUNDS", 6))
CONTEXTS = 3  # An interrupt that is missed is repeated after a second, and those waits overlap.

# How to set a variable, and how to print it after a turn of the event loop.
STATE = {
    "bash": ("x=kept", "echo $x"),
    "python": ("import asyncio, time; x = 'kept'", "await asyncio.sleep(0); print(x)"),
    "js": ("let x = 'kept'", "await new Promise(setImmediate); console.log(x)"),
}


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("bash", "f() { sleep 300; }; for i in 1 2; do f; done"),
        ("bash", "y=$(sleep 300 | cat)"),
        ("bash", "true"),
        ("bash", "set -e; sleep 300"),
        ("bash", "set -e; true"),
        ("python", "time.sleep(300)"),
        ("python", "await asyncio.sleep(300)"),
        ("python", "1"),
        ("js", "while (true) {}"),
        ("js", "await new Promise(() => {})"),
        ("js", "1"),
    ],
)
def test_the_run_ends_and_the_next_one_finds_the_state(start_agent, language, code):
    client = start_agent(env=path_with(node())).client
    keep, show = STATE[language]

    def interrupt_many(seed):
        chance = random.Random(seed)
        context = Context.create(client, language=language)
        context(keep)
        for _ in range(ROUNDS):
            run = context.start(code)
            time.sleep(chance.random() ** 2 * 0.002)
            if chance.random() < 0.5:
                run.leave()
            else:
                context.post("interrupt")
                run.wait()
            after = context(show)
            assert (after.stdout, after.stderr, after.error) == ("kept\n", "", None), run.stderr

    with ThreadPoolExecutor(CONTEXTS) as pool:
        list(pool.map(interrupt_many, range(CONTEXTS)))


SIGNAL_DELAY_MS = 200  # from an interrupt to the SIGINT that Node gets
BLOCK = "block = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms)"


def assert_javascript_state_is_kept(context):
    after = context(STATE["js"][1])
    assert (after.stdout, after.stderr, after.error) == ("kept\n", "", None)


@pytest.mark.parametrize("rest", ["", "await new Promise(() => {})"])
def test_a_signal_as_the_synchronous_part_of_a_cell_ends(start_agent, rest):
    client = start_agent(env=path_with(node())).client

    def interrupt_many(seed):
        chance = random.Random(seed)
        context = Context.create(client, language="js")
        context(f"{STATE['js'][0]}; {BLOCK}")
        for _ in range(ROUNDS):
            # The blocking call ends as SIGINT is sent, or between the interrupt and SIGINT.
            ms = chance.choice([SIGNAL_DELAY_MS + chance.uniform(-1, 2), chance.uniform(0, 200)])
            run = context.start(f"console.log('go'); block({ms}); {rest}").until_printed("go")
            context.post("interrupt")
            assert run.wait().error is None or run.error["name"] == "Interrupted", run.error
            assert_javascript_state_is_kept(context)

    with ThreadPoolExecutor(CONTEXTS) as pool:
        list(pool.map(interrupt_many, range(CONTEXTS)))


def test_no_signal_comes_while_node_has_no_handler_for_it(start_agent, tmp_path):
    context = Context.create(start_agent(env=path_with(node())).client, language="js")
    context(f"{STATE['js'][0]}; {BLOCK}")
    asked = tmp_path / "asked"
    # Node adds its SIGINT listeners again after a cell, and this makes that moment last.
    code = f"""
        process.prependOnceListener('newListener', () => block({2 * SIGNAL_DELAY_MS}));
        console.log('go');
        do block(50); while (!fs.existsSync('{asked}'));
        block(50);
        await new Promise(() => {{}})
    """
    run = context.start(code).until_printed("go")
    context.post("interrupt")
    asked.touch()
    assert run.wait().error["name"] == "Interrupted"
    assert_javascript_state_is_kept(context)


def test_the_next_run_reports_that_an_interrupt_ended_the_shell(client):
    context = Context.create(client, language="bash")
    run = context.start("trap 'exit 1' INT; echo go; while :; do :; done").until_printed("go")
    context.post("interrupt")
    assert run.wait().exit_code == 1
    assert "Its state is lost" in context("true").stderr
