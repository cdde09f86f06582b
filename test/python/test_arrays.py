"""What the functions make of NumPy arrays."""

import re
import struct

import cv2
import numpy as np
import pytest

import pixring

FILTERS = ["quantize", "equalize", "clahe", "invert", "restore"]
LAYOUTS = {
    "sliced": lambda a: a[..., 3:29, 5:31],
    "stepped": lambda a: a[::2, ::3, ::2],
    "flipped rows": lambda a: a[..., ::-1, :],
    "flipped columns": lambda a: a[..., ::-1],
    "flipped batch": lambda a: a[::-1],
    "transposed": lambda a: a.swapaxes(-1, -2),
    "batch last": lambda a: a.T,
    "one row": lambda a: a[:, 4:5, :],
    "one column": lambda a: a[:, :, 4:5],
}
READ_ONLY_LAYOUTS = {
    "read-only": lambda a: np.broadcast_to(a, a.shape),
    "broadcast rows": lambda a: np.broadcast_to(a[:, :1], a.shape),
    "broadcast columns": lambda a: np.broadcast_to(a[:, :, :1], a.shape),
    "broadcast batch": lambda a: np.broadcast_to(a[0], (2, *a.shape)),
    "windows": lambda a: np.lib.stride_tricks.sliding_window_view(a[0], 9, axis=1),
}


def noise(*shape, dtype=np.uint8):
    return np.random.default_rng(shape).integers(0, np.iinfo(dtype).max, shape, dtype, True)


@pytest.fixture(params=["ordinary", "shared"])
def place(request, client):
    """Copies an array into one kind of memory."""

    def copy(array):
        placed = (np if request.param == "ordinary" else client).empty(array.shape, array.dtype)
        placed[...] = array
        return placed

    return copy


def test_results_follow_the_definitions(client):
    image = noise(48, 70) // 3
    below = np.cumsum(np.bincount(image.ravel(), minlength=256))[image]
    assert np.array_equal(client.invert(image), 255 - image)
    assert np.array_equal(client.quantize(image), np.minimum(4 * below // image.size, 3) * 64)
    assert np.array_equal(
        client.quantize(image, levels=8, wrap=True), 8 * below // image.size * 32 % 256
    )
    assert np.array_equal(client.equalize(image), cv2.equalizeHist(image))
    assert np.array_equal(client.clahe(image), cv2.createCLAHE().apply(image))
    assert np.array_equal(
        client.clahe(image, clip=2.0, grid=(5, 3)), cv2.createCLAHE(2.0, (5, 3)).apply(image)
    )
    assert np.array_equal(client.histogram(image), np.bincount(image.ravel(), minlength=256))
    assert np.array_equal(
        client.histogram(image, bins=5, range=50), np.bincount(image[image < 50] // 10)
    )


def test_restore_weighs_its_parameters(client):
    speck = np.full((9, 9), 255, np.uint8)
    speck[4, 4] = 0
    assert client.restore(speck).min() == 255
    assert np.array_equal(client.restore(speck, alpha=9), speck)
    assert np.array_equal(client.restore(speck, beta=0.1), speck)
    image = noise(32, 32)
    assert not np.array_equal(client.restore(image, max_sweeps=1), client.restore(image))


def test_bits_sets_the_depth_of_uint16(client):
    image = noise(20, 30, dtype=np.uint16)
    assert np.array_equal(client.invert(image), 65535 - image)
    assert np.array_equal(client.invert(image >> 4, bits=12), 4095 - (image >> 4))
    assert np.all(client.quantize(image >> 4, bits=12, levels=1024) % 4 == 0)


def test_match_gives_a_record_for_each_pair(client):
    image = noise(40, 50)
    template = np.rot90(image[7:19, 21:29], -1)
    distance, x, y, pose = client.match(image, template)
    assert (distance, x, y, pose) == (0, 21, 7, 1)
    assert client.match(image, template, upright=True)["distance"] > 0

    templates = np.stack([image[i : i + 8, 2 * i : 2 * i + 8] for i in range(3)])
    out = np.empty((2, 3), pixring.MATCH_DTYPE)
    assert client.match(np.stack([image, image[::-1]])[:, None], templates, out=out) is out
    assert out["x"].tolist() == [[0, 2, 4]] * 2
    assert out["y"].tolist() == [[0, 1, 2], [32, 31, 30]]


@pytest.mark.parametrize("layout", LAYOUTS | READ_ONLY_LAYOUTS)
def test_a_view_gives_what_its_copy_gives(client, place, layout):
    cut = (LAYOUTS | READ_ONLY_LAYOUTS)[layout]
    for dtype, names in [
        (np.uint8, [*FILTERS, "histogram"]),
        (np.uint16, ["invert", "histogram"]),
        (np.uint32, ["histogram"]),
    ]:
        view = cut(place(noise(3, 32, 40, dtype=dtype) // (1 if dtype != np.uint32 else 65536)))
        for function in (getattr(client, name) for name in names):
            assert np.array_equal(function(view), function(view.copy()))
            assert np.array_equal(function(view[0]), function(view[:1].copy())[0])
    image, template = noise(48, 48), cut(place(noise(3, 32, 40)))
    assert np.array_equal(client.match(image, template), client.match(image, template.copy()))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_out_takes_any_layout_and_nothing_around_it_is_written(client, place, layout, dtype):
    whole = place(noise(3, 32, 40, dtype=dtype))
    expected, out = whole.copy(), LAYOUTS[layout](whole)
    image = noise(*out.shape, dtype=dtype)
    LAYOUTS[layout](expected)[...] = ~image
    assert client.invert(image, out=out) is out
    assert np.array_equal(whole, expected)

    LAYOUTS[layout](expected)[0] = ~image[1]
    client.invert(image[1], out=out[0])
    assert np.array_equal(whole, expected)


def test_unaligned_pixels_work(client, place):
    image = place(noise(2 * 64 + 1))[1:].view(np.uint16).reshape(8, 8)
    expected = ~image
    assert np.array_equal(client.invert(image, out=image), expected)


@pytest.mark.parametrize(
    "overlap",
    [
        lambda a: (a, a),
        lambda a: (a[:-1], a[1:]),
        lambda a: (a[:, :-1], a[:, 1:]),
        lambda a: (a[..., :8], a[..., 8:]),
        lambda a: (a, a[::-1]),
        lambda a: (a, a.swapaxes(1, 2)),
        lambda a: (np.broadcast_to(a[0], a.shape), a),
    ],
)
def test_out_may_overlap_the_input(client, place, overlap):
    image, out = overlap(place(noise(200, 16, 16)))
    expected = ~image
    assert np.array_equal(client.invert(image, out=out), expected)
    expected = ~image[0]
    assert np.array_equal(client.invert(image[0], out=out[0]), expected)


def test_leading_axes_are_a_batch(client, place):
    stack = place(noise(3, 7, 50, 8, 9))  # more images than the rings hold
    expected = [cv2.equalizeHist(image) for image in stack.reshape(-1, 8, 9)]
    assert np.array_equal(client.equalize(stack), np.reshape(expected, stack.shape))
    assert client.histogram(stack, bins=4).shape == (3, 7, 50, 4)
    assert client.equalize(stack[:, :0]).shape == (3, 0, 50, 8, 9)


@pytest.mark.parametrize("shape", [(5, 1200, 1000), (5, 1001, 999), (1500, 64, 48)])
def test_a_stack_may_be_larger_than_its_staging_and_the_cache(client, shape):
    stack = noise(*shape)
    assert np.array_equal(client.invert(stack), ~stack)


def test_an_iterable_of_mixed_sizes_gives_a_list_in_order(client, place):
    images = [place(noise(1 + i % 37, 1 + i % 11)) for i in range(600)] + [noise(300, 4, 4)]
    for given in images, tuple(images), iter(images):
        results = client.invert(given)
        assert isinstance(results, list)
        assert all(np.array_equal(a, ~b) for a, b in zip(results, images, strict=True))
    assert client.invert([]) == []


def test_an_iterator_may_refill_one_buffer_and_use_the_client(client, place):
    def frames():
        frame = place(noise(8, 8))
        for value in range(200):
            yield client.invert(np.full((8, 8), value, np.uint8), out=frame)

    assert [image[0, 0] for image in client.invert(frames())] == list(range(200))


@pytest.mark.parametrize("channel_axis", [0, 1, 3, -1, -2])
@pytest.mark.parametrize("channels", [1, 3, 5])
def test_each_channel_is_done_by_itself(client, place, channel_axis, channels):
    planes = noise(2, channels, 12, 10)
    image = place(np.moveaxis(planes, 1, channel_axis))
    result = client.equalize(image, channel_axis=channel_axis)
    assert np.array_equal(np.moveaxis(result, channel_axis, 1), client.equalize(planes))
    counts = client.histogram(image, channel_axis=channel_axis)
    assert np.array_equal(counts, client.histogram(planes))


def test_a_result_owns_ordinary_memory(client, place):
    image = place(noise(8, 8))
    for name in [*FILTERS, "histogram"]:
        flags = getattr(client, name)(image).flags
        assert flags.owndata and flags.writeable and flags.c_contiguous


@pytest.mark.parametrize("dtype", ["i1", "i8", "u4", "f4", "?", ">u2", "O", "U1", "S1", "M8[s]"])
def test_nothing_is_cast(client, dtype):
    wrong, right = np.zeros((4, 4), dtype), noise(4, 4)
    with pytest.raises(TypeError, match=re.escape(f"image has dtype {wrong.dtype}, not uint8 or")):
        client.invert(wrong)
    with pytest.raises(TypeError, match=re.escape(f"out has dtype {wrong.dtype}, not uint8")):
        client.invert(right, out=wrong)
    with pytest.raises(TypeError, match=re.escape(f"template has dtype {wrong.dtype}")):
        client.match(noise(4, 4), wrong)


SMALL = noise(4, 6)


@pytest.mark.parametrize(
    ("name", "arguments", "options", "error", "words"),
    [
        ("invert", [noise(6)], {}, ValueError, r"image has shape \(6,\)"),
        ("invert", [SMALL[:0]], {}, ValueError, r"shape \(0, 6\)"),
        ("invert", [SMALL], {"out": noise(6, 4)}, ValueError, r"out has shape \(6, 4\)"),
        ("invert", [SMALL], {"out": np.broadcast_to(SMALL, (4, 6))}, ValueError, "read-only"),
        ("invert", [SMALL], {"out": [SMALL]}, TypeError, "out must be a NumPy array"),
        ("invert", [[SMALL]], {"out": SMALL}, TypeError, "out= needs"),
        ("invert", [[[1, 2], [3, 4]]], {}, TypeError, "not a list of list"),
        ("invert", [None], {}, TypeError, "not NoneType"),
        ("invert", [SMALL], {"bits": 12}, ValueError, "bits=12"),
        ("invert", [SMALL], {"channel_axis": 0}, ValueError, r"shape \(4, 6\)"),
        ("invert", [SMALL[None]], {"channel_axis": 3}, ValueError, "channel_axis"),
        ("clahe", [SMALL, 2.0], {}, TypeError, "positional"),
        ("clahe", [SMALL], {"clip": float("nan")}, ValueError, "clip=nan"),
        ("clahe", [SMALL], {"grid": (8, 2**32 + 8)}, ValueError, "grid="),
        ("clahe", [SMALL], {"grid": 8}, TypeError, "grid=8 is not a pair"),
        ("quantize", [SMALL], {"levels": -4}, ValueError, "levels=-4"),
        ("quantize", [SMALL], {"levels": 257}, ValueError, "levels=257"),
        ("quantize", [SMALL], {"levels": 4.5}, TypeError, "integer"),
        ("restore", [SMALL], {"beta": 1e39}, ValueError, "beta="),
        ("restore", [SMALL], {"max_sweeps": 0}, ValueError, "max_sweeps=0"),
        ("restore", [SMALL.astype("u2")], {}, TypeError, "dtype uint16"),
        ("histogram", [SMALL], {"bins": 10**12}, ValueError, "bins="),
        ("histogram", [SMALL], {"range": 0}, ValueError, "range=0"),
        ("histogram", [SMALL], {"range": (0, 256)}, TypeError, r"cover \[0, range\)"),
        ("histogram", [np.broadcast_to(SMALL[0, 0], (2**20,) * 2)], {}, ValueError, "too large"),
        ("histogram", [np.broadcast_to(SMALL[0, 0], (1, 2**32 + 1))], {}, ValueError, "too large"),
        ("match", [SMALL, noise(5, 5)], {}, ValueError, r"\(5, 5\) does not fit"),
        ("match", [noise(2, 4, 4), noise(3, 2, 2)], {}, ValueError, "do not broadcast"),
        ("call", ["no_such", SMALL], {}, ValueError, "no_such"),
        ("call", ["invert", SMALL], {"params": bytes(33)}, ValueError, "33 bytes"),
        ("call", ["invert", SMALL], {"params": 3}, TypeError, "bytes"),
        ("call", ["invert", SMALL], {"result": np.empty(33, "u1")}, ValueError, "result has"),
        ("call", ["invert", SMALL[None]], {"out": noise(2, 4, 6)}, ValueError, "out has shape"),
        ("call", ["invert", SMALL.astype("f2")], {}, TypeError, "dtype float16"),
        ("call", ["histogram", SMALL], {}, ValueError, "pass out="),
        ("call", ["match", SMALL, SMALL], {"out": SMALL}, ValueError, "no output"),
        ("empty", [(4, -1)], {}, ValueError, "negative"),
        ("empty", [4, object], {}, TypeError, "object"),
        ("empty", [2**50], {}, OSError, "."),
    ],
)
def test_a_mistake_is_named_and_spoils_nothing(client, name, arguments, options, error, words):
    with pytest.raises(error, match=words):
        getattr(client, name)(*arguments, **options)
    assert np.array_equal(client.invert(SMALL), ~noise(4, 6))


def test_call_makes_an_output_and_fills_result(client, place):
    stack = place(noise(3, 16, 16))
    sweeps = np.zeros(3, np.uint32)
    restored = client.call("restore", stack, params=struct.pack("ffI", 2, 1, 2), result=sweeps)
    assert np.array_equal(restored, client.restore(stack, max_sweeps=2))
    assert sweeps.tolist() == [2, 2, 2]


def test_call_takes_out_and_channels(client, place):
    image, out = place(noise(3, 9, 7)), place(np.zeros((1, 3, 4), np.uint32))
    words = np.ones(4, np.uint64)
    client.call(
        "histogram", image, params=struct.pack("Q", 128), channel_axis=0, out=out, result=words
    )
    assert np.array_equal(out[0], client.histogram(image, bins=4, range=128))
    assert words.tolist() == [np.sum(image >= 128), 0, 0, 0]


def test_call_gives_the_result_of_an_operation_with_no_output(client):
    image = noise(20, 20)
    result = client.call("match", image, image[5:9, 3:8])
    assert struct.unpack("QIII12x", result) == (0, 3, 5, 0)


@pytest.mark.parametrize("dtype", ["u8", "i1", "i2", "i4", "i8", "f4", "f8"])
def test_call_tells_the_server_the_pixel_type(client, dtype):
    with pytest.raises(ValueError, match="does not take this pixel type"):
        client.call("histogram", np.zeros((4, 4), dtype), out=np.empty((1, 4), np.uint32))
