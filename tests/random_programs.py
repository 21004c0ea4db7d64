"""Writes random array programs as Python source, running them under NumPy as it goes.

Real arithmetic is exact in both libraries. Whatever is not is first brought to values on which it
is: sums and products see small whole numbers, and casts see values in range.
"""

import math

import numpy as np

import ndarray as nd
from tests.checks import pattern, quiet_numpy

DTYPES = ["float32"] * 4 + ["float64", "float16", "int32", "int64", "int8", "uint8", "bool"]
LENGTHS = [1, 2, 3, 4, 4, 5, 8, 8, 12, 17, 33, 64, 130]
MAX_SIZE = 6000
MODES = ["constant", "edge", "reflect", "symmetric", "wrap"]
EDGES = [("0", "1"), ("-1", "-2"), ("0", "-2"), ("-1", "1"), ("1", "0"), (":2", "3:1:-1")]

UNARY = ["-{}", "abs({})", "xp.square({})", "xp.sqrt(abs({}))", "xp.floor({})", "~{}", "{}.copy()"]
BINARY = ["+", "+", "-", "*", "*", "/", "<", "==", "&", "^", "//", "%"]
INEXACT = ["xp.exp({})", "xp.tanh({})", "xp.sin({})", "xp.log1p(abs({}))", "abs({}) ** 1.3"]
REDUCTIONS = [
    *["tame({}).sum({})"] * 3,
    *["tame({}).astype('float32').mean({})", "xp.sign(tame({})).prod({}) + 0"],
    *[
        "{}.max({}) + 0",
        "{}.min({}) + 0",
        "{}.any({})",
        "{}.all({})",
        "{}.argmax({})",
        "{}.argmin({})",
    ],
]
PRELUDE = """
def tame(x):
    if x.dtype.kind == "b":
        return x
    whole = xp.floor(xp.clip(xp.where(x == x, x, 1), -3, 3)) + 0
    return whole.astype("float32") if x.dtype == "float16" else whole
"""


def namespace(xp, flush):
    names = {"xp": xp, "pattern": pattern, "flush": flush}
    names["unshared"] = xp.copy if xp is not nd else lambda x: x
    names["attention"] = (lambda q, *_, **__: q.copy()) if xp is not nd else nd.nn.attention
    names["seeded"] = xp.random.default_rng
    exec(PRELUDE, names)
    return names


class Writer:
    """With `inexact`, programs also call functions that only agree with themselves."""

    def __init__(self, random, inexact):
        self.random, self.inexact = random, inexact
        self.names = namespace(np, lambda: None)
        self.lines, self.alive, self.made = [], [], 0

    def write(self, length):
        """The source of a program of about `length` statements, and the names that survive it."""
        self.create()
        steps = [self.create, self.copy_of_shape, self.cast, self.product, self.flush]
        steps += [self.unary, self.select, self.normalise, self.shifted, self.pairs, self.join] * 2
        steps += [self.reduction, self.view, self.assign, self.update] * 3
        steps += [self.gather, self.scatter] * 2 + [self.ordered, self.masked, self.padded]
        steps += [self.transform, self.solve, self.components] + [
            self.draw,
            self.attend,
        ] * self.inexact
        steps += [
            self.under_mask,
            self.stencil,
            self.boundaries,
            self.regroup,
            self.thin,
            self.loop,
        ]
        steps += [self.sweep, self.patched] + [self.binary, self.drop] * 7
        for _ in range(length):
            self.random.choice(steps)()
        while len(self.alive) > 3 and self.random.random() < 0.85:
            self.drop()
        return "\n".join(self.lines), self.alive

    def run(self, line):
        try:
            with quiet_numpy():
                exec(line, self.names)
        except (TypeError, ValueError, IndexError, OverflowError, ZeroDivisionError):
            self.names = namespace(np, lambda: None)  # the line may have written something first
            with quiet_numpy():
                exec("\n".join(self.lines), self.names)
            return False
        self.lines.append(line)
        return True

    def bind(self, expression):
        name = f"v{self.made}"
        if self.run(f"{name} = {expression}"):
            if self.names[name].size > MAX_SIZE:
                self.lines.pop()
                return
            self.made += 1
            self.alive.append(name)

    def pick(self):
        return self.random.choice(self.alive[-2:] * 2 + self.alive)

    def shape(self, name):
        with quiet_numpy():
            return eval(name, self.names).shape

    def partner(self, shape):
        """An expression that broadcasts against `shape`, where possible a view of an old array."""
        for _ in range(6 if self.random.random() < 0.8 else 0):
            name = self.pick()
            for candidate in (self.sliced_to(name, shape), f"{name}.T", name):
                own = candidate and self.shape(candidate)
                fits = (
                    candidate
                    and len(own) <= len(shape)
                    and all(n in (1, m) for n, m in zip(own[::-1], shape[::-1], strict=False))
                )
                if fits and self.random.random() < 0.7:
                    return candidate
        return self.random.choice(["2", "3", "0.5", "-1", "True", "xp.float32(1.5)"])

    def sliced_to(self, name, shape):
        own = self.shape(name)
        if not own or len(own) != len(shape) or any(n < m for n, m in zip(own, shape, strict=True)):
            return None
        ranges = []
        for have, want in zip(own, shape, strict=True):
            start = self.random.randint(0, have - want)
            ranges.append(f"{start}:{start + want}")
        return f"{name}[{', '.join(ranges)}]" + "[::-1]" * (self.random.random() < 0.15)

    def index(self, shape):
        parts = []
        for length in shape[: self.random.randint(0, len(shape))]:
            options = [
                ":",
                ":",
                "1:",
                ":-1",
                "1:-1",
                "::2",
                "::-1",
                "None, :",
                str(self.random.randrange(length or 1)),
            ]
            parts.append(self.random.choice(options))
        return ", ".join([*parts, "..."])

    def create(self, shape=None):
        while shape is None or math.prod(shape) > MAX_SIZE:
            shape = tuple(
                self.random.choice(LENGTHS) for _ in range(self.random.choice([1, 2, 2, 2, 3]))
            )
        dtype = self.random.choice(DTYPES)
        stored = f"xp.asarray(pattern({shape}, {dtype!r}, {self.made}), order={self.random.choice('CCCF')!r})"
        counted = f"(xp.arange({math.prod(shape)}) % 7).astype({dtype!r}).reshape({shape})"
        self.bind(
            self.random.choice([stored, stored, stored, counted, f"xp.ones({shape}, {dtype!r})"])
        )

    def copy_of_shape(self):
        self.create(self.shape(self.pick()))

    def unary(self):
        self.bind(self.random.choice(UNARY + INEXACT * 2 * self.inexact).format(self.pick()))

    def binary(self):
        name = self.pick()
        operands = [name, self.partner(self.shape(name))]
        self.random.shuffle(operands)
        self.bind(f"({operands[0]}) {self.random.choice(BINARY)} {operands[1]}")

    def select(self):
        name = self.pick()
        self.bind(f"xp.where({name} > 1, {name}, abs({self.partner(self.shape(name))}))")

    def cast(self):
        dtype = self.random.choice(DTYPES)
        self.bind(
            ("{}" if "float" in dtype else "abs(tame({}))").format(self.pick())
            + f".astype({dtype!r})"
        )

    def axes(self, name):
        rank = len(self.shape(name))
        some = tuple(axis for axis in range(rank) if self.random.random() < 0.5)
        return self.random.choice([None, some, -1, self.random.randrange(rank or 1)])

    def reduction(self):
        name = self.pick()
        options = f"axis={self.axes(name)}, keepdims={self.random.random() < 0.5}"
        self.bind(self.random.choice(REDUCTIONS).format(name, options))

    def normalise(self):
        name = self.pick()
        options = f"axis={self.axes(name)}, keepdims=True"
        for _ in range(self.random.randint(1, 3)):
            self.bind(f"{name} - ({self.random.choice(REDUCTIONS[:7]).format(name, options)})")
            name = self.alive[-1]

    def shifted(self):
        name = self.pick()
        if self.shape(name):
            axis = ":, " * self.random.randrange(len(self.shape(name)))
            self.bind(
                f"(lambda t: t[{axis}1:] - t[{axis}:-1])({name} * {self.partner(self.shape(name))})"
            )

    def pairs(self):
        """A reduction that feeds another. A short one is unrolled, and a long one is a loop."""
        choose, width = self.random.choice, self.random.choice([1, 2, 3, 4, 9, 12, 16, 30])
        tables = [name for name in self.alive if len(self.shape(name)) == 2]
        tables = [name for name in tables if self.shape(name)[1] >= width] or [
            f"xp.asarray(pattern(({rows}, {width + 4}), {choose(DTYPES)!r}))" for rows in (5, 33)
        ]
        a, b = f"tame({choose(tables)})[:, None, :{width}]", f"tame({choose(tables)})[:, -{width}:]"
        apart = choose(["{} * {}", "{} < {}", "abs({} + 2 * {})", "xp.maximum({}, {}[::-1])"])
        inner = choose(REDUCTIONS[2:]).format(f"({apart.format(a, b)})", choose([-1, -1, 0]))
        self.bind(choose(REDUCTIONS).format(f"({inner})", choose([None, 0, 1])))

    def view(self):
        name = self.pick()
        shape = self.shape(name)
        if isinstance(self.names[name], np.ndarray):
            order = self.random.sample(range(len(shape)), len(shape))
            self.bind(self.random.choice([
                f"{name}[{self.index(shape)}]",
                f"{name}[{self.index(shape)}]",
                f"{name}[{', '.join(str(self.random.randrange(n or 1)) for n in shape) or '()'}]",
                f"{name}.transpose({order})",
                f"{name}.reshape({self.random.choice([(-1,), (2, -1), (-1, 4), shape[::-1]])})",
                f"xp.broadcast_to({name}, {(3, *shape)})",
            ]))  # fmt: skip

    def target(self):
        name = self.pick()
        return (
            f"{name}[{self.index(self.shape(name))}]"
            if isinstance(self.names[name], np.ndarray)
            else None
        )

    def assign(self):
        if target := self.target():
            try:
                source = self.partner(self.shape(target))
            except IndexError:
                return
            if source[0] == "v" and eval(target, self.names).dtype.kind in "iu":
                source = f"abs(tame({source}))"
            # The copy is for NumPy, whose own assignment misses some overlaps of strided vectors.
            copied = f"unshared({source})" if source[0] == "v" else source
            self.run(f"{target} = {copied}")

    def update(self):
        if target := self.target():
            try:
                self.run(
                    f"{target} {self.random.choice('++-*')}= {self.partner(self.shape(target))}"
                )
            except IndexError:
                return

    def product(self):
        self.bind(f"tame({self.pick()}) @ tame({self.pick()}){self.random.choice(['', '.T'])} + 0")

    def join(self):
        name = self.pick()
        self.bind(
            self.random.choice(
                [
                    f"xp.concatenate([{name}, {self.pick()}], -1)",
                    f"xp.stack([{name}, {name} + {name}], {self.random.choice([0, -1])})",
                    f"xp.roll({name}, 1, 0)",
                    f"xp.roll({name}, -2, -1)",
                ]
            )
        )

    def indices(self, name):
        """A key with an index array for one or two axes of `name`, or None."""
        shape, source = self.shape(name), self.pick()
        if not shape or 0 in shape:
            return None
        first = self.random.randrange(len(shape))
        numbers = self.random.choice(
            [f"tame({source}).astype('int64')", f"xp.arange({self.random.choice(LENGTHS)}) * 5"]
        )
        chosen = shape[first : first + self.random.randint(1, 2)]
        return ":, " * first + ", ".join(
            f"xp.asarray({numbers} % {2 * n} - {n}, order='C')" for n in chosen
        )

    def gather(self):
        name = self.pick()
        if key := self.indices(name):  # NumPy promises no layout, hence the copy
            self.bind(f"{name}[{key}].copy()")

    def scatter(self):
        name = self.pick()
        key = self.indices(name)
        if (
            not key
            or not isinstance(self.names[name], np.ndarray)
            or not self.names[name].flags.writeable
        ):
            return
        if math.prod(shape := self.shape(f"{name}[{key}]")) <= MAX_SIZE:
            source = self.partner(shape)
            source = f"abs(tame({source})).astype({name}.dtype)" if source[0] == "v" else "1"
            forms = [
                "{}[{}] = {}",
                "{}[{}] += {}",
                # NumPy's `at` reads beyond values that it must broadcast, so they are spread first.
                "xp.maximum.at({0}, xp.s_[{1}], xp.full({0}[{1}].shape, {2}, {0}.dtype)); {0} += {0}.dtype.type(0)",
            ]
            self.run(self.random.choice(forms).format(name, key, source))

    def masked(self):
        name = self.pick()
        if self.random.random() < 0.5:
            self.bind(f"xp.asarray({name})[{name} > 1]")
        elif isinstance(self.names[name], np.ndarray):
            self.run(f"{name}[{name} > 2] = 1")

    def under_mask(self):
        name = self.pick()
        shape = self.shape(name)
        other = self.sliced_to(self.pick(), shape) or name
        mask = self.random.choice(["{} > 1", "({} < 0)[..., 0]", "{} != 0"]).format(other)
        mine, theirs = f"{name}[{mask}]", f"abs(tame({other})[{mask}]).astype({name}.dtype)"
        if self.random.random() < 0.3:
            self.bind(f"tame({mine}).sum({self.random.choice([None, 0])})")
        elif isinstance(self.names[name], np.ndarray) and shape:
            forms = ["{} = {}", "{} *= {}", "{0} = {0} + {1}", "m = {1}; {0} = m; {0} += m"]
            self.run(self.random.choice(forms).format(mine, theirs))

    def neighbours(self, name, rank):
        """A sum of views, each two elements shorter on every axis."""
        pick = lambda: self.random.choice(["2:", ":-2", "1:-1", "1:-1"])  # noqa: E731
        return " + ".join(f"{name}[{', '.join(pick() for _ in range(rank))}]" for _ in range(3))

    def stencil(self):
        name = self.pick()
        rank = len(self.shape(name))
        if not rank or not isinstance(self.names[name], np.ndarray):
            return
        inner, mode = ", ".join(["1:-1"] * rank), self.random.choice(MODES)
        sign, kind = self.random.choice(["=", "+="]), self.random.randrange(4)
        if kind == 0:
            source = self.random.choice([name, f"{name} * {name}"])
            self.bind(f"(lambda p: {self.neighbours('p', rank)})(xp.pad({source}, 1, {mode!r}))")
            return
        if kind > 1:
            self.bind(f"{name}.copy('K')")
        self.run(
            f"{name}[{inner}] {sign} {self.neighbours(self.alive[-1] if kind > 1 else name, rank)}"
        )
        if kind == 3:
            self.run(f"del {self.alive.pop()}")
        self.boundaries(name)

    def boundaries(self, name=None):
        name = name or self.pick()
        if not self.shape(name) or not isinstance(self.names[name], np.ndarray):
            return
        self.run(f"{name} *= True")
        for _ in range(self.random.randint(1, 6)):
            rank = len(self.shape(name))
            target = [self.random.choice([":", ":", ":", "1:-1", "0", "-1"]) for _ in range(rank)]
            source, axis = target[:], self.random.randrange(rank)
            target[axis], source[axis] = self.random.choice(EDGES)
            value = f"{name}[{', '.join(source)}]"
            forms = ["unshared({})", "unshared({})", "-{}", "{0} + {0}", "1", "{}.max() + False"]
            self.run(f"{name}[{', '.join(target)}] = {self.random.choice(forms).format(value)}")

    def patched(self):
        source = self.pick()
        if not self.shape(source) or not isinstance(self.names[source], np.ndarray):
            return
        self.bind(f"{source} + {source}")
        name, rank = self.alive[-1], len(self.shape(source))
        pairs = [("1:", ":-1"), (":-1", "1:"), ("1:-1", "2:"), (":", "::-1"), (":0:-1", "1:")]
        for _ in range(self.random.randint(1, 4)):
            chosen = self.random.choices([*pairs, (":", ":")], [1] * len(pairs) + [4], k=rank)
            target, read = map(", ".join, zip(*chosen, strict=True))
            value = self.random.choice(["{0}", "{0}", "{0} * {0}", "True", "{0}.max() + False"])
            operand = f"{self.random.choice([source] * 5 + [name])}[{read}]"
            self.run(f"{name}[{target}] {self.random.choice('+*')}= {value.format(operand)}")

    def regroup(self):
        name = self.pick()
        shape, groups = self.shape(name), self.random.choice([(2, -1), (-1, 4), (2, 2, -1)])
        forms = [
            f"(lambda g: g - g.max(-1, keepdims=True) + 0)(tame({name}).reshape({groups})).reshape({shape})",
            f"xp.tile({name}[..., :2], {shape[-1] // 2 if shape else 1})",
            f"xp.repeat({name}[::2], 2, 0)",
        ]
        self.bind(f"({self.random.choice(forms)} * {self.partner(shape)}).copy()")

    def components(self):
        name = self.pick()
        part, rest = self.random.choice(["real", "imag"]), self.index(self.shape(name))
        self.bind(f"(lambda z: z.{part}[{rest}] - z[{rest}].real + 0)(tame({name}) * (2 + 3j))")

    def thin(self):
        name = self.pick()
        if len(self.shape(name)) == 2:
            weights = f"(tame({name}).astype('int8') * xp.float32(2))"
            self.bind(
                f"tame({name})[:{self.random.randint(1, 4)}].astype('float32') @ {weights}.T + 0"
            )

    def sweep(self):
        """Enough steps on changing rows for the interpreter."""
        name = self.pick()
        if self.shape(name) and isinstance(self.names[name], np.ndarray):
            row, other = f"k % len({name})", f"{name}[k * 3 % len({name}) :]"
            form = self.random.choice(["{}[0]", "tame({}).sum(0)", "{}.max()", "{}[-1] > 1"])
            value = f"unshared(abs(tame({form.format(other)})) + 0)"
            self.run(f"_ = [{name}.__setitem__({row}, {value}) for k in range(30)]")

    def loop(self):
        """Evaluated steps that repeat until they are replayed, and then change."""
        name = self.pick()
        if self.shape(name) and isinstance(self.names[name], np.ndarray):
            late = self.random.choice(["2 * (k > 4)", "k // 5", "k % 2"])
            steps = f"{name}[{late}:].__imul__(True), {name}.__setitem__(k // 6, k), {name}.__iadd__({name}[::-1]), flush()"
            self.run(f"_ = [({steps}) and None for k in range(7)]")

    def ordered(self):
        name = self.pick()
        forms = [
            "xp.sort({}, {}, stable=True)",
            "xp.argsort({}, {}, stable=True)",
            "xp.cumsum(tame({}), {})",
        ]
        self.bind(self.random.choice(forms).format(name, self.random.choice([0, -1])) + ".copy()")

    def padded(self):
        mode = self.random.choice(MODES)
        self.bind(f"xp.pad({self.pick()}, {self.random.choice([1, (0, 2), (3, 1)])}, {mode!r})")

    def transform(self):
        """There and back, or a circular convolution: either gives whole numbers."""
        x, axis = f"tame({self.pick()}).astype(float)", self.random.choice([0, -1])
        spectrum = f"xp.fft.fft({x}, axis={axis}){self.random.choice(['', ' ** 2'])}"
        self.bind(f"(xp.rint(xp.fft.ifft({spectrum}, axis={axis}).real) + 0).copy()")

    def solve(self):
        """A triangle of ones takes differences."""
        name = self.pick()
        if len(self.shape(name)) in (1, 2) and len(self.names[name]) <= max(LENGTHS):
            solved = f"xp.linalg.solve(xp.tri(len({name})), tame({name}).astype(float))"
            self.bind(f"(xp.rint({solved}) + 0).copy()")

    def draw(self):
        name, kind = self.pick(), self.random.choice(["random", "standard_normal"])
        self.bind(f"{name} + seeded({self.made}).{kind}({name}.shape)")

    def attend(self):
        if len(self.shape(name := self.pick())) == 2:
            x = f"tame({name}).astype('float32')[None, None, :, :8]"
            self.bind(f"attention({x}, {x}, {x}, causal={self.random.random() < 0.5})[0, 0]")

    def drop(self):
        if len(self.alive) > 1:
            self.run(f"del {self.alive.pop(self.random.randrange(len(self.alive) - 1))}")

    def flush(self):
        self.run("flush()")
