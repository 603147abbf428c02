"""The official MCP client, which lives in a virtualenv of its own, driven line by line."""

import json
import subprocess
from dataclasses import dataclass

from support.agent import ENVD, ROOT, clean_environment
from support.sdks import python_with


@dataclass
class ToolResult:
    content: list
    is_error: bool

    @property
    def text(self):
        return "".join(part.get("text", "") for part in self.content)

    @property
    def images(self):
        return [part for part in self.content if part["type"] == "image"]


class McpClient:
    """It starts `envd mcp` with these variables. `mode` is the client's: "auto" or "legacy"."""

    def __init__(self, variables, mode="auto"):
        assert "ENVD_ADDRESS" in variables
        script = ROOT / "tests/clients/mcp/relay.py"
        self.process = subprocess.Popen(
            [python_with("mcp"), script, ENVD, mode],
            env=clean_environment(variables),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.greeting = self._receive()

    def _receive(self):
        return json.loads(self.process.stdout.readline())

    def _send(self, message):
        print(json.dumps(message), file=self.process.stdin, flush=True)

    def start(self, tool, **arguments):
        self._send([tool, arguments])

    def cancel(self):
        self._send(None)

    def call(self, tool, **arguments):
        self.start(tool, **arguments)
        result = self._receive()
        assert len(json.dumps(result, ensure_ascii=False).encode()) <= 256 << 10
        return ToolResult(result["content"], result["isError"])

    def __call__(self, tool, **arguments):
        """The text of a call that must succeed."""
        result = self.call(tool, **arguments)
        assert not result.is_error, result
        return result.text

    def fails(self, tool, **arguments):
        result = self.call(tool, **arguments)
        assert result.is_error, result
        return result.text

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.communicate(timeout=60)
        assert self.process.returncode == 0
