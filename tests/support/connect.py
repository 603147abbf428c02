"""A small, low-level HTTP and Connect client that shares no code with the product."""

import base64
import contextlib
import hashlib
import http.client
import json as jsonlib
import socket
import struct
import time
from dataclasses import dataclass, field
from urllib.parse import quote, urlencode

TIMEOUT = 30
END_OF_STREAM = 0x02
PROCESS_METHODS = {
    *("Start", "Connect", "List", "Update", "SendInput", "StreamInput", "SendSignal"),
    *("CloseStdin", "GetResult"),
}


def wait_until(condition, timeout=TIMEOUT, what=None):
    """Returns the first true value of `condition()`, or fails at the timeout."""
    deadline = time.monotonic() + timeout
    pause = 0.002
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s for {what or condition}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return value


def b64(data):
    return base64.b64encode(data.encode() if isinstance(data, str) else data).decode()


def signature(path, token, operation="read"):
    """The signature of a /files URL that names no user and never expires."""
    digest = hashlib.sha256(f"{path}:{operation}::{token}".encode()).digest()
    return "v1_" + b64(digest).rstrip("=")


def frame(payload, flags=0):
    """One Connect frame, of bytes as they are or of anything else as JSON."""
    if not isinstance(payload, bytes):
        payload = jsonlib.dumps(payload).encode()
    return struct.pack(">BI", flags, len(payload)) + payload


def chunk(data):
    """One piece of a chunked body; the empty one ends it."""
    return b"%x\r\n%b\r\n" % (len(data), data)


def rpc_path(method):
    """`Stat` becomes `/filesystem.Filesystem/Stat`."""
    if "/" in method:
        return "/" + method.lstrip("/")
    service = "process.Process" if method in PROCESS_METHODS else "filesystem.Filesystem"
    return f"/{service}/{method}"


def start_request(command, *, cwd=None, envs=None, **fields):
    """A StartRequest for a shell line or an argument list; `fields` are its other fields."""
    argv = ["/bin/sh", "-c", command] if isinstance(command, str) else list(map(str, command))
    process = {"cmd": argv[0], "args": argv[1:]}
    if cwd is not None:
        process["cwd"] = str(cwd)
    if envs is not None:
        process["envs"] = envs
    return {"process": process, "stdin": False, **fields}


def dial(address, timeout=TIMEOUT):
    """A socket connected to `tcp://IP:PORT`, `unix:///PATH` or `hvsock:///PATH:PORT`."""
    scheme, _, target = address.partition("://")
    place, _, port = target.rpartition(":")
    if scheme in ("tcp", "http"):
        sock = socket.create_connection((place.strip("[]"), int(port)), timeout)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return sock
    assert scheme in ("unix", "hvsock"), address
    with contextlib.ExitStack() as on_failure:
        sock = on_failure.enter_context(socket.socket(socket.AF_UNIX))
        sock.settimeout(timeout)
        sock.connect(target if scheme == "unix" else place)
        if scheme == "hvsock":
            sock.sendall(f"CONNECT {port}\n".encode())
            if not read_line(sock).startswith(b"OK "):
                raise ConnectionRefusedError(f"nothing listens at {address}")
        on_failure.pop_all()
    return sock


def read_line(sock):
    """One line, taking nothing after it from the socket."""
    line = b""
    while not line.endswith(b"\n") and (byte := sock.recv(1)):
        line += byte
    return line


def read_to_end(sock):
    return b"".join(iter(lambda: sock.recv(1 << 16), b""))


class RpcError(Exception):
    """A failed call. `code` is Connect's name for it, or the number in a REST error."""

    def __init__(self, status, body):
        self.status, self.code, self.message = status, body.get("code"), body.get("message", "")
        super().__init__(f"{self.code}: {self.message} (HTTP {status})")


@dataclass
class Response:
    status: int
    headers: http.client.HTTPMessage = field(repr=False)
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    def json(self):
        return jsonlib.loads(self.body)

    def error(self):
        try:
            return RpcError(self.status, self.json())
        except ValueError:
            return RpcError(self.status, {"message": self.text})


def read_response(sock, method="GET"):
    """The next whole response on a raw socket. It may read ahead, so not for pipelining."""
    with http.client.HTTPResponse(sock, method=method) as response:
        response.begin()
        return Response(response.status, response.headers, response.read())


@dataclass
class Output:
    """What a command's stream carried; `end` is its EndEvent."""

    pid: int | None = None
    stdout: bytearray = field(default_factory=bytearray)
    stderr: bytearray = field(default_factory=bytearray)
    pty: bytearray = field(default_factory=bytearray)
    end: dict | None = None
    events: list = field(default_factory=list, repr=False)

    @property
    def exit_code(self):
        return self.end.get("exitCode", 0)

    def add(self, event):
        self.events.append(event)
        self.pid = event.get("start", {}).get("pid", self.pid)
        self.end = event.get("end", self.end)
        for name in ("stdout", "stderr", "pty"):
            getattr(self, name).extend(base64.b64decode(event.get("data", {}).get(name, "")))


class Stream:
    """A streamed answer, read only when asked: to stall it, stop reading.

    `response` is the HTTP body, for answers that are not frames. Process events that have been
    read add up in `output`.
    """

    def __init__(self, sock, method="POST"):
        self.sock = sock
        self.response = http.client.HTTPResponse(sock, method=method)
        self.response.begin()
        self.status, self.headers = self.response.status, self.response.headers
        self.output = Output()
        self.trailer = None

    def rest(self):
        """The unread body, as a plain response."""
        return Response(self.status, self.headers, self.response.read())

    def read_frame(self):
        """The next (flags, payload). Raises EOFError or IncompleteRead if the stream was cut."""
        if self.status != 200:
            raise self.rest().error()
        flags, length = struct.unpack(">BI", self._read(5))
        return flags, self._read(length)

    def _read(self, size):
        data = self.response.read(size)
        if len(data) < size:
            raise EOFError("the stream ended with no closing frame")
        return data

    def __iter__(self):
        return self

    def __next__(self):
        """The next JSON message. An error in the closing frame is raised as RpcError."""
        if self.trailer is not None:
            raise StopIteration
        flags, payload = self.read_frame()
        message = jsonlib.loads(payload)
        if flags & END_OF_STREAM:
            self.trailer = message
            if "error" in message:
                raise RpcError(self.status, message["error"])
            raise StopIteration
        if "event" in message:
            self.output.add(message["event"])
        return message

    def read_until(self, condition):
        """Reads events until `condition(output)` holds, and returns the output so far."""
        while not condition(self.output):
            assert next(self, None) is not None, f"the stream ended first: {self.output}"
        return self.output

    @property
    def pid(self):
        return self.read_until(lambda output: output.pid).pid

    def wait(self):
        """Reads to the closing frame, and returns the whole output."""
        with self:
            for _ in self:
                pass
        return self.output

    def close(self):
        """Closes the connection, even in the middle of the stream."""
        self.response.close()
        self.sock.close()

    def reset(self):
        """Closes the connection with a TCP reset."""
        self.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


class Client:
    """Calls one agent, on a new connection each time. A header set to None is left out.

    Through a bridge, give the routing `headers` or a path `prefix`; `wrap` may add TLS.
    """

    timeout = TIMEOUT

    def __init__(self, address, token=None, *, headers=None, prefix="", wrap=None):
        self.address, self.token, self.prefix, self.wrap = address, token, prefix, wrap
        self.headers = {"Host": "localhost", "X-Access-Token": token, **(headers or {})}

    def with_headers(self, headers):
        merged = self.headers | headers
        return Client(self.address, self.token, headers=merged, prefix=self.prefix, wrap=self.wrap)

    def with_token(self, token):
        other = self.with_headers({"X-Access-Token": token})
        other.token = token
        return other

    def as_user(self, name):
        return self.with_headers({"Authorization": "Basic " + b64(f"{name}:")})

    def with_extensions(self):
        return self.with_headers({"X-Envd-Extensions": "1"})

    def dial(self):
        sock = dial(self.address, self.timeout)
        return self.wrap(sock) if self.wrap else sock

    def head(self, method, path, headers=None, query=None, version="1.1"):
        """The bytes of a request's head, for tests that write to a socket themselves."""
        target = self.prefix + path
        if query := {name: value for name, value in (query or {}).items() if value is not None}:
            target += "?" + urlencode(query, doseq=True, quote_via=quote, errors="surrogateescape")
        fields = (self.headers | (headers or {})).items()
        lines = [f"{name}: {value}\r\n" for name, value in fields if value is not None]
        return f"{method} {target} HTTP/{version}\r\n{''.join(lines)}\r\n".encode()

    def open(self, method, path, body=None, *, json=None, headers=None, query=None):
        """Sends a request and reads the answer's head. A body that is an iterator goes chunked."""
        framing = {}
        if json is not None:
            body, framing["Content-Type"] = jsonlib.dumps(json), "application/json"
        if isinstance(body, str):
            body = body.encode()
        chunked = not isinstance(body, bytes | bytearray | None)
        if chunked:
            framing["Transfer-Encoding"] = "chunked"
        elif body is not None or method in ("POST", "PUT"):
            framing["Content-Length"] = len(body or b"")

        with contextlib.ExitStack() as on_failure:
            sock = on_failure.enter_context(self.dial())
            head = self.head(method, path, framing | (headers or {}), query)
            # The server may answer early and stop reading; its answer is still there to read.
            with contextlib.suppress(BrokenPipeError, ConnectionResetError):
                sock.sendall(head if chunked else head + (body or b""))
                if chunked:
                    for piece in filter(None, body):
                        sock.sendall(chunk(piece))
                    sock.sendall(chunk(b""))
            stream = Stream(sock, method)
            on_failure.pop_all()
        return stream

    def request(self, method, path, body=None, **options):
        with self.open(method, path, body, **options) as stream:
            return stream.rest()

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def post(self, path, body=None, **options):
        return self.request("POST", path, body, **options)

    def upload(self, path, content, headers=None, **query):
        headers = {"Content-Type": "application/octet-stream", **(headers or {})}
        return self.post("/files", content, headers=headers, query={"path": str(path), **query})

    def download(self, path, headers=None, **query):
        return self.get("/files", headers=headers, query={"path": str(path), **query})

    def call(self, method, message=None, headers=None):
        """A unary RPC, such as `call("Stat", {"path": "/"})`. Failure raises RpcError."""
        response = self.post(rpc_path(method), json=message or {}, headers=headers)
        if response.status != 200:
            raise response.error()
        return response.json()

    def stream(self, method, message, headers=None):
        """A server-streaming RPC."""
        headers = {"Content-Type": "application/connect+json", **(headers or {})}
        return self.open("POST", rpc_path(method), frame(message), headers=headers)

    def start(self, command, headers=None, **fields):
        """Starts a command (see `start_request`); stdin is off unless `stdin=True`."""
        return self.stream("Start", start_request(command, **fields), headers)

    def run(self, command, headers=None, **fields):
        return self.start(command, headers, **fields).wait()

    def send_input(self, pid, data, kind="stdin"):
        return self.call("SendInput", {"process": {"pid": pid}, "input": {kind: b64(data)}})

    def send_signal(self, pid, name="SIGKILL", **fields):
        return self.call(
            "SendSignal", {"process": {"pid": pid}, "signal": f"SIGNAL_{name}", **fields}
        )
