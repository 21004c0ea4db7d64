"""`scipy.interpolate`: interpolation on lines and on grids."""

from ndarray.scipy._fallback import complete as _complete
from ndarray.scipy.interpolate._grids import RegularGridInterpolator, interp1d, interpn
from ndarray.scipy.interpolate._splines import CubicSpline, PPoly

__all__ = ["CubicSpline", "PPoly", "RegularGridInterpolator", "interp1d", "interpn"]

__getattr__ = _complete(globals())
