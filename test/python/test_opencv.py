"""equalize and clahe give the very bytes that OpenCV does."""

import os
import platform

import cv2
import numpy as np
import pytest

pytestmark = pytest.mark.skipif(
    platform.machine() != "x86_64",
    reason="elsewhere OpenCV is built with fused multiply-add, and rounds differently",
)

ONE_BLOCK = os.environ.get("PIXRING_TEST_ENGINE") == "queue"
PRIMES = [2, 3, 5, 7, 13, 31, 61, 127, 251]
CLIPS = [0, 0.001, 0.5, 1, 2, 2.7, 4, 40, 256]


def random_shape(rng):
    any_side = rng.integers(1, 160, 2)
    shapes = [any_side, any_side, (1, any_side[0]), (any_side[0], 1), any_side % 6 + 1]
    shapes += [rng.choice(PRIMES, 2), 8 * rng.integers(1, 20, 2)]
    return tuple(shapes[rng.integers(len(shapes))])


def random_image(rng, dtype):
    shape = random_shape(rng)
    white = np.iinfo(dtype).max
    some, other = rng.integers(0, white, 2, endpoint=True)
    contents = [
        np.full(shape, some),
        np.where(rng.random(shape) < rng.random(), some, other),
        rng.integers(0, white, shape, endpoint=True),
        rng.normal(some, rng.uniform(1, 30), shape),
        np.indices(shape).sum(axis=0) * rng.uniform(0, white / 200) + rng.normal(0, 3, shape),
    ]
    return contents[rng.integers(len(contents))].clip(0, white).astype(dtype)


def random_grid(rng, most_tiles):
    """Columns and rows, which often outnumber the image's own."""
    long = int(rng.integers(1, min(most_tiles, 256), endpoint=True))
    short = int(rng.integers(1, min(most_tiles // long, 16), endpoint=True))
    usual = tuple(rng.integers(1, 8, 2, endpoint=True).tolist())
    return [(8, 8), usual, usual, (long, short), (short, long)][rng.integers(5)]


def assert_same(got, right, case):
    np.testing.assert_array_equal(got, right, err_msg=case, strict=True)


def assert_clahe_same(client, image, clip, grid, case):
    right = cv2.createCLAHE(clip, grid).apply(image)
    assert_same(client.clahe(image, clip=clip, grid=grid), right, f"{case}, {clip=}, {grid=}")


def test_equalize_equals_opencv(client):
    for seed in range(1000):
        image = random_image(np.random.default_rng(seed), np.uint8)
        assert_same(client.equalize(image), cv2.equalizeHist(image), f"{seed=}")


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_clahe_equals_opencv(client, dtype):
    if ONE_BLOCK and dtype == np.uint16:
        pytest.skip("16-bit tables do not fit a block")
    # A 16-bit tile costs a table of 65,536 entries, so only one case in ten has many.
    for seed in range(1000):
        rng = np.random.default_rng(seed)
        image = random_image(rng, dtype)
        grid = random_grid(rng, 64 if ONE_BLOCK or dtype == np.uint16 else 1024)
        if dtype == np.uint16 and seed % 10:
            grid = tuple(rng.integers(1, 3, 2, endpoint=True).tolist())
        assert_clahe_same(client, image, rng.choice(CLIPS), grid, f"{seed=}")


def test_counts_too_large_for_a_float_round_as_in_opencv(client):
    image = np.random.default_rng(0).integers(0, 256, (4099, 4111), np.uint8)
    assert_same(client.equalize(image), cv2.equalizeHist(image), "equalize")
    assert_clahe_same(client, image, 1.0, (1, 1), "clahe")
