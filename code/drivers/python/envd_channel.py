"""The socket to the agent. language.hpp describes the messages."""

from __future__ import annotations

import _thread
import os
from _json import encode_basestring_ascii as quote


class Channel:
    """Also handles SIGINT, which is deferred during a send so that no message is truncated."""

    def __init__(self) -> None:
        # A high descriptor, since user code may overwrite a low one.
        self.file = open(os.dup2(3, 200, inheritable=False), "rb")  # noqa: SIM115
        os.close(3)
        self.pid = os.getpid()
        self.lock = _thread.RLock()
        self.running = self.sending = self.interrupted = False
        self.main_thread = _thread.get_ident()

    def on_sigint(self, *_: object) -> None:
        self.interrupted = self.running and self.sending
        if self.running and not self.sending:
            raise KeyboardInterrupt

    def receive(self) -> tuple[int, str, dict[str, str]] | None:
        """The next cell's number, source and variables; None once the agent is gone."""
        if not (header := self.file.readline()):
            return None
        count, *sizes = map(int, header.split())
        source, *variables = [self.file.read(size).decode() for size in sizes]
        return count, source, dict(variable.split("=", 1) for variable in variables)

    def send(self, line: str) -> None:
        if os.getpid() != self.pid:
            return
        rest = memoryview(f"{line}\n".encode())
        in_main = _thread.get_ident() == self.main_thread
        with self.lock:
            self.sending = in_main
            while rest:
                rest = rest[os.write(self.file.fileno(), rest) :]
            self.sending = False
        if in_main and self.interrupted:
            self.on_sigint()

    def send_error(self, name: str, value: str, traceback: str) -> None:
        name, value, traceback = map(quote, (name, value, traceback))
        self.send(f'{{"type":"error","name":{name},"value":{value},"traceback":{traceback}}}')


channel = Channel()
