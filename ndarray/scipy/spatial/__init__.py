"""`scipy.spatial`, of which only `distance` has device versions."""

from ndarray.scipy._fallback import complete as _complete

__all__: list[str] = []
_SUBMODULES = ["distance"]

_complete(globals())
