"""What the checks share. They run in an SDK's own virtualenv, where there is no pytest."""

import contextlib
import os
import time
import types
import urllib.error
import urllib.request
from pathlib import Path

URL = os.environ["SANDBOX_URL"]
TOKEN = os.environ["SANDBOX_TOKEN"]
VERSION = os.environ["SANDBOX_VERSION"]
USER = os.environ["SANDBOX_USER"]
HOME = Path(os.environ["SANDBOX_HOME"])

ODD_NAMES = ["雪😀.txt", 'a b+%20"#.txt', "-rf", "two\nlines"]
EVERY_BYTE = bytes(range(256)) * 1024
NO_SUCH_PID = 2**22 + 1


def same(actual, expected):
    assert actual == expected, f"got {actual!r:.2000}, expected {expected!r:.2000}"


@contextlib.contextmanager
def raises(kind, containing=""):
    """Like pytest.raises. Afterwards, the yielded object's `error` is the exception."""
    caught = types.SimpleNamespace()
    try:
        yield caught
    except kind as error:
        assert containing in str(error), f"{containing!r} is not in {error!r}"
        caught.error = error
    else:
        raise AssertionError(f"no {kind.__name__} was raised")


def eventually(condition, shown=None):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, f"still waiting, with {shown!r}"
        time.sleep(0.01)


def fetch(url, body=None):
    """The status and body of a request that carries no token."""
    request = urllib.request.Request(url, body, {"Content-Type": "application/octet-stream"})
    try:
        with urllib.request.urlopen(request, timeout=30) as response:
            return response.status, response.read()
    except urllib.error.HTTPError as error:
        return error.code, error.read()
