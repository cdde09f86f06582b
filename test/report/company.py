"""pixring among others: its peers, a neighbour on the GPU, other producers, and nobody at all."""

import ctypes
import functools
import shutil
import time
from collections.abc import Iterator

from .lab import GRID_LINGERS_S, Child, Lab, Row, parse_csv, pick
from .section import ratio, section
from .speed import LATENCY, ONE_IN_FLIGHT

CONTEXTS = "a CUDA context per process"
UNDER_MPS = f"{CONTEXTS} under MPS"


@functools.cache
def contexts(lab: Lab) -> list[Row]:
    """Under MPS too, if CUDA finds a daemon."""
    rows = lab.program("contexts", lab.point_s, mps=True) if lab.gpu else []
    if rows and rows[0]["name"] == UNDER_MPS:
        return lab.program("contexts", lab.point_s) + rows
    return rows


def has_mps(lab: Lab) -> bool:
    return any(row["name"] == UNDER_MPS for row in contexts(lab))


@section("Peers")
def peers(lab: Lab) -> Iterator[Row]:
    """The same 64x64 quantize. Workers are processes or cores, and depth is how many images each
    has in flight. A process with its own context launches a kernel for each image, in place on
    pinned memory. The CPU's images stay in its cache."""
    for depth in (1, 8):
        for count in (1, 4, 8, 12):
            result = lab.bench(lab.server(), 0, "--producers", count, "--depth", depth)
            figures = pick(result, "depth", *LATENCY, "throughput_per_s")
            yield {"name": f"pixring, {result['engine']} engine", "workers": count, **figures}
    rows = contexts(lab) + lab.program("cpu-peer", lab.point_s)
    yield from (row | {"wait": "spin", "buffers": "reuse"} for row in rows)
    for name in (CONTEXTS, UNDER_MPS):
        if all(row["name"] != name for row in rows):
            yield {"name": name, "p50_us": None, "p99_us": None, "throughput_per_s": None}


def busy_spell(other: Child, heading: str, seconds: float) -> Row:
    assert other.process.stdin
    print(file=other.process.stdin, flush=True)
    time.sleep(seconds)
    print(file=other.process.stdin, flush=True)
    return parse_csv(heading + other.line())[0]


def beside_neighbour(lab: Lab, mps: bool) -> Iterator[Row]:
    lab.stop_servers()
    with lab.running([lab.build / "test/neighbour", lab.point_s], mps) as other:
        heading = other.line()
        alone = parse_csv(heading + other.line())[0]

        def states(pixring: str, theirs: Row | None) -> Row:
            row = {"sharing": "MPS" if mps else "time slices", "pixring": pixring}
            if not theirs:
                return row | {"neighbour": "idle"}
            speed = ratio(100 * theirs["throughput_per_s"], alone["throughput_per_s"])
            kernel = {"its_kernel_p50_us": theirs["p50_us"], "its_speed_percent": speed}
            return row | {"neighbour": "busy", **kernel}

        yield states("not running", alone) | {"command": other.command}
        for options in ((), ("--blocks", 8)):
            server = lab.server(*options, mps=mps)
            for words, load in (ONE_IN_FLIGHT, "one in flight"), ((0,), "flooded"):
                figures = ("blocks", *LATENCY, "throughput_per_s")
                yield states(load, None) | pick(lab.bench(server, *words), *figures)
                with lab.background(server, *words, "--warmup", 0) as ours:
                    theirs = busy_spell(other, heading, 2 * lab.point_s)
                yield states(load, theirs) | pick(ours, *figures)
            lab.settle()
            theirs = busy_spell(other, heading, lab.point_s)
            yield states("idle", theirs) | {"blocks": ours["blocks"]}
        other.finish()
    lab.stop_servers()


@section("A neighbour on the same GPU", split="sharing")
def neighbour(lab: Lab) -> Iterator[Row]:
    """Another process runs kernels that fill the GPU, one after another. Its speed is in percent
    of what it reaches alone; the other figures are pixring's, with one producer."""
    lab.need_gpu()
    yield from beside_neighbour(lab, mps=False)
    if has_mps(lab):
        yield from beside_neighbour(lab, mps=True)
    else:
        yield {"sharing": "MPS", "p50_us": None}


@section("Sharing a server")
def sharing(lab: Lab) -> Iterator[Row]:
    """What one producer of 64x64 images sees while others use the server."""
    server, idle = lab.server(), 15 if lab.quick else 255
    light = (10_000 if lab.gpu else 1_000, "--depth", 64)
    name = f"Poisson, {light[0]:,} a second"
    others: dict[str, tuple[object, ...]] = {
        "one that floods": (),
        "8 that flood": ("--producers", 8),
    }
    if lab.gpu:
        others["a stream of 4K clahe"] = ("--op", "clahe", "--size", "3840x2160", "--depth", 4)
        for side in (512, 2048):
            sizes = ("--size", f"{side + 100}x{side + 100}", "--template", f"{side}x{side}")
            others[f"matches of a {side}x{side} template"] = ("--op", "match", *sizes, "--depth", 2)

    def row(load: str, beside: str, *words: object) -> Row:
        result = lab.bench(server, *words, seconds=2 * lab.point_s)
        return {"load": load, "beside": beside, **pick(result, *LATENCY, "max_us")}

    yield row("one in flight", "nobody", *ONE_IN_FLIGHT)
    yield row("one in flight", f"{idle} idle producers", *ONE_IN_FLIGHT, "--idle", idle)
    yield row(name, "nobody", *light)
    for beside, words in others.items():
        with lab.background(server, 0, *words) as theirs:
            ours = row(name, beside, *light)
        command = f"{theirs['command']} & {ours['command'].split(' & ')[-1]}"
        yield ours | {"their_throughput_per_s": theirs["throughput_per_s"], "command": command}


def cpu_time_s(pid: int) -> float:
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(f"process {pid} has no CPU clock")
    return time.clock_gettime(clock.value)


def gpu_busy_percent(lab: Lab) -> float | None:
    """Of the busiest GPU, over the driver's last sample, which takes up to a second."""
    if not lab.gpu or not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits"]
    with lab.running(query) as child:
        return max((float(word) for word in child.finish().split() if word.isdigit()), default=None)


@section("Idling")
def idling(lab: Lab) -> Iterator[Row]:
    """What a server uses while its one producer is silent, and how long a request takes after a
    quarter of a second of that."""
    server, quiet_s = lab.server(), 0.2 if lab.quick else 2.0
    pid = server.child.process.pid
    with lab.background(server, 0.01, "--arrivals", "even", "--wait", "sleep"):
        time.sleep(2 * GRID_LINGERS_S)
        before_s = cpu_time_s(pid)
        time.sleep(quiet_s)
        used = {"core_percent": 100 * (cpu_time_s(pid) - before_s) / quiet_s}
        busy = {"gpu_percent": gpu_busy_percent(lab)}
    first = lab.bench(server, 4, "--arrivals", "even", seconds=quiet_s + 0.2)
    yield {**used, **busy, **pick(first, "completed", "p50_us", "max_us")}
