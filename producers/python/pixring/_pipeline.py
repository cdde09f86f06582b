"""An iterable of arrays as tasks, a window of which is under way at once."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from pixring._plans import Array, Connection, Plan, Task

# The most tasks, and bytes of their arrays, that are under way at once. One always fits.
WINDOW_TASKS, WINDOW_BYTES = 64, 16 << 20

T = TypeVar("T")


def task_bytes(task: Task) -> int:
    return sum(array.nbytes for array in task[4:7] if array is not None)


def pipeline(start: Callable[[Task], T], tasks: Iterable[Task]) -> Iterator[T]:
    """Starts each task. Yields what that gave, in order, when it must end for more to start."""
    window: deque[tuple[T, int]] = deque()
    load = 0
    for task in tasks:
        size = task_bytes(task)
        window.append((start(task), size))
        load += size
        while len(window) == WINDOW_TASKS or (load > WINDOW_BYTES and len(window) > 1):
            oldest, size = window.popleft()
            load -= size
            yield oldest
    while window:
        yield window.popleft()[0]


def plan_each(
    connection: Connection,
    plan: Plan,
    images: Iterable[Array],
    out: Array | None,
    arguments: object,
    answers: list[Array],
) -> Iterator[Task]:
    """Yields each image's task, and adds what it will fill to `answers`."""
    if not isinstance(images, Iterable):
        raise TypeError(f"image must be a NumPy array, not {type(images).__name__}")
    if out is not None:
        raise TypeError(f"out= needs the image to be a NumPy array, not {type(images).__name__}")
    may_refill = not isinstance(images, Sequence)
    for image in images:
        if not isinstance(image, np.ndarray):
            raise TypeError(
                "image must be a NumPy array or an iterable of them,"
                f" not a {type(images).__name__} of {type(image).__name__}"
            )
        task, answer = plan(connection, image.copy() if may_refill else image, None, arguments)
        answers.append(answer)
        yield task
