"""match reads a set of sample digits."""

import csv
import os

import cv2
import pytest
from conftest import DIGITS


def read_grey(path):
    image = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
    assert image is not None, f"cannot read {path}"
    return image


@pytest.mark.skipif(
    os.environ.get("PIXRING_TEST_ENGINE") == "queue", reason="too large for a block"
)
@pytest.mark.skipif(not DIGITS.is_dir(), reason=f"there is no {DIGITS}")
def test_match_gives_every_digit_and_distance(client):
    templates = [read_grey(DIGITS / "templates" / f"{digit}.bmp") for digit in range(10)]
    with open(DIGITS / "expected.tsv", newline="") as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    assert rows

    for row in rows:
        sample = read_grey(DIGITS / "samples" / row["sample"])
        distances = [int(client.match(sample, template)["distance"]) for template in templates]
        best = min(distances)
        assert (distances.index(best), best) == (int(row["digit"]), int(row["distance"])), row
