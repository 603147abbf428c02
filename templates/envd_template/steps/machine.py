"""A build's microVM, and a private bridge that gives it egress under the host's rules."""

import base64
import contextlib
import hashlib
import http.client
import json
import os
import secrets
import subprocess
import threading
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

from envd_template import Json, TemplateError
from envd_template.egress import Egress
from envd_template.report import Report
from envd_template.steps.connection import Connection
from envd_template.steps.guest import Guest
from envd_template.steps.workspace import Workspace

LONGEST_BOOT = 900


@contextlib.contextmanager
def running_guest(
    workspace: Workspace, scratch: Path, request: Json, egress: Egress, report: Report
) -> Iterator[Guest]:
    """Boots a guest. `request` is the launcher's create request, without the id and token."""
    name, token = scratch.name, secrets.token_hex(32)
    token_hash = hashlib.sha512(token.encode()).hexdigest()
    with contextlib.ExitStack() as stack:
        stack.callback(workspace.launch, "kill", sandboxID=name)
        launched = workspace.launch("create", sandboxID=name, tokenSha512=token_hash, **request)
        if not launched.get("networkIsolated"):
            raise TemplateError("steps run only in a guest whose one way out is the bridge")
        guest = Guest(launched["address"], token, report.info)
        _wait_for_agent(workspace, name, guest.address)
        now = datetime.now(UTC).isoformat()
        entropy = base64.b64encode(os.urandom(64)).decode()
        guest.call("/init", {"accessToken": token, "timestamp": now, "entropy": entropy})
        if egress.is_enabled():
            stack.enter_context(_network(guest, scratch, egress, report))
        yield guest


def _is_healthy(address: str, timeout: float) -> bool:
    with (
        contextlib.suppress(OSError, http.client.HTTPException),
        contextlib.closing(Connection(address, timeout)) as connection,
    ):
        connection.request("GET", "/health")
        return connection.getresponse().status < http.HTTPStatus.MULTIPLE_CHOICES
    return False


def _wait_for_agent(workspace: Workspace, name: str, address: str) -> None:
    began = time.monotonic()
    # A VMM may accept a connection before its guest is up and never answer, so attempts are short.
    while not _is_healthy(address, 0.5 + (time.monotonic() - began) / 8):
        status = workspace.launch("status", sandboxID=name)
        if status["state"] == "exited":
            raise TemplateError(f"the guest did not boot: {status['reason']}\n{status['console']}")
        if time.monotonic() - began > LONGEST_BOOT:
            raise TemplateError(f"the guest's agent did not come up in {LONGEST_BOOT} s")
        time.sleep(0.1)


@contextlib.contextmanager
def _network(guest: Guest, scratch: Path, egress: Egress, report: Report) -> Iterator[None]:
    address, key = f"unix://{scratch}/bridge.sock", secrets.token_hex(32)
    flags = [f"--listen={address}", "--domain=build.invalid", "--guest-timeout=60s"]
    env = {name: value for name, value in os.environ.items() if not name.startswith("ENVD_")}
    env |= egress.variables() | {"ENVD_BRIDGE_API_KEY": key}
    command = egress.command("serve", *flags)
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        command, env=env, stdin=quiet, stdout=quiet, stderr=subprocess.PIPE
    ) as bridge:
        try:
            assert bridge.stderr
            _wait_until_listening(bridge.stderr)
            threading.Thread(
                target=_report_egress, args=[bridge.stderr, report], daemon=True
            ).start()
            _register(guest, address, key, scratch.name)
            yield
        finally:
            bridge.kill()


def _wait_until_listening(log: IO[bytes]) -> None:
    line = b""
    for line in log:
        if line.startswith(b"{") and json.loads(line).get("message") == "listening":
            return
    raise TemplateError(
        f"the build's bridge did not start: {line.decode(errors='replace').strip()}"
    )


def _register(guest: Guest, address: str, key: str, name: str) -> None:
    fields = {"address": guest.address, "accessToken": guest.token, "networkIsolated": True}
    with contextlib.closing(Connection(address)) as connection:
        body = json.dumps(fields | {"timeout": -1})
        connection.request("PUT", f"/sandboxes/{name}", body, {"X-API-Key": key})
        response = connection.getresponse()
        if response.status != http.HTTPStatus.CREATED:
            raise TemplateError(f"the guest got no network: {json.load(response)['message']}")


def _report_egress(log: IO[bytes], report: Report) -> None:
    """Sends every egress decision to the audit log, and each distinct refusal to the build log."""
    reported: set[str] = set()
    with contextlib.suppress(OSError, ValueError):  # The main thread closes the pipe at the end.
        for line in log:
            entry = json.loads(line) if line.startswith(b"{") else {}
            if entry.get("message") != "egress":
                continue
            report.audit(line.decode().strip())
            refusal = f"The network refused {entry.get('destination')}: {entry.get('reason')}"
            if (
                entry.get("outcome") == "refused"
                and refusal not in reported
                and len(reported) < 100
            ):
                reported.add(refusal)
                report.warn(refusal)
