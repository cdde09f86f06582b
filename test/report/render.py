"""Turns the saved CSV files, and nothing else, into Markdown tables and SVG graphs."""

import re
from collections.abc import Iterator
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, StrMethodFormatter

from .lab import Row
from .section import CONDITIONS, SECTIONS, Graph, Section

UNITS = {
    "gb_per_s": "GB/s",
    "gflop_per_s": "Gflop/s",
    "mpixel_per_s": "Mpixel/s",
    "per_s": "1/s",
    "us": "µs",
    "s": "s",
    "percent": "%",
}
SPELLINGS = {"us": "µs", "p50": "median", "gpu": "GPU", "opencv": "OpenCV"}
NOTHING_TO_SHOW = {"failed": "**Failed:**", "absent": "Not measured:"}


def heading(column: str) -> str:
    for suffix, unit in UNITS.items():
        if column == suffix:
            return unit
        if column.endswith(f"_{suffix}"):
            return f"{heading(column.removesuffix(f'_{suffix}'))} ({unit})"
    return " ".join(SPELLINGS.get(word, word) for word in column.split("_"))


def cell(value: object) -> str:
    if not isinstance(value, float):
        return re.sub(r"([\\|*_`<\[])", r"\\\1", str(value))
    if abs(value) >= 1e6:
        return f"{value / 1e6:,.2f} M"
    if abs(value) >= 100 or value.is_integer():
        return f"{value:,.0f}"
    return f"{value:.2f}" if abs(value) >= 0.1 else f"{value:.2g}"


def groups(rows: list[Row], column: str | None) -> dict[str, list[Row]]:
    found: dict[str, list[Row]] = {}
    for row in rows:
        found.setdefault(row[column] if column else "", []).append(row)
    return found


def table(rows: list[Row], split: str | None) -> Iterator[str]:
    """Conditions that all rows share go beneath it."""
    seen = {column: [row[column] for row in rows if row[column] != ""] for column in rows[0]}
    shared = [column for column in CONDITIONS if len(set(seen.get(column, []))) == 1]
    columns = [
        column for column in seen if seen[column] and column not in (*shared, split, "command")
    ]
    numeric = [any(isinstance(value, float) for value in seen[column]) for column in columns]

    yield f"| {' | '.join(map(heading, columns))} |"
    yield f"|{'|'.join('--:' if right else '---' for right in numeric)}|"
    for row in rows:
        yield f"| {' | '.join(cell(row[column]) for column in columns)} |"
    yield ""
    notes = [f"{column.capitalize()}: {cell(seen[column][0])}." for column in shared]
    if commands := seen.get("command"):
        which = "Command" if len(set(commands)) == 1 else "First command (the CSV has each row's)"
        notes.append(f"{which}: `{commands[0]}`")
    yield " ".join(notes)
    yield ""


def draw(section: Section, graph: Graph, rows: list[Row]) -> Figure:
    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    for number, (name, group) in enumerate(groups(rows, section.split).items()):
        for (column, label), style in zip(graph.ys.items(), ("-", "--", ":"), strict=False):
            points = [
                (row[graph.x], row[column]) for row in group if isinstance(row[column], float)
            ]
            if points:
                axes.plot(
                    *zip(*points, strict=True),
                    f"C{number}{'osD^'[number % 4]}{style}",
                    label=label.format(name),
                    markersize=5,
                    markerfacecolor=None if style == "-" else "white",
                )
    axes.set(xlabel=graph.x_label, ylabel=graph.y_label, yscale="log")
    if graph.log_x:
        axes.set_xscale("log")
    axes.xaxis.set_major_formatter(EngFormatter())
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
    axes.set_title(rows[0]["hardware"], fontsize="small")
    axes.grid(alpha=0.3)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.13), ncol=2, frameon=False)
    figure.suptitle(section.title)
    return figure


def page(section: Section, folder: Path) -> Iterator[str]:
    rows = section.load(folder)
    picture = folder / f"{section.name}.svg"
    picture.unlink(missing_ok=True)
    yield from (f"## {section.title}", "")
    for column, words in NOTHING_TO_SHOW.items():
        if column in rows[0]:
            yield from (f"{words} {cell(rows[0][column])}", "")
            return
    yield from (f"{section.about} Data: [{section.name}.csv]({section.name}.csv).", "")
    if section.graph:
        with matplotlib.rc_context({"svg.hashsalt": "pixring", "svg.fonttype": "none"}):
            draw(section, section.graph, rows).savefig(picture, metadata={"Date": None})
        yield from (f"![{section.title}]({picture.name})", "")
    for name, group in groups(rows, section.split).items():
        if section.split:
            yield from (f"### {heading(section.split).capitalize()}: {cell(name)}", "")
        yield from table(group, section.split)


def render(folder: Path) -> Path:
    lines = ["# pixring: measured performance", ""]
    for section in SECTIONS.values():
        if section.path(folder).exists():
            lines += page(section, folder)
    path = folder / "report.md"
    path.write_text("\n".join(lines), encoding="utf-8")
    return path
