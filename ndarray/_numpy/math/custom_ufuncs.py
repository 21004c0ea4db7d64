"""Ufuncs from users' CUDA code."""

from __future__ import annotations

import functools
import hashlib
import re
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ndarray._base import dtypes
from ndarray._base.dtypes import DType, Kind
from ndarray._core.array import NDArray
from ndarray._core.recording.elementwise import apply
from ndarray._core.recording.inference import Options, kind_of, loop_for
from ndarray._core.transfers import as_operand, common_backend
from ndarray._ir.operations import Operation
from ndarray._ir.typing_rules import Typed
from ndarray._numpy.ufuncs import Ufunc, as_output, deliver
from ndarray.cuda import _jit
from ndarray.cuda._hooks import hooks_for
from ndarray.errors import ArgumentError, DTypeError, UnsupportedError

COST = 24  # as for a library function

# It stands outside our namespace, so that names such as `pow` are CUDA's own.
FUNCTION = """#include "elementwise/custom.cuh"
namespace custom {{
{aliases}
{template}ND_INLINE {result} {function}({parameters}) {{
{locals}{code}
  return {output};
}}
}}  // namespace custom
namespace nd {{
using custom::{function};
}}
"""


class Parameter(NamedTuple):
    """`dtype` is None for the generic type T."""

    dtype: DType | None
    name: str

    @property
    def type(self) -> str:
        return "T" if self.dtype is None else dtypes.name(dtypes.widened(self.dtype))


def _parameters(text: str | Sequence[str], what: str) -> list[Parameter]:
    found = []
    for item in text.split(",") if isinstance(text, str) else text:
        *kind, name = item.split() or [""]
        if len(kind) > 1 or not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
            raise ArgumentError(f"{what} are written like 'T x, float32 y', and one is {item!r}")
        found.append(Parameter(None if kind in ([], ["T"]) else dtypes.as_dtype(kind[0]), name))
    if not found:
        raise ArgumentError(f"a ufunc needs {what}")
    return found


def _loop(
    inputs: list[Parameter],
    output: Parameter,
    kinds: Sequence[Kind],
    wanted: DType | None,
    casting: str,
) -> list[DType]:
    """T is what its operands promote to, or the dtype asked for."""
    generic = [kind for kind, each in zip(kinds, inputs, strict=True) if each.dtype is None]
    if wanted is None and generic:
        wanted = dtypes.promote(*generic)
    loop: list[Any] = [wanted if each.dtype is None else each.dtype for each in (*inputs, output)]
    for kind, dtype, each in zip(kinds, loop, inputs, strict=False):
        given = kind if isinstance(kind, np.dtype) else dtypes.promote(dtype, kind)
        dtypes.require_cast(given, dtype, casting, f"the operand {each.name}")
    return loop


def _nowhere(*_: object) -> Any:
    raise UnsupportedError("a ufunc of CUDA code runs only on a GPU")


def _operation(
    name: str, inputs: list[Parameter], outputs: list[Parameter], code: str, output: Parameter
) -> Operation:
    """The function that gives one output. Where several fuse, the compiler shares their work."""
    types = {each.type for each in inputs + outputs}
    fields = {
        "aliases": " ".join(
            f"using nd::{each};" for each in dtypes.STANDARD[1:] if each != "float16"
        ),
        "template": "template <class T>\n" * ("T" in types),
        "result": output.type,
        "parameters": ", ".join(f"const {each.type} {each.name}" for each in inputs),
        "locals": "".join(f"  {each.type} {each.name} = {{}};\n" for each in outputs),
        "code": textwrap.indent(textwrap.dedent(code).strip(), "  "),
        "output": output.name,
    }
    function = f"{name}_{hashlib.sha256(repr(fields).encode()).hexdigest()[:8]}"
    reference = Typed(_nowhere, len(inputs), functools.partial(_loop, inputs, output))
    return Operation(function, reference, COST, source=FUNCTION.format(function=function, **fields))


@functools.lru_cache(1 << 10)
def _require_compiles(operation: Operation, loop: tuple[DType, ...], architecture: str) -> None:
    """So that a mistake in the code is raised at the call, and holds up no other work."""
    *inputs, result = (
        f"nd::{dtypes.name(dtypes.widened(each))}".replace("nd::bool", "bool") for each in loop
    )
    arguments = ", ".join(f"{each}()" for each in inputs)
    use = f"__device__ {result} use() {{ return nd::{operation.name}({arguments}); }}\n"
    head = '#include "elementwise/complex.cuh"\n' * any(each.kind == "c" for each in loop)
    _jit.cubin_for(f"{head}{operation.source}{use}", architecture)


class Custom(Ufunc):
    """A ufunc of a user's code."""

    def __init__(self, name: str, operations: list[Operation]) -> None:
        super().__init__(operations[0])
        self.__name__, self.__doc__, self._operations = name, operations[0].source, operations
        self.nout, self.nargs = len(operations), self.nin + len(operations)

    def __reduce__(self) -> Any:
        raise DTypeError(
            f"the ufunc {self.__name__} cannot be pickled; make it again from its code"
        )

    def _apply(self, operands: Sequence[Any], out: NDArray | None, options: Options) -> NDArray:
        return self._results(operands, options, out)[0]

    def _results(self, operands: Sequence[Any], options: Options, out: Any = None) -> list[NDArray]:
        backend = common_backend((*operands, out))
        if not backend.is_accelerator:
            _nowhere()
        operands = [
            x if type(x) in (int, float, complex) else as_operand(x, backend) for x in operands
        ]
        kinds = [kind_of(getattr(x, "_layout", type(x))) for x in operands]
        architecture = _jit.compilable(hooks_for(backend.name).context.target.architecture)
        for operation in self._operations:
            _require_compiles(operation, loop_for(operation, kinds, *options[:2]), architecture)
        return [apply(operation, operands, out, options) for operation in self._operations]

    def __call__(self, *args: Any, **options: Any) -> Any:
        if not self.nin <= len(args) <= self.nargs:
            raise DTypeError(f"{self.__name__} takes {self.nin} operands, not {len(args)}")
        operands, outputs = args[: self.nin], args[self.nin :]
        if self.nout == 1:
            return self._with_options(operands, *outputs, **options)
        outputs = options.pop("out", None) or (*outputs, *[None] * self.nout)[: self.nout]
        dtype, casting = options.pop("dtype", None), options.pop("casting", "same_kind")
        if options or type(outputs) is not tuple or len(outputs) != self.nout:
            raise DTypeError(
                f"{self.__name__} takes dtype, casting and a tuple of {self.nout} outputs"
            )
        results = self._results(operands, (dtype and dtypes.as_dtype(dtype), casting, "K"))
        pairs = zip(results, map(as_output, outputs), strict=True)
        return tuple(deliver(result, out, casting) for result, out in list(pairs))


def elementwise(
    name: str, inputs: str | Sequence[str], outputs: str | Sequence[str], code: str
) -> Custom:
    """A ufunc of CUDA C++, which broadcasts and fuses as the built-in ones do. It needs a GPU.

    Parameters
    ----------
    name : str
        An identifier.
    inputs, outputs : str or list of str
        Like "T x, float32 y". A type is a dtype's name, or T for what those operands promote to. In
        the code, float16 and bfloat16 appear as float.
    code : str
        Statements that assign the outputs, or an expression for the only one.

    Raises
    ------
    ArgumentError
        If a name or a declaration is malformed.
    CompileError
        From the ufunc's first call with some dtypes, if the code is wrong.
    UnsupportedError
        From a call on the `cpu` device.

    Examples
    --------
    >>> gap = nd.elementwise("gap", "T x, T y", "T z", "x > y ? x - y : y - x")
    >>> gap(nd.asarray([1.0, 5.0], device="cuda"), 2).tolist()
    [1.0, 3.0]
    """
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
        raise ArgumentError(f"the name must be an identifier, not {name!r}")
    given, made = _parameters(inputs, "inputs"), _parameters(outputs, "outputs")
    if len({each.name for each in given + made}) < len(given + made):
        raise ArgumentError(f"the inputs and outputs of {name} must have different names")
    if all(each.dtype is not None for each in given) and any(each.dtype is None for each in made):
        raise ArgumentError(f"an output of {name} has the type T, so an input must have it too")
    if len(made) == 1 and not re.search(rf"\b{made[0].name}\b", code):
        code = f"{made[0].name} = {code.strip()}"
    return Custom(name, [_operation(name, given, made, f"{code};", each) for each in made])
