"""Arrays to and from files and other host data. NumPy does the reading and the writing.

These transfers are explicit, so the setting `transfers` does not apply to them.
"""

from __future__ import annotations

import itertools
import operator
import os
import pickle
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from ndarray import _pickled  # noqa: F401 (it registers `__reduce__`)
from ndarray._base import dtypes
from ndarray._core.array import READ_ONLY, NDArray
from ndarray._core.devices import backend_for
from ndarray._core.dispatch import method, routine
from ndarray._core.transfers import upload
from ndarray._ir.instructions import Backend
from ndarray._numpy.conversion import DeviceLike, asarray, chosen_device
from ndarray.errors import ArgumentError, DTypeError


def _uploaded(value: Any, backend: Backend) -> Any:
    """`value` on the device, unless it is no plain array or has no dtype there."""
    if type(value) not in (np.ndarray, np.memmap):
        return value
    try:
        values = dtypes.host_array(value)
    except DTypeError:
        return value
    return upload(values, backend)


def _downloaded(value: Any, extended: Callable[[np.ndarray], np.ndarray]) -> Any:
    """`value` on the host, with `extended` applied to each array of bfloat16 or float8."""
    if type(value) in (list, tuple):
        return type(value)([_downloaded(each, extended) for each in value])
    if type(value) is NDArray:  # NumPy saves in C order whatever is not in Fortran's already
        value = np.asarray(value.to_numpy(), order="K" if value._layout.f_contiguous else "C")
    is_extended = isinstance(value, np.ndarray | np.generic) and value.dtype.name in dtypes.EXTENDED
    return extended(value) if is_extended else value


def _refuse(values: np.ndarray) -> np.ndarray:
    raise DTypeError(
        f"a .npy file would lose the dtype {values.dtype}; cast with astype(float32), or use pickle"
    )


def _widen(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float32)


@routine
def save(file: Any, arr: Any, allow_pickle: bool = True) -> None:
    """Write an array in NumPy's .npy format, to a path or a binary file.

    The format cannot name bfloat16 or float8, so they are refused; `save_safetensors` takes them.
    """
    np.save(file, _downloaded(arr, _refuse), allow_pickle)


def _archive(write: Callable[..., None], file: Any, args: Any, named: dict[str, Any]) -> None:
    arrays = {name: _downloaded(each, _refuse) for name, each in named.items()}
    write(file, *_downloaded(args, _refuse), **arrays)


@routine
def savez(file: Any, *args: Any, **kwds: Any) -> None:
    """Write arrays to a .npz archive, under their keywords or as arr_0, arr_1 and so on.

    The format cannot name bfloat16 or float8, so they are refused; `save_safetensors` takes them.
    """
    _archive(np.savez, file, args, kwds)


@routine
def savez_compressed(file: Any, *args: Any, **kwds: Any) -> None:
    """As `savez`, but compressed."""
    _archive(np.savez_compressed, file, args, kwds)


@routine
def savetxt(fname: Any, X: Any, *args: Any, **options: Any) -> None:
    """Write a vector or a matrix as text. It takes the options of `numpy.savetxt`."""
    np.savetxt(fname, _downloaded(X, _widen), *args, **options)


class Archive(Mapping[str, Any]):
    """The arrays in a .npz file, each read and copied to the device whenever it is asked for."""

    def __init__(self, archive: Any, backend: Backend) -> None:
        vars(self).update(_archive=archive, _backend=backend)

    def __getattr__(self, name: str) -> Any:
        """`files`, `allow_pickle`, `zip` and the rest are those of NumPy's archive."""
        return getattr(vars(self).get("_archive"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._archive, name, value)

    @property
    def f(self) -> Members:
        """The arrays as attributes."""
        return Members(self)

    def __getitem__(self, key: str) -> Any:
        if self._archive.zip is None:
            raise ArgumentError(f"cannot read {key!r}, since the archive is closed")
        return _uploaded(self._archive[key], self._backend)

    def __contains__(self, key: object) -> bool:
        return key in self._archive

    def __iter__(self) -> Iterator[str]:
        return iter(self.files)

    def __len__(self) -> int:
        return len(self.files)

    def __repr__(self) -> str:
        return f"<{self._archive!r}, for {self._backend.name}>"

    def close(self) -> None:
        """Close the file, if `load` opened it."""
        self._archive.close()

    def __enter__(self) -> Archive:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Members:
    """What `archive.f` gives."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive

    def __getattr__(self, name: str) -> Any:
        if name == "_archive" or name not in self._archive:
            raise AttributeError(f"the archive holds no array named {name!r}")
        return self._archive[name]


def load(
    file: Any, mmap_mode: str | None = None, *args: Any, device: DeviceLike = None, **options: Any
) -> Any:
    """The array in a .npy file, or a mapping of those in a .npz. It takes NumPy's options."""
    if mmap_mode not in (None, "r", "c", "readonly", "copyonwrite"):
        raise ArgumentError(
            f"mmap_mode must be None, 'r' or 'c', not {mmap_mode!r}: the array is a copy, so "
            "writes to it would not reach the file"
        )
    backend = backend_for(device)
    found = np.load(file, mmap_mode, *args, **options)  # type: ignore[arg-type]
    if isinstance(found, np.lib.npyio.NpzFile):
        return Archive(found, backend)
    result = _uploaded(found, backend)
    if result is not found and type(found) is np.memmap and not found.flags.writeable:
        result._flags |= READ_ONLY
    return result


def _read(
    reader: Callable[..., Any], dtype: Any, is_text: bool, device: DeviceLike, like: Any
) -> Any:
    """What `reader(dtype)` gives, on the device. NumPy cannot parse bfloat16 or float8."""
    backend = backend_for(chosen_device(device, like))
    if isinstance(dtype, str) and dtype in dtypes.EXTENDED:
        dtype = dtypes.extended_type(dtype)
    if is_text and getattr(dtype, "__name__", str(dtype)) in dtypes.EXTENDED:
        return upload(dtypes.host_cast(reader(dtypes.FLOAT64), np.dtype(dtype)), backend)
    found = reader(dtype)
    if type(found) is list:  # the fields of a structured dtype, unpacked
        return [_uploaded(each, backend) for each in found]
    return _uploaded(found, backend)


@routine
def loadtxt(
    fname: Any,
    dtype: Any = float,
    *args: Any,
    like: Any = None,
    device: DeviceLike = None,
    **options: Any,
) -> Any:
    """A table of numbers from text. It takes the options of `numpy.loadtxt`."""
    return _read(
        lambda dtype: np.loadtxt(fname, dtype, *args, **options), dtype, True, device, like
    )


@routine
def genfromtxt(
    fname: Any,
    dtype: Any = float,
    *args: Any,
    like: Any = None,
    device: DeviceLike = None,
    **options: Any,
) -> Any:
    """A table from text that may have gaps. It takes the options of `numpy.genfromtxt`."""
    return _read(
        lambda dtype: np.genfromtxt(fname, dtype, *args, **options), dtype, True, device, like
    )


@routine
def fromfile(
    file: Any,
    dtype: Any = float,
    count: int = -1,
    sep: str = "",
    offset: int = 0,
    *,
    like: Any = None,
    device: DeviceLike = None,
) -> Any:
    """A vector from a file of raw bytes, or of text if `sep` is given."""
    return _read(
        lambda dtype: np.fromfile(file, dtype, count, sep, offset), dtype, bool(sep), device, like
    )


@routine
def fromstring(
    string: Any,
    dtype: Any = float,
    count: int = -1,
    *,
    sep: str,
    like: Any = None,
    device: DeviceLike = None,
) -> Any:
    """A vector from numbers in text, with `sep` between them."""
    return _read(
        lambda dtype: np.fromstring(string, dtype, count, sep=sep), dtype, True, device, like
    )


@routine
def frombuffer(
    buffer: Any,
    dtype: Any = float,
    count: int = -1,
    offset: int = 0,
    *,
    like: Any = None,
    device: DeviceLike = None,
) -> Any:
    """A vector that is a copy of raw bytes."""
    return _read(
        lambda dtype: np.frombuffer(buffer, dtype, count, offset), dtype, False, device, like
    )


@routine
def fromiter(
    iter: Any, dtype: Any, count: int = -1, *, like: Any = None, device: DeviceLike = None
) -> Any:
    """A vector of the first `count` items of an iterable, or of all."""
    count = operator.index(count)
    items = list(itertools.islice(iter, None if count < 0 else count))
    if len(items) < count:
        raise ArgumentError(f"the iterator gave {len(items)} items, and count is {count}")
    if NDArray not in set(map(type, items)):
        return _read(lambda dtype: np.fromiter(items, dtype), dtype, True, device, like)
    item = dtypes.as_dtype(dtype) if dtype in dtypes.EXTENDED else np.dtype(dtype)
    result = asarray(items, item.base, device=chosen_device(device, like))
    if result.shape[1:] != item.shape:
        raise ArgumentError(f"items of shape {result.shape[1:]} are not of the dtype {item}")
    return result


@method("tofile")
def _tofile(self: NDArray, fid: Any, /, sep: str = "", format: str = "%s") -> None:
    (_downloaded(self, _widen) if sep else self.to_numpy()).tofile(fid, sep, format)


@method("dumps")
def _dumps(self: NDArray) -> bytes:
    return pickle.dumps(self)


@method("dump")
def _dump(self: NDArray, file: Any) -> None:
    data = _dumps(self)  # first, so that a failure leaves the file as it was
    if hasattr(file, "write"):
        file.write(data)
    else:
        with open(os.fspath(file), "wb") as opened:
            opened.write(data)
