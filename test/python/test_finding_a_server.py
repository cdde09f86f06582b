"""The default client, and private servers. Each program runs with a runtime folder of its own."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from conftest import wait_until

import pixring

PRELUDE = "import os, numpy as np, pixring; image = np.zeros((2, 2), np.uint8)\n"


@pytest.fixture
def folder(own_socket):
    return Path(own_socket).parent


@pytest.fixture
def environment(folder):
    inherited = {name: value for name, value in os.environ.items() if name != "PIXRING_SOCKET"}
    return inherited | {"XDG_RUNTIME_DIR": str(folder), "TMPDIR": str(folder)}


def run(program, environment):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(program)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)


def test_with_no_server_the_error_says_how_to_start_one(own_socket):
    with pytest.raises(ConnectionRefusedError) as error:
        pixring.Client(own_socket).empty(1)
    assert all(words in str(error.value) for words in [own_socket, "pixringd", "private_server"])


def test_module_functions_find_the_users_own_server(build, environment):
    command = [build / "pixringd", "--engine=cpu", "--quiet", "--lifeline-fd=0", "--ready-fd=1"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=environment, **pipes) as server:
        assert server.stdout.readline()
        assert run("print(pixring.invert(image).sum())", environment).stdout == "1020\n"


def test_a_private_server_serves_its_block_and_leaves_nothing(server_socket, folder, environment):
    program = """
        import subprocess, sys
        pixring.invert(image)
        with pixring.private_server("--engine", "cpu", "--max-producers", 8) as socket:
            assert os.environ["PIXRING_SOCKET"] == socket and os.listdir(os.environ["TMPDIR"])
            if not os.fork():
                raise SystemExit  # which leaves the block, but only in the child
            os.wait()
            shared = pixring.invert(image, out=pixring.empty((2, 2)))
            subprocess.run([sys.executable, "-c", "import pixring; pixring.empty(1)"], check=True)
        print(pixring.invert(shared).sum(), shared.sum(), os.environ["PIXRING_SOCKET"])
        os.wait()
    """
    done = run(program, environment | {"PIXRING_SOCKET": server_socket})
    assert done.stdout == f"0 1020 {server_socket}\n", done.stderr
    assert "No child processes" in done.stderr
    assert not list(folder.iterdir())


def test_a_private_server_goes_when_its_program_is_killed(folder, environment):
    program = """
        with pixring.private_server("--engine", "cpu"):
            print(pixring.invert(image).sum(), flush=True)
            os.kill(os.getpid(), 9)
    """
    assert run(program, environment).stdout == "1020\n"
    wait_until(lambda: not list(folder.iterdir()))


def test_a_private_server_starts_however_deep_tmpdir_is(folder, environment):
    (deep := folder / ("d" * 100)).mkdir()
    program = "with pixring.private_server('--engine=cpu'): print(pixring.invert(image).sum())"
    assert run(program, environment | {"TMPDIR": str(deep)}).stdout == "1020\n"


def test_a_private_server_that_cannot_start_says_why(folder, environment):
    done = run("pixring.private_server('--engine', 'steam').__enter__()", environment)
    assert "steam" in done.stderr.split("Traceback")[0] and "did not start" in done.stderr
    assert not list(folder.iterdir())
    with (
        pytest.raises(FileNotFoundError, match="program="),
        pixring.private_server(program=folder / "pixringd"),
    ):
        pass
