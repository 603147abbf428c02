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
