"""Our arrays as keys in pandas, which would take a mask that is not NumPy's for a list of labels.

Every key passes through the one function that is wrapped here. Nothing changes for other kinds.
"""

from __future__ import annotations

from typing import Any

from pandas.core import common

from ndarray._core.array import NDArray
from ndarray._interop.numpy_protocols import as_numpy

_plain = common.apply_if_callable


def _evaluated(key: Any, *args: Any, **options: Any) -> Any:
    key = _plain(key, *args, **options)
    if type(key) is NDArray:
        return as_numpy(key)
    return key.__array__() if hasattr(type(key), "_as_ours") else key  # a script's


common.apply_if_callable = _evaluated
