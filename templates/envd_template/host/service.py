"""The bridge as the package installs it: its files, its account, and starting it."""

import contextlib
import http.client
import json
import os
import pwd
import re
import secrets
import shlex
import shutil
import ssl
from pathlib import Path

from envd_template import Json, TemplateError, programs

NAME = "envd-bridge"
PREFIX = programs.PACKAGE_ROOT.parents[2]
KEY = Path("/etc/envd/bridge-api-key")
DEFAULTS = Path("/etc/default/envd-bridge")
STATE = Path("/var/lib/envd-bridge")
LOG = Path("/var/log/envd-bridge.log")
PID_FILE = Path("/run/envd-bridge.pid")
DEFAULT_OPTIONS = "--listen tcp://127.0.0.1:8080"


def has_systemd() -> bool:
    return Path("/run/systemd/system").is_dir()


class Configuration:
    """/etc/default/envd-bridge. Lines that we do not set stay as the operator wrote them."""

    def __init__(self) -> None:
        self._lines = DEFAULTS.read_text("utf-8-sig").splitlines() if DEFAULTS.exists() else []
        self._saved = list(self._lines)

    def variables(self) -> dict[str, str]:
        found = (re.fullmatch(r"\s*(\w+)\s*=\s*([\"']?)(.*?)\2\s*", line) for line in self._lines)
        return {line[1]: line[3] for line in found if line}

    def options(self) -> list[str]:
        return shlex.split(self.variables().get("BRIDGE_OPTIONS", DEFAULT_OPTIONS))

    def get(self, flag: str) -> str:
        """The first value of one of `serve`'s flags, which outrank its variables."""
        return self._in_options(flag) or self.variables().get(_variable(flag), "")

    def set(self, flag: str, value: str) -> None:
        if self.get(flag) == value:
            return
        if self._in_options(flag):
            raise TemplateError(f"BRIDGE_OPTIONS in {DEFAULTS} has --{flag}; change it there")
        name = _variable(flag)
        self._lines = [line for line in self._lines if not re.match(rf"\s*{name}\s*=", line)]
        self._lines.append(f"{name}={value}")

    def set_default(self, flag: str, value: str) -> None:
        self.set(flag, self.get(flag) or value)

    def save(self) -> bool:
        """Returns whether anything has changed."""
        if self._lines != self._saved:
            DEFAULTS.parent.mkdir(exist_ok=True)
            DEFAULTS.write_text("".join(f"{line}\n" for line in self._lines))
        return self._lines != self._saved

    def vmm(self) -> str:
        return "firecracker" if self.get("launcher").endswith("firecracker") else "qemu"

    def base(self) -> Path:
        return Path(
            self.variables().get("ENVD_LAUNCHER_TEMPLATES", "/var/lib/envd/templates"), "base"
        )

    def address(self) -> tuple[str, int]:
        """Where this machine reaches the bridge."""
        listen = re.fullmatch(r"tcp://\[?(.*?)\]?:(\d+)", self.get("listen"))
        if not listen:
            raise TemplateError(
                f"SDKs need TCP, so the first --listen in {DEFAULTS} must be tcp://"
            )
        return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(listen[1], listen[1]), int(listen[2])

    def _in_options(self, flag: str) -> str:
        words = [*self.options(), "--"]
        for word, following in zip(words, words[1:], strict=False):
            name, _, value = word.lstrip("-").partition("=")
            if word.startswith("-") and name == flag:
                return value or ("true" if following.startswith("-") else following)
        return ""


def _variable(flag: str) -> str:
    return f"ENVD_BRIDGE_{flag.upper().replace('-', '_')}"


def ensure_key() -> bool:
    """Creates the API key if there is none, and returns whether it did."""
    if KEY.exists():
        return False
    KEY.parent.mkdir(exist_ok=True)
    with open(os.open(KEY, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(f"e2b_{secrets.token_hex(20)}\n")  # Older SDKs insist on this form.
    return True


def read_key() -> str:
    """Returns the first key that has no team (the operator's), or else the first team key."""
    text = KEY.read_text("utf-8-sig")
    lines = [re.sub(r"(^|\s)#.*", "", line).split() for line in text.splitlines()]
    keys = [words for words in lines if 0 < len(words) <= 2 and words[0].lower() != "team"]
    return min(keys, key=len)[0] if keys else text.strip()


def start(configuration: Configuration, restarts: bool) -> None:
    try:
        pwd.getpwnam(NAME)
    except KeyError:
        programs.run("useradd", "--system", "--user-group", f"--home-dir={STATE}", NAME)
    if has_systemd():
        programs.run("systemctl", "daemon-reload")
        programs.attempt("systemctl", "reset-failed", NAME)
        programs.run("systemctl", "enable", NAME)
        programs.run("systemctl", "restart" if restarts else "start", NAME)
    else:
        _start_as_daemon(configuration, restarts)


def _start_as_daemon(configuration: Configuration, restarts: bool) -> None:
    STATE.mkdir(0o700, exist_ok=True)
    shutil.chown(STATE, NAME, NAME)
    shutil.chown(KEY, NAME)
    programs.attempt("usermod", "--append", "--groups=kvm", NAME)
    daemon = ["start-stop-daemon", "--oknodo", f"--pidfile={PID_FILE}", f"--user={NAME}"]
    if restarts:
        programs.run(*daemon, "--stop", "--retry=60")
    serve = [
        "serve",
        f"--api-key-file={KEY}",
        f"--state-dir={STATE}/registry",
        *configuration.options(),
    ]
    how = ["--background", "--make-pidfile", f"--chuid={NAME}", f"--output={LOG}"]
    env = {"PATH": "/usr/local/bin:/usr/bin:/bin", "ENVD_LAUNCHER_STATE": str(STATE)}
    command = [*daemon, "--start", *how, f"--startas={PREFIX}/bin/{NAME}", "--", *serve]
    done = programs.attempt(*command, env=env | configuration.variables())
    if done.returncode != 0:
        raise TemplateError(f"cannot start the bridge: {done.stderr.decode(errors='replace')}")


def has_failed() -> bool:
    if has_systemd():
        return programs.attempt("systemctl", "is-failed", NAME).returncode == 0
    return (
        programs.attempt("start-stop-daemon", "--status", f"--pidfile={PID_FILE}").returncode != 0
    )


def where_it_logs() -> str:
    return f"journalctl -u {NAME}" if has_systemd() else str(LOG)


def call(
    configuration: Configuration,
    method: str,
    path: str,
    body: Json | None = None,
    headers: dict[str, str] | None = None,
) -> Json:
    host, port = configuration.address()
    connection = http.client.HTTPConnection(host, port, timeout=1800 if body else 30)
    if configuration.get("tls-cert"):
        connection = http.client.HTTPSConnection(
            host, port, timeout=connection.timeout, context=_tls_context(configuration)
        )
    headers = {"X-API-Key": read_key()} if headers is None else headers
    try:
        with contextlib.closing(connection):
            connection.request(method, path, json.dumps(body) if body else None, headers)
            response = connection.getresponse()
            text = response.read().decode(errors="replace")
        if response.status >= http.HTTPStatus.MULTIPLE_CHOICES:
            with contextlib.suppress(ValueError, LookupError, TypeError):
                text = json.loads(text)["message"]
            raise TemplateError(f"{method} {path} failed: {text}")
        return dict(json.loads(text or "{}"))
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise TemplateError(f"{method} {path} failed: {error}; see {where_it_logs()}") from None


def _tls_context(configuration: Configuration) -> ssl.SSLContext:
    """Trusts the bridge's own certificate.

    The hostname is not checked, since the certificate does not name the address that we dial.
    """
    context = ssl.create_default_context(cafile=configuration.get("tls-cert"))
    context.check_hostname = False
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def is_answering(configuration: Configuration) -> bool:
    with contextlib.suppress(TemplateError):
        return call(configuration, "GET", "/health", headers={}) == {"status": "ok"}
    return False
