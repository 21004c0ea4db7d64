"""Views with unusual strides, as in `numpy.lib.stride_tricks`."""

from ndarray._base.public import publish as _publish
from ndarray._numpy.manipulation.strides import as_strided, sliding_window_view

__all__ = ["as_strided", "sliding_window_view"]

_publish(globals())
