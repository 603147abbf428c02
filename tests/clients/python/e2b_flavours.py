"""Wraps E2B's sync and async SDKs in one blocking interface, so the same checks run on both."""

import asyncio
import concurrent.futures
import inspect
import sys
import threading

from checking import TOKEN, URL, VERSION, eventually
from e2b import AsyncSandbox, Sandbox
from e2b.connection_config import ConnectionConfig
from packaging.version import Version

ASYNC = sys.argv[1] == "async"

loop = asyncio.new_event_loop()
threading.Thread(target=loop.run_forever, daemon=True).start()
threads = concurrent.futures.ThreadPoolExecutor()


def on_loop(function, *arguments, **options):
    async def call():
        result = function(*arguments, **options)
        return await result if inspect.isawaitable(result) else result

    return Blocking.wrap(asyncio.run_coroutine_threadsafe(call(), loop).result())


class Blocking:
    """An object of the async SDK whose methods wait for their results."""

    def __init__(self, target):
        self.target = target

    @staticmethod
    def wrap(value):
        return Blocking(value) if ".sandbox_async." in type(value).__module__ else value

    def __getattr__(self, name):
        value = getattr(self.target, name)
        if not callable(value):
            return Blocking.wrap(value)
        return lambda *arguments, **options: on_loop(value, *arguments, **options)


def connect(token=TOKEN):
    """What `Sandbox.connect` builds from the control plane's answer."""
    config = ConnectionConfig(sandbox_url=URL, extra_sandbox_headers={"X-Access-Token": token})
    options = {
        "sandbox_id": "test",
        "sandbox_domain": None,
        "envd_version": Version(VERSION),
        "envd_access_token": token,
        "traffic_access_token": None,
        "connection_config": config,
    }
    return on_loop(AsyncSandbox, **options) if ASYNC else Sandbox(**options)


def read_all(stream):
    async def collect():
        return b"".join([piece async for piece in stream])

    return on_loop(collect) if ASYNC else b"".join(stream)


def as_stream(pieces):
    async def generate():
        for piece in pieces:
            yield piece

    return generate() if ASYNC else iter(pieces)


def stream_input(module, pid, pieces):
    if not ASYNC:
        return module.stream_input(pid, pieces)
    handle = module.stream_input(pid)
    for piece in pieces:
        handle.send(piece)
    return handle.close()


class Terminal:
    """Made by `pty.create` or `pty.connect`. Its output gathers in `screen`."""

    def __init__(self, method, *arguments, **options):
        self.screen = bytearray()
        if ASYNC:
            self.handle = method(*arguments, on_data=self.screen.extend, **options)
            self.wait = self.handle.wait
        else:
            self.handle = method(*arguments, **options)
            self.wait = threads.submit(self.handle.wait, on_pty=self.screen.extend).result
        self.pid = self.handle.pid

    def expect(self, text):
        eventually(lambda: text.encode() in self.screen, self.screen)


class Watch:
    """A directory watch: streamed by the async SDK, and polled by the sync one."""

    def __init__(self, sandbox, path, **options):
        self.events = []
        if ASYNC:
            options["on_event"] = self.events.append
        self.handle = sandbox.files.watch_dir(str(path), **options)

    def expect(self, kind, name):
        def matching():
            if not ASYNC:
                self.events.extend(self.handle.get_new_events())
            return [e for e in self.events if (e.type.value, e.name) == (kind, name)]

        eventually(matching, self.events)
        return matching()[0]
