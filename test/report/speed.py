"""How fast small images go, and how near that is to what the link allows."""

import functools
from collections.abc import Iterator

from .lab import Lab, Row, pick
from .section import Graph, ratio, section

ONE_IN_FLIGHT = (0, "--depth", 1)
PIPELINED = (0, "--producers", 4)
LATENCY = ("p50_us", "p99_us")
IMAGE_BYTES = 64 * 64

STREAMS = ("--engine", "streams")
PLACEMENTS = {"host": (), "gpu": ("--request-memory", "gpu")}
FLOORS = {
    "host": "one image; request in host memory",
    "gpu": "one image; request and pixels in GPU memory",
}
FRESH = "; fresh"  # ends the name of a floor whose pixels are written before each request
NO_QUEUE = "a kernel in place with no queue"


@functools.cache
def measured_ceilings(lab: Lab) -> dict[str, Row]:
    return {row["name"]: row for row in lab.program("ceilings", lab.point_s)} if lab.gpu else {}


def ceiling(lab: Lab, name: str, column: str) -> float | None:
    return measured_ceilings(lab).get(name, {}).get(column)


def can_place(lab: Lab, memory: str) -> bool:
    """Requests go in GPU memory only where Vulkan can map it."""
    return memory == "host" or FLOORS[memory] in measured_ceilings(lab)


@section("Headlines")
def headlines(lab: Lab) -> Iterator[Row]:
    """64x64 quantize across processes. Each figure stands beside the link's ceiling and the
    streams engine under the same command, all from this run."""
    fresh = (0, "--producers", 12, "--buffers", "fresh")
    for figure, memory, words, column, limit in (
        ("one in flight, rings in host memory", "host", ONE_IN_FLIGHT, "p50_us", FLOORS["host"]),
        ("one in flight, rings in GPU memory", "gpu", ONE_IN_FLIGHT, "p50_us", FLOORS["gpu"]),
        ("4 producers, pipelined", "host", PIPELINED, "throughput_per_s", NO_QUEUE),
        (
            "12 producers that write and read every image",
            "host",
            fresh,
            "throughput_per_s",
            NO_QUEUE,
        ),
    ):
        row: Row = {"figure": figure, "unit": "median µs" if column == "p50_us" else "images/s"}
        if not can_place(lab, memory):
            yield row | {"pixring": None}
            continue
        ours = lab.bench(lab.server(*PLACEMENTS[memory]), *words, seconds=lab.headline_s)
        streams = lab.bench(lab.server(*STREAMS), *words)[column] if lab.gpu else None
        yield row | {
            "pixring": ours[column],
            "ceiling": ceiling(lab, limit, column),
            "ratio_to_ceiling": ratio(ours[column], ceiling(lab, limit, column)),
            "streams": streams,
            "ratio_to_streams": ratio(ours[column], streams),
            **pick(ours, "p99_us"),
        }


@section("Ceilings")
def ceilings(lab: Lab) -> Iterator[Row]:
    """What the link allows with no server: one block that polls one word, and transfers with no
    queue. An image is 4096 bytes each way."""
    lab.need_gpu()
    for row in measured_ceilings(lab).values():
        rate = row["throughput_per_s"]
        yield {
            **{key: row[key] for key in ("name", *LATENCY, "throughput_per_s")},
            "each_way_gb_per_s": rate and rate * IMAGE_BYTES / 1e9,
            **{"wait": "spin", "command": row["command"]},
            "buffers": "fresh" if row["name"].endswith(FRESH) else "reuse",
        }
    if not can_place(lab, "gpu"):
        yield {"name": FLOORS["gpu"], "p50_us": None}


@section(
    "Latency against load",
    split="engine",
    graph=Graph(
        "throughput_per_s", "throughput (images/s)", {"p50_us": "{}"}, "median latency (µs)"
    ),
)
def sweep(lab: Lab) -> Iterator[Row]:
    """4 producers offer Poisson arrivals, from a tenth of the engine's highest throughput to twice
    it. Latency counts from when a request was due, so past the knee it grows with the length of
    the run."""
    engines: dict[str, tuple[object, ...]] = {"cpu engine": ()}
    if lab.gpu:
        engines = {"streams": STREAMS} | {
            f"queue, {threads} threads": ("--engine", "queue", "--threads", threads)
            for threads in (1024, 512, 256)
        }
    for engine, options in engines.items():
        server = lab.server(*options)
        highest = lab.bench(server, *PIPELINED)["throughput_per_s"]
        for step in range(11):
            fraction = 0.1 + 0.19 * step
            result = lab.bench(server, round(highest * fraction), "--producers", 4)
            yield {
                "engine": f"{engine}, {result['blocks']} blocks" if "queue" in engine else engine,
                "load_over_highest": fraction,
                **pick(result, "load_per_s", "throughput_per_s", *LATENCY, "generator_kept_up"),
            }


@section("The cost of crossing to another process")
def crossing(lab: Lab) -> Iterator[Row]:
    """One request in flight. The difference is from calling the same engine in the caller's own
    process, which always spins."""
    engines = [("auto", memory) for memory in PLACEMENTS if can_place(lab, memory)]
    for engine, memory in engines + [("streams", "host")] * bool(lab.gpu):
        seconds = lab.headline_s / 2
        inside = lab.in_process(engine, *ONE_IN_FLIGHT, *PLACEMENTS[memory], seconds=seconds)
        row = {"engine": inside["engine"], "request_memory": memory}
        yield row | {"path": "in-process", **pick(inside, *LATENCY)}
        server = lab.server(*(STREAMS if engine == "streams" else PLACEMENTS[memory]))
        for wait in ("spin", "sleep"):
            across = lab.bench(server, *ONE_IN_FLIGHT, "--wait", wait, seconds=seconds)
            difference = {"p50_difference_us": across["p50_us"] - inside["p50_us"]}
            yield row | {"path": "cross-process", **pick(across, *LATENCY), **difference}


@section("Many producers")
def producers(lab: Lab) -> Iterator[Row]:
    """Every producer floods. Shares are in percent of an equal share. Spinners that outnumber
    the cores sleep after a short spin."""
    crowds = () if lab.quick else (64, 256)
    cases = [
        *((count, "reuse", "spin") for count in (1, 2, 4, 8, 12, *crowds)),
        *((count, "reuse", "sleep") for count in crowds),
        *((count, "fresh", "spin") for count in (1, 4, 12)),
    ]
    for count, buffers, wait in cases:
        words = ("--producers", count, "--buffers", buffers, "--wait", wait)
        result = lab.bench(lab.server(), 0, *words, seconds=2 * lab.point_s)
        shares = [100 * count * each["share"] for each in result["per_producer"]]
        yield {
            **pick(result, "producers", "depth", "throughput_per_s", *LATENCY),
            "slowest_share_percent": min(shares),
            "fastest_share_percent": max(shares),
        }


def placed(lab: Lab, memory: str) -> Iterator[Row]:
    server = lab.server(*PLACEMENTS[memory])
    most = ceiling(lab, NO_QUEUE, "throughput_per_s")
    images = [("--image", image) for image in ("random", "photo", "flat")]

    def measure(case: str, *words: object) -> Row:
        figures = pick(lab.bench(server, *words), "image", *LATENCY, "throughput_per_s")
        return {"request_memory": memory, "case": case, **figures}

    for words in (*images, ("--buffers", "fresh")):
        row = measure("one in flight", *ONE_IN_FLIGHT, *words)
        floor = ceiling(lab, FLOORS[memory] + FRESH * ("fresh" in words), "p50_us")
        yield row | {"floor_us": floor, "over_floor_us": floor and row["p50_us"] - floor}
    floods = [measure("4 producers, pipelined", *PIPELINED, *words) for words in images]
    for row in (*floods, measure("12 producers, pipelined", 0, "--producers", 12)):
        yield row | {"ratio_to_ceiling": ratio(row["throughput_per_s"], most)}
    half = round(floods[0]["throughput_per_s"] / 2)
    yield measure("4 producers, Poisson at half the highest load", half, "--producers", 4)
    if lab.gpu:
        yield measure("4 producers, Poisson at 5 M images/s", 5_000_000, "--producers", 4)


@section("Request rings in host memory and in GPU memory", split="request_memory")
def placements(lab: Lab) -> Iterator[Row]:
    """The floor is one block with no relay and the same placement and buffers; the ceiling is
    a kernel with no queue."""
    for memory in PLACEMENTS:
        if can_place(lab, memory):
            yield from placed(lab, memory)
        else:
            yield {"request_memory": memory, "p50_us": None}


@section("Where a round trip's time goes", split="placement")
def stages(lab: Lab) -> list[Row]:
    """One 64x64 quantize in flight, stage by stage."""
    lab.need_gpu()
    return [row | {"wait": "spin", "buffers": "reuse"} for row in lab.program("stages")]
