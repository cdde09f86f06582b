from typing import Self, final

from pixring._plans import Array, Task

VERSION: str

@final
class Memory:
    """Shared memory, which keeps its connection open."""

    def __buffer__(self, flags: int, /) -> memoryview: ...

@final
class Job:
    """A task on its way. It serves one thread at a time, and moves only in step() and wait()."""

    def step(self) -> bool:
        """Does what needs no waiting. Returns whether the job has ended, or raises its error."""
    def wait(self) -> None:
        """Ends the job, or raises its error or that of a signal handler."""
    def close(self) -> None:
        """Abandons the job. Shared memory in use stays reserved until the server is done."""

class Connection:
    """A producer's handle for any number of threads. It closes with its last reference."""

    def __new__(cls, socket: bytes = ..., /) -> Self: ...
    def usable(self) -> bool:
        """False after fork(), or once the server has gone."""
    def fileno(self) -> int: ...
    def arm(self) -> bool:
        """True if jobs should be stepped again; otherwise news will make fileno() readable."""
    def lookup(self, name: str, /) -> tuple[int, int, int]:
        """The fields of struct pixring_operation_info."""
    def alloc(self, size: int, /) -> Memory: ...
    def start(self, task: Task, /) -> Job: ...
    def run(self, task: Task, /) -> None:
        """start(task).wait()"""
    def shortcut(self, image: object, out: object, arguments: object, /) -> Array | None:
        """Does what plan_filter() and run() would, for one plain uint8 image, and gives the output.

        For anything else, or if the connection is not usable, does nothing and gives None.
        """
