"""Kernels with many narrow scalars, which NVRTC miscompiles if they lie next to each other."""

import pytest

from tests.checks import agree


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
@pytest.mark.parametrize("last", ["abs(t)", "t", "-t", "t >> 3", "xp.maximum(t, x)"])
def test_values_made_from_narrow_scalars_are_widened(dtype, last):
    def program(xp):
        def clipped(x):
            return xp.clip(xp.where(x == x, x, 1), 0, 3) + 0

        x = xp.ones(3, dtype)
        wide = eval(last, {"xp": xp, "x": x, "t": clipped(x)}).astype("int64")
        other = (clipped(x) * (2 + 3j)).real + 0
        return x, wide, other, wide / x

    agree(program)
