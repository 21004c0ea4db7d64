"""What a function did with the values that depend on its arguments, as steps to take backwards."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from threading import get_ident
from typing import Any

from ndarray._autodiff import arguments
from ndarray._autodiff.cotangents import Cotangents, Variable
from ndarray._autodiff.listening import note, noted
from ndarray._autodiff.operands import Operand, Operands, operands_of
from ndarray._autodiff.rules import accumulates, rule_of
from ndarray._autodiff.rules.calling import needs_of
from ndarray._autodiff.saved import Saver, note_recipe, version_of
from ndarray._autodiff.steps import Link, Source, Step, Target, Value
from ndarray._autodiff.windows import Window, real_dtype, window_of
from ndarray._base.callers import callers_origin
from ndarray._base.layout import overlap
from ndarray._core.array import NDArray
from ndarray._ir.epilogues import Matmul
from ndarray._ir.instructions import Instruction, Storage
from ndarray._ir.listeners import Listener, listeners
from ndarray._ir.opaque import Opaque
from ndarray.errors import UnsupportedError

MAX_WINDOWS = 16  # that a variable tells apart; after more writes, any part may depend


class History(Listener):
    """A storage that depends on an argument has a `Variable` as its note."""

    def __init__(self) -> None:
        self.steps: list[Callable[[Cotangents], None]] = []
        self.saver = Saver(self.steps)
        self.thread = get_ident()
        self._paused: dict[int, str | None] = {}  # by thread

    def follows(self, storage: Storage) -> bool:
        is_left_out = self.is_paused and self._paused[get_ident()] is None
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

    def start(self, array: NDArray) -> Target:
        """Follow a new array from here on."""
        note(array._storage, self, variable := Variable(array._storage, array.dtype, None))
        return Target(variable, window_of(array))

    def hear(self, instruction: Instruction) -> Callable[[], None] | None:
        storages = instruction.storages
        variables = {each: each.notes.get(self.key) for each in storages if each.notes}
        if not any(variables.values()) or 0 in instruction.shaped.shape:
            return None
        if self.is_paused:
            if (name := self._paused[get_ident()]) is None:
                return None
            raise UnsupportedError(
                f"{name} uses an array that is being differentiated and is not among its "
                "arguments, so its rule cannot give that a gradient; pass the array to it"
            )
        signature = instruction.shaped.signature
        for storage, dtype in zip(storages, signature.dtypes, strict=True):
            if (variable := variables.get(storage)) and dtype is not variable.dtype:
                _require_dtype(variable, dtype)
        operands = operands_of(instruction, self.saver)
        sources, needs, origin = {}, set[str](), callers_origin()
        for name in operands.outputs:
            sources[name] = self._sources(instruction, operands, name, variables)
            for _, _, rule in sources[name]:
                needs.update(() if isinstance(rule, str) else needs_of(rule))
        values = dict(operands.options)
        if before := needs.intersection(operands.inputs).difference(operands.outputs):
            values |= self._saved(instruction, operands.inputs, before)

        def finish() -> None:
            note_recipe(instruction)
            links = [
                Link(target, output.dtype, sources[name])
                for name, output in operands.outputs.items()
                if (target := self._written(instruction, output, bool(sources[name])))
            ]
            if links:
                if after := needs.intersection(operands.outputs):
                    values.update(self._saved(instruction, operands.outputs, after))
                name = signature.operation.name
                self.steps.append(Step(name, origin, links, values, operands.shape))

        return finish

    def _sources(
        self,
        instruction: Instruction,
        operands: Operands,
        output: str,
        variables: dict[Storage, Variable | None],
    ) -> list[Source]:
        """The inputs through which an output depends on an argument."""
        storage, part, dtype = operands.outputs[output]
        signature, found = instruction.shaped.signature, []
        if real_dtype(dtype) is None or real_dtype(part.dtype) is None:
            return []
        for name, each in operands.inputs.items():
            variable = variables.get(each.storage)
            if variable is not None and real_dtype(each.dtype) is not None:
                rule = rule_of(signature, operands.options, output, name)
                if rule is not None:
                    found.append(Source(variable, each.part, rule))
        if found and storage.leases:
            raise UnsupportedError(
                "a gradient cannot pass through memory that another library shares; write to a "
                "copy of that array, or use stop_gradient on the values"
            )
        return found

    def _saved(
        self, instruction: Instruction, operands: dict[str, Operand], needs: set[str]
    ) -> dict[str, Any]:
        """A product or an opaque operation has its arrays in memory anyway, so they are kept."""
        may_recompute = not isinstance(instruction.shaped.signature.operation, Matmul | Opaque)
        wanted = [(name, each) for name, each in operands.items() if name in needs]
        if len(wanted) > 1:  # the earlier first, since the later may follow from it
            wanted.sort(key=lambda pair: version_of(pair[1].storage).depth)
        return {
            name: Value(self.saver.save(storage, window, may_recompute), dtype)
            for name, (storage, window, dtype) in wanted
            if isinstance(window, Window)
        }

    def _written(self, instruction: Instruction, output: Operand, depends: bool) -> Target | None:
        """Note a write, and give its target unless no gradient can be affected by it."""
        storage, part, _ = output
        window = part if isinstance(part, Window) else None
        is_whole = window is not None and window.fills(storage.nbytes)
        variable: Variable | None = noted(storage, self)
        if variable is None or is_whole:
            written = [window] if window and not is_whole else None
            variable = Variable(storage, part.dtype, written) if depends else None
            note(storage, self, variable)
            return None if variable is None else Target(variable, part)
        earlier = variable.written
        hides = not accumulates(instruction.shaped.signature.operation) and (
            earlier is None or window is None or any(_overlap(window, each) for each in earlier)
        )
        if depends and earlier is not None:
            variable.written = [*earlier, window] if window and len(earlier) < MAX_WINDOWS else None
        return Target(variable, part, False, hides) if depends or hides else None


def histories() -> list[History]:
    """Those that are open, the innermost first."""
    return [each for each in reversed(listeners[:]) if isinstance(each, History)]


def _overlap(first: Window, second: Window) -> bool:
    a, b = ((x.layout.shape, x.layout.strides, x.layout.dtype) for x in (first, second))
    return overlap(a, b, second.offset - first.offset)


def _require_dtype(variable: Variable, dtype: Any) -> None:
    if real_dtype(dtype) is None or real_dtype(dtype) != variable.dtype:
        raise UnsupportedError(
            f"a gradient cannot pass through a view of {variable.dtype} as {dtype}; "
            "convert with astype, or use stop_gradient first"
        )
