"""`scipy.special`. Its device versions are those of `ndarray.special`."""

from ndarray import special as _special
from ndarray.scipy._fallback import complete as _complete
from ndarray.special import *  # noqa: F403

__all__ = list(_special.__all__)

__getattr__ = _complete(globals())
