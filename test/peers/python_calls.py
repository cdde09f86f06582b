"""Times the equalization of 64x64 images from Python, host memory to host memory. Prints CSV.

`call` is one image a call and `batch` a stack of them. pixring's results are fresh arrays, except
in shared memory, where they go to out=. Each figure is the median of many timed rounds, after the
implementation's result has been compared with NumPy's.
"""

import argparse
import importlib.util
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import pixring

BATCH = 4096
SECONDS = 0.2  # for each row
ROUND_SECONDS = 0.0005  # at least, so that reading the clock does not count

# CuPy at its best: one launch, with a block of 256 threads for each image.
CUPY_KERNEL = """
extern "C" __global__ void equalize(unsigned char *images)
{
    __shared__ unsigned below[256], lowest;
    unsigned char *pixels = images + 4096 * blockIdx.x;
    const unsigned value = threadIdx.x;

    below[value] = 0;
    lowest = 4096;
    __syncthreads();
    for (unsigned i = value; i < 4096; i += 256)
        atomicAdd(&below[pixels[i]], 1);
    __syncthreads();
    for (unsigned step = 1; step < 256; step *= 2) {
        const unsigned more = value >= step ? below[value - step] : 0;
        __syncthreads();
        below[value] += more;
        __syncthreads();
    }
    if (below[value])
        atomicMin(&lowest, below[value]);
    __syncthreads();
    for (unsigned i = value; i < 4096; i += 256)
        pixels[i] = __float2int_rn((below[pixels[i]] - lowest) * (255.0f / (4096 - lowest)));
}
"""

Array = NDArray[Any]
Case = tuple[str, Array, Callable[[], Any]]


def equalize_by_definition(image: Array) -> Array:
    below = np.bincount(image.ravel(), minlength=256).cumsum()
    below -= below[image.min()]
    table: Array = np.rint(below.astype(np.float32) * (np.float32(255) / np.float32(below[-1])))
    return table.clip(0, 255).astype(np.uint8).take(image)


def pixring_cases(client: pixring.Client, stack: Array) -> Iterator[Case]:
    for images in stack[0], stack:
        shared, out = client.empty(images.shape), client.empty(images.shape)
        shared[...] = images
        yield "pixring", images, partial(client.equalize, images)
        yield "pixring shared", images, partial(client.equalize, shared, out=out)
    yield "pixring list", stack, partial(client.equalize, list(stack))


def opencv_cases(stack: Array) -> Iterator[Case]:
    import cv2

    cv2.setNumThreads(1)
    yield "cv2", stack[0], partial(cv2.equalizeHist, stack[0])
    yield "cv2", stack, lambda: [cv2.equalizeHist(image) for image in stack]


def cupy_cases(stack: Array) -> Iterator[Case]:
    import cupy

    kernel = cupy.RawKernel(CUPY_KERNEL, "equalize")

    def equalize(images: Array) -> Any:
        on_gpu = cupy.asarray(images)
        kernel((images.size // (64 * 64),), (256,), (on_gpu,))
        return on_gpu.get()

    for images in stack[0], stack:
        yield "cupy", images, partial(equalize, images)


def seconds_per_call(function: Callable[[], Any]) -> float:
    def time_round(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            function()
        return (time.perf_counter() - start) / calls

    calls = 1 + int(ROUND_SECONDS / min(time_round(1) for _ in range(3)))
    rounds, end = [time_round(calls)], time.perf_counter() + SECONDS
    while time.perf_counter() < end:
        rounds.append(time_round(calls))
    return statistics.median(rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--socket", help="the server's; otherwise the default one")
    client = pixring.Client(parser.parse_args().socket)
    stack = np.random.default_rng(0).integers(40, 200, (BATCH, 64, 64), np.uint8)
    expected = [equalize_by_definition(image) for image in stack]
    cases = [pixring_cases(client, stack)]
    for module, peer_cases in ("cv2", opencv_cases), ("cupy", cupy_cases):
        if importlib.util.find_spec(module):
            cases.append(peer_cases(stack))

    print("case,implementation,us_per_image,images_per_s")
    for group in cases:
        for implementation, images, function in group:
            case, count = ("call", 1) if images.ndim == 2 else ("batch", BATCH)
            if not np.array_equal(np.reshape(function(), (-1, 64, 64)), expected[:count]):
                raise SystemExit(f"{implementation} gave a wrong result for a {case}")
            seconds = seconds_per_call(function) / count
            print(f"{case},{implementation},{seconds * 1e6:.3f},{1 / seconds:.0f}", flush=True)


if __name__ == "__main__":
    main()
