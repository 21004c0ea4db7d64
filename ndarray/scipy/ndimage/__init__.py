"""`scipy.ndimage`: filters, morphology, interpolation and measurements."""

# fmt: off
# ruff: noqa: I001
from ndarray.scipy._fallback import complete as _complete
from ndarray.scipy.ndimage._binary import (
    binary_closing, binary_dilation, binary_erosion, binary_fill_holes, binary_hit_or_miss,
    binary_opening, binary_propagation,
)
from ndarray.scipy.ndimage._grey import (
    black_tophat, grey_closing, grey_dilation, grey_erosion, grey_opening, morphological_gradient,
    morphological_laplace, white_tophat,
)
from ndarray.scipy.ndimage._interpolation import (
    affine_transform, map_coordinates, rotate, shift, spline_filter, spline_filter1d, zoom,
)
from ndarray.scipy.ndimage._linear import (
    convolve, convolve1d, correlate, correlate1d, gaussian_filter, gaussian_filter1d,
    gaussian_gradient_magnitude, gaussian_laplace, laplace, prewitt, sobel, uniform_filter,
    uniform_filter1d,
)
from ndarray.scipy.ndimage._measurements import (
    center_of_mass, extrema, find_objects, maximum, maximum_position, mean, median, minimum,
    minimum_position, standard_deviation, sum, sum_labels, variance,
)
from ndarray.scipy.ndimage._ranks import (
    maximum_filter, maximum_filter1d, median_filter, minimum_filter, minimum_filter1d,
    percentile_filter, rank_filter,
)
from ndarray.scipy.ndimage._regions import distance_transform_edt, label

__all__ = [
    "affine_transform", "binary_closing", "binary_dilation", "binary_erosion", "binary_fill_holes",
    "binary_hit_or_miss", "binary_opening", "binary_propagation", "black_tophat", "center_of_mass",
    "convolve", "convolve1d", "correlate", "correlate1d", "distance_transform_edt", "extrema",
    "find_objects", "gaussian_filter", "gaussian_filter1d", "gaussian_gradient_magnitude",
    "gaussian_laplace", "grey_closing", "grey_dilation", "grey_erosion", "grey_opening", "label",
    "laplace", "map_coordinates", "maximum", "maximum_filter", "maximum_filter1d",
    "maximum_position", "mean", "median", "median_filter", "minimum", "minimum_filter",
    "minimum_filter1d", "minimum_position", "morphological_gradient", "morphological_laplace",
    "percentile_filter", "prewitt", "rank_filter", "rotate", "shift", "sobel", "spline_filter",
    "spline_filter1d", "standard_deviation", "sum", "sum_labels", "uniform_filter",
    "uniform_filter1d", "variance", "white_tophat", "zoom",
]

__getattr__ = _complete(globals())
