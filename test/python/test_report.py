"""The report, on the cpu engine."""

import csv
import os
import shutil
import subprocess
import sys

import pytest
from conftest import BUILD, ROOT


def report(build, out, *words):
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "test"), "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, "-m", "report", "--build", build, "--out", out, "--quick", *words]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    out = tmp_path_factory.mktemp("report")
    done = report(BUILD, out)
    assert done.returncode == 0, done.stderr
    return out


def test_every_figure_is_labelled_as_the_cpu_engines(results):
    for path in results.glob("*.csv"):
        for row in rows(path):
            assert "absent" in row or row["hardware"].startswith("no GPU: the cpu engine")
    assert rows(results / "ceilings.csv") == [{"absent": "there is no GPU"}]
    peers = {row["name"]: row["p50_us"] for row in rows(results / "peers.csv")}
    assert float(peers["one CPU core"]) > 0
    assert peers["a CUDA context per process under MPS"] == "not measured"


def test_the_sweep_goes_from_a_tenth_to_twice_in_ten_equal_steps(results):
    loads = [float(row["load_per_s"]) for row in rows(results / "sweep.csv")]
    assert loads == pytest.approx([loads[-1] / 2 * (0.1 + 0.19 * n) for n in range(11)], abs=2)
    assert "median latency (µs)" in (results / "sweep.svg").read_text(encoding="utf-8")


def test_tables_and_graphs_are_redrawn_from_the_csv_files_alone(results, tmp_path):
    for path in results.glob("*.csv"):
        shutil.copy(path, tmp_path)
    assert report(tmp_path / "no-programs", tmp_path, "--render").returncode == 0
    for name in "report.md", "sweep.svg", "sizes.svg":
        assert (tmp_path / name).read_bytes() == (results / name).read_bytes()


def test_a_failed_section_is_named_and_the_others_go_on(tmp_path):
    for program in "pixringd", "pixring-bench":
        (tmp_path / program).symlink_to(BUILD / program)
    done = report(tmp_path, tmp_path, "--only=peers,crossing")
    assert done.returncode == 1
    assert "cpu-peer" in rows(tmp_path / "peers.csv")[0]["failed"]
    assert len(rows(tmp_path / "crossing.csv")) == 3
    assert "**Failed:**" in (tmp_path / "report.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("word", ["--only=nothing", "--render"])
def test_an_unknown_section_or_nothing_to_draw_exits_2(tmp_path, word):
    assert report(BUILD, tmp_path, word).returncode == 2
