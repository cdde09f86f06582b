"""pixring-bench and the demo, as a user runs them."""

import contextlib
import json
import os
import signal
import statistics
import subprocess

import cv2
import pytest
from conftest import BUILD, ROOT, serving

FIGURES = ["min_us", "p50_us", "p99_us", "p999_us", "max_us"]


def run(*words):
    command = [BUILD / "pixring-bench", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=100)


def measure(*words):
    done = run(*words, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@contextlib.contextmanager
def under_way(*words):
    """A long run, once its load has begun."""
    command = [BUILD / "pixring-bench", *map(str, words), "--seconds=100", "--json", "--ready-fd=1"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True) as bench:
        try:
            assert bench.stdout.readline() == "\n"
            yield bench
        finally:
            bench.kill()


@pytest.fixture
def attach(server_socket):
    return lambda *words: measure("attach", *words, "--socket", server_socket)


@pytest.mark.parametrize("producers", [0, 3])
def test_json_accounts_for_every_request(producers):
    result = measure("cpu", 0, "--requests", 1000, *["--producers", producers] * bool(producers))
    assert (result["engine"], result["device"], result["producers"]) == ("cpu", "", producers)
    assert [result[key] for key in ("completed", "errors", "mismatches", "lost")] == [1000, 0, 0, 0]
    assert result["throughput_per_s"] == pytest.approx(1000 / result["seconds"], rel=0.01)
    for each in result, *result["per_producer"]:
        assert 0 < each["min_us"] <= each["mean_us"] <= each["max_us"]
        assert [each[key] for key in FIGURES] == sorted(each[key] for key in FIGURES)
    counts = [each["completed"] for each in result["per_producer"]]
    assert counts == ([334, 333, 333] if producers else [1000])
    assert sum(each["share"] for each in result["per_producer"]) == pytest.approx(1, abs=1e-4)


def test_the_table_names_the_engine_and_the_conditions():
    table = run("cpu", 0, "--producers", 2, "--requests", 10, "--wait=sleep", "--buffers=fresh")
    for words in "cpu", "no GPU", "fresh buffers", "sleep", "p99.9", "0 mismatches":
        assert words in table.stdout


@pytest.mark.parametrize("buffers", ["reuse", "fresh"])
@pytest.mark.parametrize(
    "work",
    [
        "--op quantize --size 1x1 --image flat",
        "--op equalize --size 67x33 --image photo",
        "--op clahe --bits 10",
        "--op histogram --bits 32 --channels 3 --bins 1000",
        "--op match --template 9x17",
        "--op restore --image photo",
        "--op invert --bits 16",
    ],
)
def test_every_operation_is_checked(attach, work, buffers):
    result = attach(
        0, *work.split(), "--buffers", buffers, "--depth=4", "--requests=9", "--warmup=0"
    )
    assert (result["operation"], result["completed"]) == (work.split()[1], 9)
    assert result["checked"] and result["reference_us"] > 0


def test_a_match_too_slow_for_the_reference_finds_its_planted_template():
    sizes = ["--size=260x260", "--template=128x160"]
    result = measure("cpu", 0, "--op=match", *sizes, "--image=photo", "--requests=1", "--warmup=0")
    assert result["checked"] and result["reference_us"] is None


@pytest.mark.parametrize(
    "words",
    [
        "",
        "gpu 0",
        "queue 0",
        "queue 1025 0",
        "cpu",
        "cpu fast",
        "cpu nan",
        "cpu 0 0",
        "cpu 0 --what",
        "cpu 0 --depth 0",
        "cpu 0 --depth 1.5",
        "cpu 0 --producers -1",
        "cpu 0 --size 64",
        "cpu 0 --size 1048576x1048576",
        "cpu 0 --image black",
        "cpu 0 --wait sleep",
        "cpu 0 --channels 3",
        "cpu 0 --op match --template 65x65",
        "cpu 0 --producers 4 --requests 3",
        "attach 0 --blocks 4",
    ],
)
def test_wrong_usage_exits_2(words):
    done = run(*words.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert "--help" in done.stderr


def test_no_server_or_no_such_operation_exits_1(server_socket, own_socket):
    for words, named in ([own_socket], own_socket), ([server_socket, "--op=blur"], "blur"):
        done = run("attach", 0, "--socket", *words)
        assert (done.returncode, done.stdout) == (1, "")
        assert named in done.stderr


def test_arrivals_depend_on_the_seed_alone_and_have_the_offered_rate(attach):
    def offered(*words):
        return attach(100_000, "--requests=10000", "--size=8x8", *words)["offered_per_s"]

    first = offered("--seed=1")
    assert first == offered("--seed=1", "--warmup=0", "--depth=3") != offered("--seed=2")
    assert first == pytest.approx(100_000, rel=0.04)
    assert offered("--producers=4") == pytest.approx(100_000, rel=0.04)
    assert offered("--arrivals=even") == pytest.approx(100_000)


def test_arrivals_spread_as_poisson_ones_do(attach):
    # The sum of 16 exponential gaps has a deviation of a quarter of its mean.
    result = attach(1e6, "--producers=40", "--requests=600", "--depth=4", "--warmup=0")
    spans = [1 / each["offered_per_s"] for each in result["per_producer"]]
    assert 0.17 < statistics.stdev(spans) / statistics.mean(spans) < 0.33


def test_an_open_loop_sends_nothing_early(attach):
    assert attach(200, "--arrivals=even", "--requests=20")["seconds"] >= 0.1


def test_overload_ends_and_counts_the_wait_to_be_accepted(attach):
    result = attach(1e11, "--seconds=0.2", "--depth=1", "--warmup=0")
    assert result["throughput_per_s"] < result["offered_per_s"] / 100
    assert result["max_us"] > 0.99e6 * result["seconds"]
    assert result["generator_kept_up"]


def test_a_generator_that_falls_behind_says_so():
    words = "--requests=64 --depth=64 --size=512x512 --buffers=fresh --warmup=0 --json"
    done = run("cpu", 1e9, *words.split())
    assert not json.loads(done.stdout)["generator_kept_up"]
    assert "could not keep up" in done.stderr


@pytest.mark.parametrize(
    ("fault", "words", "count"),
    [
        ("last byte", "--buffers=reuse", "mismatches"),
        ("last byte", "--buffers=fresh", "mismatches"),
        ("unwritten", "--image=flat", "mismatches"),
        ("stale once", "--buffers=fresh", "mismatches"),
        ("result", "--op=match --template=4x4", "mismatches"),
        ("error", "", "errors"),
    ],
)
def test_a_wrong_result_exits_1(own_socket, monkeypatch, fault, words, count):
    monkeypatch.setenv("PIXRING_TEST_FAULT", fault)
    monkeypatch.setenv("PIXRING_TEST_ENGINE", "cpu")
    monkeypatch.delenv("PIXRING_TEST_REQUEST_MEMORY", raising=False)
    with serving(own_socket, "--blocks=1", program="test/faulty-pixringd"):
        load = "--requests=100", "--depth=2", *words.split()
        done = run("attach", 0, "--socket", own_socket, "--json", *load)
    assert done.returncode == 1
    assert json.loads(done.stdout)[count] > 0


@pytest.mark.parametrize(("fate", "count"), [(signal.SIGSTOP, "lost"), (signal.SIGKILL, "errors")])
def test_a_server_that_hangs_or_dies_exits_1(own_socket, fate, count):
    with (
        serving(own_socket) as server,
        under_way("attach", 0, "--socket", own_socket, "--timeout=1") as bench,
    ):
        server.send_signal(fate)
        output, _ = bench.communicate()
        server.kill()
    assert bench.returncode == 1
    assert json.loads(output)[count] > 0


def test_a_signal_ends_a_run_with_its_results_and_leaves_nothing(own_socket, monkeypatch):
    folder = os.path.dirname(own_socket)
    monkeypatch.setenv("TMPDIR", folder)
    with under_way("cpu", 0, "--producers=2") as bench:
        assert os.listdir(folder)
        bench.terminate()
        output, _ = bench.communicate(timeout=50)
    assert (bench.returncode, json.loads(output)["lost"], os.listdir(folder)) == (0, 0, [])


def test_the_demo_makes_a_picture_of_four_greys():
    after = BUILD / "demo/after.png"
    after.unlink(missing_ok=True)
    output = subprocess.check_output([ROOT / "producers/examples/demo.sh", BUILD], text=True)
    assert str(after) in output and "4 through a server" in output
    assert set(cv2.imread(str(after)).ravel()) == {0, 64, 128, 192}
