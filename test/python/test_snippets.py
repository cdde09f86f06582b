"""Every Python block of the manual runs as it stands, and so does every C block with a main()."""

import os
import re
import subprocess
import sys

import pytest
from conftest import ROOT

EXAMPLES = ROOT / "producers/examples"
INCLUDES = [f"-I{ROOT / folder}" for folder in ["producers/lib", "shm"]]


def blocks(language, containing=""):
    for page in [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]:
        text = page.read_text()
        for block in re.finditer(rf"^```{language}\n(.*?)^```$", text, re.MULTILINE | re.DOTALL):
            if containing in block[1]:
                line = text.count("\n", 0, block.start()) + 1
                yield pytest.param(block[1], id=f"{page.name}:{line}")


@pytest.fixture
def run(request, code, tmp_path):
    if '"threshold"' not in code:
        socket = request.getfixturevalue("server_socket")
    elif os.environ.get("PIXRING_TEST_ENGINE", "cpu") == "cpu":
        pytest.skip("a loaded operation needs a GPU")
    else:
        request.getfixturevalue("start_server")("--operation", EXAMPLES / "operations/threshold.cu")
        socket = request.getfixturevalue("own_socket")
    environment = os.environ | {"PIXRING_SOCKET": socket}
    return lambda *command: subprocess.run(
        command, check=True, cwd=tmp_path, env=environment, timeout=60
    )


@pytest.mark.parametrize("code", list(blocks("python")))
def test_python_block_runs(run, tmp_path, code):
    (tmp_path / "snippet.py").write_text(code)
    run(sys.executable, "-W", "error", "snippet.py")


@pytest.mark.parametrize("code", list(blocks("c", containing="main(")))
def test_c_block_compiles_and_runs(run, build, tmp_path, code):
    (tmp_path / "snippet.c").write_text(code)
    run("cc", "-Wall", "-Werror", *INCLUDES, "snippet.c", build / "libpixring.a", "-pthread")
    run("./a.out")


@pytest.mark.parametrize(
    ("page", "example"),
    [("README.md", "quantize.c"), ("docs/custom-operations.md", "operations/threshold.cu")],
)
def test_an_example_is_shown_as_it_is(page, example):
    assert (EXAMPLES / example).read_text() in (ROOT / page).read_text()
