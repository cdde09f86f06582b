"""The client whose calls block."""

from functools import partial
from typing import Self

from numpy import ndarray

from pixring._core import Job
from pixring._operations import Images, Operations
from pixring._pipeline import pipeline, plan_each
from pixring._plans import Array, Connection, Plan, Task, plan_filter


def start(connection: Connection, task: Task) -> Job:
    job = connection.start(task)
    job.step()
    return job


class Client(Operations[Array, list[Array]]):
    """A connection to one server, for any number of threads.

    It connects when first used, and afresh after fork(), a restart of the server, or close().
    """

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> str | tuple[object, ...]:
        """Module functions that are sent to another process use that process's default client."""
        return "default" if self is default else super().__reduce__()

    def _run(
        self, plan: Plan, image: Images, out: Array | None, arguments: object
    ) -> Array | list[Array]:
        connection = self._connection
        if plan is plan_filter and connection is not None:
            answer = connection.shortcut(image, out, arguments)
            if answer is not None:
                return answer
        if connection is None or not connection.usable():
            connection = self._connect()
        if isinstance(image, ndarray):
            task, answer = plan(connection, image, out, arguments)
            connection.run(task)
            return answer

        answers: list[Array] = []
        tasks = plan_each(connection, plan, image, out, arguments, answers)
        for job in pipeline(partial(start, connection), tasks):
            job.wait()
        return answers


default = Client()
