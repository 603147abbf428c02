"""Rows as a Markdown table and as a chart."""

import statistics
from html import escape

from bench.table import Row

NOISE = 0.15  # Another run may well fall on the other side of a goal that is this near.


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def cell(row: Row, side: str) -> str:
    """The median, and half the distance between the best run and the worst."""
    if not (values := row.values(side)):
        return ""
    spread = f" ±{(max(values) - min(values)) / 2 / row.median(side):.0%}" if values[1:] else ""
    return number(row.median(side)) + spread


def verdict(row: Row) -> list[str]:
    if (gain := row.gain()) is None:
        return ["", ""]
    if row.goal is None:
        return [f"{gain:.1f}×", ""]
    word = "met" if gain >= row.goal else "**missed**"
    is_narrow = row.values("envd")[1:] and abs(gain / row.goal - 1) < NOISE
    return [f"{gain:.1f}×", f"{row.goal:g}×, {word}{' narrowly' if is_narrow else ''}"]


def client_share(row: Row) -> str:
    shares = [one.client_share for one in row.readings["envd"] if one.client_share is not None]
    return f"{statistics.median(shares):.0%}" if shares else ""


def markdown(header: list[str], lines: list[list[str]]) -> str:
    """Leaves out the columns that are empty."""
    kept = [column for column in range(len(header)) if any(line[column] for line in lines)]
    table = [header, ["---"] * len(header), *lines]
    return "\n".join(f"| {' | '.join(line[column] for column in kept)} |" for line in table)


def comparison(rows: list[Row]) -> str:
    header = ["Measure", "envd", "Upstream", "Gain", "Goal", "No daemon", "Client's CPU"]
    lines = [
        [f"{row.title} ({row.unit})", cell(row, "envd"), cell(row, "peer"), *verdict(row)]
        + [cell(row, "floor"), client_share(row)]
        for row in rows
    ]
    return markdown(header, lines)


def sides(rows: list[Row]) -> str:
    names = list(dict.fromkeys(name for row in rows for name in row.readings))
    lines = [[f"{row.title} ({row.unit})", *(cell(row, name) for name in names)] for row in rows]
    return markdown(["Measure", *names], lines)


def chart(rows: list[Row]) -> str:
    """An SVG with a bar for each gain, and a tick at its goal."""
    gains = [(row, gain) for row in rows if row.goal and (gain := row.gain())]
    left, pitch = 230, 26
    scale = 420 / max(max(gain, row.goal or 0) for row, gain in gains)
    parts = ['<text x="10" y="22">Times better than upstream envd. The tick is the goal.</text>']
    for index, (row, gain) in enumerate(gains):
        y, goal = 40 + index * pitch, row.goal or 0
        colour = "#2b7bba" if gain >= goal else "#d98e2b"
        parts += [
            f'<text x="{left - 8}" y="{y + 13}" text-anchor="end">{escape(row.title)}</text>',
            f'<rect x="{left}" y="{y}" width="{gain * scale:.0f}" height="17" fill="{colour}"/>',
            f'<rect x="{left + goal * scale - 1:.0f}" y="{y - 2}" width="2" height="21"/>',
            f'<text x="{left + max(gain, goal) * scale + 6:.0f}" y="{y + 13}">{gain:.1f}×</text>',
        ]
    size = f'width="710" height="{50 + len(gains) * pitch}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif"'
    background = f'<rect {size} fill="white"/>'
    return "\n".join([f'{opening} font-size="13">', background, *parts, "</svg>\n"])


def figures(named: dict[str, float]) -> str:
    return markdown(["Measure", "Value"], [[name, number(value)] for name, value in named.items()])
