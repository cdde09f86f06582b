"""The client whose calls are coroutines."""

import asyncio
from collections import deque
from typing import Any, Self

from numpy import ndarray

from pixring._core import Job
from pixring._operations import Images, Later, Operations
from pixring._pipeline import WINDOW_BYTES, WINDOW_TASKS, pipeline, plan_each, task_bytes
from pixring._plans import Array, Connection, Plan, Task


class Driver:
    """Moves one connection's jobs along, from one event loop, while there are any."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.loop = asyncio.get_running_loop()
        self.queued: deque[tuple[asyncio.Future[None], Job, int]] = deque()
        self.running: list[tuple[asyncio.Future[None], Job, int]] = []
        self.load = 0
        self.watched: int | None = None
        self.scheduled: asyncio.Handle | None = None

    def submit(self, task: Task) -> asyncio.Future[None]:
        """Cancelling the future abandons the task."""
        future = self.loop.create_future()
        self.queued.append((future, self.connection.start(task), task_bytes(task)))
        future.add_done_callback(self.notice_cancellation)
        self.schedule()
        return future

    def notice_cancellation(self, future: asyncio.Future[None]) -> None:
        if future.cancelled():
            self.turn()

    def schedule(self) -> None:
        self.scheduled = self.scheduled or self.loop.call_soon(self.turn)

    def has_room(self) -> bool:
        return len(self.running) < WINDOW_TASKS and self.load <= WINDOW_BYTES

    def turn(self) -> None:
        if self.scheduled:
            self.scheduled.cancel()
        self.scheduled = None
        while self.queued and self.has_room():
            self.running.append(self.queued.popleft())
            self.load += self.running[-1][2]
        self.running = [entry for entry in self.running if not self.step(*entry)]

        if (self.queued and self.has_room()) or (self.running and self.connection.arm()):
            self.schedule()
        elif self.running and self.watched is None:
            self.watched = self.connection.fileno()
            self.loop.add_reader(self.watched, self.turn)
        elif not self.running and self.watched is not None:
            self.loop.remove_reader(self.watched)
            self.watched = None

    def step(self, future: asyncio.Future[None], job: Job, size: int) -> bool:
        """Returns whether the job has gone."""
        try:
            if not future.cancelled():
                if not job.step():
                    return False
                future.set_result(None)
        except (OSError, ValueError) as error:
            future.set_exception(error)
        job.close()
        self.load -= size
        return True


class AsyncClient(Operations[Later[Array], Later[list[Array]]]):
    """As Client, but each operation is a coroutine. It serves one event loop at a time."""

    _driver: Driver | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        super().close()
        self._driver = None

    def _find_driver(self) -> Driver:
        connection, driver = self._connect(), self._driver
        if driver and driver.connection is connection:
            if driver.loop is asyncio.get_running_loop():
                return driver
            if (driver.queued or driver.running) and not driver.loop.is_closed():
                raise RuntimeError("this AsyncClient is busy in another event loop; make one each")
        driver = self._driver = Driver(connection)
        return driver

    async def _run(self, plan: Plan, image: Images, out: Array | None, arguments: object) -> Any:
        driver = self._find_driver()
        if isinstance(image, ndarray):
            task, answer = plan(driver.connection, image, out, arguments)
            await driver.submit(task)
            return answer

        answers: list[Array] = []
        futures: set[asyncio.Future[None]] = set()

        def start(task: Task) -> asyncio.Future[None]:
            futures.add(future := driver.submit(task))
            return future

        try:
            tasks = plan_each(driver.connection, plan, image, out, arguments, answers)
            for future in pipeline(start, tasks):
                await future
                futures.remove(future)
        finally:
            for future in futures:
                future.cancel()  # which also keeps asyncio from logging a second failure
        return answers
