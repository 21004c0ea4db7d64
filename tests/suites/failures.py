"""The tests of SciPy and scikit-learn that fail, as patterns for their ids, by the reason.

Each fails only on some devices or releases, so one that passes is not an error.
"""

FAILURES = {
    "SciPy makes a scalar on the default device and mixes it with arrays on another": [
        r"stats/tests/test_device_dtype.py::test_hypothesis_tests\[.*(ttest_|pearsonr|chisquare|power_divergence)"
    ],
    "the tolerance suits one sample, which depends on the signs of singular vectors": [
        r"cluster/.*::test_krandinit\["
    ],
    "at a huge negative integer, SciPy's betaln gives inf, and the GPU's the finite limit": [
        r"special/.*::test_support_alternative_backends\[betaln-intp-"
    ],
    "the error is of the right type, but in our own words": [
        r"ndimage/.*::test_filter_(invalid_axes|invalid_footprint_ndim|tuple_length_mismatch)\[",
        r"ndimage/.*::TestVectorizedFilter::test_input_validation\[",
        r"signal/.*::TestLinearFilter\w+::test_invalid_params\[",
    ],
    "ndarray filters float16, which SciPy refuses": [r"ndimage/.*::test_gaussian_filter_float16\["],
}  # fmt: skip
