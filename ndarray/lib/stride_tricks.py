"""Views with unusual strides, as in `numpy.lib.stride_tricks`."""

from ndarray._numpy.manipulation.strides import as_strided, sliding_window_view

__all__ = ["as_strided", "sliding_window_view"]
