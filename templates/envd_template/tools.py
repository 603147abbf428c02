"""The programs that users' steps and the SDKs' ready checks rely on, and how to install them."""

from envd_template.files import Files
from envd_template.settings import STANDARD_PATH

TOOLS = ("bash", "sudo", "curl", "git", "ss", "pgrep")
DEBIAN_NAMES = {"ss": "iproute2", "pgrep": "procps"}
FEDORA_NAMES = {"ss": "iproute", "pgrep": "procps-ng"}
# By package manager: its install command, and the packages whose names differ from their tool's.
INSTALLERS = {
    "apt-get": (
        "apt-get -q update && DEBIAN_FRONTEND=noninteractive"
        " apt-get -q install --yes --no-install-recommends {} && apt-get clean",
        DEBIAN_NAMES,
    ),
    "apk": ("apk add --no-cache {}", DEBIAN_NAMES),
    "dnf": ("dnf install -y {}", FEDORA_NAMES),
    "microdnf": ("microdnf install -y {}", FEDORA_NAMES),
    "yum": ("yum install -y {}", FEDORA_NAMES),
    "pacman": ("pacman -Sy --noconfirm --needed {}", DEBIAN_NAMES | {"pgrep": "procps-ng"}),
}


def has_program(files: Files, name: str) -> bool:
    return any(files.has(f"{folder}/{name}") for folder in STANDARD_PATH.split(":"))


def missing(files: Files) -> list[str]:
    return [tool for tool in TOOLS if not has_program(files, tool)]


def install_command(files: Files, wanted: list[str]) -> str | None:
    """None if the image has no package manager that we know."""
    for program, (line, names) in INSTALLERS.items():
        if has_program(files, program):
            return line.format(" ".join(["ca-certificates", *(names.get(t, t) for t in wanted)]))
    return None
