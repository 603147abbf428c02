"""One request of each kind, as bytes, for tests that inject the same fault into every call."""

import contextlib
import gzip
import http.client
import json
import os
import socket
import struct

import pytest

from support.connect import RpcError, Stream, b64, chunk, frame, rpc_path, start_request
from support.files import FORM, OCTETS, file_part, form, tar

SMALL = b"small\n" * 100
LARGE = bytes(range(256)) * 1200  # Too large to be read whole first, so it goes through a pipe.
JSON = {"Content-Type": "application/json"}
FRAMES = {"Content-Type": "application/connect+json"}
UPGRADE = {"Connection": "Upgrade", "Upgrade": "envd-tunnel"}
SINK = {"process": {"tag": "sink"}}
TERMINAL = {"process": {"tag": "terminal"}}


def leave(sock, abruptly):
    """Closes with end-of-file, or with a reset."""
    if abruptly:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    sock.close()


class Calls:
    """`requests` maps names to requests that work in `top`, and may be sent any number of times."""

    def __init__(self, client, top):
        self.client, self.top = client, top
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.listener.setblocking(False)
        (top / "tree/inner").mkdir(parents=True)
        (top / "out").mkdir()
        (top / "tree/small").write_bytes(SMALL)
        (top / "tree/link").symlink_to("small")
        (top / "tree/inner/large").write_bytes(LARGE)
        for tag, fields in (("sink", {"stdin": True}), ("terminal", {"pty": {}})):
            with client.start("exec cat >/dev/null", tag=tag, **fields) as stream:
                assert stream.pid
        with client.start(["sleep", "infinity"], tag="idle") as stream:
            assert stream.pid
        self.requests = self._commands() | self._transfers() | self._entries() | self._others()

    def _get(self, route, headers=None, **query):
        return self.client.head("GET", route, headers, query)

    def _post(self, route, body, headers=JSON, **query):
        body = body if isinstance(body, bytes) else json.dumps(body, default=str).encode()
        return (
            self.client.head("POST", route, headers | {"Content-Length": len(body)}, query) + body
        )

    def _rpc(self, method, message):
        return self._post(rpc_path(method), message)

    def _stream(self, method, *messages):
        return self._post(rpc_path(method), b"".join(map(frame, messages)), FRAMES)

    def _commands(self):
        data = {"input": {"stdin": b64(SMALL)}}
        printing = start_request(["cat", self.top / "tree/inner/large"])
        return {
            "Start": self._stream("Start", start_request(["echo", "hello"], stdin=True)),
            "Start with output": self._stream("Start", printing),
            "Start on a terminal": self._stream("Start", start_request(["echo"], pty={})),
            "Connect": self._stream("Connect", SINK),
            "List": self._rpc("List", {}),
            "SendInput": self._rpc("SendInput", SINK | data),
            "StreamInput": self._stream("StreamInput", {"start": SINK}, {"data": data}),
            "SendSignal": self._rpc("SendSignal", SINK | {"signal": "SIGNAL_SIGCONT"}),
            "CloseStdin": self._rpc("CloseStdin", {"process": {"tag": "idle"}}),
            "Update": self._rpc("Update", TERMINAL | {"pty": {"size": {"cols": 9, "rows": 9}}}),
            "run": self._post("/run", {"cmd": "cat", "stdin": "hello"}),
        }

    def _transfers(self):
        out, large = self.top / "out", self.top / "tree/inner/large"
        chunked = self.client.head(
            "POST", "/files", OCTETS | {"Transfer-Encoding": "chunked"}, {"path": out / "chunked"}
        )
        zipped = OCTETS | {"Content-Encoding": "gzip"}
        parts = form(file_part(out / "first", SMALL), file_part(out / "second", LARGE))
        joining = {"source_paths": [self.top / "part"], "destination": out / "joined"}
        batch = {"files": [{"path": out / "batch", "data": b64(SMALL)}]}
        return {
            "upload": self._post("/files", SMALL, OCTETS, path=out / "small"),
            "large upload": self._post("/files", LARGE, OCTETS, path=out / "large"),
            "chunked upload": chunked + chunk(SMALL) + chunk(b""),
            "gzip upload": self._post("/files", gzip.compress(LARGE), zipped, path=out / "gzip"),
            "form": self._post("/files", parts, FORM),
            "compose": self._post("/files/compose", joining),
            "batch": self._post("/files/batch", batch),
            "file": self._post("/file", SMALL, OCTETS, path=out / "file"),
            "push": self._post("/archive", tar(("a", SMALL), ("b", LARGE)), {}, path=out),
            "download": self._get("/files", path=self.top / "tree/small"),
            "large download": self._get("/files", path=large),
            "gzip download": self._get(
                "/files", {"Accept-Encoding": "gzip, identity;q=0"}, path=large
            ),
            "pull": self._get("/archive", path=self.top / "tree"),
        }

    def _entries(self):
        top = self.top
        return {
            "Stat": self._rpc("Stat", {"path": top / "tree/small"}),
            "ListDir": self._rpc("ListDir", {"path": top / "tree", "depth": 2}),
            "MakeDir": self._rpc("MakeDir", {"path": top / "made"}),
            "Move": self._rpc("Move", {"source": top / "part", "destination": top / "moved"}),
            "Remove": self._rpc("Remove", {"path": top / "doomed"}),
            "WatchDir": self._stream("WatchDir", {"path": str(top), "recursive": True}),
        }

    def _others(self):
        return {
            "execute": self._post("/execute", {"code": "echo hello", "language": "bash"}),
            "tunnel": self._get("/tunnel", UPGRADE, port=self.listener.getsockname()[1]),
            "ports": self._get("/ports"),
            "metrics": self._get("/metrics"),
            "capabilities": self._get("/capabilities"),
        }

    def prepare(self, name):
        """Restores the files that an earlier call of this kind consumed or created."""
        if name in ("compose", "Move"):
            (self.top / "new part").write_bytes(SMALL)
            os.replace(self.top / "new part", self.top / "part")
        elif name == "MakeDir":
            with contextlib.suppress(FileNotFoundError):
                (self.top / "made").rmdir()
        elif name == "Remove":
            # An earlier Remove may still be running.
            with contextlib.suppress(FileNotFoundError, FileExistsError):
                (self.top / "doomed/inner").mkdir(parents=True)

    def hang_up_tunnels(self):
        with contextlib.suppress(BlockingIOError):
            while True:
                self.listener.accept()[0].close()

    def attempt(self, name):
        """Makes the call. Gives None if it worked, else its RpcError; code "cut" has no message."""
        self.prepare(name)
        request = self.requests[name]
        with self.client.dial() as sock:
            with contextlib.suppress(ConnectionError):  # There may be an early answer.
                sock.sendall(request)
            try:
                with Stream(sock) as answer:
                    self._read(name, answer)
            except RpcError as error:
                return error
            except http.client.IncompleteRead:
                return RpcError(200, {"code": "cut"})
            finally:
                self.hang_up_tunnels()
        return None

    def _read(self, name, answer):
        if answer.status >= 400:
            raise answer.rest().error()
        if name in ("Connect", "WatchDir"):  # These streams never end.
            next(answer)
        elif answer.headers["Content-Type"] == FRAMES["Content-Type"]:
            output = answer.wait()
            assert name == "StreamInput" or output.exit_code == 0, output
            assert name != "Start with output" or output.stdout == LARGE
        elif name != "tunnel":
            body = answer.rest().body
            assert name != "large download" or body == LARGE
            assert name != "ListDir" or body.count(b"FILE_TYPE_FILE") == 3, body
            assert name != "ports" or b":%d," % self.listener.getsockname()[1] in body
            assert name not in ("run", "execute") or b"hello" in body, body

    def failures(self, names=None):
        """Makes these calls, or all, and gives the errors by name."""
        outcomes = {name: self.attempt(name) for name in names or self.requests}
        return {name: error for name, error in outcomes.items() if error}

    def torn_files(self):
        """The names of temporary or partly written files that the uploads left."""
        return [
            path.name
            for path in (self.top / "out").iterdir()
            if path.name.startswith(".") or path.read_bytes() not in (SMALL, LARGE)
        ]

    def close(self):
        self.listener.close()


@pytest.fixture
def calls_of(tmp_path):
    """Makes the Calls of a client."""
    with contextlib.ExitStack() as made:
        yield lambda client, top=tmp_path: made.enter_context(
            contextlib.closing(Calls(client, top))
        )
