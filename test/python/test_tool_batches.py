"""Many files at once, with little memory, and with a server that is private, absent or dying."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from tool_support import (
    assert_same,
    in_terminal,
    load,
    noise,
    own_folder,  # noqa: F401
    pixring,
    refusal,
    save,
    wait_until,
)

GREY = noise()


@pytest.fixture
def no_server(own_socket, monkeypatch):
    """Gives the folder where the default socket would be, and a private one will be."""
    if os.path.exists("/run/pixring/socket"):
        pytest.skip("this machine runs pixringd as a service")
    monkeypatch.delenv("PIXRING_SOCKET")
    folder = Path(own_socket).parent
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


def long_batch():
    """Starts one, and returns once it has written a file."""
    save("big.png", noise(700, 700))
    names = [f"{i}.png" for i in range(2000)]
    for name in names:
        os.symlink("big.png", name)
    command = ["pixring", "invert", *names, "-o", "out"]
    tool = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True)
    wait_until(lambda: any(Path("out").glob("*.png")))
    return tool


def test_each_of_many_files_gets_its_own_result():
    images = {f"{i} é.pgm": noise(1 + i % 61, 1 + i % 97, seed=i) for i in range(1500)}
    done = pixring("invert", "--jobs=8", *[save(*item) for item in images.items()], "-o", "out")
    assert (done.stderr, sorted(os.listdir("out"))) == ("", sorted(images))
    for name, image in images.items():
        assert_same(load(f"out/{name}"), ~image)


def test_a_bad_file_is_named_and_the_rest_are_done():
    Path("bad.png").write_text("not a picture at all")
    names = save("a.png", noise(9, 9, 3)), "bad.png", "absent.png", save("b.bmp", noise(9, 9, 3))
    messages = pixring("equalize", *names, "-o", "out", status=1).stderr
    assert sorted(os.listdir("out")) == ["a.png", "b.bmp"]
    for part in "bad.png: not a", "absent.png: No such", "luma", "2 of 4 files were not done":
        assert messages.count(part) == 1


def test_outputs_are_named_after_inputs():
    os.rename(save("a.png", GREY), "scan.001")
    pixring("invert", "scan.001", save("b.JPG", GREY), "-o", "same")
    pixring("invert", "scan.001", "b.JPG", "-o", "other", "--format", "tif")
    pixring("invert", "b.JPG", "-o", "single/")
    assert sorted(map(str, Path().glob("*/*"))) == [
        "other/b.tif",
        "other/scan.001.tif",
        "same/b.JPG",
        "same/scan.001.png",
        "single/b.JPG",
    ]


def test_nothing_is_done_if_outputs_would_clash():
    os.mkdir("more")
    a, twin, cousin = save("a.png", GREY), save("more/a.png", GREY), save("a.bmp", GREY)
    assert "a.png and more/a.png would both" in refusal("invert", a, twin, "-o", "out", status=2)
    assert "both" in refusal("invert", a, cousin, "-o", "out", "--format=tif", status=2)
    assert not os.path.exists("out")


def test_an_input_is_never_overwritten():
    a, b = save("a.png", GREY), save("b.png", GREY)
    os.symlink(a, "link.png")
    for arguments in (a, "-o", a), (a, "-o", "link.png"), (a, b, "-o", "."):
        assert "is an input" in refusal("invert", *arguments, status=2)
    assert "is an input" in refusal("run", "invert", a, "--with", b, "-o", b, status=2)


def test_an_output_that_cannot_be_is_refused():
    a, b = save("a.png", GREY), save("b.png", GREY)
    assert "folder no/: No such" in refusal("invert", a, "-o", "no/a.png")
    assert "folder no/such: No such" in refusal("invert", a, b, "-o", "no/such")
    assert "must be a folder" in refusal("invert", a, b, "-o", "c.png", status=2)
    assert "must be a folder" in refusal("invert", a, "-o", "c.png", "--format=tif", status=2)


def test_a_terminal_shows_progress_and_then_clears_it():
    shown = in_terminal("invert", *[save(f"{i}.png", GREY) for i in range(9)], "-o", "out")
    assert re.fullmatch(r"(\r\d of 9 files)+\r +\r", shown)


def test_growing_images_fit_the_memory_that_the_largest_needs(own_socket, start_server):
    rows = [300, 1200, 2500, 3500, 4500, 5000, 9000, 700]
    names = [save(f"{n}.bmp", np.full((n, 1024), n % 251, np.uint8)) for n in rows]
    start_server("--max-total-bytes", "6M")
    done = pixring("invert", "--socket", own_socket, "--jobs=4", *names, "-o", "out", status=1)
    assert re.fullmatch(r"pixring: 9000.bmp: .*--max-.*\n.*1 of 8.*\n", done.stderr)
    for name in set(names) - {"9000.bmp"}:
        assert_same(load(f"out/{name}"), ~load(name))


def test_a_servers_death_ends_the_batch(own_socket, start_server, monkeypatch):
    monkeypatch.setenv("PIXRING_SOCKET", own_socket)
    server = start_server()
    with long_batch() as tool:
        server.kill()
        messages = tool.communicate(timeout=20)[1]
    assert tool.returncode == 1
    assert re.fullmatch(r".*server has died.*\n.* of 2000 files were not done\n", messages)


def test_status_gives_up_on_a_stopped_server(own_socket, start_server):
    start_server().send_signal(signal.SIGSTOP)
    assert "did not answer" in refusal("status", "--socket", own_socket)


def test_a_private_server_comes_and_goes(no_server):
    done = pixring("invert", save("a.png", GREY), "-o", "b.png")
    assert re.fullmatch(r"pixring: .*private pixringd.*\n", done.stderr)
    assert_same(load("b.png"), ~GREY)
    assert os.listdir(no_server) == []
    assert "private" not in refusal("status")
    assert "--operation" in pixring("run", "sharpen", "a.png", status=1).stderr


def test_a_private_server_starts_however_deep_tmpdir_is(no_server):
    (deep := no_server / ("d" * 100)).mkdir()
    pixring("invert", save("a.png", GREY), "-o", "b.png", env=os.environ | {"TMPDIR": str(deep)})
    assert_same(load("b.png"), ~GREY)


def test_a_named_socket_that_does_not_answer_is_an_error(no_server):
    files = save("a.png", GREY), "-o", "b.png"
    assert "absent" in refusal("invert", "--socket", "absent", *files)
    assert "absent" in refusal("invert", *files, env=os.environ | {"PIXRING_SOCKET": "absent"})


def test_a_server_on_the_default_socket_is_used(no_server):
    command = ["pixringd", "--quiet", "--engine=cpu", "--lifeline-fd=0", "--ready-fd=1"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdout.readline()
        assert pixring("invert", save("a.png", GREY), "-o", "b.png").stderr == ""


def test_a_tool_on_its_own_looks_for_pixringd_on_the_path(no_server, build):
    alone = shutil.copy(build / "pixring", os.getcwd())
    arguments = "invert", save("a.png", GREY), "-o", "b.png"
    done = pixring(*arguments, status=1, executable=alone, env=os.environ | {"PATH": "/nowhere"})
    assert ("cannot run pixringd" in done.stderr, os.listdir(no_server)) == (True, [])
    pixring(*arguments, executable=alone)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_no_server_and_no_half_file(no_server, number):
    with long_batch() as tool:
        assert os.listdir(no_server)
        os.killpg(tool.pid, number)
        tool.communicate(timeout=20)  # the server shares the pipe, so it has gone too
    assert (tool.returncode, os.listdir(no_server)) == (-number, [])
    for path in Path("out").iterdir():
        if not (number == signal.SIGKILL and path.name.startswith(".pixring-")):
            assert path.suffix == ".png"
            assert_same(load(path), ~load("big.png"))
