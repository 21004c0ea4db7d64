"""Layers with weights or randomness, and the initialisation of weights."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ndarray._base import dtypes
from ndarray._base.layout import as_shape
from ndarray._core.array import NDArray
from ndarray._core.derivatives import Recorded, differentiable, rule_for
from ndarray._core.devices import Device, current_device
from ndarray._core.recording.elementwise import apply
from ndarray._core.recording.indirect import gather, slices_of
from ndarray._core.recording.opaque import empty_output
from ndarray._core.transfers import as_operand
from ndarray._ir import activations as rows
from ndarray._ir.activations import Activation
from ndarray._numpy import ufuncs
from ndarray._numpy.creation.arrays import zeros
from ndarray._numpy.elementwise import where
from ndarray._numpy.indexing.scattering import update_slices
from ndarray._numpy.indexing.selections import Selection
from ndarray._numpy.products.gemm.calls import gemm
from ndarray.errors import ArgumentError, DTypeError, ShapeError
from ndarray.nn import _activations as activations
from ndarray.nn._gradients import floats, widen
from ndarray.random._draws import Draw
from ndarray.random._generators import Generator, RandomState, default_rng
from ndarray.random._samplers import UNIFORM32

_ACTIVATIONS = {
    "relu": rows.RELU,
    "gelu": rows.GELU,
    "gelu_tanh": rows.GELU_TANH,
    "silu": rows.SILU,
    "sigmoid": rows.SIGMOID,
}


def activation_row(activation: Any) -> Activation | None:
    """That of an `activation` argument."""
    name = getattr(activation, "__name__", "")
    name = name if getattr(activations, name, None) is activation else activation
    if activation is not None and not (isinstance(name, str) and name in _ACTIVATIONS):
        raise ArgumentError(f"activation must be one of {[*_ACTIVATIONS]}, not {activation!r}")
    return _ACTIVATIONS.get(name)


def _linear_operands(x: Any, weight: Any, bias: Any) -> list[NDArray]:
    x = floats(x, "the input", weight, bias)
    near = () if type(weight) is NDArray and type(bias) is NDArray else (x,)
    weight = floats(weight, "weight", *near)
    rest = [] if bias is None else [floats(bias, "bias", *near)]
    if weight.ndim != 2 or x.shape[-1:] != weight.shape[:1]:
        raise ShapeError(
            f"weight must be (in, out) for an input of shape {x.shape}, not {weight.shape}"
        )
    if rest and rest[0].shape != weight.shape[1:]:
        raise ShapeError(f"bias must have the shape {weight.shape[1:]}, not {rest[0].shape}")
    return [x, weight, *rest]


def _affine(x: NDArray, weight: NDArray, *bias: NDArray) -> NDArray:
    y = x @ weight
    return y + bias[0].astype(y.dtype, copy=False) if bias else y


@differentiable("x", "weight", "bias")
def linear(x: Any, weight: Any, bias: Any = None, *, activation: Any = None) -> NDArray:
    """`activation(x @ weight + bias)`.

    Parameters
    ----------
    x : array
        (..., in).
    weight : array
        (in, out), which is the transpose of PyTorch's.
    bias : array, optional
        (out,).
    activation : str or function, optional
        "relu", "gelu", "gelu_tanh", "silu" or "sigmoid", or the function of that name.

    Raises
    ------
    ShapeError
        If the shapes do not fit together.
    ArgumentError
        If `activation` is anything else.

    Examples
    --------
    >>> nd.nn.linear([1.0, 2.0], nd.eye(2), [-3.0, 1.0], activation="relu").tolist()
    [0.0, 3.0]
    """
    row, y = activation_row(activation), _affine(*_linear_operands(x, weight, bias))
    return y if row is None else apply(row.forward, (y,))


def by_weight(x: NDArray, grad: NDArray, weight: NDArray) -> NDArray:
    """The gradient of `weight` in `x @ weight`. It lies as that does, so it needs no copy."""
    return (grad.mT @ x).mT if weight.strides[-2] < weight.strides[-1] else x.mT @ grad


@rule_for(linear)
def _linear(x: Any, weight: Any, bias: Any = None, *, activation: Any = None) -> Recorded:
    row, operands = activation_row(activation), _linear_operands(x, weight, bias)
    (x, weight, *_), types = operands, [each.dtype for each in operands]
    if row is rows.GELU_TANH and x.ndim > 1 and len(set(types)) == 1 and x.itemsize == 2:
        inner = empty_output(x, (*x.shape[:-1], weight.shape[1]))
        bias = None if bias is None else operands[2]
        out = gemm(x, weight, bias=bias, epilogue="gelu_aux", aux=inner)
    else:
        inner = _affine(*operands)
        out = inner if row is None else apply(row.forward, (inner,))
    dtype = out.dtype
    # A ReLU's result has the sign of its input, which can then stay within the product.
    kept = None if row is None else out if row is rows.RELU else inner

    def backward(grad: NDArray) -> list[NDArray]:
        grad = grad.astype(dtype, copy=False) if row is None else apply(row.backward, (kept, grad))
        count = math.prod(x.shape[:-1])
        flat = grad.reshape(count, grad.shape[-1])
        found = [grad @ weight.T, by_weight(x.reshape(count, x.shape[-1]), flat, weight)]
        if len(types) > 2:
            found.append(grad.sum(tuple(range(grad.ndim - 1)), dtypes.widened(dtype)))
        return [each.astype(to, copy=False) for each, to in zip(found, types, strict=True)]

    return Recorded(out, backward, [x, weight, kept])


@differentiable("table")
def embedding(indices: Any, table: Any) -> NDArray:
    """The rows of `table` at `indices`.

    Parameters
    ----------
    indices : array of integers
        Of any shape, to which the result adds an axis.
    table : array
        A matrix of floats.

    Raises
    ------
    IndexingError
        If an index is negative or too large. On a GPU it comes at the next read.

    Examples
    --------
    >>> nd.nn.embedding([1, 0], [[1.0, 2.0], [3.0, 4.0]]).tolist()
    [[3.0, 4.0], [1.0, 2.0]]
    """
    return _embedding(indices, table).out


@rule_for(embedding)
def _embedding(indices: Any, table: Any) -> Recorded:
    table = floats(table, "the table", indices)
    indices = as_operand(indices, table._storage.backend)
    if indices.dtype.kind not in "iu":
        raise DTypeError(f"the indices of an embedding must be integers, not {indices.dtype}")
    if table.ndim != 2 or not len(table):
        raise ShapeError(f"the table must be a matrix with rows, not of shape {table.shape}")
    shape, dtype = table.shape, table.dtype

    def backward(grad: NDArray) -> list[NDArray | None]:
        totals = zeros(shape, dtype, device=indices.device)
        rows = slices_of(totals, (0,), (indices,), wraps=False)
        update_slices(ufuncs.add, Selection(rows, 0, False), grad)
        return [None, totals]

    rows = slices_of(table, (0,), (indices,), {0: 0}, "embedding", wraps=False)
    return Recorded(gather(rows, order="C"), backward, [indices])


def as_generator(rng: Any) -> Generator:
    if not isinstance(rng, Generator | RandomState | np.random.Generator):
        raise DTypeError(f"rng must be a generator, as from random.default_rng, not {rng!r}")
    return default_rng(rng)


@differentiable("x")
def dropout(x: Any, p: float, *, rng: Any) -> NDArray:
    """Each element is zero with probability `p`, and otherwise scaled by `1 / (1 - p)`.

    Parameters
    ----------
    x : array
        Floats, of any shape.
    p : float
        From 0 to 1.
    rng : Generator
        The source of the draws, as from `random.default_rng`.

    Raises
    ------
    ArgumentError
        If `p` is out of range.

    Examples
    --------
    >>> y = nd.nn.dropout(nd.ones(100), 0.5, rng=nd.random.default_rng(0))
    >>> nd.unique(y).tolist()
    [0.0, 2.0]
    """
    return _dropout(x, p, rng=rng).out


@rule_for(dropout)
def _dropout(x: Any, p: float, *, rng: Any) -> Recorded:
    x = floats(x, "the input of dropout")
    if not 0 <= (p := float(p)) <= 1:
        raise ArgumentError(f"p must be from 0 to 1, not {p}")
    stream, dtype = as_generator(rng).bit_generator, x.dtype
    claim = (draw := Draw(stream, x.shape, others=[x])).claim()

    def thinned(values: NDArray) -> NDArray:
        """The mask is drawn again for the backward pass, and so never stored."""
        scaled = widen(values) * (1 / (1 - p) if p < 1 else 0)
        return where(draw.again(claim, UNIFORM32) >= p, scaled, 0).astype(dtype, copy=False)

    return Recorded(thinned(x), lambda grad: [thinned(grad)])


def kaiming_uniform(
    shape: Any,
    *,
    rng: Any,
    dtype: Any = np.float32,
    negative_slope: float = 0.0,
    device: str | Device | None = None,
) -> NDArray:
    """Weights that keep the variance through a layer and a leaky ReLU, by He's rule.

    Parameters
    ----------
    shape : tuple of int
        The last axis has the outputs, and all the others the inputs, as for `linear`.
    rng : Generator
        The source of the draws, as from `random.default_rng`.
    dtype : dtype
        A float type.
    negative_slope : float
        That of the leaky ReLU.
    device : str or Device, optional
        By default the current one.

    Raises
    ------
    ShapeError
        If there are fewer than two axes.

    Examples
    --------
    >>> w = nd.nn.kaiming_uniform((600, 10), rng=nd.random.default_rng(0))
    >>> round(float(abs(w).max()), 2)  # sqrt(6 / 600)
    0.1
    """
    shape, dtype = as_shape(shape), dtypes.as_dtype(dtype)
    if len(shape) < 2:
        raise ShapeError(f"weights have axes of inputs and of outputs, unlike the shape {shape}")
    if dtypes.kind(dtype) != "f":
        raise DTypeError(f"weights are floats, not {dtype}")
    bound = math.sqrt(6 / (1 + negative_slope**2) / (math.prod(shape[:-1]) or 1))
    with current_device() if device is None else Device(device):
        units = as_generator(rng).random(shape, dtypes.widened(dtype))
    return ((2 * units - 1) * bound).astype(dtype, copy=False)
