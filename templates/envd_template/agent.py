"""The agent's binary, which every template gets."""

import struct
from pathlib import Path

from envd_template import TemplateError, programs

PT_INTERP = 3
ARCHITECTURES = {62: "amd64", 183: "arm64"}


def find(given: Path | None = None) -> Path:
    if given:
        return given
    if programs.INSTALLED_AGENT.is_file():
        return programs.INSTALLED_AGENT
    if on_path := programs.which("envd"):
        return Path(on_path)
    raise TemplateError("envd is not on PATH; name it with --agent")


def read(agent: Path) -> bytes:
    """Reads the agent's binary, and checks that it is a static 64-bit ELF program."""
    binary = agent.read_bytes()
    try:
        magic, table, entry_size, count = struct.unpack_from("<5s27xQ14xHH", binary)
        if magic != b"\x7fELF\x02":
            raise ValueError
        kinds = [struct.unpack_from("<I", binary, table + i * entry_size)[0] for i in range(count)]
    except (struct.error, ValueError):
        raise TemplateError(f"the agent {agent} is not a 64-bit Linux program") from None
    if PT_INTERP in kinds:
        raise TemplateError(f"the agent {agent} is linked dynamically; use a release build")
    return binary


def architecture(binary: bytes) -> str:
    """The ELF binary's architecture, by its OCI name."""
    return ARCHITECTURES.get(struct.unpack_from("<H", binary, 18)[0], "amd64")
