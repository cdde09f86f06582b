"""Running the pixring tool, and making the files that Pillow and OpenCV will not write."""

import contextlib
import fcntl
import os
import pty
import struct
import subprocess
import termios
import time
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch, server_socket):
    """Each test works in an empty folder, with the shared server."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PIXRING_SOCKET", server_socket)


def pixring(*arguments, status=0, **options):
    done = subprocess.run(
        ["pixring", *arguments], capture_output=True, encoding="utf-8", timeout=60, **options
    )
    assert done.returncode == status, done.stderr
    assert all(line.startswith(("pixring: ", "pixringd: ")) for line in done.stderr.splitlines())
    return done


def refusal(*arguments, status=1, **options):
    """The one line of a run that must fail and leave every file as it was."""
    before = snapshot()
    done = pixring(*arguments, status=status, **options)
    assert (done.stdout, done.stderr.count("\n")) == ("", 1), done.stderr
    assert snapshot() == before
    return done.stderr


def snapshot():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def in_terminal(*arguments, columns=80):
    """All that a run shows on a terminal."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    shown = b""
    with subprocess.Popen(["pixring", *arguments], stdout=theirs, stderr=theirs):
        os.close(theirs)
        with contextlib.suppress(OSError):  # Linux ends a terminal with EIO
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    return shown.decode()


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def noise(*shape, top=256, seed=1):
    dtype = np.uint8 if top <= 256 else np.uint16
    return np.random.default_rng(seed).integers(0, top, shape or (23, 37)).astype(dtype)


def save(name, image):
    Path(name).write_bytes(cv2.imencode(Path(name).suffix, image)[1])
    return name


def load(name):
    return cv2.imdecode(np.frombuffer(Path(name).read_bytes(), np.uint8), cv2.IMREAD_UNCHANGED)


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


def packed_rows(image, bits):
    """Each row's bytes, most significant bit first."""
    samples = image.reshape(len(image), -1, 1).astype(np.uint32)
    stream = (samples >> np.arange(bits - 1, -1, -1) & 1).reshape(len(image), -1)
    return [row.tobytes() for row in np.packbits(stream.astype(np.uint8), axis=1)]


def png_bytes(image, bits, colour_type=0, extra=(), claim=None):
    height, width = claim or image.shape[:2]
    chunks = [
        (b"IHDR", struct.pack(">IIBBBBB", width, height, bits, colour_type, 0, 0, 0)),
        *extra,
        (b"IDAT", zlib.compress(b"".join(b"\0" + row for row in packed_rows(image, bits)))),
        (b"IEND", b""),
    ]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        for kind, body in chunks
    )


def tiff_bytes(image, bits, photometric, tags=None):
    """Big-endian, with one strip after the directory."""
    pixels = b"".join(packed_rows(image, bits))
    samples = image.shape[2] if image.ndim == 3 else 1
    fields = {256: image.shape[1], 257: len(image), 258: bits, 259: 1, 262: photometric}
    fields |= {273: 256, 277: samples, 279: len(pixels)} | (tags or {})
    entries = [struct.pack(">HHIHH", tag, 3, 1, fields[tag], 0) for tag in sorted(fields)]
    head = b"MM\0*" + struct.pack(">IH", 8, len(entries)) + b"".join(entries)
    return head.ljust(256, b"\0") + pixels


def bmp_bytes(pixels, bits, top_down=False, palette=b"", padding=b""):
    rows = [row.tobytes().ljust(-(-row.nbytes // 4) * 4, b"\0") for row in pixels]
    body = b"".join(rows if top_down else rows[::-1]) + padding
    height, width = pixels.shape[:2]
    start = 54 + len(palette)
    head = struct.pack("<2sI4xI", b"BM", start + len(body), start)
    info = struct.pack(
        "<IiiHHII16x", 40, width, -height if top_down else height, 1, bits, 0, len(body)
    )
    return head + info + palette + body
