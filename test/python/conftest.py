"""What every Python test can use: the built programs, the built package and a server."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("PIXRING_BUILD", ROOT / "build")).resolve()
DIGITS = ROOT.parent / "shared/digits"  # samples with no licence; their tests skip without them

# The tests, and the programs that they start, get what was just built and not what is installed.
sys.path.insert(0, str(BUILD / "python"))
for variable, folder in ("PYTHONPATH", BUILD / "python"), ("PATH", BUILD):
    os.environ[variable] = os.pathsep.join(filter(None, [str(folder), os.environ.get(variable)]))

# A shell's background job ignores SIGINT, and so would every program that a test interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def socket_folder():
    """pytest's own folders, and $TMPDIR, can be too deep for a socket's address."""
    return tempfile.TemporaryDirectory(prefix="pixring-", dir="/tmp")


@contextlib.contextmanager
def serving(socket, *options, program="pixringd"):
    """Runs pixringd on `socket`, and gives its process once it serves."""
    command = [BUILD / program, "--quiet", "--socket", socket]
    command += ["--engine", os.environ.get("PIXRING_TEST_ENGINE", "cpu")]
    if memory := os.environ.get("PIXRING_TEST_REQUEST_MEMORY"):
        command += ["--request-memory", memory]
    command += ["--lifeline-fd", "0", "--ready-fd", "1", *options]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout.readline(), "pixringd did not start"
            yield server
        finally:
            server.terminate()
            server.send_signal(signal.SIGCONT)  # a test may have frozen it


@pytest.fixture(scope="session")
def build():
    """The folder that holds the programs."""
    return BUILD


@pytest.fixture(scope="session")
def server_socket():
    """The path, as a string, of a server that all tests share."""
    with socket_folder() as folder, serving(f"{folder}/socket"):
        yield f"{folder}/socket"


@pytest.fixture(scope="session")
def client(server_socket):
    """A pixring.Client of that server."""
    import pixring

    with pixring.Client(server_socket) as client:
        yield client


@pytest.fixture
def own_socket():
    """A path at which no server listens yet."""
    with socket_folder() as folder:
        yield f"{folder}/socket"


@pytest.fixture
def start_server(own_socket):
    """Starts a server for this test alone, by default on `own_socket`, and gives its process."""
    with contextlib.ExitStack() as servers:
        yield lambda *options, socket=own_socket: servers.enter_context(serving(socket, *options))
