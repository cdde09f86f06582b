"""pixring.call on operations that the server has loaded, which needs a GPU."""

import os
import struct

import numpy as np
import pytest

import pixring

pytestmark = pytest.mark.skipif(
    os.environ.get("PIXRING_TEST_ENGINE", "cpu") not in ("auto", "queue"),
    reason="these load operations into a resident grid",
)

TYPES = dict(u1=0, u2=1, u4=2, u8=3, i1=4, i2=5, i4=6, i8=7, f4=10, f8=11)

COPY_ROWS = """
#include <pixring_operation.cuh>

/* Copies the first rows, as many as its parameter says, and describes its input in the result. */
__device__ int copy_rows(const pixring_job &job, void *, pixring_result &result)
{
    uint32_t row_bytes = job.input.width * job.input.channels * PIXRING_TYPE_BYTES(job.input.type);

    for (uint32_t y = 0; y < job.params.u32[0] && y < job.input.height; y++)
        for (uint32_t i = threadIdx.x; i < row_bytes; i += blockDim.x)
            pixring_row<uint8_t>(job.output, y)[i] = pixring_row<uint8_t>(job.input, y)[i];
    if (threadIdx.x == 0) {
        result.u32[0] = job.input.type;
        result.u32[1] = job.input.channels;
    }
    return job.params.u32[0] ? 0 : -PIXRING_ERANGE;
}

PIXRING_OPERATION(copy_rows, .input = { .types = 0xcff, .max_channels = 4 },
          .output = { .types = 0xcff,
                  .like_input = PIXRING_SAME_SIZE | PIXRING_SAME_FORMAT,
                  .max_channels = 4 })
"""


def test_every_dtype_reaches_a_loaded_operation(start_server, own_socket, tmp_path):
    (tmp_path / "copy_rows.cu").write_text(COPY_ROWS)
    start_server("--operation", tmp_path / "copy_rows.cu")
    client, two_rows = pixring.Client(own_socket), struct.pack("I", 2)

    for dtype, number in TYPES.items():
        image = np.arange(1, 121).astype(dtype).reshape(2, 3, 4, 5)  # batch, channel, row, column
        result = np.empty((2, 2), np.uint32)
        made = client.call("copy_rows", image, params=two_rows, channel_axis=1, result=result)
        assert result.tolist() == [[number, 3]] * 2
        assert made.dtype == dtype and made.shape == image.shape
        assert np.array_equal(made[:, :, :2], image[:, :, :2]) and not made[:, :, 2:].any()

        # What it does not write stays, in either memory. Unaligned and overlapping arrays work.
        unaligned = client.empty(image.nbytes + 1)[1:].view(dtype).reshape(image.shape)
        for out in np.empty_like(image), client.empty(image.shape, dtype), unaligned:
            out[...] = 7
            client.call("copy_rows", image, params=two_rows, out=out)
            client.call("copy_rows", out, params=two_rows, out=out)
            assert np.array_equal(out, np.where(made, image, 7))

    with pytest.raises(OSError, match="out of range"):
        client.call("copy_rows", image)
