"""A section of the report is a function that measures, and the one CSV file that it fills."""

import csv
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from .lab import Lab, Row, parse_csv

NOT_MEASURED = "not measured"
CONDITIONS = ("hardware", "wait", "buffers")

Measure = Callable[[Lab], Iterable[Row]]


@dataclass(frozen=True)
class Graph:
    """Columns of a section, drawn as one line for each value of its `split` and each of `ys`."""

    x: str
    x_label: str
    ys: dict[str, str]  # a column, and its words in the legend
    y_label: str
    log_x: bool = False


@dataclass(frozen=True)
class Section:
    name: str
    title: str
    about: str
    measure: Measure
    split: str | None  # a table for each value of this column
    graph: Graph | None

    def path(self, folder: Path) -> Path:
        return folder / f"{self.name}.csv"

    def save(self, folder: Path, rows: list[Row]) -> None:
        with self.path(folder).open("w", newline="") as file:
            columns = list(dict.fromkeys(key for row in rows for key in row))
            columns.sort(key=lambda column: column in (*CONDITIONS, "command"))
            writer = csv.DictWriter(file, columns, lineterminator="\n")
            writer.writeheader()
            writer.writerows({key: field(value) for key, value in row.items()} for row in rows)

    def load(self, folder: Path) -> list[Row]:
        return parse_csv(self.path(folder).read_text())


def field(value: object) -> object:
    if value is None:
        return NOT_MEASURED
    return f"{value:.7g}" if isinstance(value, float) else value


SECTIONS: dict[str, Section] = {}


def section(
    title: str, split: str | None = None, graph: Graph | None = None
) -> Callable[[Measure], Measure]:
    """Adds a function to the report. Its docstring goes above its table."""

    def add(measure: Measure) -> Measure:
        about = " ".join((measure.__doc__ or "").split())
        SECTIONS[measure.__name__] = Section(measure.__name__, title, about, measure, split, graph)
        return measure

    return add


def ratio(top: float | None, bottom: float | None) -> float | None:
    return top / bottom if top is not None and bottom else None
