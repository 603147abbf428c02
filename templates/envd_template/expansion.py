"""Variables in a Dockerfile's arguments, and in an SDK's ENV step. No command is ever run."""

import re
from collections.abc import Mapping

from envd_template import TemplateError

_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
# One level of nesting is enough for ${A:-${B}}.
VARIABLE = rf"\$(?:{_NAME}|\{{(?:[^{{}}]|\{{[^{{}}]*\}})*\}})"
BRACED = re.compile(rf"({_NAME})(?:(:?)([-+?])(.*))?", re.DOTALL)
PIECE = re.compile(rf"""'[^']*'|"(?:\\.|[^"\\])*"|\\.|{VARIABLE}|\s+|.""", re.DOTALL)


def expand(text: str, variables: Mapping[str, str], escaped: str = "$") -> str:
    """Expands variables, ignoring quotes. A backslash escapes any character of `escaped`."""

    def replace(found: re.Match[str]) -> str:
        return found[0][1] if found[0][0] == "\\" else _value(found[0], variables)

    return re.sub(rf"\\[{re.escape(escaped)}]|{VARIABLE}", replace, text)


def expand_known(text: str, variables: Mapping[str, str]) -> str:
    """Expands variables but leaves an unset $NAME as it is, for paths such as routes/$id.tsx."""

    def replace(found: re.Match[str]) -> str:
        is_unknown = found[0][1] != "{" and found[0][1:] not in variables
        return found[0] if is_unknown else _value(found[0], variables)

    return re.sub(VARIABLE, replace, text)


def words(text: str, variables: Mapping[str, str], splits: bool = True) -> list[str]:
    """Splits and unquotes words as a shell would, but never splits a variable's value."""
    found: list[str] = []
    is_open = False
    for piece in PIECE.findall(text.strip()):
        if piece.isspace() and splits:
            is_open = False
            continue
        if piece in ("'", '"'):
            raise TemplateError(f"a {piece} is never closed")
        if not is_open:
            found.append("")
        found[-1] += _unquote(piece, variables)
        is_open = True
    return found


def word(text: str, variables: Mapping[str, str]) -> str:
    return "".join(words(text, variables, splits=False))


def _unquote(piece: str, variables: Mapping[str, str]) -> str:
    if piece[0] == "'":
        return piece[1:-1]
    if piece[0] == '"':
        return expand(piece[1:-1], variables, escaped='$"\\')
    return piece[-1] if piece[0] == "\\" else expand(piece, variables)


def _value(variable: str, variables: Mapping[str, str]) -> str:
    parts = BRACED.fullmatch(variable[2:-1] if variable[1] == "{" else variable[1:])
    if not parts:
        raise TemplateError(f"{variable} is not supported; there are :-, :+ and :?")
    name, colon, operator, argument = parts.groups()
    value = variables.get(name, "")
    is_set = bool(value) if colon else name in variables
    if operator == "+":
        return word(argument, variables) if is_set else ""
    if operator == "?" and not is_set:
        raise TemplateError(f"{name} is not set: {argument}")
    return word(argument, variables) if operator == "-" and not is_set else value
