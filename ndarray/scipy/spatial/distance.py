"""`scipy.spatial.distance`: the distances between all pairs of points."""

from ndarray.scipy._fallback import complete as _complete
from ndarray.scipy.spatial._pairs import cdist, pdist, squareform

__all__ = ["cdist", "pdist", "squareform"]

__getattr__ = _complete(globals())
