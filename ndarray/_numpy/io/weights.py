"""Named arrays in safetensors files. The safetensors package does the reading and the writing."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ndarray._base import dtypes
from ndarray._core.array import NDArray
from ndarray._core.devices import backend_for
from ndarray._core.transfers import upload
from ndarray._numpy.conversion import DeviceLike
from ndarray.errors import ArgumentError, DTypeError

_FLOAT8 = {"F8_E4M3": "float8_e4m3fn", "F8_E5M2": "float8_e5m2"}
_OTHERS = "BOOL U8 U16 U32 U64 I8 I16 I32 I64 F16 BF16 F32 F64 C64".split()


def _package() -> Any:
    try:
        import safetensors.numpy
    except ImportError:
        raise ModuleNotFoundError(
            "safetensors files need that package; install it with `pip install safetensors`",
            name="safetensors",
        ) from None
    dtypes.extended_type("bfloat16")  # NumPy knows it by name once it is loaded
    return safetensors


def load_safetensors(
    path: str | os.PathLike[str], *, device: DeviceLike = None
) -> dict[str, NDArray]:
    """The arrays of a safetensors file by name, in the file's order.

    Parameters
    ----------
    path : str or path
        The file.
    device : str or Device, optional
        Where the arrays go; by default the current one.

    Raises
    ------
    ArgumentError
        If the file is damaged, or of another format.
    DTypeError
        If it holds an unsupported dtype.
    ModuleNotFoundError
        If the package `safetensors` is not installed.

    Examples
    --------
    >>> nd.save_safetensors("model.safetensors", {"w": nd.arange(3)})
    >>> nd.load_safetensors("model.safetensors")["w"].tolist()
    [0, 1, 2]
    """
    package, backend, file = _package(), backend_for(device), Path(path)
    file.open("rb").close()  # for Python's own errors, which name the file
    try:
        with package.safe_open(file, "numpy") as opened:
            codes = {name: opened.get_slice(name).get_dtype() for name in opened.offset_keys()}
            for name, code in codes.items():
                if code not in _FLOAT8 and code not in _OTHERS:
                    raise DTypeError(f"{name!r} in {file} has the unsupported dtype {code}")
            # The package gives float8 to NumPy only as bytes, and those only for a whole file.
            has_float8 = not _FLOAT8.keys().isdisjoint(codes.values())
            raw = dict(package.deserialize(file.read_bytes())) if has_float8 else {}

            def values(name: str) -> np.ndarray:
                if codes[name] not in _FLOAT8:
                    return opened.get_tensor(name)
                dtype = dtypes.as_dtype(_FLOAT8[codes[name]])
                return np.frombuffer(raw[name]["data"], dtype).reshape(raw[name]["shape"])

            return {name: upload(dtypes.host_array(values(name)), backend) for name in codes}
    except package.SafetensorError as error:
        raise ArgumentError(f"{file} is damaged, or is no safetensors file: {error}") from None


def _on_host(name: Any, value: Any) -> np.ndarray:
    if not isinstance(name, str) or name == "__metadata__":
        raise ArgumentError(f"an array's name must be a string but __metadata__, not {name!r}")
    if not isinstance(value, NDArray | np.ndarray | np.generic):
        raise DTypeError(f"{name!r} must be an array, not {type(value).__name__}")
    if value.dtype == dtypes.COMPLEX128:
        raise DTypeError(f"safetensors cannot hold {name!r}, of complex128; save its parts")
    values = value.to_numpy() if type(value) is NDArray else dtypes.host_array(value)
    return np.asarray(values, order="C")


def save_safetensors(
    path: str | os.PathLike[str],
    arrays: Mapping[str, Any],
    *,
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Write arrays by name. Whatever stops this, `path` has its old contents or all of the new.

    Parameters
    ----------
    path : str or path
        The file.
    arrays : dict
        Arrays of ours or NumPy's, by name.
    metadata : dict of str, optional
        Text for the file's header.

    Raises
    ------
    DTypeError
        If a value is not an array, or is of complex128.
    ModuleNotFoundError
        If the package `safetensors` is not installed.

    Examples
    --------
    >>> nd.save_safetensors("model.safetensors", {"w": nd.ones(2)}, metadata={"step": "100"})
    """
    package, file = _package(), Path(path).resolve()
    if not isinstance(arrays, Mapping):
        raise DTypeError(f"arrays must be a dict of them by name, not {type(arrays).__name__}")
    is_text = isinstance(metadata, Mapping) and all(
        isinstance(x, str) for pair in metadata.items() for x in pair
    )
    if metadata is not None and not is_text:
        raise DTypeError(f"metadata must be a dict of strings, not {metadata!r}")
    hosts = {name: _on_host(name, value) for name, value in arrays.items()}
    partial = file.with_name(f".{file.name}.{os.urandom(4).hex()}")
    partial.touch(exist_ok=False)
    try:
        mode = (file if file.exists() else partial).stat().st_mode
        try:
            package.numpy.save_file(hosts, partial, dict(metadata) if metadata else None)
        except package.SafetensorError as error:
            raise OSError(f"cannot write {file}: {error}") from None
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.chmod(mode)
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)
