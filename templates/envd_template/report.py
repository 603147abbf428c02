"""A build's log: text for a terminal, or JSON lines for the bridge."""

import json
import os
import sys
import threading


def printable(text: str) -> str:
    """Escapes control characters, since text from an image or a guest is untrusted."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


class Report:
    def __init__(self) -> None:
        self.step = ""  # The current step, which labels log entries and errors.
        self._writing = threading.Lock()

    def info(self, message: str) -> None:
        self.say("info", message)

    def warn(self, message: str) -> None:
        self.say("warn", message)

    def error(self, message: str) -> None:
        self.say("error", message)

    def audit(self, line: str) -> None:
        """Writes to the operator's audit log. A build on a terminal has none."""

    def say(self, level: str, message: str) -> None:
        with self._writing:
            self._write(level, message)

    def _write(self, level: str, message: str) -> None:
        where = f"{self.step}: " if self.step and level == "error" else ""
        prefix = "" if level == "info" else "envd-template: "
        print(printable(prefix + where + message), file=sys.stderr, flush=True)


class JsonReport(Report):
    def audit(self, line: str) -> None:
        print(line, file=sys.stderr, flush=True)

    def _write(self, level: str, message: str) -> None:
        entry = {"level": level, "step": self.step, "message": printable(message[:8000])}
        try:
            print(json.dumps(entry), flush=True)
        except BrokenPipeError:  # The bridge is gone, and there is still cleaning up to do.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
