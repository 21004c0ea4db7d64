"""`x.flags`."""

from __future__ import annotations

from ndarray._base.layout import overlaps_itself
from ndarray._core.array import READ_ONLY, NDArray
from ndarray._core.dispatch import method
from ndarray.errors import ArgumentError

_SHOWN = "C_CONTIGUOUS", "F_CONTIGUOUS", "OWNDATA", "WRITEABLE", "ALIGNED", "WRITEBACKIFCOPY"
_OTHERS = "BEHAVED", "CARRAY", "CONTIGUOUS", "FARRAY", "FNC", "FORC", "FORTRAN"
_KEYS = {name: name for name in _SHOWN + _OTHERS} | {name[0]: name for name in _SHOWN[:5]}
_KEYS |= {"X": "WRITEBACKIFCOPY", "B": "BEHAVED", "CA": "CARRAY", "FA": "FARRAY"}


@method("flags")
class Flags:
    """The flags of an array, as attributes or under NumPy's keys."""

    __slots__ = ("_array",)
    aligned, writebackifcopy = True, False

    def __init__(self, array: NDArray) -> None:
        self._array = array

    c_contiguous = contiguous = property(lambda self: self._array._layout.c_contiguous)
    f_contiguous = fortran = property(lambda self: self._array._layout.f_contiguous)
    owndata = property(lambda self: self._array._base is None)
    behaved = property(lambda self: self.writeable)
    forc = property(lambda self: self.fortran or self.contiguous)
    fnc = property(lambda self: self.fortran and not self.contiguous)
    carray = property(lambda self: self.writeable and self.contiguous)
    farray = property(lambda self: self.writeable and self.fnc)

    @property
    def writeable(self) -> bool:
        return not self._array._flags & READ_ONLY

    @writeable.setter
    def writeable(self, value: bool) -> None:
        array, base = self._array, self._array._base
        is_locked = base is not None and base._flags & READ_ONLY
        if value and (is_locked or overlaps_itself(array._layout)):
            raise ArgumentError(
                "a view that repeats elements, or one of read-only memory, cannot be writeable"
            )
        array._flags = array._flags & ~READ_ONLY | (0 if value else READ_ONLY)

    def __getitem__(self, key: str) -> bool:
        return bool(getattr(self, _KEYS[key].lower()))

    def __setitem__(self, key: str, value: bool) -> None:
        if _KEYS[key] != "WRITEABLE":
            raise KeyError(f"only the flag WRITEABLE can be set, not {key!r}")
        self.writeable = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Flags) and repr(self) == repr(other)

    def __repr__(self) -> str:
        return "".join(f"  {name} : {self[name]}\n" for name in _SHOWN)
