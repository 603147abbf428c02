"""A client of the agent in a build's guest.

Steps run as root there and could forge its responses, so their size is limited.
"""

import base64
import collections
import contextlib
import http.client
import json
import re
import struct
import urllib.parse
from collections.abc import Callable, Iterable, Iterator

from envd_template import Json, TemplateError
from envd_template.files import Files
from envd_template.settings import STANDARD_PATH
from envd_template.steps.connection import Connection

LARGEST_ANSWER = 16 << 20
LONGEST_LINE = 2000
QUOTED_LINES = 10
END_OF_STREAM = 2
ESCAPE_SEQUENCE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class Refusal(TemplateError):
    def __init__(self, status: int, body: bytes) -> None:
        message = body.decode(errors="replace")
        with contextlib.suppress(ValueError, LookupError, TypeError):
            message = str(json.loads(body)["message"])
        super().__init__(message[:LONGEST_LINE])
        self.status = status


class Guest(Files):
    def __init__(self, address: str, token: str, show: Callable[[str], None]) -> None:
        self.address, self.token, self._show = address, token, show

    def request(
        self, method: str, route: str, body: bytes | Iterable[bytes] = b"", **query: str
    ) -> bytes:
        target = f"{route}?{urllib.parse.urlencode(query, errors='surrogateescape')}"
        with self._exchange(method, target, body, "application/octet-stream") as response:
            return response.read(LARGEST_ANSWER)

    def call(self, path: str, message: Json, user: str = "root") -> Json:
        body = json.dumps(message).encode()
        with self._exchange("POST", path, body, "application/json", user) as response:
            return dict(json.loads(response.read(LARGEST_ANSWER) or "{}"))

    def stat(self, name: str) -> Json | None:
        try:
            return dict(self.call("/filesystem.Filesystem/Stat", {"path": name})["entry"])
        except Refusal as refusal:
            if refusal.status == http.HTTPStatus.NOT_FOUND:
                return None
            raise

    def has(self, name: str) -> bool:
        return self.stat(name) is not None

    def read(self, name: str) -> str:
        if (self.stat(name) or {}).get("type") != "FILE_TYPE_FILE":
            return ""
        return self.request("GET", "/files", path=name, username="root").decode(
            "utf-8", "surrogateescape"
        )

    def write(self, name: str, content: str | bytes, mode: int = 0o644) -> None:
        data = content if isinstance(content, bytes) else content.encode("utf-8", "surrogateescape")
        old = self.stat(name)
        query = {} if old else {"mode": f"{mode:o}"}
        self.request("POST", "/files", data, path=name, username="root", **query)
        if old and (owner := f"{old['owner']}:{old['group']}") != "root:root":
            self.run(["chown", owner, name])

    def make_directory(self, name: str, user: str) -> None:
        if not self.has(name):
            self.call("/filesystem.Filesystem/MakeDir", {"path": name}, user)

    def make_home(self, name: str, uid: int, gid: int) -> None:
        is_new = not self.has(name)
        self.make_directory(name, "root")
        if is_new and self.has("/etc/skel"):
            self.run(["cp", "-a", "/etc/skel/.", name])
        self.run(["chown", "-hR" if is_new else "-h", f"{uid}:{gid}", name])

    def run(
        self, argv: list[str], user: str = "root", cwd: str = "/", env: dict[str, str] | None = None
    ) -> None:
        """Runs a command and logs its output.

        Raises if it fails, and kills any processes that it leaves.
        """
        process = {
            "cmd": argv[0],
            "args": argv[1:],
            "cwd": cwd,
            "envs": env or {"PATH": STANDARD_PATH},
        }
        output = Output(self._show)
        started: Json = {}
        for event in self._events({"process": process, "stdin": False}, user):
            started = event.get("start", started)
            for stream, data in event.get("data", {}).items():
                if stream in ("stdout", "stderr"):
                    output.add(stream, base64.b64decode(data))
            if "end" in event:
                output.finish()
                self._kill_tree(started.get("pid"))
                if event["end"].get("exitCode"):
                    cause = " (out of memory)" if event["end"].get("oomKilled") else ""
                    ending = f"the command failed with {event['end'].get('status')}{cause}"
                    raise TemplateError("\n".join([ending, *output.last_lines]))
                return
        raise TemplateError("the agent lost track of the command")

    def _kill_tree(self, pid: object) -> None:
        request = {
            "process": {"pid": pid},
            "signal": "SIGNAL_SIGKILL",
            "scope": "SIGNAL_SCOPE_TREE",
        }
        with contextlib.suppress(Refusal):  # No process is left to kill.
            self.call("/process.Process/SendSignal", request)

    def _events(self, request: Json, user: str) -> Iterator[Json]:
        message = json.dumps(request).encode()
        body = struct.pack(">BI", 0, len(message)) + message
        with self._exchange(
            "POST", "/process.Process/Start", body, "application/connect+json", user
        ) as response:
            while len(header := response.read(5)) == 5:
                flags, size = struct.unpack(">BI", header)
                frame = json.loads(response.read(min(size, LARGEST_ANSWER)))
                if flags & END_OF_STREAM and "error" in frame:
                    raise Refusal(500, json.dumps(frame["error"]).encode())
                yield frame.get("event", {})

    @contextlib.contextmanager
    def _exchange(
        self, method: str, target: str, body: bytes | Iterable[bytes], kind: str, user: str = ""
    ) -> Iterator[http.client.HTTPResponse]:
        headers = {"X-Access-Token": self.token, "Content-Type": kind}
        if user:
            headers["Authorization"] = "Basic " + base64.b64encode(f"{user}:".encode()).decode()
        try:
            with contextlib.closing(Connection(self.address)) as connection:
                # The agent may respond and close before it has read the whole request.
                with contextlib.suppress(BrokenPipeError, ConnectionResetError):
                    connection.request(method, target, body, headers)
                response = connection.getresponse()
                if response.status >= http.HTTPStatus.MULTIPLE_CHOICES:
                    raise Refusal(response.status, response.read(LARGEST_ANSWER))
                yield response
        except (ConnectionError, TimeoutError, http.client.HTTPException, ValueError) as error:
            raise TemplateError(f"the guest stopped answering: {error!r}") from None


class Output:
    """Turns a command's two streams into lines."""

    def __init__(self, show: Callable[[str], None]) -> None:
        self._show = show
        self._pending: dict[str, bytes] = {}
        self.last_lines: collections.deque[str] = collections.deque(maxlen=QUOTED_LINES)

    def add(self, stream: str, data: bytes) -> None:
        *lines, rest = (self._pending.get(stream, b"") + data).split(b"\n")
        if len(rest) > LONGEST_LINE:
            lines, rest = [*lines, rest], b""
        self._pending[stream] = rest
        for line in lines:
            # A progress bar draws over itself, so only its last state is kept.
            text = line.rstrip().rpartition(b"\r")[2][:LONGEST_LINE].decode(errors="replace")
            if text := ESCAPE_SEQUENCE.sub("", text):
                self._show(text)
                self.last_lines.append(text[:300])

    def finish(self) -> None:
        for stream in list(self._pending):
            self.add(stream, b"\n")
