"""The package as users get it: built from the sources alone, and typed."""

import os
import subprocess
import sys
import zipfile

from conftest import ROOT

import pixring

TYPED_PROGRAM = """
from typing import Any, assert_type
import numpy as np
from numpy.typing import NDArray
import pixring

image = np.zeros((4, 4), np.uint8)
assert_type(pixring.clahe(image, clip=2.0), NDArray[Any])
assert_type(pixring.match([image], image), list[NDArray[Any]])
assert_type(pixring.invert(row for row in [image]), list[NDArray[Any]])
pixring.clahe(image, 2.0)  # type: ignore[call-overload]
pixring.clahe(image, levels=4)  # type: ignore[call-overload]

async def main(client: pixring.AsyncClient) -> None:
    assert_type(await client.invert(image), NDArray[Any])
    assert_type(await client.invert([image]), list[NDArray[Any]])
    assert_type(await client.call("threshold", image), NDArray[Any])
"""


def test_the_wheel_installs_runs_and_has_types(server_socket, tmp_path):
    environment = os.environ | {"MAKEFLAGS": "", "CFLAGS": "-O0", "PIXRING_SOCKET": server_socket}

    def run(*command):
        subprocess.run(command, check=True, cwd=tmp_path, env=environment)

    run("make", "-C", ROOT, "wheel", f"BUILD={tmp_path}", f"PYTHON={sys.executable}")
    (wheel,) = tmp_path.glob(f"dist/pixring-{pixring.__version__}-cp311-abi3-*.whl")
    assert "pixring/py.typed" in zipfile.ZipFile(wheel).namelist()

    site = tmp_path / "site"
    environment["PYTHONPATH"] = str(site)
    run(sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "--target", site, wheel)
    run(
        sys.executable,
        "-c",
        f"import numpy, pixring; assert pixring.__file__.startswith({str(site)!r});"
        "assert pixring.invert(numpy.zeros((1, 1), 'u1')) == 255",
    )
    run(sys.executable, "-m", "mypy", "--strict", "-c", TYPED_PROGRAM)
