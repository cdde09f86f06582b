"""Every operation at every size, beside OpenCV, the reference and other GPU code."""

import functools
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np
from numpy.typing import NDArray

from .lab import ROOT, Lab, Row, parse_csv, pick
from .section import Graph, ratio, section
from .speed import ONE_IN_FLIGHT

HD, UHD = (1920, 1080), (3840, 2160)
OPENCV_HAS = ("equalize", "clahe", "invert", "match")  # its histogram takes no 32-bit integers


@dataclass(frozen=True)
class Case:
    operation: str
    size: tuple[int, int]
    template: int = 0
    bins: int = 0  # of RGB with 32-bit values
    bits: int = 8

    @property
    def name(self) -> str:
        """As the programs that time kernels have it."""
        size = "{}x{}".format(*self.size)
        if self.template:
            return f"{self.template}x{self.template} in {size}"
        if self.bins:
            return f"{size} {self.bins} bins"
        if self.operation == "restore":
            return f"{size} 10% noise"
        return size if self.bits == 8 else f"{size} {self.bits} bits"

    @property
    def words(self) -> tuple[object, ...]:
        words = ("--op", self.operation, "--size", "{}x{}".format(*self.size))
        if self.template:
            return (*words, "--template", f"{self.template}x{self.template}")
        if self.bins:
            return (*words, "--bins", self.bins, "--channels", 3, "--bits", 32)
        return (*words, "--image", "photo", "--bits", self.bits)

    @property
    def pixels(self) -> int:
        return self.size[0] * self.size[1]

    @property
    def flops(self) -> int:
        width, height = (side - self.template + 1 for side in self.size)
        return 24 * self.template**2 * width * height

    @property
    def is_light(self) -> bool:
        """Whether the cpu engine does it in moments."""
        return self.flops < 10**9 and self.pixels <= HD[0] * HD[1]

    def rates(self, prefix: str, us: float | None) -> Row:
        return {
            f"{prefix}mpixel_per_s": "" if self.template else ratio(self.pixels, us),
            f"{prefix}gflop_per_s": ratio(self.flops / 1e3, us) if self.template else "",
        }


CASES = [
    *(
        Case(operation, size)
        for operation in ("quantize", "equalize", "clahe", "invert")
        for size in ((64, 64), HD, UHD)
    ),
    Case("clahe", HD, bits=16),
    *(Case("histogram", (n, n), bins=bins) for n in (512, 2048) for bins in (4, 256, 65536)),
    *(Case("match", size, template=32) for size in ((64, 64), HD)),
    *(Case("match", (n + 100, n + 100), template=n) for n in (64, 512, 1024, 2048, 4096)),
    *(Case("restore", (n, n)) for n in (64, 2048)),
]
SIZES = [*((n, n) for n in (16, 32, 64, 96, 128, 256)), (640, 480), (1280, 720), HD, UHD]


def photo(size: tuple[int, int], bits: int) -> NDArray[np.uint8 | np.uint16]:
    """Shading and noise much like the benchmark's."""
    y, x = np.ogrid[: size[1], : size[0]]
    noise = np.random.default_rng(1).integers(-1500, 1500, (size[1], size[0]))
    values = 32768 + 16000 * np.sin(x / 108) + 12000 * np.sin(y / 60) + noise
    return np.asarray(values / 2 ** (16 - bits), np.uint16 if bits > 8 else np.uint8)


def opencv_call(case: Case) -> Callable[[], object]:
    import cv2

    cv2.setNumThreads(1)
    image = photo(case.size, case.bits)
    out, clahe = image.copy(), cv2.createCLAHE(40, (8, 8))
    patch = image[: case.template, : case.template]
    poses = [np.rot90(side, turns).copy() for side in (patch, patch[:, ::-1]) for turns in range(4)]
    calls: dict[str, Callable[[], object]] = {
        "equalize": lambda: cv2.equalizeHist(image, out),
        "clahe": lambda: clahe.apply(image, out),
        "invert": lambda: cv2.bitwise_not(image, out),
        "match": lambda: min(cv2.matchTemplate(image, p, cv2.TM_SQDIFF).min() for p in poses),
    }
    return calls[case.operation]


def opencv_us(lab: Lab, case: Case) -> float | None:
    """The median on one core. Templates over 512 would take seconds."""
    if case.operation not in OPENCV_HAS or case.template > 512 or not find_spec("cv2"):
        return None
    call = opencv_call(case)
    times_ns: list[int] = []
    stop = time.monotonic() + lab.point_s / 3
    while len(times_ns) < 3 or time.monotonic() < stop:
        started_ns = time.perf_counter_ns()
        call()
        times_ns.append(time.perf_counter_ns() - started_ns)
    return statistics.median(times_ns) / 1e3


@functools.cache
def host_to_host(lab: Lab, case: Case) -> Row:
    result = lab.bench(lab.server(), *ONE_IN_FLIGHT, *case.words, seconds=lab.point_s / 2)
    return result | {"opencv_us": opencv_us(lab, case)}


@functools.cache
def kernel_times(lab: Lab) -> list[Row]:
    return lab.program("kernel-peers") + lab.program("search-peers") if lab.gpu else []


def kernel_us(lab: Lab, operation: str, case: str) -> float | None:
    ours = (operation, case, "pixring")
    rows = (
        r for r in kernel_times(lab) if (r["operation"], r["case"], r["implementation"]) == ours
    )
    return next((row["kernel_us"] for row in rows), None)


@section("The operations, host to host", split="operation")
def operations(lab: Lab) -> Iterator[Row]:
    """The median with one request in flight across processes, transfers included; and the kernels
    alone, on data in GPU memory. OpenCV and the reference run on one core. Histograms are of RGB
    with 32-bit values. Large matches are checked against a planted template, since the reference
    would take minutes."""
    for case in CASES:
        row: Row = {"operation": case.operation, "case": case.name}
        if not lab.gpu and not case.is_light:
            yield row | {"p50_us": None}
            continue
        result = host_to_host(lab, case)
        us, kernel = result["p50_us"], kernel_us(lab, case.operation, case.name)
        moved_gb_per_s = (result["input_bytes"] + result["output_bytes"]) / us / 1e3
        row |= {"p50_us": us, "moved_gb_per_s": moved_gb_per_s, **case.rates("", us)}
        row |= {"kernel_us": kernel, **case.rates("kernel_", kernel)}
        for peer in ("reference", "opencv") if case.operation in OPENCV_HAS else ("reference",):
            row[f"{peer}_us"] = result[f"{peer}_us"]
            row[f"speed_up_over_{peer}"] = ratio(result[f"{peer}_us"], us)
        yield row | pick(result)


@section("Kernels beside their peers")
def kernels(lab: Lab) -> Iterator[Row]:
    """The data is in GPU memory throughout."""
    lab.need_gpu()
    for row in kernel_times(lab):
        if row["implementation"] != "pixring":
            ours = kernel_us(lab, row["operation"], row["case"])
            yield {
                **{key: row[key] for key in ("operation", "case", "command")},
                "pixring_us": ours,
                "peer": row["implementation"],
                "peer_us": row["kernel_us"],
                "speed_up": ratio(row["kernel_us"], ours),
            }


@section(
    "Latency against image size",
    split="operation",
    graph=Graph(
        "pixels",
        "image size (pixels)",
        {"p50_us": "{}, pixring", "opencv_us": "{}, OpenCV on one core"},
        "median latency, host to host (µs)",
        log_x=True,
    ),
)
def sizes(lab: Lab) -> Iterator[Row]:
    """One request in flight across processes. Where OpenCV's line is the lower, the caller's own
    core is the quicker."""
    for case in (Case(operation, size) for operation in ("equalize", "clahe") for size in SIZES):
        if lab.gpu or case.is_light:
            row = {"operation": case.operation, "size": case.name, "pixels": case.pixels}
            yield row | pick(host_to_host(lab, case), "p50_us", "opencv_us")


@section("From Python")
def python(lab: Lab) -> Iterator[Row]:
    """64x64 equalize on NumPy arrays, one a call or a stack at once, beside the same from C."""
    server = lab.server()
    from_c = lab.bench(server, *ONE_IN_FLIGHT, "--op", "equalize")
    call = {"case": "call", "implementation": "pixring from C", "us_per_image": from_c["p50_us"]}
    yield call | {"images_per_s": from_c["throughput_per_s"], "command": from_c["command"]}

    words = [sys.executable, ROOT / "test/peers/python_calls.py"]
    env = {"PYTHONPATH": str(lab.build / "python")}
    with lab.running(words, hidden=["--socket", server.socket], env=env) as child:
        rows = parse_csv(child.finish())
    yield from (row | {"command": "python3 test/peers/python_calls.py"} for row in rows)
    for peer in ("cv2", "cupy"):
        if all(row["implementation"] != peer for row in rows):
            yield {"case": "call", "implementation": peer, "us_per_image": None}
