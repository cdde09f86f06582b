"""Each command of the tool passes its options on, and prints what it promises."""

import csv
import json
import os
import re
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest
from conftest import DIGITS, ROOT
from tool_support import (
    assert_same,
    in_terminal,
    load,
    noise,
    own_folder,  # noqa: F401
    pixring,
    refusal,
    save,
)

DULL = noise(48, 64, top=40) + noise(48, 64, top=40, seed=2) + 60
DEEP = noise(48, 64, top=4096)


def filtered(image, *arguments):
    done = pixring(*arguments, save("in.png", image), "-o", "out.png")
    assert done.stdout + done.stderr == ""
    return load("out.png")


def quantize(image, levels, values=256, wrap=False):
    level = levels * np.bincount(image.ravel()).cumsum()[image] // image.size
    level = level if wrap else np.minimum(level, levels - 1)
    return (level * (values // levels) % values).astype(image.dtype)


def restore(image, alpha, beta, sweeps):
    def around(plane):
        return cv2.filter2D(plane, -1, np.ones((3, 3)), borderType=cv2.BORDER_CONSTANT) - plane

    given = ink = (image < 128).astype(np.float32)
    for _ in range(sweeps):
        as_paper = alpha * given + beta * around(ink)
        ink = (as_paper > alpha * (1 - given) + beta * around(1 - ink)).astype(np.float32)
    return (255 - 255 * ink).astype(np.uint8)


def test_quantize():
    assert_same(filtered(DULL, "quantize"), quantize(DULL, 4))
    assert_same(filtered(DULL, "quantize", "--levels", "7"), quantize(DULL, 7))
    assert_same(filtered(DULL, "quantize", "--wrap"), quantize(DULL, 4, wrap=True))
    assert_same(filtered(DEEP, "quantize", "--levels=300"), quantize(DEEP, 300, 65536))
    assert_same(filtered(DEEP, "quantize", "--bits", "12"), quantize(DEEP, 4, 4096))
    assert "8-bit" in refusal("quantize", "--levels=300", save("a.png", DULL), "-o", "b.png")


def test_equalize_and_clahe_equal_opencv():
    assert_same(filtered(DULL, "equalize"), cv2.equalizeHist(DULL))
    assert_same(filtered(DULL, "clahe"), cv2.createCLAHE().apply(DULL))
    for image in DULL, DEEP:
        expected = cv2.createCLAHE(2.5, (5, 3)).apply(image)
        assert_same(filtered(image, "clahe", "--clip", "2.5", "--grid", "5x3"), expected)


def test_restore():
    image = noise(48, 64)
    assert_same(filtered(image, "restore"), restore(image, 2, 1, 20))
    changed = filtered(image, "restore", "--alpha", "1.5", "--beta", "0.5", "--sweeps", "2")
    assert_same(changed, restore(image, 1.5, 0.5, 2))


def test_values_past_the_named_depth_are_reported():
    image = np.array([[5, 1023, 1024, 9000]], np.uint16)
    done = pixring("invert", "--bits", "10", save("in.png", image), "-o", "out.png")
    assert load("out.png").tolist() == [[1018, 0, 0, 0]]
    assert "2 values do not fit --bits 10" in done.stderr


def test_8_bit_operations_refuse_16_bit_files():
    deep, dull = save("deep.png", DEEP), save("dull.png", DULL)
    for arguments in ("restore", deep, "-o", "a.png"), ("match", deep, dull), ("match", dull, deep):
        assert "deep.png: it is 16-bit" in refusal(*arguments)


def test_histogram_prints_csv_into_a_pipe():
    blue_green_red = np.array([[[0, 100, 255], [0, 200, 255]]], np.uint8)
    done = pixring("histogram", "--bins", "2", save("in.png", blue_green_red))
    assert done.stdout == "bin,red,green,blue\n0,0,1,2\n1,2,1,0\n"


def test_histogram_says_what_is_out_of_range():
    done = pixring("histogram", "--json", "--bins=10", "--range=1000", save("in.png", DEEP))
    assert json.loads(done.stdout) == {"counts": [np.bincount(DEEP[DEEP < 1000] // 100).tolist()]}
    assert f"{(DEEP >= 1000).sum()} values are 1000 or more" in done.stderr


def test_histogram_draws_bars_that_fit_the_terminal():
    image = np.array([[0] * 200 + [100] * 100 + [255]], np.uint8)
    assert in_terminal("histogram", "--bins=4", save("in.png", image), columns=35).splitlines() == [
        "grey",
        "  0..63   200 ####################",
        " 64..127  100 ##########",
        "128..191    0 ",
        "192..255    1 #",
    ]
    assert len(in_terminal("histogram", "in.png").splitlines()) == 17


def test_output_that_cannot_be_written_is_a_failure():
    with open("/dev/full", "w") as full:
        command = ["pixring", "histogram", save("in.png", DULL)]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, "No space left" in done.stderr) == (1, True)


def test_match_gives_the_first_best_template_and_its_pose():
    scene = noise(30, 40)
    piece = np.fliplr(np.rot90(scene[5:13, 20:31], -1))
    names = [save("scene.png", scene), save("no.png", noise(8, 8, seed=5))]
    names += [save("z.png", piece), save("a.png", piece)]
    best = {"template": "z.png", "distance": 0, "x": 20, "y": 5, "pose": 5}
    assert json.loads(pixring("match", "--json", *names).stdout) == best
    assert pixring("match", *names).stdout.startswith("z.png: distance 0 at x 20, y 5, pose 5 (")

    windows = np.lib.stride_tricks.sliding_window_view(scene.astype(int), piece.shape)
    upright = json.loads(pixring("match", "--json", "--upright", "scene.png", "z.png").stdout)
    assert (upright["pose"], upright["distance"]) == (0, ((windows - piece) ** 2).sum((2, 3)).min())


def test_match_names_a_bad_template_and_tries_the_rest():
    names = save("scene.png", DULL), save("big.png", noise(65, 65)), "scene.png"
    done = pixring("match", "--json", *names, status=1)
    assert "big.png: this 65x65 template does not fit in the 64x48 image" in done.stderr
    assert json.loads(done.stdout)["template"] == "scene.png"


@pytest.mark.skipif(not DIGITS.exists(), reason="the digit samples are not beside the project")
def test_match_reads_every_digit():
    rows = list(csv.DictReader((DIGITS / "expected.tsv").read_text().splitlines(), delimiter="\t"))
    assert rows
    for row in rows:
        names = DIGITS / "samples" / row["sample"], *sorted(DIGITS.glob("templates/*"))
        best = json.loads(pixring("match", "--json", *names).stdout)
        assert (Path(best["template"]).stem, str(best["distance"])) == (
            row["digit"],
            row["distance"],
        )


def test_names_stay_text_in_json_and_messages():
    name = 'é "q" \\ \n\x1b[31m' + os.fsdecode(b"\xff\xed\xa0\x80") + " 猫.png"
    escaped = 'é "q" \\ \\x0a\\x1b[31m\\xff\\xed\\xa0\\x80 猫.png'
    assert f"pixring: {escaped}: No such" in refusal("histogram", name)
    Path(save("a.png", DULL)).rename(name)
    assert pixring("match", name, name).stdout.startswith(f"{escaped}: distance 0")
    best = json.loads(pixring("match", "--json", name, name).stdout)
    assert best["template"] == os.fsencode(name).decode(errors="replace")


def test_run_lays_parameters_out_as_a_struct():
    params = "--param", "f64:2.5", "--param", "u8:5", "--param", "u32:0x3"
    assert_same(filtered(DULL, "run", "clahe", *params), cv2.createCLAHE(2.5, (5, 3)).apply(DULL))
    assert_same(filtered(DEEP, "run", "invert", "--bits=12"), 4095 - DEEP)


def test_run_takes_a_second_input_and_prints_results():
    names = save("a.png", DULL), save("b.png", DULL[1:, 2:])
    command = "run", "match", "--with", save("piece.png", DULL[9:20, 30:40])
    types = "--result=u64", "--result=i32", "--result=u8"
    assert pixring(*command, *types, *names).stdout == "0\t30\t9\ta.png\n0\t28\t8\tb.png\n"
    result = bytes.fromhex(pixring(*command, "a.png").stdout)
    assert np.frombuffer(result, "<u4").tolist() == [0, 0, 30, 9, 0, 0, 0, 0]
    assert "makes no image" in refusal(*command, "a.png", "-o", "c.png", status=2)


def test_run_makes_an_output_of_another_size_and_type():
    command = "run", "histogram", "--size", "256x1", save("in.png", DULL), "-o"
    pixring(*command, "counts.raw")
    assert (np.fromfile("counts.raw", "<u4") == np.bincount(DULL.ravel(), minlength=256)).all()
    assert "use raw" in refusal(*command, "counts.png")


def test_run_passes_on_the_servers_refusals():
    files = save("in.png", DULL), "-o", "out.png"
    assert "sharpen" in refusal("run", "sharpen", *files)
    assert "out of range" in refusal("run", "quantize", "--param", "i32:-1", *files)


def test_status():
    assert json.loads(pixring("status", "--json").stdout)["engine"] in pixring("status").stdout
    assert "absent" in refusal("--socket", "absent", "status")


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("sharpen a.png", "sharpen"),
        ("invert a.png", "-o OUT"),
        ("invert -o b.png", "IN..."),
        ("invert a.png -o b.gif", "b.gif"),
        ("invert a.png -o b --format gif", "gif"),
        ("invert a.png -o b.png --levels 4", "--levels"),
        ("invert a.png -o b.png --bits 8", "9 to 16"),
        ("histogram a.png b.png", "IN"),
        ("match a.png", "TEMPLATE"),
        ("status now", "status"),
        *[(f"quantize a.png -o b.png --levels={n}", "--levels") for n in ("1", "-4", "4x", "")],
        *[(f"clahe a.png -o b.png --grid={n}", "--grid") for n in ("8", "0x8", "8x257", "8x8x8")],
        *[(f"clahe a.png -o b.png --clip={n}", "--clip") for n in ("nan", "-1", "257")],
        *[(f"restore a.png -o b.png --beta={n}", "--beta") for n in ("inf", "1e39", "-1")],
        *[(f"run x a.png --param={n}", n) for n in ("7", "u8:256", "i8:-129", "u32:-1", "f32:x")],
        ("run x a.png --param=u24:1", "u24"),
        ("run x a.png --param=u8:1" + " --param=u64:1" * 4, "32 bytes"),
    ],
)
def test_wrong_usage_is_named(arguments, named):
    assert named in refusal(*arguments.split(), status=2)


def test_an_unknown_option_is_named():
    assert "--sharp" in pixring("invert", "--sharp", status=2).stderr


def test_the_man_page_has_every_command_and_option():
    page = (ROOT / "docs/man/pixring.1").read_text().replace("\\-", "-")
    commands = re.findall(r"^  ([a-z]+) ", pixring("--help").stdout, re.MULTILINE)
    assert len(commands) == 9
    for command in commands:
        assert f".SS {command}" in page
        for option in re.findall(r"--[a-z]+", pixring(command, "--help").stdout):
            assert option in page
    assert re.fullmatch(r"pixring \d+\.\d+\.\d+\n", pixring("--version").stdout)
