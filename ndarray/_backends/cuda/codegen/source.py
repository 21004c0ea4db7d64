"""Writes the CUDA source of a fused kernel: its arguments, its walk and its expression."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ndarray._backends.cuda.codegen.phases import phases_of
from ndarray._backends.cuda.codegen.variants import STILL, Side, Tile, Variant, Walk
from ndarray._base import dtypes
from ndarray._fusion.program import Loop, Node, Program
from ndarray._ir.operations import SUM, UFUNCS, Operation

NAMED_OPERATIONS = 4  # in a kernel's name
AWAIT = "ptx::await_earlier_kernels();"

Variants = tuple[tuple[Program, Variant], ...]


class Source(NamedTuple):
    """`layout` is the struct format of the pointers and scalars that open `Arguments`."""

    name: str
    text: str
    layout: str


def generate(parts: Variants) -> Source:
    """The kernel that runs each program with its walk. Several must all be elementwise."""
    writers, operands, scalars = [], 0, 0
    for program, variant in parts:
        writers.append(_Writer(program, variant, operands, scalars))
        operands += len(program.operands)
        scalars += sum(node.kind == "scalar" for node in program.nodes)
    first, variant = writers[0], parts[0][1]
    operations = _operations(parts)
    used = dict.fromkeys(operation.name.lower() for operation in operations)
    name = "_".join(["fused", *(list(used)[-NAMED_OPERATIONS:] or ["copy"])])
    walk = ["fusion/tile" if isinstance(variant, Tile) else "fusion/walk"]
    fields, layout = _arguments(writers)
    lines = [
        *_preamble(parts, ["fusion/reduce"] * bool(first.phases.reductions) + walk),
        *(f"using Walker{n or ''} = {_walker(*part)};" for n, part in enumerate(parts)),
        "\nstruct Arguments {",
        *_indented(fields),
        "};\n",
        f'extern "C" __global__ void __launch_bounds__({variant.threads})',
        f"{name}(const __grid_constant__ Arguments args) {{",
        *_indented([AWAIT, *_other_parts(writers), "Walker at(args.geometry);", *first.body()]),
        "}\n\n}  // namespace nd\n",
    ]
    return Source(name, "\n".join(lines), layout)


def generate_interpreter(steps: Sequence[tuple[Program, Variant, int]]) -> Source:
    """The kernel for any list of these steps, given with their sizes. Opcodes start at 1."""
    lines, cases = _preamble(tuple([step[:2] for step in steps]), ["fusion/interpreter"]), []
    for opcode, (program, variant, nbytes) in enumerate(steps, 1):
        writer = _Writer(program, variant, is_step=True)
        start = ["const auto& args = *this;", "Walker at(geometry, block);"]
        members = [f"using Walker = {_walker(program, variant)};", *_arguments([writer])[0]]
        members += _block("ND_INLINE void run(int block) const", start + writer.body())
        lines += [f"struct Step{opcode} {{", *_indented(members), "};\n"]
        cases.append(f"case {opcode}: interpret<Step{opcode}>(next); next += {nbytes}; break;")
    turn = [*_block("switch (script.opcodes[n])", cases), "__syncthreads();"]
    loop = _block("for (int n = 0; script.opcodes[n]; ++n)", turn)
    lines += [
        f'extern "C" __global__ void __launch_bounds__({steps[0][1].threads})',
        "interpreter(const __grid_constant__ Script script) {",
        *_indented([AWAIT, "const char* next = script.arguments;", *loop]),
        "}\n\n}  // namespace nd\n",
    ]
    return Source("interpreter", "\n".join(lines), "")


def step_layout(program: Program, variant: Variant) -> str:
    """As `Source.layout`, for a step of the interpreter."""
    return _arguments([_Writer(program, variant, is_step=True)])[1]


def _nodes(parts: Variants) -> Iterator[Node]:
    for program, _ in parts:
        for node in program.nodes:
            yield from node.operation.body if isinstance(node.operation, Loop) else ()
            yield node


def _operations(parts: Variants) -> list[Operation]:
    return list(dict.fromkeys(node.operation for node in _nodes(parts) if node.operation))


def _preamble(parts: Variants, headers: list[str]) -> list[str]:
    operations = _operations(parts)
    families = sorted({operation.header for operation in operations} - {"elementwise/real"})
    is_complex = any(node.dtype.kind == "c" for node in _nodes(parts))
    wanted = dict.fromkeys(["elementwise/complex"] * is_complex + families + headers)
    return [
        *(f'#include "{header}.cuh"' for header in wanted),
        *dict.fromkeys(operation.source for operation in operations if operation.source),
        "\nnamespace nd {\n",
    ]


def _other_parts(writers: list[_Writer]) -> list[str]:
    """What the blocks beyond the first part's columns do; see `bundled` in rules.py."""
    lines = []
    for number, writer in enumerate(writers[1:], 1):
        start = f" - args.ends[{number - 2}]" * (number > 1)
        walk = [
            f"using Walker = Walker{number};",
            f"Walker at(args.geometry{number}, block{start});",
        ]
        lines += _block(f"if (block < args.ends[{number - 1}])", [*walk, *writer.body(), "return;"])
    block = "const int block = (blockIdx.x - args.columns) * gridDim.y + blockIdx.y;"
    return _block("if (blockIdx.x >= args.columns)", lines and [block, *lines, "return;"])


def _indented(lines: list[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _block(head: str, lines: list[str]) -> list[str]:
    return [f"{head} {{", *_indented(lines), "}"] if lines else []


def _arguments(writers: list[_Writer]) -> tuple[list[str], str]:
    fields = [field for writer in writers for field in writer.pointers()]
    pointers = len(fields) + 2 * writers[0].may_split
    fields += ["Partials partials;"] * writers[0].may_split
    layout, offset = f"={pointers}q", 8 * pointers  # signed, as positions can be negative
    for number, dtype in enumerate(dtype for writer in writers for dtype in writer.scalars()):
        # NVRTC 13.0 to 13.5 merge the loads of neighbouring bytes, and may then fail to
        # sign-extend what is computed from one. So each narrow scalar has a word to itself.
        aligned, gap = "alignas(4) " * (dtype.itemsize < 4), -offset % max(dtype.itemsize, 4)
        fields.append(f"{aligned}{dtypes.name(dtype)} s{number};")
        layout += f"{gap}x{dtype.itemsize}s"
        offset += gap + dtype.itemsize
    fields += [
        f"alignas(8) Walker{n or ''}::Geometry geometry{n or ''};" for n in range(len(writers))
    ]
    if len(writers) > 1:
        fields += ["alignas(8) uint32 columns;", f"int32 ends[{len(writers) - 1}];"]
    return fields, f"{layout}{-offset % 8}x"


def _walker(program: Program, variant: Variant) -> str:
    index = "int64" if variant.wide else "int32"
    classes = 1 + max(access[0] for access in variant.accesses)
    if isinstance(variant, Tile):
        largest = max(dtype.itemsize for dtype in program.operands)
        numbers = variant.rank, classes, variant.edge, variant.threads, largest
        return f"Tile<{index}, {', '.join(map(str, numbers))}>"

    def side(of: Side | None, is_full: bool) -> str:
        name = f"Side<{index}, {', '.join(map(str, of)).lower()}>" if of else "NoSide"
        return f"Full<{name}>" if is_full else name

    # A block for each row always has its row. Only a loop over packs is quicker for knowing that.
    loops = variant.streams and variant.reduced is not None and variant.reduced.width > 1
    kept = side(variant.kept, variant.is_full or (loops and variant.rows_per_block == 1))
    along_rows = str(variant.along_rows).lower()
    return f"Walk<{kept}, {side(variant.reduced, variant.is_full)}, {classes}, {along_rows}>"


class _Writer:
    """Value n is `vn`: a local in its loop, or an array over the thread's elements or rows.

    Its operands and scalars follow those of the kernel's earlier parts. A step of the interpreter
    has all its rows to itself.
    """

    def __init__(
        self,
        program: Program,
        variant: Variant,
        operands: int = 0,
        scalars: int = 0,
        is_step: bool = False,
    ) -> None:
        self.operands, self.first = program.operands, {"a": operands, "s": scalars}
        self.nodes, self.stores, self.variant = program.nodes, program.stores, variant
        self.phases = phases_of(program)
        self.is_full = isinstance(variant, Walk) and variant.is_full
        self.may_split = self.phases.count == 1 and variant.streams and not is_step
        self.numbers = self.phases.needed if variant.streams else self.phases.first_needed
        # Loads under a condition, which all start before the arithmetic; and what they depend on.
        self.guarded = self.phases.guarded if isinstance(variant, Walk) else {}
        self.guards = {each for n in self.guarded for each in self.nodes[n].inputs}
        for number in reversed(range(max(self.guards, default=0) + 1)):
            self.guards.update(self.nodes[number].inputs if number in self.guards else ())

    def pointers(self) -> list[str]:
        scatters = [node for node in self.nodes if node.operation and node.operation.scatters]
        written = {store.operand for store in self.stores}
        written |= {self.nodes[node.inputs[0]].source for node in scatters}
        return [
            f"{'' if n in written else 'const '}{dtypes.name(dtype)}* a{self.first['a'] + n};"
            for n, dtype in enumerate(self.operands)
        ]

    def scalars(self) -> list[dtypes.DType]:
        scalars = [node for node in self.nodes if node.kind == "scalar"]
        return [node.dtype for node in sorted(scalars, key=lambda node: node.source)]

    def body(self) -> list[str]:
        lines = self.rows(0)
        for phase in range(self.phases.count):
            states = [n for n in self.numbers[phase] if self.nodes[n].kind == "reduce"]
            for number in states:
                lines.append(f"{_state(self.nodes, number)} r{number}[Walker::rows];")
            work = self.elements(phase)
            if self.variant.streams:
                work = ["at.rewind();"] * bool(phase) + [
                    "do {",
                    *_indented(work),
                    "} while (at.next());",
                ]
            if self.may_split:
                names = ", ".join(f"r{number}" for number in states)
                work.append(f"if (!finish(at, args.partials, {names})) return;")
            else:
                work += [f"combine(at, r{number});" for number in states]
            lines += work + self.rows(phase + 1)
        return lines

    def elements(self, phase: int) -> list[str]:
        """The loads, the loop and, in the last phase, the stores.

        With rows held in registers, a later phase that loads what all rows share, such as weights,
        goes a pack at a time, so as not to take as many registers again. A tile turns its
        transposed operands before it loads the others, which is quicker where rows are misaligned.
        """
        is_last, is_tiled = phase == self.phases.count - 1, isinstance(self.variant, Tile)
        shared = [n for n in self.numbers[phase] if phase and self.is_shared_load(n)]
        pack = ", pack" if shared else ""
        before, guarded, loads, turns, loop, stores = [], [], [], [], [], []
        tests: list[str] = []
        for number in self.numbers[phase]:
            node, name = self.nodes[number], f"v{number}"
            if node.kind == "reduce":
                loop.append(self.taking(f"r{number}[i % Walker::rows]", node))
            elif node.operation and node.operation.scatters:
                loop.append(f"{self.expression(node, 'i')};")
            elif not self.is_array(number):
                loop.append(
                    f"const {dtypes.name(node.dtype)} {name} = {self.expression(node, 'i')};"
                )
            else:
                before.append(self.declare(name, node, "size"))
                if isinstance(node.operation, Loop):
                    before += self.inner_loop(number, node.operation, "size")
                elif number in self.guarded:
                    guarded.append(self.guarded_load(number))
                elif node.kind != "load":
                    line = f"{name}[i] = {self.expression(node, 'i')};"
                    (tests if number in self.guards else loop).append(line)
                elif self.is_transposed(node.source):
                    before.append(self.transfer("load", node.source, name))
                    turns.append(f"at.turn({name});")
                elif is_tiled or (number in shared and number not in self.guards):
                    loads.append(self.transfer("load", node.source, name, pack))
                else:
                    method = "load_once" if self.is_weight(node.source) else "load"
                    before.append(self.transfer(method, node.source, name))
        for operand, number, per_row in self.stores if is_last else ():
            if not per_row:
                name = self.stored(operand, number, "i", before, loop)
                stores.append(self.transfer("store", operand, name, pack))
        before += _block("ND_UNROLL (i, Walker::size)", tests) + guarded
        if not pack:
            return before + turns + loads + _block("ND_EACH (i)", loop) + stores
        return before + _block(
            "ND_UNROLL (pack, Walker::packs)", loads + _block("ND_EACH_IN (i, pack)", loop) + stores
        )

    def taking(self, state: str, reduction: Node) -> str:
        """Two narrow floats have an exact product in float32, so it can join its addition."""
        term = self.nodes[reduction.inputs[0]]
        is_dot = reduction.operation is SUM and term.operation is UFUNCS["multiply"]
        if self.is_full and is_dot and all(map(self.is_widened, term.inputs)):
            return f"take_product({state}, {self.inputs(term, 'i')});"
        return f"{state}.take({self.inputs(reduction, 'i')});"

    def is_widened(self, number: int) -> bool:
        node = self.nodes[number]
        is_cast = node.kind == "cast" and node.dtype == dtypes.FLOAT32
        return is_cast and dtypes.is_narrow(self.nodes[node.inputs[0]].dtype)

    def guarded_load(self, number: int) -> str:
        memory, index, wanted, start = (self.value(n, "i") for n in self.nodes[number].inputs)
        assert isinstance(self.variant, Walk)
        is_packed = str(self.variant.is_packed(self.guarded[number])).lower()
        given = f"v{number}, {memory} + {start}, ND_OF(i, {index}), ND_OF(i, {wanted})"
        return f"at.load_if<{is_packed}>({given});"

    def rows(self, depth: int) -> list[str]:
        """The values per row that `depth` rounds of reductions give; after the last, the stores."""
        before, loop, stores = [], [], []
        for number, node in enumerate(self.nodes):
            if node.per_row and node.depth == depth and not node.is_argument:
                before.append(self.declare(f"v{number}", node, "rows"))
                if node.kind == "load":
                    before.append(self.transfer("load_rows", node.source, f"v{number}"))
                elif isinstance(node.operation, Loop):
                    before += self.inner_loop(number, node.operation, "rows")
                elif node.kind == "reduce":
                    loop.append(f"v{number}[j] = r{number}[j].result();")
                else:
                    loop.append(f"v{number}[j] = {self.expression(node, 'j')};")
        for operand, number, per_row in self.stores if depth == self.phases.count else ():
            if per_row:
                name = self.stored(operand, number, "j", before, loop)
                stores.append(self.transfer("store_rows", operand, name))
        return before + _block("ND_EACH_ROW (j)", loop) + stores

    def inner_loop(self, number: int, loop: Loop, size: str) -> list[str]:
        """The loops of a thread's elements take their turns together, and so can share loads."""
        length = self.value(self.nodes[number].inputs[3 * loop.addresses], "i")
        state = next(_state(loop.body, n) for n, x in enumerate(loop.body) if x.kind == "reduce")
        each, states = f"ND_UNROLL (i, Walker::{size})", f"q{number}"
        body, results = self.loop_body(number, loop, states)
        turn = _block(each, body)
        if loop.run:
            bounds = f"int k = run; k < run + {loop.run} && k < {length}; k += {loop.width}"
            run = [f"{state} partial[Walker::{size}];", *_block(f"for ({bounds})", turn)]
            run.append(f"{each} {states}[i].merge(partial[i]);")
            turns = _block(f"for (int run = 0; run < {length}; run += {loop.run})", run)
        else:
            turns = _block(f"for (int k = 0; k < {length}; k += {loop.width})", turn)
        return [f"{state} {states}[Walker::{size}];", *turns, *_block(each, results)]

    def loop_body(self, number: int, loop: Loop, states: str) -> tuple[list[str], list[str]]:
        """For element `i`: the lines of the turn at `k`, and those that follow the last turn."""
        inputs, count = self.nodes[number].inputs, loop.addresses
        scalars = inputs[3 * count + 1 :]
        results: list[str] = []
        loads, values = [], []
        for own, node in enumerate(loop.body):
            taken = ", ".join(f"u{each}" for each in node.inputs)
            if node.kind == "load":
                address, start, step = inputs[node.source : 3 * count : count]
                access = ", ".join(map(str, self.variant.accesses[self.nodes[start].source]))
                first = f"{self.value(address, 'i')} + at.offset<{access}>(i)"
                value = f"read({first} + (k + w) * {self.value(step, 'i')})"
                if loop.packed[node.source]:
                    pack = f"Pack<{dtypes.name(node.dtype)}, {loop.width}>"
                    loads.append(f"const auto p{own} = *(const {pack}*)({first} + k);")
                    value = f"read(p{own}.elements + w)"
            elif node.kind == "scalar":
                value = self.value(scalars[node.source], "i")
            elif node.kind == "reduce":
                values.append(f"{'partial' if loop.run else states}[i].take({taken});")
                value = f"{states}[i].result()"
            else:
                value = f"{_function(node)}({taken})"
            line = f"const {dtypes.name(node.dtype)} u{own} = {value};"
            (results if node.depth else values).append(line)
        results.append(f"v{number}[i] = u{len(loop.body) - 1};")
        return loads + _block(f"ND_UNROLL (w, {loop.width})", values), results

    def stored(
        self, operand: int, number: int, index: str, before: list[str], loop: list[str]
    ) -> str:
        """The array to store a value from: its own, or a new one over which it is spread."""
        node = self.nodes[number]
        if node.kind != "scalar" and node.per_row == (index == "j"):
            return f"v{number}"
        before.append(self.declare(f"w{operand}", node, "rows" if index == "j" else "size"))
        loop.append(f"w{operand}[{index}] = {self.value(number, index)};")
        return f"w{operand}"

    def is_array(self, number: int) -> bool:
        node = self.nodes[number]
        comes_first = node.kind == "load" or isinstance(node.operation, Loop)
        comes_first = comes_first or number in self.guarded or number in self.guards
        return node.per_row or comes_first or number in self.phases.escapes

    def is_shared_load(self, number: int) -> bool:
        node = self.nodes[number]
        return node.kind == "load" and self.variant.accesses[node.source][1] == STILL

    def is_weight(self, operand: int) -> bool:
        """Whether it is a 16-bit matrix that is only reduced against a vector, as in decoding.

        In the L2 cache it would displace the small arrays and the code of the kernels around it.
        """
        walk, phases = self.variant, self.phases
        if not isinstance(walk, Walk) or not walk.reduced or walk.reduced.ragged:
            return False
        steps = {n: walk.accesses[n][1] for n in phases.loads if walk.is_packed(n)}
        meets_vector = steps.get(operand, STILL) != STILL and STILL in steps.values()
        name = dtypes.name(self.operands[operand])
        is_narrow = walk.reduced.width == 8 and name in ("float16", "bfloat16")
        return meets_vector and is_narrow and phases.count == 1 and not phases.stores

    def is_transposed(self, operand: int) -> bool:
        return isinstance(self.variant, Tile) and self.variant.accesses[operand][1]

    def declare(self, name: str, node: Node, size: str) -> str:
        return f"{dtypes.name(node.dtype)} {name}[Walker::{size}];"

    def transfer(self, method: str, operand: int, name: str, pack: str = "") -> str:
        method += "_transposed" * self.is_transposed(operand)
        known = (
            1
            if isinstance(self.variant, Tile)
            else 2 + (bool(self.variant.reduced) and "rows" not in method)
        )
        template = ", ".join(map(str, self.variant.accesses[operand][:known]))
        return f"at.{method}<{template}>({name}, args.a{self.first['a'] + operand}{pack});"

    def value(self, number: int, index: str) -> str:
        node = self.nodes[number]
        if node.is_argument:
            return f"args.{node.kind[0]}{self.first[node.kind[0]] + node.source}"
        if node.per_row and index == "i":
            return f"v{number}[i % Walker::rows]"
        return f"v{number}[{index}]" if self.is_array(number) else f"v{number}"

    def inputs(self, node: Node, index: str) -> str:
        return ", ".join(self.value(number, index) for number in node.inputs)

    def expression(self, node: Node, index: str) -> str:
        is_cast = node.kind == "cast" and node.dtype == dtypes.FLOAT32
        if self.is_full and index == "i" and is_cast and self.nodes[node.inputs[0]].dtype == "int8":
            return f"widen_byte({self.inputs(node, index)}, i / Walker::rows % 2)"
        return f"{_function(node)}({self.inputs(node, index)})"


def _function(node: Node) -> str:
    return str(node.operation or f"cast<{dtypes.name(node.dtype)}>")


def _state(nodes: Sequence[Node], number: int) -> str:
    """The type of a reduction's state. A second input has positions."""
    value, *positions = nodes[number].inputs
    taken = dtypes.name(nodes[value].dtype) + ", Walker::Index" * len(positions)
    return f"{nodes[number].operation}<{taken}>"
