"""`scipy.sparse`. Its device versions are those of `ndarray.sparse`."""

from ndarray import sparse as _sparse
from ndarray.scipy._fallback import complete as _complete
from ndarray.sparse import *  # noqa: F403

__all__ = [name for name in _sparse.__all__ if name != "spmv"]  # which SciPy lacks
_SUBMODULES = ["linalg"]

_complete(globals())
