"""The event loop that all cells share, so that tasks and connections outlive their cell.

It runs between cells and during those that await. It does not run during the others, where
`asyncio.run` therefore works.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
import os
import sys
import threading
from collections.abc import Coroutine
from types import CodeType
from typing import Any

from envd_channel import channel
from envd_driver import CO_COROUTINE, namespace

shared_loop = asyncio.new_event_loop()
is_interrupting = False


def loop() -> asyncio.AbstractEventLoop:
    global shared_loop
    if shared_loop.is_closed():  # by a cell
        shared_loop = asyncio.new_event_loop()
    return shared_loop


def is_in_sync_cell() -> bool:
    """Whether the caller is on the cells' own thread, and no loop runs there."""
    is_cell = os.getpid() == channel.pid and threading.get_ident() == channel.main_thread
    return is_cell and not asyncio._get_running_loop()


def adapt(module: Any) -> None:
    """Lets cells that do not await use the loop, as in a notebook, whose loop always runs."""
    create_task, get_running_loop = module.create_task, module.get_running_loop

    @functools.wraps(create_task)
    def create_task_in_any_cell(coro: Any, **options: Any) -> Any:
        return (loop().create_task if is_in_sync_cell() else create_task)(coro, **options)

    @functools.wraps(get_running_loop)
    def get_running_loop_in_any_cell() -> Any:
        # Libraries call this to choose between sync and async code, so they get the real result.
        is_from_cell = sys._getframe(1).f_globals is namespace
        return loop() if is_from_cell and is_in_sync_cell() else get_running_loop()

    module.create_task = create_task_in_any_cell
    module.get_running_loop = get_running_loop_in_any_cell
    asyncio.set_event_loop(loop())


def run_until_next_cell() -> None:
    has_request = False

    def stop() -> None:
        nonlocal has_request
        has_request = True
        loop().stop()

    loop().add_reader(channel.file, stop)
    while not has_request:
        with contextlib.suppress(BaseException):  # a task may stop the loop, or call exit()
            loop().run_forever()
    loop().remove_reader(channel.file)
    # `asyncio.run` leaves the thread with no loop.
    with contextlib.suppress(RuntimeError):
        if not asyncio.get_event_loop().is_closed():
            return
    asyncio.set_event_loop(loop())


def run(coroutine: Coroutine[Any, Any, Any]) -> Any:
    global is_interrupting
    asyncio.set_event_loop(loop())
    task = loop().create_task(coroutine)
    try:
        return loop().run_until_complete(task)
    except KeyboardInterrupt as interrupt:
        # Cancel the task, or it would keep running after its cell.
        if not task.cancel():
            task.exception()  # asyncio warns of an exception that is never retrieved
            raise
        try:
            is_interrupting = True
            return loop().run_until_complete(task)
        except asyncio.CancelledError as cancelled:
            where = cancelled.__traceback__
            raise interrupt.with_traceback(where) from None
        finally:
            is_interrupting = False


def evaluate(codes: list[CodeType]) -> Any:
    async def in_turn() -> Any:
        for code in codes:
            value = eval(code, namespace)
            if code.co_flags & CO_COROUTINE:
                value = await value
        return value

    return run(in_turn())
