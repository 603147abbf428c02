"""Runs inside a guest, on its loopback: as much of MOUNT and NFS version 3 (RFC 1813) as it takes
to mount any export but /missing and read its one file, `name`. Prints each export that is mounted.
"""

import socketserver
import struct

MOUNT, NFS = 100005, 100003
MNT = 1
GETATTR, LOOKUP, ACCESS, READ, FSINFO, PATHCONF = 1, 3, 4, 6, 19, 20
OK, NOENT, NOTSUPP = 0, 2, 10004


def words(*numbers):
    return struct.pack(f">{len(numbers)}I", *numbers)


def opaque(data):
    return words(len(data)) + data + bytes(-len(data) % 4)


def take_opaque(data):
    (size,) = struct.unpack_from(">I", data)
    return data[4 : 4 + size], data[4 + size + -size % 4 :]


def attributes(handle):
    """A handle is d or f, for the directory or the file, and then the export's name."""
    kind, size = (2, 0) if handle.startswith(b"d") else (1, len(handle) - 1)
    return words(kind, 0o755, 1, 0, 0, 0, size, 0, size, 0, 0, 0, 1, 0, kind) + bytes(24)


def result(program, procedure, arguments):
    if procedure == 0:
        return b""
    first, rest = take_opaque(arguments)
    if program == MOUNT:
        if procedure != MNT or first == b"/missing":
            return words(NOENT)
        print("mounted", first.decode(), flush=True)
        return words(OK) + opaque(b"d" + first) + words(1, 1)
    if procedure == LOOKUP:
        if take_opaque(rest)[0] != b"name":
            return words(NOENT, 0)
        file = b"f" + first[1:]
        return words(OK) + opaque(file) + words(1) + attributes(file) + words(0)
    return {
        GETATTR: words(OK) + attributes(first),
        ACCESS: words(OK, 0, 0x3F),
        READ: words(OK, 0, len(first) - 1, 1) + opaque(first[1:]),
        FSINFO: words(OK, 0, *[1 << 20] * 7, 1, 0, 1, 0, 0),
        PATHCONF: words(OK, 0, 1, 255, 1, 1, 0, 1),
    }.get(procedure, words(NOTSUPP, 0))


class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        while mark := self.rfile.read(4):
            call = self.rfile.read(int.from_bytes(mark) & 0x7FFFFFFF)
            xid, _, _, program, _, procedure = struct.unpack_from(">6I", call)
            _, after_credentials = take_opaque(call[28:])
            _, arguments = take_opaque(after_credentials[4:])
            reply = words(xid, 1, 0, 0, 0, 0) + result(program, procedure, arguments)
            self.wfile.write(words(len(reply) | 1 << 31) + reply)


server = socketserver.ThreadingTCPServer(("127.0.0.1", 2049), Handler)
print("ready", flush=True)
server.serve_forever()
