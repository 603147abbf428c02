"""Reads a Dockerfile into instructions, and refuses what cannot be built before anything runs."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from envd_template import TemplateError

BUILT = {
    "FROM",
    "ARG",
    "ENV",
    "RUN",
    "COPY",
    "ADD",
    "WORKDIR",
    "USER",
    "SHELL",
    "VOLUME",
    "CMD",
    "ENTRYPOINT",
}
# Instructions that have no effect on a sandbox.
IGNORED = {"EXPOSE", "HEALTHCHECK", "LABEL", "MAINTAINER", "ONBUILD", "STOPSIGNAL"}
FLAGS = {
    "FROM": {"platform"},
    "RUN": {"mount"},
    "COPY": {"chown", "chmod", "link"},
    "ADD": {"chown", "chmod", "link"},
}
# Quoted text is matched too, so that a << inside it is passed over.
HEREDOC = re.compile(r"""'[^']*'|"[^"]*"|(?:^|\s)\d*<<(-?)(["']?)([A-Za-z_]\w*)\2""")

Lines = Iterator[tuple[int, str]]


@dataclass
class Instruction:
    line: int
    keyword: str
    text: str
    flags: dict[str, str] = field(default_factory=dict)

    def json_list(self) -> list[str] | None:
        """Its arguments, if they are in the form ["a", "b"]."""
        try:
            parsed = json.loads(self.text)
        except ValueError:
            return None
        is_list = isinstance(parsed, list) and all(isinstance(one, str) for one in parsed)
        return parsed if is_list else None


def is_dockerfile(path: Path) -> bool:
    parts = path.name.lower().split(".")
    is_named_so = {parts[0], parts[-1]} & {"dockerfile", "containerfile"}
    return bool(is_named_so) and "tar" not in parts and path.is_file()


def read_text(path: Path) -> str:
    data = path.read_bytes()
    encoding = "utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
    return data.decode(encoding, "replace").replace("\r\n", "\n")


def parse(text: str) -> list[Instruction]:
    if re.match(r"(#.*=.*\n)*#\s*escape\s*=\s*`", text, re.IGNORECASE):
        raise TemplateError("the escape directive is not supported; use backslashes")
    instructions: list[Instruction] = []
    lines = enumerate(text.split("\n"), 1)
    for number, line in lines:
        if _is_blank(line):
            continue
        try:
            instructions.append(_instruction(number, _joined(line, lines), lines))
            _check_order([one.keyword for one in instructions])
        except TemplateError as error:
            raise TemplateError(f"line {number}: {error}") from None
    if not any(one.keyword == "FROM" for one in instructions):
        raise TemplateError("the Dockerfile has no FROM")
    return [one for one in instructions if one.keyword not in IGNORED]


def _is_blank(line: str) -> bool:
    return line.strip()[:1] in ("", "#")


def _joined(line: str, lines: Lines) -> str:
    while line.rstrip().endswith("\\"):
        line = line.rstrip()[:-1] + next((text for _, text in lines if not _is_blank(text)), "")
    return line.strip()


def _instruction(number: int, line: str, lines: Lines) -> Instruction:
    keyword, *rest = line.split(None, 1) or [""]
    found = Instruction(number, keyword.upper(), "".join(rest))
    if found.keyword in IGNORED:
        return found
    if found.keyword not in BUILT:
        raise TemplateError(f"there is no instruction {keyword}")
    while found.keyword in FLAGS and (flag := re.match(r"--([\w-]+)(?:=(\S*))?\s*", found.text)):
        name, value = flag[1].lower(), flag[2] or ""
        # A cache mount only makes a step faster, so it is accepted and ignored.
        if name not in FLAGS[found.keyword] or (name == "mount" and "type=cache" not in value):
            raise TemplateError(f"{found.keyword} {flag[0].strip()} is not supported")
        found.flags[name], found.text = value, found.text[flag.end() :]
    if not found.text:
        raise TemplateError(f"{found.keyword} needs an argument")
    if found.keyword in ("RUN", "COPY", "ADD") and found.json_list() is None:
        _read_heredocs(found, lines)
    return found


def _read_heredocs(instruction: Instruction, lines: Lines) -> None:
    """Appends here-documents to a RUN, for the shell.

    In a bare `RUN <<EOF`, the body itself is the script.
    """
    first_line = instruction.text
    for marker in filter(lambda found: found[3], list(HEREDOC.finditer(first_line))):
        if instruction.keyword != "RUN":
            raise TemplateError(f"{instruction.keyword} with a here-document is not supported")
        body = ""
        for _, line in lines:
            if (line.lstrip("\t") if marker[1] else line) == marker[3]:
                break
            body += f"{line}\n"
        else:
            raise TemplateError(f"the here-document has no line {marker[3]}")
        if marker[0] != first_line:
            instruction.text += f"\n{body}{marker[3]}"
        elif body.startswith("#!"):
            interpreter = body[2:].partition("\n")[0]
            instruction.text = f"{interpreter} /dev/fd/3 3<<'{marker[3]}'\n{body}{marker[3]}"
        else:
            instruction.text = body


def _check_order(keywords: list[str]) -> None:
    if keywords.count("FROM") > 1:
        raise TemplateError(
            "only one stage is supported; build it with Docker, and use what `docker save` writes"
        )
    if "FROM" not in keywords and keywords[-1] != "ARG":
        raise TemplateError("only ARG may come before FROM")
