"""A server that lasts as long as a `with` block."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator

from pixring._client import default

MAX_SOCKET_BYTES = 107

StrPath = str | os.PathLike[str]


@contextlib.contextmanager
def as_default(socket: str) -> Iterator[None]:
    before = os.environ.get("PIXRING_SOCKET")
    os.environ["PIXRING_SOCKET"] = socket
    default.close()
    try:
        yield
    finally:
        os.environ.pop("PIXRING_SOCKET", None)
        os.environ.update({} if before is None else {"PIXRING_SOCKET": before})
        default.close()


@contextlib.contextmanager
def private_server(*options: StrPath | int, program: StrPath = "pixringd") -> Iterator[str]:
    """Runs pixringd, with these command-line options, and gives the path of its socket.

    Inside the block $PIXRING_SOCKET names it, so the module's functions and child processes use it.
    """
    if not shutil.which(program):
        raise FileNotFoundError(f"cannot find {program}; install it, or pass its path as program=")
    fits = len(tempfile.gettempdirb() + b"/pixring-XXXXXXXX/socket") <= MAX_SOCKET_BYTES
    folder, owner = tempfile.mkdtemp(prefix="pixring-", dir=None if fits else "/tmp"), os.getpid()
    socket = os.path.join(folder, "socket")
    # The lifeline stops it even if this process is killed. In its own session, Ctrl-C does not.
    fixed = ["--quiet", "--socket", socket, "--remove-folder", "--lifeline-fd=0", "--ready-fd=1"]
    words = [str(option) if isinstance(option, int) else option for option in options]
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        server = subprocess.Popen(
            [program, *words, *fixed],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        cleanup.enter_context(server)
        cleanup.callback(server.terminate)
        if not server.stdout or server.stdout.readline() != b"\n":
            raise RuntimeError(f"{program} did not start; it says why on standard error")
        try:
            with as_default(socket):
                yield socket
        finally:
            if os.getpid() != owner:  # a forked child leaves the server to its parent
                cleanup.pop_all()
