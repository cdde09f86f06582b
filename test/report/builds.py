"""The same requests on servers whose resident kernels hold different operations."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator

from .lab import ROOT, Lab, Row, Server, pick
from .section import section
from .speed import ONE_IN_FLIGHT, PIPELINED

BUILT_IN = ("quantize", "equalize", "clahe", "histogram", "match", "restore", "invert")
THRESHOLD = ("--operation", ROOT / "producers/examples/operations/threshold.cu")
LOADS = {"p50_us": ONE_IN_FLIGHT, "throughput_per_s": PIPELINED}

Case = tuple[str, str]  # the names of a server and an operation
Starters = dict[str, Callable[[], Server]]


def by_turns(lab: Lab, starters: Starters, cases: list[Case]) -> dict[Case, Row]:
    """Medians over rounds with new servers: two starts of one program differ by up to 5%."""
    runs: dict[tuple[Case, str], list[Row]] = defaultdict(list)
    startups_s: dict[str, list[float]] = defaultdict(list)
    for _ in range(1 if lab.quick else 7):
        lab.stop_servers()
        for name, start in starters.items():
            startups_s[name].append(start().startup_s)
        for name, operation in cases:
            for column, load in LOADS.items():
                words = (*load, "--op", operation, "--warmup", 0.02)
                result = lab.bench(starters[name](), *words, seconds=lab.point_s / 4)
                runs[(name, operation), column].append(result)
    lab.stop_servers()
    return {
        case: {"server": case[0], **pick(runs[case, "p50_us"][0], "operation")}
        | {key: statistics.median(run[key] for run in runs[case, key]) for key in LOADS}
        | {"slowest_start_s": max(startups_s[case[0]]) if case[1] == "quantize" else ""}
        for case in cases
    }


def change(row: Row, before: Row) -> Row:
    return {
        "latency_change_percent": 100 * (row["p50_us"] / before["p50_us"] - 1),
        "throughput_change_percent": 100
        * (row["throughput_per_s"] / before["throughput_per_s"] - 1),
    }


@section("What the other operations cost quantize")
def crowding(lab: Lab) -> Iterator[Row]:
    """All operations share the resident kernel's registers and instruction cache. Latency is with
    one 64x64 request in flight, and throughput with 4 producers. The servers take turns, and each
    figure is the median over 7 starts of its server."""
    lab.need_gpu()
    servers: Starters = {
        "quantize only": lambda: lab.server(program="test/quantize-only-pixringd"),
        "as built": lab.server,
    }
    alone, crowded = by_turns(lab, servers, [(name, "quantize") for name in servers]).values()
    yield from (alone, crowded | change(crowded, alone))


@section("A loaded operation", split="server")
def loaded(lab: Lab) -> Iterator[Row]:
    """The threshold example, linked into the resident kernel as the server starts. Built-in
    operations are compared with themselves on a server as built, and the threshold with quantize
    there. The method is that of the section before."""
    lab.need_gpu()
    servers: Starters = {"as built": lab.server, "threshold loaded": lambda: lab.server(*THRESHOLD)}
    cases = [(name, operation) for name in servers for operation in BUILT_IN]
    rows = by_turns(lab, servers, [*cases, ("threshold loaded", "threshold")])
    for (name, operation), row in rows.items():
        if name != "as built":
            row = row | change(row, rows.get(("as built", operation), rows["as built", "quantize"]))
        yield row
