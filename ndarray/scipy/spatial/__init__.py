"""`scipy.spatial`, of which `distance` has device versions."""

from ndarray.scipy._fallback import complete as _complete
from ndarray.scipy.spatial import distance

__all__ = ["distance"]

_complete(globals())
