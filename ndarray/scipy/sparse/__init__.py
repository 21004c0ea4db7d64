"""`scipy.sparse`. Its device versions are those of `ndarray.sparse`."""

import typing as _typing

from ndarray import sparse as _sparse
from ndarray.scipy._fallback import complete as _complete
from ndarray.sparse import *  # noqa: F403

if _typing.TYPE_CHECKING:
    from ndarray.scipy.sparse import linalg as linalg

__all__ = [name for name in _sparse.__all__ if name != "spmv"]  # which SciPy lacks
_SUBMODULES = ["linalg"]

__getattr__ = _complete(globals())
