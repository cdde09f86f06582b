"""CLAHE over a stack of images, on a Dask cluster whose workers are pixring producers.

    python dask_clahe.py SCHEDULER_ADDRESS IN.npy OUT.npy

Run one pixringd for each GPU, and start each worker with the socket of a server on its machine:

    PIXRING_SOCKET=/run/pixring/gpu0 dask worker SCHEDULER_ADDRESS
"""

import argparse

import numpy as np
from dask.distributed import Client
from numpy.typing import NDArray

import pixring


def clahe(cluster: Client, stack: NDArray[np.uint8], clip: float, chunk: int) -> NDArray[np.uint8]:
    """Dask spreads the chunks over the workers, and each worker sends its chunk as one batch."""
    chunks = np.split(stack, range(chunk, len(stack), chunk))
    futures = cluster.map(pixring.clahe, cluster.scatter(chunks, hash=False), clip=clip)
    return np.concatenate(cluster.gather(futures))


def main() -> None:
    parser = argparse.ArgumentParser(description="CLAHE over a stack of images, through Dask.")
    parser.add_argument("scheduler", help="the address of a running scheduler")
    parser.add_argument("input", help="a .npy file of shape (images, height, width)")
    parser.add_argument("output", help="the .npy file to write")
    parser.add_argument("--clip", type=float, default=2.0)
    parser.add_argument("--chunk", type=int, default=64, help="images in each task")
    arguments = parser.parse_args()
    if arguments.chunk < 1:
        parser.error("--chunk must be at least 1")

    stack = np.load(arguments.input)
    if stack.ndim < 3:
        parser.error(f"{arguments.input} has shape {stack.shape}, which is not a stack of images")
    with Client(arguments.scheduler) as cluster:
        np.save(arguments.output, clahe(cluster, stack, arguments.clip, arguments.chunk))


if __name__ == "__main__":
    main()
