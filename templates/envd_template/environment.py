"""A template's variables, as the agent and login shells read them."""

import base64
import binascii
import contextlib
import shlex

from envd_template.files import Files

FILE = "/etc/envd/environment"
PATH_SCRIPT = "/etc/profile.d/00-envd.sh"
# Templates of release 1.0.0 have this script, which would override PATH_SCRIPT.
OLD_PATH_SCRIPT = "/etc/profile.d/00-envd-path.sh"


def read(files: Files) -> dict[str, str]:
    variables = {}
    for line in files.read(FILE).lstrip("\ufeff").split("\n"):
        name, equals, value = (part.strip() for part in line.partition("="))
        if name.endswith(":base64"):
            with contextlib.suppress(binascii.Error):
                value = base64.b64decode(value).decode(errors="replace")
        if equals and not name.startswith("#"):
            variables[name.removesuffix(":base64")] = value
    return variables


def add(files: Files, variables: dict[str, str]) -> None:
    """Appends variables to FILE and rewrites PATH_SCRIPT.

    Later lines win, so the image's own variables stay unless they are named here.
    """
    known = read(files)
    lines = [_line(name, value) for name, value in variables.items() if known.get(name) != value]
    if lines:
        files.append_line(FILE, "\n".join(lines))
    path = (known | variables).get("PATH")
    files.write(
        PATH_SCRIPT,
        "# The SDKs run commands in a login shell, and /etc/profile resets PATH. The agent passes\n"
        "# the command's own in ENVD_PATH.\n"
        + (f"PATH={shlex.quote(path)}\n" if path is not None else "")
        + 'export PATH="${ENVD_PATH-$PATH}"\nunset ENVD_PATH\n',
    )
    if files.read(OLD_PATH_SCRIPT):
        files.write(OLD_PATH_SCRIPT, "")


def _line(name: str, value: str) -> str:
    if value == value.strip() and "\n" not in value:
        return f"{name}={value}"
    return f"{name}:base64={base64.b64encode(value.encode(errors='replace')).decode()}"
