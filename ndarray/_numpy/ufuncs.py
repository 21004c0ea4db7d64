"""The ufuncs: one object for each elementwise row of the operation table."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any

import numpy as np

from ndarray._base import dtypes
from ndarray._base.layout import broadcast_strides
from ndarray._core.array import NDArray
from ndarray._core.dispatch import functions, method, methods
from ndarray._core.recording.elementwise import apply, binary, fault_for, unary
from ndarray._core.recording.inference import DEFAULTS, Options, kind_of, loop_for
from ndarray._core.recording.tracing import PLAIN, traced
from ndarray._core.transfers import as_mask, as_operand, as_operands, common_backend
from ndarray._ir.operations import CHECKED_POWER, EXPONENT, UFUNCS, WHERE, Operation
from ndarray.errors import ArgumentError, DTypeError, ShapeError

NEGATIVE_POWER = "integers to negative integer powers are not allowed"
_SHORT_POWERS = {2: "square", 0.5: "sqrt", -1: "reciprocal", 1: "positive"}


def as_output(out: Any) -> NDArray | None:
    """The `out` argument, which may be wrapped in a tuple."""
    if type(out) is tuple and len(out) == 1:
        (out,) = out
    if out is not None and type(out) is not NDArray:
        raise DTypeError(
            f"the output must be an NDArray, not {type(out).__name__}; "
            "convert it with asarray, or the result with to_numpy"
        )
    return out


def deliver(result: NDArray, out: Any, casting: str = "same_kind") -> NDArray:
    """`result`, or `out` holding it if that is given."""
    target = None if out is None else as_output(out)
    if target is None:
        return result
    if target.shape != result.shape:
        raise ShapeError(f"the output has shape {target.shape}, but the result has {result.shape}")
    dtypes.require_cast(result.dtype, target.dtype, casting, "the result")
    target[...] = result
    return target


def _general(operation: Operation, *operands: Any) -> NDArray:
    return apply(operation, operands)


_SHORT_CUTS: dict[int, Callable[..., NDArray]] = {1: unary, 2: binary}


class Ufunc:
    """An elementwise function. It takes what NumPy's ufunc of the same name takes."""

    def __init__(self, operation: Operation) -> None:
        reference: Any = operation.reference
        self.__name__ = operation.name
        self.__doc__ = f"`numpy.{operation.name}` on the device."
        self.nin: int = reference.nin
        self.nout, self.nargs = 1, self.nin + 1
        self.identity = reference.identity
        self._operation = operation
        self._plain: Callable[..., NDArray] = MethodType(
            _SHORT_CUTS.get(self.nin, _general), operation
        )

    def __repr__(self) -> str:
        return f"<ndarray ufunc {self.__name__!r}>"

    def __getattr__(self, name: str) -> Any:
        if name not in ("ntypes", "resolve_dtypes", "signature", "types"):
            raise AttributeError(f"the ufunc has no attribute {name!r}")
        return getattr(self._operation.reference, name)

    def __reduce__(self) -> Any:
        return self.__name__  # a pickle looks for it in the module that publishes it

    def __call__(self, *args: Any, **options: Any) -> NDArray:
        """Takes the operands and `out`; by keyword, `where`, `dtype`, `casting` and `order`."""
        if len(args) == self.nin and not options:
            return self._plain(*args)
        if len(args) not in (self.nin, self.nin + 1):
            raise DTypeError(
                f"{self.__name__} takes {self.nin} operands and `out`, not {len(args)} arguments"
            )
        return self._with_options(args[: self.nin], *args[self.nin :], **options)

    def _with_options(
        self,
        operands: Sequence[Any],
        out: Any = None,
        *,
        where: Any = True,
        dtype: Any = None,
        casting: str = "same_kind",
        order: str | None = "K",
        subok: bool = True,
        signature: Any = None,
    ) -> NDArray:
        out = as_output(out)
        if signature is not None:
            if dtype is not None:
                raise DTypeError("give signature or dtype, not both")
            operands = as_operands(operands)
            kinds = *(x.dtype for x in operands), None
            *loop, dtype = self.resolve_dtypes(kinds, signature=signature, casting=casting)
            operands = [x.astype(to, copy=False) for x, to in zip(operands, loop, strict=True)]
        options = None if dtype is None else dtypes.as_dtype(dtype), casting, order or "K"
        if where is True:
            return self._apply(operands, out, options)
        mask = as_mask(where, common_backend((*operands, out, where)))
        result = self._apply(self._masked(operands, mask), None, options)
        if out is None:
            return apply(WHERE, (mask, result, result))
        dtypes.require_cast(result.dtype, out.dtype, casting, f"the result of {self.__name__}")
        return apply(WHERE, (mask, result.astype(out.dtype, copy=False), out), out)

    def _masked(self, operands: Sequence[Any], mask: NDArray) -> Sequence[Any]:
        return operands

    def _apply(self, operands: Sequence[Any], out: NDArray | None, options: Options) -> NDArray:
        return apply(self._operation, operands, out, options)

    def reduce(
        self,
        array: Any,
        axis: Any = 0,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> NDArray:
        """Combine the elements along `axis`."""
        return methods["reduce"](
            self, array, axis, dtype, out, keepdims, initial=initial, where=where
        )

    def accumulate(self, array: Any, axis: int = 0, dtype: Any = None, out: Any = None) -> NDArray:
        """The result of `reduce` over each prefix of `axis`."""
        return methods["accumulate"](self, array, axis, dtype, out)

    def reduceat(
        self, array: Any, indices: Any, axis: int = 0, dtype: Any = None, out: Any = None
    ) -> NDArray:
        """The result of `reduce` from each of `indices` to the next."""
        return methods["reduceat"](self, array, indices, axis, dtype, out)

    def at(self, a: NDArray, indices: Any, b: Any = None, /) -> None:
        """Update `a[indices]` in place, once for each time that an element is indexed."""
        methods["at"](self, a, indices, b)

    def outer(self, a: Any, b: Any, /, **options: Any) -> NDArray:
        """The function of every pair of an element of `a` and one of `b`."""
        a, b = as_operands((a, b))
        return self(a[(..., *[None] * b.ndim)], b, **options)


class Power(Ufunc):
    """`power`, whose operation depends on the exponent."""

    def __init__(self) -> None:
        super().__init__(UFUNCS["power"])
        self._plain = traced(lambda x, y, out=None: self._apply((x, y), out, DEFAULTS))

    def _masked(self, operands: Sequence[Any], mask: NDArray) -> Sequence[Any]:
        base, exponent = operands
        if type(exponent) is NDArray and exponent.dtype.kind == "i":
            exponent = apply(WHERE, (mask, exponent, 0))  # a masked one must not count as negative
        return base, exponent

    def _apply(self, operands: Sequence[Any], out: NDArray | None, options: Options) -> NDArray:
        dtype, casting, _ = options
        backend = common_backend((*operands, out))
        exponent: Any
        base, exponent = (
            x if type(x) is NDArray or np.isscalar(x) else as_operand(x, backend) for x in operands
        )
        kinds = [x.dtype if type(x) is NDArray else kind_of(type(x)) for x in (base, exponent)]
        result = loop_for(self._operation, kinds, dtype, casting)[-1]
        if type(exponent) is not NDArray:
            if result.kind == "i" and exponent < 0:
                raise ArgumentError(NEGATIVE_POWER)
            name = _SHORT_POWERS.get(exponent)
            if name and type(base) is NDArray and base.dtype == result:
                return apply(UFUNCS[name], (base,), out, options)
        elif result.kind == "i" and exponent.dtype.kind == "i":
            fault = fault_for(backend, ArgumentError, NEGATIVE_POWER, "power")
            return apply(CHECKED_POWER, (base, exponent, fault), out, options)
        return apply(self._operation, (base, exponent), out, options)


_TABLE = {name: Power() if name == "power" else Ufunc(row) for name, row in UFUNCS.items()}
functions.update(_TABLE)
PLAIN.add(Ufunc)
methods.update({name: ufunc._plain for name, ufunc in _TABLE.items()})


def named(name: str) -> Ufunc:
    return _TABLE[name]


@method("power")
def _power_operator(x: Any, y: Any, out: NDArray | None = None) -> NDArray:
    """Unlike `power`, `x**2` is `square` even for booleans."""
    return methods["square"](x, out) if type(y) is int and y == 2 else power._plain(x, y, out)


class Pair:
    """A ufunc with two results. `compute` gives them from operands of the right dtype."""

    nout, identity = 2, None

    def __init__(
        self, name: str, nin: int, compute: Callable[..., tuple[NDArray, NDArray]]
    ) -> None:
        self.__name__, self.__doc__ = name, f"`numpy.{name}` on the device."
        self.nin, self.nargs, self._compute = nin, nin + 2, compute
        functions[name] = methods[name] = self

    __repr__, __reduce__, outer = Ufunc.__repr__, Ufunc.__reduce__, Ufunc.outer

    def __call__(
        self,
        *args: Any,
        out: Any = None,
        where: Any = True,
        dtype: Any = None,
        casting: str = "same_kind",
        order: str | None = "K",
        subok: bool = True,
    ) -> tuple[NDArray, NDArray]:
        operands, outputs = args[: self.nin], out or (*args[self.nin :], None, None)[:2]
        if (
            not self.nin <= len(args) <= self.nargs
            or type(outputs) is not tuple
            or len(outputs) != 2
        ):
            raise DTypeError(f"{self.__name__} takes {self.nin} operands and a pair of outputs")
        backend = common_backend((*operands, *outputs))
        if self.nin == 1 or NDArray not in map(type, operands):
            operands = tuple([as_operand(x, backend) for x in operands])
        results = self._compute(*operands, dtype=dtype, casting=casting, order=order)
        for result, target in zip(results, map(as_output, outputs), strict=True):
            if target is not None:  # both are checked before either is written
                dtypes.require_cast(result.dtype, target.dtype, casting, "the result")
                broadcast_strides(result._layout, target.shape)
        first, second = (
            result if target is None else positive(result, target, where=where, casting=casting)
            for result, target in zip(results, outputs, strict=True)
        )
        return first, second


def _divide_whole(x: Any, y: Any, **options: Any) -> tuple[NDArray, NDArray]:
    return floor_divide(x, y, **options), remainder(x, y, **options)


def _split_fraction(x: NDArray, **options: Any) -> tuple[NDArray, NDArray]:
    x = copysign(fabs(x, **options), x, dtype=options["dtype"])
    whole = trunc(x)
    fraction = apply(WHERE, (isinf(x), 0, x - whole))
    return copysign(fraction, x), whole


def _split_exponent(x: NDArray, **options: Any) -> tuple[NDArray, NDArray]:
    x = copysign(fabs(x, **options), x, dtype=options["dtype"])
    exponent = apply(EXPONENT, (x,)).astype(dtypes.INT32)
    return ldexp(x, -exponent), exponent


divmod = Pair("divmod", 2, _divide_whole)
modf = Pair("modf", 1, _split_fraction)
frexp = Pair("frexp", 1, _split_exponent)

absolute = abs = named("absolute")
add = named("add")
arccos = acos = named("arccos")
arccosh = acosh = named("arccosh")
arcsin = asin = named("arcsin")
arcsinh = asinh = named("arcsinh")
arctan = atan = named("arctan")
arctan2 = atan2 = named("arctan2")
arctanh = atanh = named("arctanh")
bitwise_and = named("bitwise_and")
bitwise_count = named("bitwise_count")
bitwise_or = named("bitwise_or")
bitwise_xor = named("bitwise_xor")
cbrt = named("cbrt")
ceil = named("ceil")
conjugate = conj = named("conjugate")
copysign = named("copysign")
cos = named("cos")
cosh = named("cosh")
deg2rad = radians = named("deg2rad")
divide = true_divide = named("divide")
equal = named("equal")
exp = named("exp")
exp2 = named("exp2")
expm1 = named("expm1")
fabs = named("fabs")
float_power = named("float_power")
floor = named("floor")
floor_divide = named("floor_divide")
fmax = named("fmax")
fmin = named("fmin")
fmod = named("fmod")
gcd = named("gcd")
greater = named("greater")
greater_equal = named("greater_equal")
heaviside = named("heaviside")
hypot = named("hypot")
invert = bitwise_invert = bitwise_not = named("invert")
isfinite = named("isfinite")
isinf = named("isinf")
isnan = named("isnan")
lcm = named("lcm")
ldexp = named("ldexp")
left_shift = bitwise_left_shift = named("left_shift")
less = named("less")
less_equal = named("less_equal")
log = named("log")
log10 = named("log10")
log1p = named("log1p")
log2 = named("log2")
logaddexp = named("logaddexp")
logaddexp2 = named("logaddexp2")
logical_and = named("logical_and")
logical_not = named("logical_not")
logical_or = named("logical_or")
logical_xor = named("logical_xor")
maximum = named("maximum")
minimum = named("minimum")
multiply = named("multiply")
negative = named("negative")
nextafter = named("nextafter")
not_equal = named("not_equal")
positive = named("positive")
power = pow = named("power")
rad2deg = degrees = named("rad2deg")
reciprocal = named("reciprocal")
remainder = mod = named("remainder")
right_shift = bitwise_right_shift = named("right_shift")
rint = named("rint")
sign = named("sign")
signbit = named("signbit")
sin = named("sin")
sinh = named("sinh")
spacing = named("spacing")
sqrt = named("sqrt")
square = named("square")
subtract = named("subtract")
tan = named("tan")
tanh = named("tanh")
trunc = named("trunc")
functions.update(radians=radians, degrees=degrees)  # separate ufuncs in NumPy

ufunc = Ufunc
