"""Pulling an image with skopeo."""

import base64
import hashlib
import json
import os
import re
import time
from dataclasses import dataclass
from pathlib import Path

from envd_template import TemplateError, programs
from envd_template.egress import Egress

LARGEST_DOWNLOAD = 16 << 30
LONGEST_PULL = 3600

_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
REFERENCE = re.compile(
    r"(?:(?P<registry>localhost(?::\d+)?|[A-Za-z0-9][A-Za-z0-9-]*(?:\.[A-Za-z0-9.-]+(?::\d+)?|:\d+))/)?"
    rf"(?P<path>{_PART}(?:/{_PART})*)(?::(?P<tag>\w[\w.-]*))?(?:@(?P<digest>sha256:[0-9a-f]{{64}}))?",
    re.ASCII,
)


@dataclass
class Reference:
    registry: str
    path: str
    version: str  # `:TAG` or `@DIGEST`

    @classmethod
    def parse(cls, text: str) -> "Reference":
        """Parses an image name.

        The result always names a registry, never a file or another transport.
        """
        found = REFERENCE.fullmatch(text.strip()) if len(text) < 512 else None
        if not found:
            # What comes before an @ may be a password.
            shown = text.rpartition("@")[2][:200]
            raise TemplateError(f"{shown!r} is not an image's name, such as python:3.13-slim")
        version = f"@{found['digest']}" if found["digest"] else f":{found['tag'] or 'latest'}"
        return cls(found["registry"] or "docker.io", found["path"], version)

    def __str__(self) -> str:
        return f"{self.registry}/{self.path}{self.version}"


@dataclass
class Caller:
    """An API client that asks for a pull.

    It gets neither the operator's registry logins nor the operator's network access.
    """

    egress: Egress
    username: str = ""
    password: str = ""


@dataclass
class Skopeo:
    scratch: Path
    architecture: str = "amd64"
    caller: Caller | None = None

    def pin(self, image: Reference) -> Reference:
        """Resolves the image to its digest. This also proves that the caller may read it."""
        manifest = self._pull(image, "inspect", "--raw", f"docker://{image}")
        return Reference(
            image.registry, image.path, f"@sha256:{hashlib.sha256(manifest).hexdigest()}"
        )

    def fetch(self, source: Reference | str) -> Path:
        """Returns an OCI layout whose one image is `image`. A string is in skopeo's own form."""
        copy = ["copy", "--quiet", "--remove-signatures"]
        if isinstance(source, Reference):
            self._pull(source, *copy, f"docker://{source}", "oci:layout:image")
        else:
            done = programs.attempt(
                *self._command(*copy, source, "oci:layout:image"), cwd=self.scratch
            )
            if done.returncode != 0:
                raise TemplateError(f"cannot read the image: {self._explain(done.stderr)}")
        return self.scratch / "layout"

    def _command(self, *arguments: str) -> list[str]:
        programs.find("skopeo")
        return [
            "skopeo",
            f"--tmpdir={self.scratch}",
            f"--override-arch={self.architecture}",
            *arguments,
        ]

    def _pull(self, image: Reference, *arguments: str) -> bytes:
        command, env = self._command(*arguments), None
        if self.caller:
            command, env = self._as_caller(self.caller, image, command)
        deadline = time.monotonic() + LONGEST_PULL

        def check_progress() -> None:
            if time.monotonic() > deadline:
                raise TemplateError(f"pulling {image} took more than {LONGEST_PULL} s")
            if programs.usage(self.scratch / "layout", "--bytes") > LARGEST_DOWNLOAD:
                raise TemplateError(f"{image} is larger than {LARGEST_DOWNLOAD >> 30} GiB")

        done = programs.attempt(*command, cwd=self.scratch, env=env, check_progress=check_progress)
        if done.returncode != 0:
            raise TemplateError(f"cannot pull {image}: {self._explain(done.stderr)}")
        return done.stdout

    def _as_caller(
        self, caller: Caller, image: Reference, command: list[str]
    ) -> tuple[list[str], dict[str, str]]:
        if not caller.egress.is_enabled():
            raise TemplateError(f"pulling {image} needs a bridge that runs with --egress")
        logins = {image.registry: {"auth": _basic(caller)}} if caller.username else {}
        # Credentials go in a private file, since any user can read a command line.
        (self.scratch / "auth.json").write_text(json.dumps({"auths": logins}))
        kept = {
            k: v for k, v in os.environ.items() if k in ("PATH", "SSL_CERT_FILE", "SSL_CERT_DIR")
        }
        own = {"HOME": str(self.scratch), "REGISTRY_AUTH_FILE": str(self.scratch / "auth.json")}
        return caller.egress.command(
            "egress-run", "--", *command
        ), kept | own | caller.egress.variables()

    def _explain(self, stderr: bytes) -> str:
        # skopeo escapes what it quotes, perhaps twice, so strip backslashes before redacting.
        said = stderr.decode(errors="replace").replace("\\", "")
        if self.caller and (password := self.caller.password):  # A registry may quote it.
            for secret in (password, json.dumps(password)[1:-1], _basic(self.caller)):
                said = said.replace(secret.replace("\\", "") or "\\", "[redacted]")
        refusal = re.search(r"^envd-bridge: (.*)", said, re.MULTILINE)
        found = refusal or re.search(r'level=fatal msg="(.*)"', said)
        return (found[1] if found else said.strip())[:1000]


def _basic(caller: Caller) -> str:
    return base64.b64encode(f"{caller.username}:{caller.password}".encode()).decode()
