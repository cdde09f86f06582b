"""Image operations on a GPU that another process owns, for NumPy arrays.

The last two axes of an array are height and width, and those before them are a batch. An iterable
of arrays is a batch too, and gives a list. Nothing is ever cast.

The functions here are the methods of a default Client.
"""

from pixring._async_client import AsyncClient
from pixring._client import Client
from pixring._client import default as _default
from pixring._core import VERSION as _VERSION
from pixring._plans import MATCH_DTYPE
from pixring._server import private_server

__all__ = [
    "MATCH_DTYPE",
    "AsyncClient",
    "Client",
    "call",
    "clahe",
    "empty",
    "equalize",
    "histogram",
    "invert",
    "match",
    "private_server",
    "quantize",
    "restore",
]
__version__ = _VERSION

call = _default.call
clahe = _default.clahe
empty = _default.empty
equalize = _default.equalize
histogram = _default.histogram
invert = _default.invert
match = _default.match
quantize = _default.quantize
restore = _default.restore
