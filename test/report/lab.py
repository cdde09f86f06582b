"""The programs that the report runs, and the servers that it keeps for them."""

import contextlib
import csv
import json
import os
import re
import shlex
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
GRID_LINGERS_S = 0.15  # a server's grid leaves the GPU a tenth of a second after its last request
PATIENCE_S = 120

Row = dict[str, Any]
"""A line of a table. A value of None is a figure that was not measured."""

Words = Sequence[object]


class Failed(Exception):
    """A measurement went wrong."""


class Absent(Exception):
    """This machine lacks what a measurement needs."""


def shown(words: Words) -> str:
    return shlex.join(map(str, words)).replace(f"{ROOT}/", "")


def parse_csv(text: str) -> list[Row]:
    """Numbers become floats."""

    def value(field: str) -> float | str:
        return float(field) if re.fullmatch(r"-?\d+(\.\d+)?(e[-+]\d+)?", field) else field

    return [
        {key: value(field) for key, field in row.items()}
        for row in csv.DictReader(text.splitlines())
    ]


def pick(result: Row, *keys: str) -> Row:
    """Some of a benchmark's figures, and how they were come by."""
    return {key: result[key] for key in (*keys, "wait", "buffers", "command")}


@dataclass
class Child:
    """A running program, with pipes to its input and output."""

    process: subprocess.Popen[str]
    command: str

    def finish(self) -> str:
        """Ends its input, and gives the rest of its output once it has succeeded."""
        output, messages = self.process.communicate(timeout=PATIENCE_S)
        if self.process.returncode:
            raise Failed(f"{self.command}: status {self.process.returncode}: {messages.strip()}")
        return output

    def line(self) -> str:
        assert self.process.stdout
        if line := self.process.stdout.readline():
            return line
        self.finish()
        raise Failed(f"{self.command}: ended early")


@dataclass
class Server:
    child: Child
    socket: Path
    startup_s: float
    lifetime: contextlib.ExitStack


class Lab:
    """Runs one thing at a time on the GPU. Nothing is an MPS client unless it asks to be."""

    def __init__(self, build: Path, quick: bool) -> None:
        self.build = build
        self.quick = quick
        self.point_s = 0.04 if quick else 0.25
        self.headline_s = 0.1 if quick else 1.0
        self.folder = tempfile.TemporaryDirectory(prefix="pixring-")
        self.servers: dict[tuple[str, Words, bool], Server] = {}
        self.last_server: Server | None = None
        self.last_used = 0.0

    def close(self) -> None:
        with self.folder:
            self.stop_servers()

    @cached_property
    def gpu(self) -> str:
        """Its name, or nothing if the cpu engine stands in for it."""
        return str(self.bench(self.server(), 0, "--depth", 1, "--requests", 1)["device"])

    @cached_property
    def hardware(self) -> str:
        model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        cpu = f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else 'CPU'}"
        return f"{self.gpu or 'no GPU: the cpu engine'}; {cpu}"

    def need_gpu(self) -> None:
        if not self.gpu:
            raise Absent("there is no GPU")

    def settle(self, server: Server | None = None) -> None:
        """Waits until no grid but this server's is on the GPU."""
        if self.last_server not in (server, None):
            time.sleep(max(0, self.last_used + GRID_LINGERS_S - time.monotonic()))
        self.last_server = server

    @contextlib.contextmanager
    def running(
        self, words: Words, mps: bool = False, hidden: Words = (), env: Mapping[str, str] = {}
    ) -> Iterator[Child]:
        """The `hidden` arguments are plumbing, and are left out of the published command."""
        no_mps = {} if mps else {"CUDA_MPS_PIPE_DIRECTORY": f"{self.folder.name}/no-mps"}
        pipe = subprocess.PIPE
        with subprocess.Popen(
            [str(word) for word in (*words, *hidden)],
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            text=True,
            env={**os.environ, **no_mps, **env},
        ) as process:
            try:
                yield Child(process, shown(words).replace(str(self.build), "build"))
            finally:
                process.kill()
                self.last_used = time.monotonic()

    def server(self, *options: object, mps: bool = False, program: str = "pixringd") -> Server:
        """A server with these options, started if there is none yet."""
        key = program, options, mps
        if key not in self.servers:
            self.settle()
            socket = Path(tempfile.mkdtemp(dir=self.folder.name)) / "socket"
            plumbing = ["--socket", socket, "--quiet", "--ready-fd", 1, "--lifeline-fd", 0]
            started = time.monotonic()
            with contextlib.ExitStack() as lifetime:
                words = [self.build / program, *options]
                child = lifetime.enter_context(self.running(words, mps, plumbing))
                child.line()
                self.last_used = time.monotonic()
                self.last_server = self.servers[key] = Server(
                    child, socket, self.last_used - started, lifetime.pop_all()
                )
        return self.servers[key]

    def stop_servers(self) -> None:
        with contextlib.ExitStack() as stopping:
            while self.servers:
                _, server = self.servers.popitem()
                stopping.enter_context(server.lifetime)
                stopping.callback(server.child.finish)
        self.last_server = None

    @contextlib.contextmanager
    def attached(self, server: Server, *words: object) -> Iterator[Child]:
        """Gives a benchmark once its load has begun."""
        self.settle(server)
        plumbing = ["--socket", server.socket, "--json", "--ready-fd", 1]
        with self.running(
            [self.build / "pixring-bench", "attach", *words], False, plumbing
        ) as child:
            child.command = f"{server.child.command} & {child.command}"
            yield child

    def bench(self, server: Server, *words: object, seconds: float | None = None) -> Row:
        """What `pixring-bench attach` finds, and its command."""
        with self.attached(server, *words, "--seconds", seconds or self.point_s) as child:
            return {**json.loads(child.finish()), "command": child.command}

    @contextlib.contextmanager
    def background(self, server: Server, *words: object) -> Iterator[Row]:
        """Keeps a load going. The row is filled in when that ends."""
        result: Row = {}
        with self.attached(server, *words, "--seconds", PATIENCE_S) as child:
            child.line()
            yield result
            child.process.terminate()
            result.update(json.loads(child.finish()), command=child.command)

    def in_process(self, *words: object, seconds: float) -> Row:
        self.settle()
        words = (self.build / "pixring-bench", *words, "--seconds", seconds)
        with self.running(words, hidden=["--json"]) as child:
            return {**json.loads(child.finish()), "command": child.command}

    def program(self, name: str, *words: object, mps: bool = False) -> list[Row]:
        """The CSV that a program in build/test prints."""
        self.settle()
        with self.running([self.build / "test" / name, *words], mps) as child:
            return [{**row, "command": child.command} for row in parse_csv(child.finish())]
