"""Runs inside a guest, on its loopback: Firecracker's metadata service (version 2) and a log sink.

DIRECTORY/metadata.json is the document, and while it is missing the service hangs up on callers.
What is posted to /logs is appended to DIRECTORY/logs. It goes to the background once it listens.
It does without http.server, whose imports take an emulated processor many seconds.
"""

import os
import socketserver
import sys

DIRECTORY = sys.argv[1]
SESSIONS = set()


def answer(request, headers, body):
    if request == ["PUT", "/latest/api/token"] and "x-metadata-token-ttl-seconds" in headers:
        session = os.urandom(16).hex()
        SESSIONS.add(session)
        return 200, session.encode()
    if request == ["GET", "/"] and headers.get("accept") == "application/json":
        if headers.get("x-metadata-token") not in SESSIONS:
            return 401, b""
        with open(f"{DIRECTORY}/metadata.json", "rb") as document:
            return 200, document.read()
    if request == ["POST", "/logs"]:
        with open(f"{DIRECTORY}/logs", "ab") as logs:
            logs.write(body + b"\n")
        return 200, b""
    return 400, b""


class Handler(socketserver.StreamRequestHandler):
    def line(self):
        return self.rfile.readline().decode().strip()

    def handle(self):
        while request := self.line().split()[:2]:
            fields = (line.partition(":") for line in iter(self.line, ""))
            headers = {name.lower(): value.strip() for name, _, value in fields}
            body = self.rfile.read(int(headers.get("content-length", 0)))
            try:
                status, body = answer(request, headers, body)
            except FileNotFoundError:
                return
            self.wfile.write(
                b"HTTP/1.1 %d \r\nContent-Length: %d\r\n\r\n%b" % (status, len(body), body)
            )


server = socketserver.ThreadingTCPServer(("169.254.169.254", 80), Handler)
if os.fork() == 0:
    server.serve_forever()
