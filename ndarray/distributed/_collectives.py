"""Collectives on arrays."""

from __future__ import annotations

import operator
from typing import Any

from ndarray._base import dtypes
from ndarray._base.layout import Ints
from ndarray._core.array import NDArray
from ndarray._core.devices import Device, backend_for
from ndarray._core.recording.elementwise import fault_for
from ndarray._core.recording.opaque import empty_output, record
from ndarray._core.transfers import as_operand
from ndarray._ir.opaque import COLLECTIVE
from ndarray._numpy.elementwise import where
from ndarray.cuda._hooks import hooks_for
from ndarray.cuda._nvidia import nccl as _nccl
from ndarray.cuda._streams import refuse_in_capture
from ndarray.errors import ArgumentError, DTypeError, RankError, ShapeError

BYTES = _nccl.TYPES["uint8"]
STUCK = "a collective never ended, since a rank was missing or failed; its result is undefined"


class Communicator:
    """One of `size` ranks, joined by the same `unique_id`. Making it waits for all the others.

    Every rank must make the same calls, with the same shapes and dtypes. Each returns a new array,
    is ordered on the current stream, and does not wait. A rank that is missing for `timeout`
    seconds gives a TimeoutError, at the call or at the next read, and ends the communicator.

    Parameters
    ----------
    unique_id : bytes
        What one rank got from `unique_id()`.
    rank, size : int
        This process's number, from 0, and how many there are.
    device : Device or str
        The GPU, by default the current one.
    timeout : float
        In seconds.

    Examples
    --------
    >>> with nd.distributed.Communicator(nd.distributed.unique_id(), 0, 1) as comm:
    ...     comm.all_reduce(nd.arange(3)).tolist()
    [0, 1, 2]
    """

    def __init__(
        self,
        unique_id: bytes,
        rank: int,
        size: int,
        *,
        device: str | Device | None = None,
        timeout: float = 300,
    ) -> None:
        if not isinstance(unique_id, bytes | bytearray) or len(unique_id) != _nccl.ID_BYTES:
            raise ArgumentError(f"the id must be the {_nccl.ID_BYTES} bytes from unique_id()")
        self.rank, self.size = operator.index(rank), operator.index(size)
        self._require_rank(self.rank, "rank")
        if not timeout > 0:
            raise ArgumentError(f"the timeout must be positive, not {timeout}")
        self._hooks = hooks = hooks_for(device)
        self._backend, self.device = backend_for(hooks.name), Device(hooks.name)
        self._group = _nccl.Group(hooks.context, bytes(unique_id), self.rank, self.size, timeout)

    def __repr__(self) -> str:
        return f"<Communicator: rank {self.rank} of {self.size}, on {self.device}>"

    def __enter__(self) -> Communicator:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Wait for its collectives, and release it."""
        self._group.close()

    def _require_rank(self, rank: int, name: str) -> None:
        if not 0 <= rank < self.size:
            raise ArgumentError(f"{name} must be at least 0 and below {self.size}, not {rank}")

    def _operand(self, x: Any) -> NDArray:
        self._hooks.layout_of(array := as_operand(x, self._backend))
        return array

    def _run(self, name: str, x: NDArray, shape: Ints, *arguments: int) -> NDArray:
        refuse_in_capture(self._hooks, "a collective")
        out = empty_output(x, shape)
        if out.size:
            fault = fault_for(self._backend, RankError, STUCK, name)
            record(
                COLLECTIVE, x, out, group=self._group, name=name, arguments=arguments, fault=fault
            )
        return out

    def _reduce(self, name: str, x: NDArray, shape: Ints, op: str) -> NDArray:
        kind, dtype = dtypes.kind(x.dtype), x.dtype
        if op == "mean":
            wide = dtypes.widened(dtype) if kind in "fc" else dtypes.FLOAT64
            mean = self._reduce(name, x.astype(wide, copy=False), shape, "sum") / self.size
            return mean.astype(dtype, copy=False) if kind in "fc" else mean
        if op not in _nccl.OPERATIONS:
            raise ArgumentError(f"op must be 'sum', 'mean', 'max' or 'min', not {op!r}")
        if kind == "c":
            if op != "sum":
                raise DTypeError(f"complex numbers have no {op} across ranks")
            pairs = x.astype(dtype, "C", copy=False)[..., None].view(x.real.dtype)
            return self._reduce(name, pairs, (*shape, 2), op).view(dtype)[..., 0]
        if kind == "b" and op == "sum":
            dtype = dtypes.INT64
        wide = dtypes.widened(dtype) if kind == "f" else dtype
        wide = wide if dtypes.name(wide) in _nccl.TYPES else dtypes.INT32
        count = x.size // (self.size if name == "reduce_scatter" else 1)
        codes = _nccl.TYPES[dtypes.name(wide)], _nccl.OPERATIONS[op]
        out = self._run(name, x.astype(wide, copy=False), shape, count, *codes)
        if kind == "f" and op != "sum":  # NCCL's comparisons drop NaNs
            has_nan = self._reduce(name, (x != x).view("uint8"), shape, "max")
            out = where(has_nan, float("nan"), out)
        return out.astype(dtype, copy=False)

    def all_reduce(self, x: Any, op: str = "sum") -> NDArray:
        """The "sum", "mean", "max" or "min" of the ranks' arrays. Narrow floats add in float32."""
        x = self._operand(x)
        return self._reduce("all_reduce", x, x.shape, op)

    def reduce_scatter(self, x: Any, op: str = "sum") -> NDArray:
        """This rank's share of `all_reduce`, which is cut into equal parts along its first axis."""
        x = self._operand(x)
        if not x.ndim or len(x) % self.size:
            raise ShapeError(f"the shape {x.shape} cannot be cut into {self.size} equal parts")
        return self._reduce("reduce_scatter", x, (len(x) // self.size, *x.shape[1:]), op)

    def broadcast(self, x: Any, root: int = 0) -> NDArray:
        """A copy of the root's array. Of the others', only the shape and dtype count."""
        x = self._operand(x)
        self._require_rank(root := operator.index(root), "root")
        return self._run("broadcast", x, x.shape, x.nbytes, BYTES, root)

    def all_gather(self, x: Any) -> NDArray:
        """The ranks' arrays, stacked along a new first axis."""
        x = self._operand(x)
        return self._run("all_gather", x, (self.size, *x.shape), x.nbytes, BYTES)
