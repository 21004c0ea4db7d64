"""Plain NumPy code that hands its arrays to libraries. It must print the same under the runner."""

import collections
import ctypes
import dataclasses
import datetime
import functools
import io
import tempfile
from multiprocessing import RawArray

import joblib
import numba
import numpy as np
import pandas as pd
import safetensors.numpy
import scipy.integrate
import scipy.io.wavfile
import scipy.ndimage
import scipy.sparse.linalg
import xarray
from numpy import sqrt
from sklearn.base import BaseEstimator
from sklearn.cluster import DBSCAN
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV

x = np.linspace(0, 1, 12) * 2
WEIGHTS = np.arange(3.0) + 1

# Writes reach whoever else has the memory.
shared, raw = RawArray("d", 3), bytearray(4)
np.frombuffer(shared)[:] = WEIGHTS * 2
np.frombuffer(raw, np.uint8)[1:3] += 7
print(list(shared), list(raw))
with tempfile.TemporaryDirectory() as folder:
    mapped = np.memmap(f"{folder}/cells", np.int16, "w+", shape=4)
    np.asarray(mapped)[2] = 11
    mapped.flush()
    print(np.fromfile(f"{folder}/cells", np.int16))
y = x + 1
scipy.ndimage.correlate1d(y, [1, 0, 1], output=y)
print(y * 1)
table = pd.DataFrame(y.reshape(6, 2), copy=False)
y += 1
y.reshape(6, 2)[0] = -1
print(table.to_numpy().sum())
address = y.ctypes.data
y *= 2
print(ctypes.c_double.from_address(address).value)
ctypes.memset(np.ctypeslib.as_ctypes(y), 0, 8)
print((y + 1)[:2])

# Checks of types.
search = GridSearchCV(Ridge(), {"alpha": np.logspace(-2, 1, 4)}, cv=2).fit(x[:, None], 3 * x)
print(search.best_index_, search.predict(x[:2, None]).round(6))
print(scipy.sparse.linalg.eigsh(np.diag(np.arange(1.0, 9)), k=2)[0].round(6))
print(scipy.sparse.linalg.gmres(np.diag([2.0, 4, 8]), np.ones(3))[0].round(4))
scipy.io.wavfile.write(file := io.BytesIO(), 8000, np.arange(5, dtype=np.int16))
print(scipy.io.wavfile.read(file), safetensors.numpy.load(safetensors.numpy.save({"w": x[:2]})))
np.testing.assert_equal({"a": [np.arange(3)]}, {"a": [np.arange(3)]})
print(
    type(x), type(x) is np.ndarray, functools.partial(np.testing.assert_equal, {"a": 1})({"a": 1})
)
print(xarray.DataArray(x * 2, dims="t").rolling(t=2).sum().values[:3])

# Scalars.
table["mean"], best, least = x.mean(), WEIGHTS.argmax(), 2
table["row"] = np.arange(6) * 2
print(
    table.dtypes.tolist(), table.iloc[:best].shape, table.columns[best], table.query("row < @least")
)
print(table.loc[np.arange(6) > 3, "row"].tolist(), table.iloc[np.array([1, 0]), -1].tolist())
print(DBSCAN(eps=np.median(WEIGHTS), min_samples=2).fit_predict([[0], [1], [8], [9]]))
print(datetime.timedelta(seconds=WEIGHTS.sum()))


# Compilers.
@numba.njit
def norm(values):
    total = np.zeros(1)
    for index in numba.prange(len(values)):
        total += weighted(values[index])
    return sqrt(total.sum())


@numba.njit()
def weighted(value):
    return value * WEIGHTS[1] * np.pi


def filler(value):
    scale = np.ones(1) * 2

    def fill(out):
        out[:] = value * scale[0]

    return numba.jit(fill)


filler(3.0)(y)
print(round(norm(x * 1), 6), (y + 1)[:2], numba.njit(lambda n: np.ones(n).sum())(5))
print(numba.vectorize(lambda a: np.abs(a) + 1)(-x[:2]))


# Libraries that call back, and Python's own containers.
class Mean(BaseEstimator):
    def fit(self, values):
        self.mean_ = np.mean(values, axis=0, keepdims=True)
        return self


@dataclasses.dataclass
class Body:
    place: np.ndarray


print(
    Mean().fit(x).mean_, dataclasses.replace(Body(x[:1]), place=x[1:2]), collections.deque([x[:1]])
)
print(scipy.integrate.solve_ivp(lambda t, u: -WEIGHTS * u, (0, 1), np.ones(3)).y[:, -1].round(4))
print(
    joblib.Parallel(2)(joblib.delayed(lambda a: np.cumsum(a * WEIGHTS).max())(x[:3]) for _ in "ab")
)
print(
    np.vectorize(lambda a: a + 1)(x[:2]), np.poly1d(WEIGHTS)(x[:2]), np.ma.masked_less(x[:3], 0.1)
)


# NumPy's protocols and classes, used by the script's own.
class Wrapped:
    def __array__(self, dtype=None, copy=None):
        return x[:2] * 2


class Doubling(np.ndarray):
    def __new__(cls, length):
        return np.ndarray.__new__(cls, length, buffer=np.ones(length))

    def __add__(self, other):
        return np.ndarray.__add__(self, other * 2)

    def __getitem__(self, key):
        return np.ndarray.__getitem__(self, key)


print(np.sum(Wrapped()), (Doubling(3) + WEIGHTS)[1:], np.hstack([0] * 40 + [x])[-1], (x + 1).device)
print(type(x).__module__, type(table.to_numpy()) is np.ndarray, isinstance(np.sin, np.ufunc))
print(isinstance(np.random.default_rng().spawn(1)[0], np.random.Generator))
try:
    with np.errstate(divide="raise"):
        (x + 1) / 0
except FloatingPointError as error:
    print(error)
