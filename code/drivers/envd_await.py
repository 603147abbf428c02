"""Top-level await. All cells share one loop, so tasks and connections outlive their cell."""

from __future__ import annotations

import asyncio
from types import CodeType
from typing import Any

from envd_driver import CO_COROUTINE, namespace

loop = asyncio.new_event_loop()


async def evaluate(codes: list[CodeType]) -> Any:
    for code in codes:
        value = eval(code, namespace)
        if code.co_flags & CO_COROUTINE:
            value = await value
    return value


def run(codes: list[CodeType]) -> Any:
    asyncio.set_event_loop(loop)
    task = loop.create_task(evaluate(codes))
    try:
        return loop.run_until_complete(task)
    except KeyboardInterrupt as interrupt:
        # Or it would go on during a later cell.
        if not task.cancel():
            task.exception()  # asyncio complains of one that nobody has fetched
            raise
        try:
            return loop.run_until_complete(task)
        except asyncio.CancelledError as cancelled:
            where = cancelled.__traceback__
            raise interrupt.with_traceback(where) from None
