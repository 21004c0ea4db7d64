"""Writes the CUDA source of a fused kernel: its arguments, its walk and its expression."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ndarray._core import dtypes
from ndarray._cuda.phases import phases_of
from ndarray._cuda.variants import Side, Tile, Variant
from ndarray._fusion.program import Node, Program

NAMED_OPERATIONS = 4  # in a kernel's name


class Source(NamedTuple):
    """`layout` is the struct format of the pointers and scalars that open `Arguments`."""

    name: str
    text: str
    layout: str


def generate(program: Program, variant: Variant) -> Source:
    """The kernel that runs `program` with the walk `variant`."""
    writer = _Writer(program, variant)
    used = dict.fromkeys(node.operation.name.lower() for node in program.nodes if node.operation)
    name = "_".join(["fused", *(list(used)[-NAMED_OPERATIONS:] or ["copy"])])
    headers = [
        "tile" if isinstance(variant, Tile) else "reduce" if writer.phases.reductions else "walk"
    ]
    if any(node.dtype.kind == "c" for node in program.nodes):
        headers.insert(0, "complex")
    fields, layout = _arguments(program, writer.loops)
    bounds = ", ".join(str(n) for n in (variant.threads, variant.min_blocks) if n)
    lines = [
        *(f'#include "{header}.cuh"' for header in headers),
        "\nnamespace nd {\n",
        f"using Walker = {_walker(program, variant)};\n",
        "struct Arguments {",
        *_indented(fields),
        "};\n",
        f'extern "C" __global__ void __launch_bounds__({bounds})',
        f"{name}(const __grid_constant__ Arguments args) {{",
        *_indented(["Walker at(args.geometry);", *writer.body()]),
        "}\n\n}  // namespace nd\n",
    ]
    return Source(name, "\n".join(lines), layout)


def _indented(lines: list[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _arguments(program: Program, loops: bool) -> tuple[list[str], str]:
    written = {store.operand for store in program.stores}
    fields = [
        f"{'' if number in written else 'const '}{dtypes.name(dtype)}* a{number};"
        for number, dtype in enumerate(program.operands)
    ]
    pointers = len(fields) + 2 * loops
    fields += ["Partials partials;"] * loops
    layout, offset = f"={pointers}Q", 8 * pointers
    for node in sorted((n for n in program.nodes if n.kind == "scalar"), key=lambda n: n.source):
        size = node.dtype.itemsize
        fields.append(f"{dtypes.name(node.dtype)} s{node.source};")
        layout += f"{-offset % size}x{size}s"
        offset += -offset % size + size
    return [*fields, "alignas(8) Walker::Geometry geometry;"], f"{layout}{-offset % 8}x"


def _walker(program: Program, variant: Variant) -> str:
    index = "int64" if variant.wide else "int32"
    classes = 1 + max(access[0] for access in variant.accesses)
    if isinstance(variant, Tile):
        largest = max(dtype.itemsize for dtype in program.operands)
        return f"Tile<{index}, {variant.rank}, {classes}, {variant.edge}, {variant.threads}, {largest}>"

    def side(of: Side | None) -> str:
        return f"Side<{index}, {', '.join(map(str, of)).lower()}>" if of else "NoSide"

    along_rows = str(variant.along_rows).lower()
    return f"Walk<{side(variant.kept)}, {side(variant.reduced)}, {classes}, {along_rows}>"


class _Writer:
    """Value n is `vn`: a local in its loop, or an array over the thread's elements or rows."""

    def __init__(self, program: Program, variant: Variant) -> None:
        self.nodes, self.stores, self.variant = program.nodes, program.stores, variant
        self.phases = phases_of(program)
        self.loops = self.phases.count == 1 and self.phases.reductions > 0

    def body(self) -> list[str]:
        lines = self.rows(0)
        for phase in range(self.phases.count):
            states = [n for n in self.in_phase(phase) if self.nodes[n].kind == "reduce"]
            for number in states:
                node = self.nodes[number]
                taken = dtypes.name(self.nodes[node.inputs[0]].dtype)
                taken += ", Walker::Index" * (len(node.inputs) - 1)  # of positions
                lines.append(f"{node.operation}<{taken}> r{number}[Walker::rows];")
            if self.loops:
                names = ", ".join(f"r{number}" for number in states)
                lines += ["do {", *_indented(self.elements(phase)), "} while (at.next());"]
                lines.append(f"if (!finish(at, args.partials, {names})) return;")
            else:
                lines += self.elements(phase) + [f"combine(at, r{number});" for number in states]
            lines += self.rows(phase + 1)
        return lines + list(self.store(per_row=True))

    def in_phase(self, phase: int) -> list[int]:
        return [
            number
            for number, node in enumerate(self.nodes)
            if self.phases.of_node[number] == phase
            and (node.kind == "reduce" or not (node.per_row or node.kind == "scalar"))
        ]

    def elements(self, phase: int) -> list[str]:
        """The loads, the loop and, in the last phase, the stores."""
        before, turns, loop = [], [], []
        for number in self.in_phase(phase):
            node = self.nodes[number]
            if node.kind == "reduce":
                loop.append(f"r{number}[i % Walker::rows].take({self.inputs(node, 'i')});")
            elif not self.is_array(number):
                loop.append(
                    f"const {dtypes.name(node.dtype)} v{number} = {self.expression(node, 'i')};"
                )
            elif node.kind != "load":
                before.append(self.declare(number, "size"))
                loop.append(f"v{number}[i] = {self.expression(node, 'i')};")
            else:
                before += [
                    self.declare(number, "size"),
                    self.transfer("load", node.source, f"v{number}"),
                ]
                turns += [f"at.turn(v{number});"] * self.is_transposed(node.source)
        stores = []
        if phase == self.phases.count - 1:
            stores = list(self.store(per_row=False))
        return before + turns + (["ND_EACH (i) {", *_indented(loop), "}"] if loop else []) + stores

    def rows(self, depth: int) -> list[str]:
        """The values per row that are known once `depth` rounds of reductions are complete."""
        before, loop = [], []
        for number, node in enumerate(self.nodes):
            if node.per_row and node.depth == depth and node.kind != "scalar":
                before.append(self.declare(number, "rows"))
                if node.kind == "load":
                    before.append(self.transfer("load_rows", node.source, f"v{number}"))
                else:
                    value = (
                        f"r{number}[j].result()"
                        if node.kind == "reduce"
                        else self.expression(node, "j")
                    )
                    loop.append(f"v{number}[j] = {value};")
        return before + (["ND_EACH_ROW (j) {", *_indented(loop), "}"] if loop else [])

    def store(self, per_row: bool) -> Iterator[str]:
        size, each, index = ("rows", "ND_EACH_ROW", "j") if per_row else ("size", "ND_EACH", "i")
        for operand, number, _ in (store for store in self.stores if store.per_row == per_row):
            node, name = self.nodes[number], f"v{number}"
            if node.kind == "scalar" or node.per_row != per_row:
                name = f"w{operand}"
                yield f"{dtypes.name(node.dtype)} {name}[Walker::{size}];"
                yield f"{each} ({index}) {name}[{index}] = {self.value(number, index)};"
            yield self.transfer("store_rows" if per_row else "store", operand, name)

    def is_array(self, number: int) -> bool:
        node = self.nodes[number]
        return node.per_row or node.kind == "load" or number in self.phases.escapes

    def is_transposed(self, operand: int) -> bool:
        return isinstance(self.variant, Tile) and self.variant.accesses[operand][1]

    def declare(self, number: int, size: str) -> str:
        return f"{dtypes.name(self.nodes[number].dtype)} v{number}[Walker::{size}];"

    def transfer(self, method: str, operand: int, name: str) -> str:
        method += "_transposed" * self.is_transposed(operand)
        known = (
            1
            if isinstance(self.variant, Tile)
            else 2 + (bool(self.variant.reduced) and "rows" not in method)
        )
        template = ", ".join(map(str, self.variant.accesses[operand][:known]))
        return f"at.{method}<{template}>({name}, args.a{operand});"

    def value(self, number: int, index: str) -> str:
        node = self.nodes[number]
        if node.kind == "scalar":
            return f"args.s{node.source}"
        if node.per_row and index == "i":
            return f"v{number}[i % Walker::rows]"
        return f"v{number}[{index}]" if self.is_array(number) else f"v{number}"

    def inputs(self, node: Node, index: str) -> str:
        return ", ".join(self.value(number, index) for number in node.inputs)

    def expression(self, node: Node, index: str) -> str:
        function = node.operation or f"cast<{dtypes.name(node.dtype)}>"
        return f"{function}({self.inputs(node, index)})"
