"""The ufuncs: one object for each elementwise row of the operation table."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any, TypedDict, Unpack, overload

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

Output = NDArray | tuple[NDArray] | None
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


def _signature(count: int, with_options: Callable[..., NDArray]) -> inspect.Signature:
    """That of a ufunc with so many operands, for `help` and the manual."""
    signature = inspect.signature(with_options)
    _, *options = signature.parameters.values()
    names = ["x"] if count == 1 else [f"x{n + 1}" for n in range(count)]
    operands = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in names]
    return signature.replace(parameters=operands + options)


_SHORT_CUTS: dict[int, Callable[..., NDArray]] = {1: unary, 2: binary}


class Keywords(TypedDict, total=False):
    """What a ufunc takes by keyword alone."""

    where: Any
    dtype: Any
    casting: str
    order: str | None
    subok: bool
    signature: Any


class Ufunc:
    """An elementwise function, which broadcasts its operands and fuses with the work around it.

    It takes the operands and `out`, which must be an NDArray, and by keyword `where`, `dtype`,
    `casting` and `order`. There are no floating-point warnings.
    """

    def __init__(self, operation: Operation) -> None:
        reference: Any = operation.reference
        self.__name__ = operation.name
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
        if name == "__signature__":
            return _signature(self.nin, self._with_options)
        if name not in ("ntypes", "resolve_dtypes", "signature", "types"):
            raise AttributeError(f"the ufunc has no attribute {name!r}")
        return getattr(self._operation.reference, name)

    def __reduce__(self) -> Any:
        return self.__name__  # a pickle looks for it in the module that publishes it

    @overload
    def __call__(self, x: Any, /, out: Output = None, **options: Unpack[Keywords]) -> NDArray: ...
    @overload
    def __call__(
        self, x1: Any, x2: Any, /, out: Output = None, **options: Unpack[Keywords]
    ) -> NDArray: ...
    @overload
    def __call__(
        self, x1: Any, /, *others: Any, out: Output = None, **options: Unpack[Keywords]
    ) -> NDArray: ...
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
        """Update `a[indices]` in place, once for each time that an element is indexed.

        `a` must be an NDArray. `add.at` adds in another order than NumPy's, the same on every run.
        """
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
    """The pickles of release 0.1.0 call this."""
    return _TABLE[name]


def _described(name: str, summary: str) -> Ufunc:
    _TABLE[name].__doc__ = summary
    return _TABLE[name]


@method("power")
def _power_operator(x: Any, y: Any, out: NDArray | None = None) -> NDArray:
    """Unlike `power`, `x**2` is `square` even for booleans."""
    return methods["square"](x, out) if type(y) is int and y == 2 else power._plain(x, y, out)


class Pair:
    """A ufunc with two results. `compute` gives them from operands of the right dtype."""

    nout, identity = 2, None

    def __init__(
        self, name: str, nin: int, compute: Callable[..., tuple[NDArray, NDArray]], summary: str
    ) -> None:
        self.__name__, self.__doc__ = name, summary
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


divmod = Pair("divmod", 2, _divide_whole, "The results of `floor_divide` and of `remainder`.")
modf = Pair(
    "modf", 1, _split_fraction, "The fractional and the whole part, both with the sign of `x`."
)
frexp = Pair("frexp", 1, _split_exponent, "The mantissa and the exponent of 2 that `ldexp` joins.")

absolute = abs = _described("absolute", "The magnitude.")
add = _described("add", "`x1 + x2`.")
arccos = acos = _described("arccos", "The inverse of `cos`, from 0 to pi.")
arccosh = acosh = _described("arccosh", "The inverse of `cosh`.")
arcsin = asin = _described("arcsin", "The inverse of `sin`, from -pi/2 to pi/2.")
arcsinh = asinh = _described("arcsinh", "The inverse of `sinh`.")
arctan = atan = _described("arctan", "The inverse of `tan`, from -pi/2 to pi/2.")
arctan2 = atan2 = _described("arctan2", "The angle of the point (`x2`, `x1`), from -pi to pi.")
arctanh = atanh = _described("arctanh", "The inverse of `tanh`.")
bitwise_and = _described("bitwise_and", "`x1 & x2`.")
bitwise_count = _described("bitwise_count", "How many bits of an integer's magnitude are set.")
bitwise_or = _described("bitwise_or", "`x1 | x2`.")
bitwise_xor = _described("bitwise_xor", "`x1 ^ x2`.")
cbrt = _described("cbrt", "The real cube root.")
ceil = _described("ceil", "`x` rounded up to a whole number.")
conjugate = conj = _described("conjugate", "`x` with its imaginary part negated.")
copysign = _described("copysign", "The magnitude of `x1` with the sign of `x2`.")
cos = _described("cos", "The cosine of an angle in radians.")
cosh = _described("cosh", "The hyperbolic cosine.")
deg2rad = radians = _described("deg2rad", "An angle in degrees, as radians.")
divide = true_divide = _described("divide", "`x1 / x2`.")
equal = _described("equal", "`x1 == x2`.")
exp = _described("exp", "`e**x`.")
exp2 = _described("exp2", "`2**x`.")
expm1 = _described("expm1", "`exp(x) - 1`, which keeps its digits near zero.")
fabs = _described("fabs", "The magnitude of a real number, as a float.")
float_power = _described("float_power", "`x1**x2`, in at least float64.")
floor = _described("floor", "`x` rounded down to a whole number.")
floor_divide = _described("floor_divide", "`x1 // x2`.")
fmax = _described("fmax", "The larger of the two. A NaN loses to a number.")
fmin = _described("fmin", "The smaller of the two. A NaN loses to a number.")
fmod = _described("fmod", "The remainder of `x1 / x2` that has the sign of `x1`.")
gcd = _described("gcd", "The greatest common divisor.")
greater = _described("greater", "`x1 > x2`.")
greater_equal = _described("greater_equal", "`x1 >= x2`.")
heaviside = _described(
    "heaviside", "0 where `x1` is negative, 1 where positive, and `x2` where zero."
)
hypot = _described("hypot", "`sqrt(x1**2 + x2**2)`, without overflow on the way.")
invert = bitwise_invert = bitwise_not = _described("invert", "`~x`.")
isfinite = _described("isfinite", "Whether `x` is neither infinite nor NaN.")
isinf = _described("isinf", "Whether `x` is infinite, of either sign.")
isnan = _described("isnan", "Whether `x` is NaN.")
lcm = _described("lcm", "The least common multiple.")
ldexp = _described("ldexp", "`x1 * 2**x2`, for an integer `x2`.")
left_shift = bitwise_left_shift = _described("left_shift", "`x1 << x2`.")
less = _described("less", "`x1 < x2`.")
less_equal = _described("less_equal", "`x1 <= x2`.")
log = _described("log", "The logarithm to base e.")
log10 = _described("log10", "The logarithm to base 10.")
log1p = _described("log1p", "`log(1 + x)`, which keeps its digits near zero.")
log2 = _described("log2", "The logarithm to base 2.")
logaddexp = _described("logaddexp", "`log(exp(x1) + exp(x2))`, without overflow on the way.")
logaddexp2 = _described("logaddexp2", "`log2(2**x1 + 2**x2)`, without overflow on the way.")
logical_and = _described("logical_and", "Whether both are true.")
logical_not = _described("logical_not", "Whether `x` is false.")
logical_or = _described("logical_or", "Whether either is true.")
logical_xor = _described("logical_xor", "Whether just one is true.")
maximum = _described(
    "maximum", "The larger of the two, or NaN if either is. Of 0.0 and -0.0, either."
)
minimum = _described(
    "minimum", "The smaller of the two, or NaN if either is. Of 0.0 and -0.0, either."
)
multiply = _described("multiply", "`x1 * x2`.")
negative = _described("negative", "`-x`.")
nextafter = _described("nextafter", "The float next to `x1` in the direction of `x2`.")
not_equal = _described("not_equal", "`x1 != x2`.")
positive = _described("positive", "`+x`.")
power = pow = _described(
    "power", "`x1**x2`. On a GPU, an integer to a negative element raises at the next read."
)
rad2deg = degrees = _described("rad2deg", "An angle in radians, as degrees.")
reciprocal = _described("reciprocal", "`1 / x`, in the dtype of `x`.")
remainder = mod = _described("remainder", "`x1 % x2`, which has the sign of `x2`.")
right_shift = bitwise_right_shift = _described("right_shift", "`x1 >> x2`.")
rint = _described("rint", "`x` rounded to a whole number, with halves going to the even one.")
sign = _described("sign", "`x / abs(x)`, and 0 at 0.")
signbit = _described("signbit", "Whether the sign bit is set, as it is for -0.0.")
sin = _described("sin", "The sine of an angle in radians.")
sinh = _described("sinh", "The hyperbolic sine.")
spacing = _described("spacing", "The step from `x` to the next float away from zero.")
sqrt = _described("sqrt", "The square root.")
square = _described("square", "`x * x`.")
subtract = _described("subtract", "`x1 - x2`.")
tan = _described("tan", "The tangent of an angle in radians.")
tanh = _described("tanh", "The hyperbolic tangent.")
trunc = _described("trunc", "`x` rounded towards zero.")
functions.update(radians=radians, degrees=degrees)  # separate ufuncs in NumPy

ufunc = Ufunc
