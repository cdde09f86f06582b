"""python3 -m report --build DIR --out DIR, with this package's parent folder on PYTHONPATH."""

import argparse
import contextlib
import subprocess
import sys
import time
from pathlib import Path

from . import builds, company, operations, speed  # noqa: F401  (they add their sections)
from .lab import Absent, Failed, Lab
from .render import render
from .section import SECTIONS, Section

FAILURES = (Failed, OSError, subprocess.SubprocessError, KeyError, ValueError)


def progress(text: str, end: str = "") -> None:
    print(text, end=end, file=sys.stderr, flush=True)


def measure(section: Section, lab: Lab, folder: Path) -> bool:
    """Saves the section's rows, or why there are none. Returns False if it failed."""
    started, rows, outcome = time.monotonic(), [], "done"
    try:
        for row in section.measure(lab):
            rows.append(row | {"hardware": lab.hardware})
            progress(".")
    except Absent as cause:
        rows, outcome = [{"absent": str(cause)}], f"not measured ({cause})"
    except FAILURES as cause:
        words = " ".join(f"{type(cause).__name__}: {cause}".removeprefix("Failed: ").split())
        rows, outcome = [{"failed": words}], f"FAILED ({words})"
        with contextlib.suppress(*FAILURES):  # one of them may be the cause
            lab.stop_servers()
    section.save(folder, rows)
    progress(f" {outcome} in {time.monotonic() - started:.1f} s", end="\n")
    return "failed" not in rows[0]


def main() -> int:
    parser = argparse.ArgumentParser(prog="report", description=sys.modules["report"].__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"), help="the built programs")
    parser.add_argument("--out", type=Path, default=Path("build/report"), help="for the results")
    parser.add_argument("--only", metavar="SECTION,...", help=f"of: {', '.join(SECTIONS)}")
    parser.add_argument("--quick", action="store_true", help="short runs, to see that it works")
    parser.add_argument("--render", action="store_true", help="only redraw, from saved CSV files")
    arguments = parser.parse_args()
    names = arguments.only.split(",") if arguments.only else list(SECTIONS)
    if unknown := [name for name in names if name not in SECTIONS]:
        parser.error(f"no section is named {unknown[0]!r}; there are: {', '.join(SECTIONS)}")

    failed = []
    if not arguments.render:
        arguments.out.mkdir(parents=True, exist_ok=True)
        with contextlib.closing(Lab(arguments.build.resolve(), arguments.quick)) as lab:
            for number, name in enumerate(names, 1):
                progress(f"[{number}/{len(names)}] {name} ")
                if not measure(SECTIONS[name], lab, arguments.out):
                    failed.append(name)
    elif not any(section.path(arguments.out).exists() for section in SECTIONS.values()):
        parser.error(f"{arguments.out} holds no results to draw; run without --render first")
    print(render(arguments.out))
    if failed:
        progress(f"report: failed: {', '.join(failed)}", end="\n")
    return int(bool(failed))


sys.exit(main())
