"""Runs a product that has taken in the steps after it: in one call if possible, or else in two."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ndarray._backends.cuda.launches import Compiled, Launch, Launcher
from ndarray._backends.cuda.matmul.library import LibraryProduct, Request, library_product
from ndarray._base.layout import Ints, dense
from ndarray._fusion.program import Node, Program, ProgramBuilder, Store, program_of
from ndarray._ir.epilogues import ACTIVATIONS, Matmul, keeps_operand, with_bias
from ndarray._ir.operations import UFUNCS

# The names of the inputs that an operation of each role brings.
INPUTS = {"beta": ("c", "beta"), "relu": (), "gelu": ()}
ARRAYS = "c", "bias", "aux"


class Parts:
    """A product's program, taken apart. `sources` has each input's operand or scalar, by name."""

    def __init__(self, program: Program) -> None:
        (node,) = (node for node in program.nodes if node.kind == "reduce")
        assert isinstance(node.operation, Matmul)
        self.operation, self.dtype = node.operation, program.operands[-1]
        roles = [joined.role for joined in node.operation.epilogue]
        names = ["a", "b", *(name for role in roles for name in INPUTS.get(role, (role,)))]
        leaves = [program.nodes[number] for number in node.inputs]
        leaves = [program.nodes[leaf.inputs[0]] if leaf.inputs else leaf for leaf in leaves]
        self.sources = {name: leaf.source for name, leaf in zip(names, leaves, strict=True)}

    def with_epilogue(
        self, graph: ProgramBuilder, value: int, per_row: bool, shift: int = 0
    ) -> int:
        """Add the steps to `value`, rounding as they would alone. Operands move down by `shift`."""

        def leaf(name: str) -> int:
            kind: Any = "load" if name in ARRAYS else "scalar"
            source = self.sources[name] - shift * (name in ARRAYS)
            return graph.add(Node(kind, self.dtype, source=source, per_row=per_row))

        for operation, role, is_second in self.operation.epilogue:
            others = tuple(map(leaf, INPUTS.get(role, (role,))))
            if role == "beta":
                others = (graph.apply(UFUNCS["multiply"], others, self.dtype, False),)
            inputs = (*others, value) if is_second else (value, *others)
            value = graph.apply(operation, inputs, self.dtype, False)
        return value


class Folded:
    """`plain` prepares the product alone, for a request without the epilogue."""

    def __init__(
        self,
        launcher: Launcher,
        parts: Parts,
        request: Request,
        plain: Callable[[Request], Launch],
        offsets: Ints,
        strides: Sequence[Ints],
    ) -> None:
        self._launcher, self._parts, self._request, self._plain = launcher, parts, request, plain
        self._offsets, self._strides = offsets, strides
        sources, epilogue = parts.sources, parts.operation.epilogue
        roles = tuple(role for role in ARRAYS if role in sources)
        self._operands = [0, 1, -1, *(sources[role] for role in roles)]
        self._scalars = [sources.get(name) for name in ("alpha", "beta", "floor")]
        self._latest: tuple[object, bool] = None, False
        self._signs = [1, int("c" in roles)]
        for operation, _, is_second in epilogue:
            if operation is UFUNCS["subtract"]:
                self._signs[not is_second] = -1
        name = ACTIVATIONS.get(epilogue[-1].role, "default")
        self.library: LibraryProduct | None = library_product(
            launcher,
            request._replace(
                dtypes=(parts.dtype,) * len(self._operands),
                offsets=tuple(offsets[n] for n in self._operands),
                strides=tuple(strides[n] for n in self._operands),
                epilogue=with_bias(name) if "bias" in roles else name,
                roles=roles,
            ),
        )

    @property
    def kernels(self) -> list[Compiled]:
        if self.library and self.library.gemm.algorithm:
            return self.library.kernels
        return self._apart[0].kernels + self._apart[1].kernels

    def run(self, pointers: list[int], scalars: Sequence[bytes], done: list[Any]) -> None:
        library = self.library
        if library and library.is_usable and self._takes(scalars):
            library.run([pointers[n] for n in self._operands], (), done)
            if library.gemm.algorithm:
                return
        product, steps, nbytes = self._apart
        scratch = self._launcher.pool.allocate(nbytes)
        product.run([*pointers[:2], scratch.pointer], (), [])
        steps.run([scratch.pointer, *pointers[2:]], scalars, done)

    def _takes(self, scalars: Sequence[bytes]) -> bool:
        """Give the library these scalars, and say whether it would be right with them."""
        if scalars != self._latest[0]:
            assert self.library
            alpha, beta, floor = [
                default if n is None else float(np.frombuffer(scalars[n], self._parts.dtype)[0])
                for n, default in zip(self._scalars, (1, 1, 0), strict=True)
            ]
            self._latest = None, False
            self.library.scale(alpha * self._signs[0], beta * self._signs[1])
            self._latest = scalars, keeps_operand(alpha) and keeps_operand(beta) and floor == 0
        return self._latest[1]

    @functools.cached_property
    def _apart(self) -> tuple[Launch, Launch, int]:
        """The product into scratch memory, a kernel for the steps, and the bytes between them."""
        request, dtype, shape = self._request, self._parts.dtype, self._request.shape[:-1]
        layout = dense(shape, dtype)
        own = (*request.offsets[:2], 0), (*request.strides[:2], (*layout.strides, 0))
        product = self._plain(request._replace(offsets=own[0], strides=own[1]))
        graph, count = ProgramBuilder(), len(self._offsets) - 1
        value = self._parts.with_epilogue(graph, graph.add(Node("load", dtype, source=0)), False, 1)
        program = program_of(graph.nodes, [Store(count - 1, value, False)], [dtype] * count)
        strides = [layout.strides, *(each[:-1] for each in self._strides[2:])]
        steps = self._launcher.prepare(program, shape, (), (0, *self._offsets[2:]), strides)
        return product, steps, layout.nbytes
