"""How the bridge calls a launcher: a verb, one JSON object in, one JSON object out."""

import json
import re
import sys
from collections.abc import Callable, Collection, Mapping
from http import HTTPStatus
from typing import Any

ALL_VERBS = ("create", "kill", "pause", "resume", "snapshot", "forget-snapshot")
NAME = r"[A-Za-z0-9][A-Za-z0-9_.:-]{0,127}"

Json = dict[str, Any]


class LaunchError(Exception):
    """A failure that reaches the bridge's caller with this status and message."""

    def __init__(self, message: str, status: HTTPStatus = HTTPStatus.INTERNAL_SERVER_ERROR) -> None:
        super().__init__(message)
        self.status = status


class Request:
    """The bridge's object. Its values become paths and kernel arguments, so each is checked."""

    def __init__(self, fields: Json) -> None:
        self._fields = fields

    def has(self, key: str) -> bool:
        return bool(self._fields.get(key))

    def name(self, key: str) -> str:
        return self._matching(key, NAME, "a plain name")

    def template(self, known: Collection[str]) -> str:
        name = self._matching("templateID", r"(?s).+", "a name")
        if name not in known:
            message = f"template {name} was not found; there are: {', '.join(known) or 'none'}"
            raise LaunchError(message, HTTPStatus.NOT_FOUND)
        return name

    def count(self, key: str, default: int) -> int:
        value = self._fields.get(key) or default
        if type(value) is not int or value < 1:
            raise LaunchError(f"{key} must be a count, not {value!r}", HTTPStatus.BAD_REQUEST)
        return value

    def token_hash(self) -> str | None:
        if not self.has("tokenSha512"):
            return None
        return self._matching("tokenSha512", r"[0-9a-fA-F]{128}", "128 hex digits")

    def _matching(self, key: str, pattern: str, expected: str) -> str:
        value = self._fields.get(key)
        if not isinstance(value, str) or not re.fullmatch(pattern, value):
            raise LaunchError(f"{key} must be {expected}, not {value!r}", HTTPStatus.BAD_REQUEST)
        return value


Verb = Callable[[Request], Json | None]


def serve(launcher: str, verbs: Mapping[str, Verb], arguments: list[str]) -> int:
    """Answers one call, and returns the exit code."""
    if len(arguments) != 1 or arguments[0] not in ALL_VERBS:
        print(f"usage: {launcher} {'|'.join(ALL_VERBS)} < request.json", file=sys.stderr)
        return 2
    try:
        if arguments[0] not in verbs:
            raise LaunchError(
                f"the {launcher} launcher cannot {arguments[0]}", HTTPStatus.NOT_IMPLEMENTED
            )
        print(json.dumps(verbs[arguments[0]](_read_request()) or {}))
    except (LaunchError, OSError) as error:
        status = error.status if isinstance(error, LaunchError) else 500
        print(json.dumps({"code": int(status), "message": str(error)}))
        return 1
    return 0


def _read_request() -> Request:
    try:
        fields = json.loads(sys.stdin.buffer.read())
    except ValueError as error:
        raise LaunchError(f"stdin is not JSON: {error}", HTTPStatus.BAD_REQUEST) from None
    if not isinstance(fields, dict):
        raise LaunchError("stdin must be a JSON object", HTTPStatus.BAD_REQUEST)
    return Request(fields)
