"""Builds the extension with libpixring's sources in it. It needs the whole repository around it."""

import re
from pathlib import Path

from setuptools import Extension, setup

root = Path(__file__).resolve().parents[2]
folders = ["producers/python/extension", "producers/lib", "shm"]
header = (root / "producers/lib/pixring.h").read_text()


def files(pattern: str) -> list[str]:
    return sorted(str(path) for folder in folders for path in (root / folder).glob(pattern))


core = Extension(
    "pixring._core",
    sources=files("*.c"),
    depends=files("*.h"),
    include_dirs=[str(root), str(root / "shm"), str(root / "producers/lib")],
    extra_compile_args=["-std=c11", "-D_GNU_SOURCE", "-fvisibility=hidden"],
    py_limited_api=True,
)
setup(
    version=re.findall(r'#define PIXRING_VERSION "(.*)"', header)[0],
    ext_modules=[core],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
