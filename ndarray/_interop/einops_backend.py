"""The back end that einops finds among the subclasses of its own."""

from __future__ import annotations

from typing import Any

from einops._backends import AbstractBackend

from ndarray._base import dtypes
from ndarray._core.array import NDArray
from ndarray._core.dispatch import functions


class NdarrayBackend(AbstractBackend):  # type: ignore[misc]
    framework_name = "ndarray"

    def is_appropriate_type(self, tensor: object) -> bool:
        return type(tensor) is NDArray

    def is_float_type(self, x: NDArray) -> bool:
        return dtypes.kind(x.dtype) == "f"

    def from_numpy(self, x: Any) -> NDArray:
        return functions["asarray"](x)

    def to_numpy(self, x: NDArray) -> Any:
        return x.to_numpy()

    def arange(self, start: int, stop: int) -> NDArray:
        return functions["arange"](start, stop)

    def stack_on_zeroth_dimension(self, tensors: list[NDArray]) -> NDArray:
        return functions["stack"](tensors)

    def add_axis(self, x: NDArray, new_position: int) -> NDArray:
        return functions["expand_dims"](x, new_position)

    def tile(self, x: NDArray, repeats: tuple[int, ...]) -> NDArray:
        return functions["tile"](x, repeats)

    def concat(self, tensors: list[NDArray], axis: int) -> NDArray:
        return functions["concatenate"](tensors, axis)

    def einsum(self, pattern: str, *operands: NDArray) -> NDArray:
        return functions["einsum"](pattern, *operands)
