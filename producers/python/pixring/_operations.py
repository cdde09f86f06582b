"""What Client and AsyncClient share: a connection that renews itself, and the operations."""

import abc
import math
import os
import struct
import threading
from collections.abc import Callable, Coroutine, Iterable, Sequence
from operator import index
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Generic,
    ParamSpec,
    Protocol,
    TypeVar,
    cast,
    overload,
)

import numpy as np
from numpy.typing import DTypeLike

from pixring import _plans
from pixring._plans import BYTES, GREY, Array, Connection, Plan, out_of_range, plan_filter

if TYPE_CHECKING:
    from pixring._async_client import AsyncClient
    from pixring._client import Client

FLOAT32_MAX = float(np.finfo(np.float32).max)
QUANTIZE_PARAMS = struct.Struct("II").pack
CLAHE_PARAMS = struct.Struct("dII").pack
HISTOGRAM_PARAMS = struct.Struct("Q").pack
MATCH_PARAMS = struct.Struct("I").pack
RESTORE_PARAMS = struct.Struct("ffI").pack

Images = Array | Iterable[Array]
P = ParamSpec("P")
T = TypeVar("T")
Later = Coroutine[Any, Any, T]
One = TypeVar("One", covariant=True)  # what a call on an array gives
Many = TypeVar("Many", covariant=True)  # and on an iterable of arrays


class BoundOperation(Protocol[P, One, Many]):
    @overload
    def __call__(self, image: Array, /, *args: P.args, **kwargs: P.kwargs) -> One: ...
    @overload
    def __call__(self, image: Iterable[Array], /, *args: P.args, **kwargs: P.kwargs) -> Many: ...


class Operation(Protocol[P]):
    @overload
    def __get__(
        self, client: "Client", owner: type, /
    ) -> BoundOperation[P, Array, list[Array]]: ...
    @overload
    def __get__(
        self, client: "AsyncClient", owner: type, /
    ) -> BoundOperation[P, Later[Array], Later[list[Array]]]: ...


def operation(method: Callable[Concatenate[Any, Images, P], object]) -> Operation[P]:
    """Tells type checkers, and only them, how the result follows from the first argument."""
    return cast(Operation[P], method)


class Operations(abc.ABC, Generic[One, Many]):
    def __init__(self, socket: str | os.PathLike[str] | None = None) -> None:
        """`socket` names the server. The default is $PIXRING_SOCKET, or else the user's own
        server, or else the system's. Nothing connects until the first call."""
        self._socket = socket
        self._connection: Connection | None = None
        self._connecting: dict[int, threading.RLock] = {}  # by process: fork() can strand a lock

    def __reduce__(self) -> str | tuple[object, ...]:
        return type(self), (self._socket,)

    def __repr__(self) -> str:
        return f"pixring.{type(self).__name__}({self._socket!r})"

    def close(self) -> None:
        """Lets go of the connection. It ends once its shared arrays and calls have gone too."""
        self._connection = None

    def _connect(self) -> Connection:
        with self._connecting.setdefault(os.getpid(), threading.RLock()):
            connection = self._connection
            if connection is None or not connection.usable():
                socket = () if self._socket is None else (os.fsencode(self._socket),)
                try:
                    connection = self._connection = Connection(*socket)
                except ConnectionRefusedError as error:
                    error.strerror = f"{error.strerror}, or use `with pixring.private_server():`"
                    raise
            return connection

    @abc.abstractmethod
    def _run(self, plan: Plan, image: Images, out: Array | None, arguments: object) -> One | Many:
        """Plans the call on `image`, or on each array in it, and carries it out."""

    def empty(self, shape: int | Sequence[int], dtype: DTypeLike = np.uint8) -> Array:
        """An uninitialised array in shared memory, which this client's calls use without a copy.

        It is valid for as long as it is referenced, whatever becomes of the client or the server.
        """
        if np.dtype(dtype).hasobject:
            raise TypeError(f"dtype {np.dtype(dtype)} holds Python objects, which cannot be shared")
        shape = np.broadcast_shapes(shape)
        memory = self._connect().alloc(math.prod(shape) * np.dtype(dtype).itemsize)
        return np.ndarray(shape, dtype, cast(memoryview, memory))

    @operation
    def quantize(
        self,
        image: Images,
        /,
        *,
        levels: int = 4,
        wrap: bool = False,
        bits: int | None = None,
        channel_axis: int | None = None,
        out: Array | None = None,
    ) -> One | Many:
        """Reduces uint8 or uint16 images to `levels` equally populated grey levels."""
        if not 2 <= index(levels) <= 65536:
            raise out_of_range("levels", levels, "from 2 to the number of pixel values")
        arguments = _plans.QUANTIZE, QUANTIZE_PARAMS(levels, bool(wrap)), GREY, bits, channel_axis
        plan = plan_filter if levels <= 256 else _plans.plan_many_levels
        return self._run(plan, image, out, arguments)

    @operation
    def equalize(
        self,
        image: Images,
        /,
        *,
        bits: int | None = None,
        channel_axis: int | None = None,
        out: Array | None = None,
    ) -> One | Many:
        """Equalizes the histograms of uint8 or uint16 images, as OpenCV's equalizeHist does."""
        return self._run(plan_filter, image, out, (_plans.EQUALIZE, b"", GREY, bits, channel_axis))

    @operation
    def clahe(
        self,
        image: Images,
        /,
        *,
        clip: float = 40.0,
        grid: tuple[int, int] = (8, 8),
        bits: int | None = None,
        channel_axis: int | None = None,
        out: Array | None = None,
    ) -> One | Many:
        """Contrast-limited adaptive equalization of uint8 or uint16 images, as OpenCV's CLAHE.

        A `clip` of 0 means no limit. `grid` is (columns, rows) of tiles, in OpenCV's order.
        """
        try:
            columns, rows = grid
        except (TypeError, ValueError):
            raise TypeError(f"grid={grid!r} is not a pair: it is (columns, rows)") from None
        if not 0 <= clip <= 256:
            raise out_of_range("clip", clip, "from 0 to 256")
        if not (1 <= index(columns) <= 256 and 1 <= index(rows) <= 256):
            raise out_of_range("grid", grid, "from 1 to 256 tiles a side")
        arguments = _plans.CLAHE, CLAHE_PARAMS(clip, columns, rows), GREY, bits, channel_axis
        return self._run(plan_filter, image, out, arguments)

    @operation
    def invert(
        self,
        image: Images,
        /,
        *,
        bits: int | None = None,
        channel_axis: int | None = None,
        out: Array | None = None,
    ) -> One | Many:
        """The negatives of uint8 or uint16 images."""
        return self._run(plan_filter, image, out, (_plans.INVERT, b"", GREY, bits, channel_axis))

    @operation
    def restore(
        self,
        image: Images,
        /,
        *,
        alpha: float = 2.0,
        beta: float = 1.0,
        max_sweeps: int = 20,
        channel_axis: int | None = None,
        out: Array | None = None,
    ) -> One | Many:
        """Removes noise from black-and-white uint8 images, by iterated conditional modes.

        A pixel pays `alpha` to differ from the input, and `beta` for each neighbour unlike it.
        """
        for name, cost in ("alpha", alpha), ("beta", beta):
            if not 0 <= cost <= FLOAT32_MAX:
                raise out_of_range(name, cost, "a finite float32, and not negative")
        if not 1 <= index(max_sweeps) <= 1000:
            raise out_of_range("max_sweeps", max_sweeps, "from 1 to 1000")
        params = RESTORE_PARAMS(alpha, beta, max_sweeps)
        return self._run(
            plan_filter, image, out, (_plans.RESTORE, params, BYTES, None, channel_axis)
        )

    @operation
    def histogram(
        self,
        image: Images,
        /,
        *,
        bins: int = 256,
        range: int | None = None,
        channel_axis: int | None = None,
        out: Array | None = None,
    ) -> One | Many:
        """Counts uint8, uint16 or uint32 values in `bins` equal parts of [0, `range`).

        `range` defaults to 256 for uint8 and otherwise to 65536. The counts are uint32, with the
        batch's axes, then the channels if there is a `channel_axis`, then the bins.
        """
        if not 1 <= index(bins) <= 65536:
            raise out_of_range("bins", bins, "from 1 to 65536")
        if range is not None:
            if not hasattr(range, "__index__"):
                raise TypeError(f"range={range!r} is not an integer: the bins cover [0, range)")
            if not 1 <= index(range) <= 2**32:
                raise out_of_range("range", range, "from 1 to 2**32")
        arguments = HISTOGRAM_PARAMS(range or 0), bins, channel_axis
        return self._run(_plans.plan_histogram, image, out, arguments)

    @operation
    def match(
        self, image: Images, template: Array, /, *, upright: bool = False, out: Array | None = None
    ) -> One | Many:
        """Finds where a uint8 template differs least from a uint8 image, in 8 poses or `upright`.

        The batch axes of the two broadcast. Gives a MATCH_DTYPE record for each pair: the sum of
        squared differences `distance`, the top left corner `x` and `y`, and the `pose`.
        """
        arguments = MATCH_PARAMS(bool(upright)), template, upright
        return self._run(_plans.plan_match, image, out, arguments)

    def call(
        self,
        name: str,
        image: Array,
        operand: Array | None = None,
        /,
        *,
        params: bytes = b"",
        bits: int | None = None,
        channel_axis: int | None = None,
        out: Array | None = None,
        result: Array | None = None,
    ) -> One:
        """Runs an operation by name, such as one that pixringd loaded with --operation.

        `params` is up to 32 bytes. The first bytes of each image's 32-byte result fill `result`.
        Gives the output, or the result if the operation has no output.
        """
        params = bytes(memoryview(params))
        if len(params) > _plans.PARAMS_BYTES:
            raise ValueError(f"params has {len(params)} bytes; the limit is {_plans.PARAMS_BYTES}")
        if not isinstance(image, np.ndarray):
            raise TypeError(f"image must be a NumPy array, not {type(image).__name__}")
        arguments = name, operand, params, bits, channel_axis, result
        return cast(One, self._run(_plans.plan_call, image, out, arguments))
