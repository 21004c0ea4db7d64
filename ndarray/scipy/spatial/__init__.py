"""`scipy.spatial`, of which only `distance` has device versions."""

import typing as _typing

from ndarray.scipy._fallback import complete as _complete

if _typing.TYPE_CHECKING:
    from ndarray.scipy.spatial import distance as distance

__all__: list[str] = []
_SUBMODULES = ["distance"]

__getattr__ = _complete(globals())
