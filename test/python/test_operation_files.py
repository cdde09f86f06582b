"""pixringd --check on users' files of operations. It needs the CUDA Toolkit and no GPU."""

import subprocess

import pytest
from conftest import ROOT

THRESHOLD = ROOT / "producers/examples/operations/threshold.cu"


@pytest.fixture
def check(build):
    def run(*files):
        options = [word for file in files for word in ("--check", file)]
        done = subprocess.run([build / "pixringd", *options], capture_output=True, timeout=120)
        errors = done.stderr.decode(errors="replace")
        if "built without CUDA" in errors:
            pytest.skip("built without CUDA")
        return done.returncode, errors

    return run


def test_a_compile_error_has_the_users_file_and_line(check, tmp_path):
    file = tmp_path / "my café.cu"
    file.write_text(THRESHOLD.read_text().replace("level > 255", "lvel > 255"))
    line = 1 + next(n for n, text in enumerate(file.read_text().split("\n")) if "lvel" in text)
    status, errors = check(file)
    assert status == 1
    assert f"my café.cu({line})" in errors and '"lvel" is undefined' in errors


def test_a_function_that_is_declared_and_never_defined_is_named(check, tmp_path):
    text = THRESHOLD.read_text().replace("\n\n", "\n__device__ unsigned lost_top();\n", 1)
    file = tmp_path / "lost.cu"
    file.write_text(text.replace("> 255", "> lost_top()"))
    status, errors = check(file)
    assert status == 1
    assert "does not link" in errors and "lost_top" in errors


def test_files_as_windows_saves_them_compile_and_may_include_a_neighbour(check, tmp_path):
    text = THRESHOLD.read_text().replace("\n\n", '\n#include "limit.h" // größte\n', 1)
    (tmp_path / "limit.h").write_bytes(b"#define TOP 255\r\n")
    file = tmp_path / "windows.cu"
    file.write_text(text.replace("> 255", "> TOP").rstrip(), "utf-8-sig", newline="\r\n")
    assert check(file) == (0, "")


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("empty.cu", b"", "the file has no PIXRING_OPERATION()"),
        ('quo"te.cu', b"", "a quote"),
        ("large.cu", b" " * (2**20 + 1), "at most 1 MiB"),
        ("wide.cu", THRESHOLD.read_text().encode("utf-16"), "save it as UTF-8"),
        ("missing.cu", None, "No such file"),
    ],
    ids=["empty", "quote", "large", "utf-16", "missing"],
)
def test_what_cannot_be_an_operation_is_refused_by_name(check, tmp_path, name, content, words):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    status, errors = check(tmp_path / name)
    assert status == 1
    assert name in errors and words in errors


def test_a_file_that_is_named_twice_is_refused(check):
    assert check(THRESHOLD, THRESHOLD) == (1, f"pixringd: {THRESHOLD} is named twice\n")


def test_the_cpu_engine_refuses_to_start_with_one(build, tmp_path):
    options = ["--engine", "cpu", "--socket", tmp_path / "socket", "--operation", THRESHOLD]
    done = subprocess.run([build / "pixringd", *options], capture_output=True, timeout=60)
    assert done.returncode == 1
    assert b"cannot run a loaded operation" in done.stderr
    assert not list(tmp_path.iterdir())
