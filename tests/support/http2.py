"""An HTTP/2 client that sends whatever frames a test wants, and reads only when asked."""

from collections import defaultdict
from dataclasses import dataclass, field

import hpack
from hyperframe import frame as frames

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
NO_ERROR, PROTOCOL_ERROR, INTERNAL_ERROR, CANCEL, ENHANCE_YOUR_CALM = 0, 1, 2, 8, 11
FIRST_WINDOW = 65_535
LARGEST_FRAME = 16_384


@dataclass
class Stream:
    heads: list = field(default_factory=list)  # interim ones too
    body: bytearray = field(default_factory=bytearray, repr=False)
    has_ended: bool = False
    reset: int | None = None
    window: int = FIRST_WINDOW  # for what we send
    is_read: bool = True  # if False, no WINDOW_UPDATE is sent for the stream

    @property
    def status(self):
        return int(self.heads[-1][":status"]) if self.heads else None

    @property
    def is_over(self):
        return self.has_ended or self.reset is not None


class Http2:
    """`client` is a support.connect.Client, whose headers each request gets."""

    def __init__(self, client, sock=None):
        self.sock = sock or client.dial()
        self.file = self.sock.makefile("rb")
        self.headers = {key.lower(): str(value) for key, value in client.headers.items() if value}
        self.encoder, self.decoder = hpack.Encoder(), hpack.Decoder()
        self.streams = defaultdict(Stream)
        self.goaways, self.is_closed = [], False
        self._next_id = 1
        self.sock.sendall(PREFACE)
        self.send(
            frames.SettingsFrame(0), frames.WindowUpdateFrame(0, (1 << 31) - 1 - FIRST_WINDOW)
        )

    def send(self, *each):
        self.sock.sendall(b"".join(frame.serialize() for frame in each))

    def new_id(self):
        self._next_id += 2
        return self._next_id - 2

    def head_frames(self, id, block, end=True):
        pieces = [block[at : at + LARGEST_FRAME] for at in range(0, len(block), LARGEST_FRAME)]
        made = [frames.HeadersFrame(id, pieces[0], flags=["END_STREAM"] * end)]
        made += [frames.ContinuationFrame(id, piece) for piece in pieces[1:]]
        made[-1].flags.add("END_HEADERS")
        return made

    def fields(self, method, path, extra=()):
        headers = dict(self.headers)
        authority = headers.pop("host", "localhost")
        pseudo = {":method": method, ":scheme": "http", ":authority": authority, ":path": path}
        return [*pseudo.items(), *headers.items(), *extra]

    def start(self, method, path, extra=(), *, end=True):
        id = self.new_id()
        self.send(*self.head_frames(id, self.encoder.encode(self.fields(method, path, extra)), end))
        return id

    def send_body(self, id, data, end=True):
        """Waits for the stream's window. Stops early if the stream is reset."""
        stream, rest = self.streams[id], memoryview(data)
        while rest and stream.reset is None:
            self.until(lambda: stream.window > 0 or stream.reset is not None)
            piece = rest[: max(0, min(stream.window, LARGEST_FRAME))]
            self.send(frames.DataFrame(id, bytes(piece)))
            stream.window -= len(piece)
            rest = rest[len(piece) :]
        if end:
            self.send(frames.DataFrame(id, flags=["END_STREAM"]))

    def cancel(self, id):
        self.send(frames.RstStreamFrame(id, CANCEL))

    def resume(self, id):
        self.streams[id].is_read = True
        self.send(frames.WindowUpdateFrame(id, FIRST_WINDOW))

    def wait(self, id):
        self.until(lambda: self.streams[id].is_over)
        return self.streams[id]

    def request(self, method, path, extra=(), body=None):
        id = self.start(method, path, extra, end=body is None)
        if body is not None:
            self.send_body(id, body)
        return self.wait(id)

    def until(self, condition):
        while not condition():
            assert not self.is_closed, self.goaways
            self._read_frame()

    def _read_frame(self):
        try:
            head = self.file.read(9)
        except ConnectionError:
            head = b""
        if not head:
            self.is_closed = True
            return
        frame, size = frames.Frame.parse_frame_header(memoryview(head))
        frame.parse_body(memoryview(self.file.read(size)))
        stream = self.streams[frame.stream_id]
        stream.has_ended |= "END_STREAM" in frame.flags
        match frame:
            case frames.HeadersFrame():
                stream.heads.append(dict(self.decoder.decode(frame.data)))
            case frames.DataFrame():
                stream.body += frame.data
                if stream.is_read and size and not stream.has_ended:
                    self.send(frames.WindowUpdateFrame(frame.stream_id, size))
            case frames.WindowUpdateFrame():
                stream.window += frame.window_increment
            case frames.RstStreamFrame():
                stream.reset = frame.error_code
            case frames.GoAwayFrame():
                self.goaways.append(frame.error_code)
            case frames.PingFrame() if "ACK" not in frame.flags:
                self.send(frames.PingFrame(0, frame.opaque_data, flags=["ACK"]))

    def close(self):
        self.file.close()
        self.sock.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
