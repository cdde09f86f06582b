"""The soak program, briefly."""

import subprocess


def test_a_short_soak_finds_nothing_wrong_lost_or_leaked(build, start_server, own_socket):
    start_server()
    command = [build / "test/soak", "--socket", own_socket, "--seconds", "2"]
    words = subprocess.check_output(command, text=True, timeout=300).split()
    assert int(words[0]) > 0 and words[1:3] == ["results", "checked,"]
    assert int(words[3]) > 0 and words[4:6] == ["producers", "killed"]
