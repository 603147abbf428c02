"""./dev run and ./dev vm: a bridge with one sandbox, for one command or until Ctrl-C."""

import argparse
import http.client
import itertools
import json
import os
import secrets
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tools import guest
from tools.build import build
from tools.shell import DevError, say

LIFETIME_SECONDS = 7 * 24 * 3600
TIMEOUT_SECONDS = 180
OWN_FAILURE = 125  # As in `envd exec`: distinct from the common exit codes of commands.


class Bridge:
    """A bridge on a free loopback port, whose files all lie in `directory`."""

    def __init__(
        self,
        programs: Path,
        directory: Path,
        launcher: str,
        env: dict[str, str],
        extra_flags: Sequence[str] = (),
    ) -> None:
        self.api_key = f"e2b_{secrets.token_hex(20)}"  # The SDKs check a key's form.
        self.port = 0
        self.directory = directory
        self._launcher = guest.LAUNCHERS / launcher
        places = {"ENVD_BIN_DIR": str(programs), "ENVD_LAUNCHER_STATE": str(directory)}
        self._env = unconfigured_environment() | env | places
        self._log = directory / "bridge.log"
        (directory / "api-key").write_text(self.api_key)
        flags = ["--listen=tcp://127.0.0.1:0", f"--api-key-file={directory}/api-key"]
        if launcher == "qemu":
            flags += [
                "--egress",
                f"--builder={guest.TEMPLATE_BUILDER}",
                f"--state-dir={directory}/bridge",
            ]
        flags += extra_flags
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [programs / "envd-bridge", "serve", *flags, f"--launcher={self._launcher}"],
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                # Keeps Ctrl-C from the bridge, which the command still needs.
                start_new_session=True,
            )

    def wait_until_listening(self) -> None:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            for line in self._log.read_text().split("\n")[:-1]:
                if line.startswith("{") and (entry := json.loads(line))["message"] == "listening":
                    self.port = int(entry["address"].rpartition(":")[2])
                    return
            time.sleep(0.01)
        raise DevError(f"the bridge did not start\n{self.log()}")

    def create_sandbox(self, template: str = "base", **fields: object) -> Any:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT_SECONDS)
        request = json.dumps({"templateID": template, "timeout": LIFETIME_SECONDS, **fields})
        headers = {"X-API-Key": self.api_key, "Content-Type": "application/json"}
        connection.request("POST", "/v2/sandboxes", request, headers)
        response = connection.getresponse()
        answer = json.load(response)
        if response.status != http.HTTPStatus.CREATED:
            raise DevError(f"the sandbox did not start: {answer['message']}")
        return answer

    def log(self) -> str:
        return self._log.read_text(errors="replace")[-4000:]

    def close(self) -> None:
        """Sandboxes outlive a bridge by design, so they are ended here, those of SDKs included."""
        self.process.kill()
        self.process.wait()
        for sandbox in self.directory.glob("sandboxes/*"):
            request = json.dumps({"sandboxID": sandbox.name}).encode()
            command = [str(self._launcher), "kill"]
            subprocess.run(command, input=request, env=self._env, stdout=subprocess.DEVNULL)
        builds = self.directory / "bridge/templates/builder"
        if builds.exists():  # A build stops by itself once its bridge is gone.
            deadline = time.monotonic() + TIMEOUT_SECONDS
            while any(builds.glob("work/*")) and time.monotonic() < deadline:
                time.sleep(0.05)


def unconfigured_environment() -> dict[str, str]:
    """The environment without ENVD_* variables of an earlier `./dev run`, which act as flags."""
    ours = ("ENVD_LAUNCHER_ACCEL",)
    return {k: v for k, v in os.environ.items() if k in ours or not k.startswith("ENVD_")}


@contextmanager
def running_bridge(programs: Path, launcher: str, flags: Sequence[str] = ()) -> Iterator[Bridge]:
    with tempfile.TemporaryDirectory(prefix="envd-") as scratch:
        directory = Path(scratch)
        if launcher == "qemu":
            guest.write_templates(programs / "envd", directory / "templates")
            env = {"ENVD_LAUNCHER_TEMPLATES": f"{scratch}/templates"}
        else:
            env = {"ENVD_LAUNCHER_AGENT": str(programs / "envd")}
        bridge = Bridge(programs, directory, launcher, env, flags)
        try:
            bridge.wait_until_listening()
            yield bridge
        finally:
            for ignored in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                signal.signal(ignored, signal.SIG_IGN)
            bridge.close()


def client_variables(bridge: Bridge, sandbox: Any) -> dict[str, str]:
    url = f"http://127.0.0.1:{bridge.port}"
    return {
        "ENVD_ADDRESS": f"tcp://127.0.0.1:{bridge.port}",
        "ENVD_SANDBOX": sandbox["sandboxID"],
        "ENVD_ACCESS_TOKEN": sandbox["envdAccessToken"],
        "E2B_API_URL": url,
        "E2B_SANDBOX_URL": url,
        "E2B_VOLUME_API_URL": url,
        "E2B_API_KEY": bridge.api_key,
    }


def execute(programs: Path, variables: dict[str, str], command: list[str]) -> int:
    terminal = ["-t"] if sys.stdin and sys.stdin.isatty() and sys.stdout.isatty() else []
    client = subprocess.Popen(
        [programs / "envd", "exec", *terminal, "--", *command],
        env=unconfigured_environment() | variables,
    )
    # The terminal sends Ctrl-C to the client too, which forwards it and exits with the command.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for forwarded in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(forwarded, lambda number, _: client.send_signal(number))
    status = client.wait()
    return status if status >= 0 else 128 - status


def serve(programs: Path, variables: dict[str, str], bridge: Bridge) -> int:
    lines = [f"export {name}={shlex.quote(value)}" for name, value in variables.items()]
    print(*lines, f'export PATH={shlex.quote(str(programs))}:"$PATH"', sep="\n", flush=True)
    say("paste these into another shell, then try `envd shell` or an E2B SDK. Ctrl-C stops.")
    bridge.process.wait()
    raise DevError(f"the bridge has exited\n{bridge.log()}")


def split_command(arguments: list[str]) -> tuple[list[str], list[str]]:
    """The flags and the command. Only `--` can tell a command from the value of a bridge's flag."""
    own = len(list(itertools.takewhile(lambda word: word == "--vsock", arguments)))
    if arguments[own:] and not arguments[own].startswith("-"):
        return arguments[:own], arguments[own:]
    end = arguments.index("--") if "--" in arguments else len(arguments)
    return arguments[:end], arguments[end + 1 :]


def main(verb: str, launcher: str, description: str, arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog=f"./dev {verb}",
        usage=f"./dev {verb} {'[--vsock] ' if launcher == 'qemu' else ''}[FLAG...] [-- COMMAND...]",
        description=f"{description} Runs COMMAND there and exits with its code. With none, "
        "prints the variables for the CLI and the SDKs, and serves until Ctrl-C. Other flags, "
        "such as --mount-root DIR, go to `envd-bridge serve`.",
        allow_abbrev=False,
    )
    parser.set_defaults(vsock=False)
    if launcher == "qemu":
        vsock_help = "reach the guest over vsock; it then boots cold, and has no snapshots"
        parser.add_argument("--vsock", action="store_true", help=vsock_help)
    flags, command = split_command(arguments)
    options, bridge_flags = parser.parse_known_args(flags)
    try:
        programs = build()
        with running_bridge(programs, launcher, bridge_flags) as bridge:
            sandbox = bridge.create_sandbox("base-vsock" if options.vsock else "base")
            variables = client_variables(bridge, sandbox)
            if command:
                return execute(programs, variables, command)
            return serve(programs, variables, bridge)
    except DevError as error:
        say(str(error))
        return OWN_FAILURE


def on_this_machine(arguments: list[str]) -> int:
    description = "Starts a bridge and an agent on this machine, with no isolation."
    return main("run", "local", description, arguments)


def in_a_microvm(arguments: list[str]) -> int:
    return main("vm", "qemu", "Starts a bridge and a microVM.", arguments)
