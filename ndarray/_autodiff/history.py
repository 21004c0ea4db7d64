"""What a function did with the values that depend on its arguments, as steps to take backwards."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from threading import get_ident
from typing import Any

from ndarray._autodiff import arguments
from ndarray._autodiff.cotangents import Cotangents
from ndarray._autodiff.listening import note, noted
from ndarray._autodiff.saved import Saver, note_recipe, version_of
from ndarray._autodiff.steps import Need, Output, Step, StepSignature, Target
from ndarray._autodiff.windows import Variable, Window, real_dtype
from ndarray._base.cache import Cache
from ndarray._base.counters import side_effects
from ndarray._base.layout import overlap
from ndarray._core.array import NDArray
from ndarray._ir.instructions import Instruction, Storage
from ndarray._ir.listeners import Listener, listeners
from ndarray._ir.signature import OpaqueSignature
from ndarray.errors import UnsupportedError

MAX_WINDOWS = 16  # that a variable tells apart; after more writes, any part may depend

_signatures: Cache[tuple[Any, ...], StepSignature] = Cache(1 << 13)
_find_signature = _signatures.get


class History(Listener):
    """A storage that depends on an argument has a `Variable` as its note."""

    def __init__(self) -> None:
        self.steps: list[Callable[[Cotangents], None]] = []
        self.saver = Saver(self.steps)
        self.thread = get_ident()
        self.numbers = itertools.count()  # for the variables
        self._paused: dict[int, str | None] = {}  # by thread

    def follows(self, storage: Storage) -> bool:
        is_left_out = self._paused.get(get_ident(), "") is None
        return self.wants(storage) and not is_left_out

    def wants(self, storage: Storage) -> bool:
        return noted(storage, self) is not None

    def expose(self, storage: Storage) -> None:
        arguments.make(storage)

    @property
    def is_paused(self) -> bool:
        return get_ident() in self._paused

    @contextlib.contextmanager
    def paused(self, forbidden_to: str | None = None) -> Iterator[None]:
        """What this thread does in the block is left out.

        With the name of a function, it is an error there to use what depends on an argument.
        """
        thread, before = get_ident(), dict(self._paused)
        self._paused[thread] = forbidden_to
        side_effects[0] += 1  # a trace would not leave it out
        try:
            yield
        finally:
            if thread in before:
                self._paused[thread] = before[thread]
            else:
                del self._paused[thread]

    def variable_of(self, array: NDArray) -> Variable | None:
        """That of an array whose values depend on an argument."""
        variable = noted(array._storage, self)
        if variable is not None:
            _require_dtype(variable, array.dtype)
        return variable if array.size else None

    def start(self, array: NDArray) -> Variable:
        """Follow a new array from here on."""
        dtype: Any = real_dtype(array.dtype)
        note(array._storage, self, variable := Variable(array._storage, dtype, next(self.numbers)))
        return variable

    def hear(self, instruction: Instruction) -> Callable[[], None] | None:
        name = self._paused.get(get_ident(), "") if self._paused else ""
        if name is None or not (variables := _variables(self, instruction)):
            return None
        if name:
            raise UnsupportedError(
                f"{name} uses an array that is being differentiated and is not among its "
                "arguments, so its rule cannot give that a gradient; pass the array to it"
            )
        return functools.partial(_finish, self, instruction, _begin(self, instruction, variables))


def _variables(history: History, instruction: Instruction) -> list[Variable | None] | None:
    """Each storage's, unless the instruction touches none."""
    found = [noted(instruction.storage(position), history) for position in range(instruction.count)]
    return found if any(found) and 0 not in instruction.shaped.shape else None


def _begin(history: History, instruction: Instruction, variables: list[Any]) -> Step:
    """The step of an instruction that is about to be submitted."""
    shaped = instruction.shaped
    key: list[Any] = [shaped]
    for position in range(instruction.count):
        if (variable := variables[position]) is not None:
            key.append(position)
            if (dtype := shaped.signature.dtypes[position]) is not variable.dtype:
                _require_dtype(variable, dtype)
    if type(shaped) is OpaqueSignature:  # a scan's rule depends on its ufunc
        key.append(instruction.scalars[0].options.get("operation"))
    signature = _find_signature(tuple(key))
    if signature is None:
        signature = _signatures.keep(tuple(key), StepSignature(instruction, variables), len(key))
    for output in signature.outputs:
        if output.rules and instruction.storage(output.position).leases:
            raise UnsupportedError(
                "a gradient cannot pass through memory that another library shares; write to a "
                "copy of that array, or use stop_gradient on the values"
            )
    step = Step(signature, instruction, variables)
    if signature.before:
        _save(history.saver, instruction, signature.before, step)
    return step


def _finish(history: History, instruction: Instruction, step: Step) -> None:
    """Once the instruction has been submitted, note what it wrote."""
    note_recipe(instruction)
    for output in step.signature.outputs:
        step.targets.append(_written(history, instruction, output, step.signature.accumulates))
    if any(step.targets):
        if step.signature.after:
            _save(history.saver, instruction, step.signature.after, step)
        history.steps.append(step)


def _save(saver: Saver, instruction: Instruction, needs: list[Need], step: Step) -> None:
    if len(needs) > 1:  # the earlier first, since the later may follow from it
        depths = {each: version_of(instruction.storage(each.position)).depth for each in needs}
        needs = sorted(needs, key=depths.__getitem__)
    for name, position, layout, may_recompute in needs:
        window = Window(layout, instruction.offset(position))
        step.saved[name] = saver.save(instruction.storage(position), window, may_recompute)


def _written(
    history: History, instruction: Instruction, output: Output, accumulates: bool
) -> Target | None:
    """Note a write, and give its target unless no gradient can be affected by it."""
    storage, depends = instruction.storage(output.position), bool(output.rules)
    variable, is_whole = noted(storage, history), output.whole_bytes == storage.nbytes
    is_first = variable is None or is_whole
    if is_first:
        variable = Variable(storage, output.dtype, next(history.numbers)) if depends else None
        note(storage, history, variable)
        if variable is None:
            return None
        variable.written = None if is_whole else []
    earlier, hides = variable.written, not is_first
    if earlier is not None and output.layout is None:
        variable.written = None if depends else earlier
    elif earlier is not None and output.layout is not None:
        window = Window(output.layout, instruction.offset(output.position))
        hides = _overlaps(window, *earlier)
        if depends:
            variable.written = [*earlier, window] if len(earlier) < MAX_WINDOWS else None
    hides = hides and not accumulates
    return Target(variable, is_first, hides) if depends or hides else None


def histories() -> list[History]:
    """Those that are open, the innermost first."""
    return [each for each in reversed(listeners[:]) if isinstance(each, History)]


@functools.lru_cache(1 << 10)
def _overlaps(window: Window, *others: Window) -> bool:
    own, *rest = [(x.layout.shape, x.layout.strides, x.layout.dtype) for x in (window, *others)]
    return any(overlap(own, a, b.offset - window.offset) for a, b in zip(rest, others, strict=True))


def _require_dtype(variable: Variable, dtype: Any) -> None:
    if real_dtype(dtype) is None or real_dtype(dtype) != variable.dtype:
        raise UnsupportedError(
            f"a gradient cannot pass through a view of {variable.dtype} as {dtype}; "
            "convert with astype, or use stop_gradient first"
        )
