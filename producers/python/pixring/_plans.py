"""From a call's arguments to a task for the extension: the checks, the output and the axes."""

import struct
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import NDArray

from pixring import _core

Array = NDArray[Any]
DType = np.dtype[Any]

# Operation, parameters, bits (0: all), batch axes, input, operand, output, result. The extension
# trusts that the arrays have the same batch axes, that each image has at most three more, in the
# order of rows, columns and channels, and that a result is at most RESULT_BYTES.
Task = tuple[int, bytes, int, int, Array, Array | None, Array | None, Array | None]

# From a connection, an image, `out` and the other arguments, to a task and what the call returns.
Plan = Callable[["Connection", Array, Array | None, Any], tuple[Task, Array]]

# These are pixring_types.h's.
QUANTIZE, EQUALIZE, CLAHE, HISTOGRAM, MATCH, RESTORE, INVERT = range(1, 8)
SAME_SIZE, SAME_FORMAT = 3, 4
MAX_CHANNELS, PARAMS_BYTES, RESULT_BYTES = 4, 32, 32
TYPE_CODES = dict(u1=0, u2=1, u4=2, u8=3, i1=4, i2=5, i4=6, i8=7, f4=10, f8=11)
PIXEL_TYPES: dict[DType, int] = {np.dtype(code): number for code, number in TYPE_CODES.items()}
U8, U16, U32, *_ = PIXEL_TYPES
BYTES, GREY, COUNTABLE = (U8,), (U8, U16), (U8, U16, U32)
MATCH_DTYPE = np.dtype([("distance", "u8"), ("x", "u4"), ("y", "u4"), ("pose", "u4")], align=True)


class Connection(_core.Connection):
    """A connection that remembers what it has looked up."""

    def __init__(self, *_socket: bytes) -> None:
        self._operations: dict[str, tuple[int, int, int]] = {}

    def lookup(self, name: str, /) -> tuple[int, int, int]:
        if name not in self._operations:
            self._operations[name] = super().lookup(name)
        return self._operations[name]


def out_of_range(name: str, value: object, allowed: str) -> ValueError:
    return ValueError(f"{name}={value!r} is out of range: it must be {allowed}")


def check_dtype(name: str, array: Array, dtypes: Collection[DType]) -> None:
    if not isinstance(array, ndarray):
        raise TypeError(f"{name} must be a NumPy array, not {type(array).__name__}")
    if array.dtype not in dtypes:
        wanted = " or ".join(map(str, dtypes))
        raise TypeError(f"{name} has dtype {array.dtype}, not {wanted}; convert it with astype()")


def check_image(name: str, image: Array, dtypes: Collection[DType], axes: int = 2) -> None:
    check_dtype(name, image, dtypes)
    if image.ndim < axes:
        wanted = "a height and a width" + (" beside its channels" if axes > 2 else "")
        raise ValueError(f"{name} has shape {image.shape}, but needs {wanted}")


def check_bits(bits: int, image: Array) -> int:
    if bits not in (range(9, 17) if image.dtype == U16 else [8 * image.itemsize]):
        raise ValueError(f"bits={bits!r} does not suit {image.dtype}; it is 9 to 16, for uint16")
    return bits


def check_out(out: Array, shape: tuple[int, ...], dtype: DType) -> Array:
    check_dtype("out", out, [dtype])
    if out.shape != shape:
        raise ValueError(f"out has shape {out.shape}, not {shape}")
    return out


def move_channels(array: Array, channel_axis: int, to: int) -> Array:
    return np.moveaxis(array, normalize_axis_index(channel_axis, array.ndim, "channel_axis"), to)


def broadcast(image: Array, operand: Array, axes: int) -> tuple[Array, Array]:
    """Gives both the same batch axes, which are all but the last `axes`."""
    if image.ndim == operand.ndim == axes:
        return image, operand
    try:
        batch = np.broadcast_shapes(image.shape[:-axes], operand.shape[:-axes])
    except ValueError:
        shapes = f"{image.shape} and {operand.shape}"
        raise ValueError(f"the batch axes of shapes {shapes} do not broadcast") from None
    return (
        np.broadcast_to(image, batch + image.shape[-axes:]),
        np.broadcast_to(operand, batch + operand.shape[-axes:]),
    )


def as_bytes(result: Array) -> Array:
    """A view with one more axis, which holds each element's bytes."""
    return result[..., None].view(U8)


def plan_filter(
    _: Connection,
    image: Array,
    out: Array | None,
    arguments: tuple[int, bytes, Collection[DType], int | None, int | None],
) -> tuple[Task, Array]:
    operation, params, dtypes, bits, channel_axis = arguments
    check_image("image", image, dtypes, 2 if channel_axis is None else 3)
    dtype, shape = image.dtype, image.shape
    planes = out = np.empty(shape, dtype) if out is None else check_out(out, shape, dtype)
    if channel_axis is not None:
        image, planes = move_channels(image, channel_axis, -3), move_channels(out, channel_axis, -3)
    bits = 0 if bits is None else check_bits(bits, image)
    return (operation, params, bits, len(shape) - 2, image, None, planes, None), out


def plan_many_levels(
    connection: Connection, image: Array, out: Array | None, arguments: Any
) -> tuple[Task, Array]:
    """plan_filter() for quantize, where the limit of `levels` depends on the image."""
    task, out = plan_filter(connection, image, out, arguments)
    _, params, bits, *_ = task
    (levels, _), values = struct.unpack("II", params), 1 << (bits or 8 * image.itemsize)
    if levels > values:
        raise out_of_range("levels", levels, f"from 2 to {values} for these pixels")
    return task, out


def plan_histogram(
    _: Connection, image: Array, out: Array | None, arguments: tuple[bytes, int, int | None]
) -> tuple[Task, Array]:
    params, bins, channel_axis = arguments
    check_image("image", image, COUNTABLE, 2 if channel_axis is None else 3)
    if channel_axis is not None:
        image = move_channels(image, channel_axis, -3)
    shape, batch_axes = (*image.shape[:-2], bins), image.ndim - 2
    out = np.empty(shape, U32) if out is None else check_out(out, shape, U32)
    if (
        channel_axis is not None
        and 0 < shape[-2] <= MAX_CHANNELS
        and image.strides[-3] == image.itemsize
    ):  # the server takes interleaved channels as they are
        image, batch_axes = np.moveaxis(image, -3, -1), batch_axes - 1
    return (HISTOGRAM, params, 0, batch_axes, image, None, out, None), out


def plan_match(
    _: Connection, image: Array, out: Array | None, arguments: tuple[bytes, Array, bool]
) -> tuple[Task, Array]:
    params, template, upright = arguments
    check_image("image", image, BYTES)
    check_image("template", template, BYTES)
    (height, width), (rows, columns) = image.shape[-2:], template.shape[-2:]
    if (rows > height or columns > width) and (upright or columns > height or rows > width):
        raise ValueError(f"a template of shape {template.shape} does not fit in {image.shape}")
    image, template = broadcast(image, template, 2)
    batch = image.shape[:-2]
    best = np.empty(batch, MATCH_DTYPE) if out is None else check_out(out, batch, MATCH_DTYPE)
    task = (MATCH, params, 0, len(batch), image, template, None, as_bytes(best))
    return task, best[()] if out is None and not batch else best


def make_output(name: str, image: Array, axes: int, dtypes: list[DType], like: int) -> Array:
    if like & SAME_SIZE != SAME_SIZE:
        raise ValueError(f"{name} leaves the size of its output to the caller; pass out=")
    if like & SAME_FORMAT:
        return np.zeros(image.shape, image.dtype)
    if len(dtypes) > 1:
        raise ValueError(f"{name} leaves the dtype of its output to the caller; pass out=")
    return np.zeros(image.shape if axes == 2 else (*image.shape[:-1], 1), dtypes[0])


def check_result(result: Array, batch: tuple[int, ...]) -> Array:
    """Returns a view of `result` that has each image's bytes in one last axis."""
    if not isinstance(result, ndarray):
        raise TypeError(f"result must be a NumPy array, not {type(result).__name__}")
    view = result.view(U8) if result.ndim > len(batch) else as_bytes(result)
    if view.shape[:-1] != batch or not 0 < view.shape[-1] <= RESULT_BYTES:
        raise ValueError(
            f"result has shape {result.shape} and dtype {result.dtype}, but needs the batch's shape"
            f" {batch}, at most one more axis, and 1 to {RESULT_BYTES} bytes for each image"
        )
    return view


def plan_call(
    connection: Connection,
    image: Array,
    out: Array | None,
    arguments: tuple[str, Array | None, bytes, int | None, int | None, Array | None],
) -> tuple[Task, Array]:
    name, operand, params, bits, channel_axis, result = arguments
    operation, types, like = connection.lookup(name)
    axes = 2 if channel_axis is None else 3

    def channels_last(role: str, array: Array, dtypes: Collection[DType] = PIXEL_TYPES) -> Array:
        check_image(role, array, dtypes, axes)
        return array if channel_axis is None else move_channels(array, channel_axis, -1)

    image = channels_last("image", image)
    if operand is not None:
        image, operand = broadcast(image, channels_last("operand", operand), axes)
    batch, output = image.shape[:-axes], None
    dtypes = [dtype for dtype, number in PIXEL_TYPES.items() if types >> number & 1]
    if not types:
        if out is not None:
            raise ValueError(f"{name} has no output; pass result= and not out=")
        out = result = np.empty((*batch, RESULT_BYTES), U8) if result is None else result
    elif out is None:
        check_dtype("image", image, dtypes if like & SAME_FORMAT else PIXEL_TYPES)
        output = make_output(name, image, axes, dtypes, like)
        out = output if channel_axis is None else np.moveaxis(output, -1, channel_axis)
    else:
        output = channels_last("out", out, dtypes)
        if output.shape[:-axes] != batch:
            raise ValueError(f"out has shape {out.shape}, but the batch's shape is {batch}")
    bits = 0 if bits is None else check_bits(bits, image)
    result = None if result is None else check_result(result, batch)
    return (operation, params, bits, len(batch), image, operand, output, result), out
