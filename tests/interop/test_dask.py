"""Dask arrays whose chunks are ours, and those chunks as dask.distributed carries them."""

import dask
import dask.array as da
import numpy as np
import pytest
from dask.sizeof import sizeof
from distributed.core import clean_exception, error_message
from distributed.protocol import (
    deserialize,
    deserialize_bytes,
    dumps,
    loads,
    serialize,
    serialize_bytes,
)

import ndarray as nd
from tests.checks import assert_same, counted, pattern

HOST = np.random.default_rng(0).normal(size=(12, 4))


@pytest.fixture(autouse=True)
def _in_this_thread():
    """So that the settings of a `with` block hold for the tasks."""
    with dask.config.set(scheduler="synchronous"):
        yield


def agree(program, transfers):
    def built(xp):
        with dask.config.set({"array.backend": xp.__name__}):
            a = da.from_array(xp.asarray(HOST), (5, 4), name=False)
            return eval(program, {"a": a, "da": da, "np": np})

    expected = built(np).compute()
    with nd.configure(transfers=transfers):
        lazy = built(nd)
        found = lazy.compute()
    assert type(lazy._meta) is nd.NDArray and found.device == nd.current_device()
    assert_same(found, expected, 1e-11)


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "program",
    [
        "a.sum()", "a.mean(0)", "a.mean(keepdims=True)", "a.std(-1, ddof=1)", "da.nanmean(a, 0)",
        "a.argmin()", "a.cumsum(0)", "da.median(a, 0)", "a.T @ a", "da.einsum('ij,ik->jk', a, a)",
        "da.linalg.svd(a)[1]", "abs(da.linalg.qr(a)[0])", "da.where(a > 0, np.exp(a), 0)",
        "a[a[:, 0] > 0]", "a.rechunk((6, 2))[::-2]", "da.tril(a)", "da.zeros_like(a)",
        "a.map_overlap(lambda b: b + np.roll(b, 1, 0), depth=(1, 0), boundary='reflect')",
        "da.ones((5, 3), chunks=2)", "da.zeros((), dtype='i2')", "da.full((3, 3), 2.5, chunks=2)",
        "da.empty(3, chunks=2)[:0]", "da.arange(7, chunks=3)", "da.arange(1, 2, 0.13, chunks=3)",
        "da.arange(9, -3, -2, chunks=4, dtype='i1')", "da.arange(0)",
        "da.arange(2**63, 2**63 + 3, dtype='u8')", "da.from_array(np.eye(3), 2).to_backend()",
    ],
)  # fmt: skip
def test_chunks_stay_on_the_device(device, program):
    agree(program, "raise")


@pytest.mark.parametrize(
    "program", ["a.argmax(0)", "a[[1, 7, 3]]", "da.percentile(a[:, 0], [30, 50])"]
)
def test_what_takes_indices_or_hashes_from_the_host(device, program):
    agree(program, "allow")


def test_dask_wraps_our_arrays_on_either_side(device):
    x, a = nd.asarray(HOST), da.from_array(nd.asarray(HOST), 5)
    for lazy in (a + x, x + a, np.add(x, a)):
        assert_same(lazy.compute(), 2 * HOST)
    on_host = a.to_backend("numpy").compute()
    assert type(on_host) is np.ndarray and (on_host == HOST).all()


@pytest.mark.parametrize("make", ["default_rng", "RandomState"])
def test_random_chunks_repeat_and_are_independent(device, make):
    with dask.config.set({"array.backend": "ndarray"}), counted(uploads=0, downloads=0):
        first, second = (
            getattr(da.random, make)(1).normal(size=(2, 2000), chunks=(1, -1)).compute()
            for _ in "ab"
        )
    assert first.device == device and nd.array_equal(first, second)
    np.testing.assert_allclose(np.cov(first.to_numpy()), np.eye(2), atol=0.1)


def test_sizes_and_tokens(device):
    x = nd.arange(6.0).reshape(2, 3)
    with counted(downloads=0):
        sizes = [sizeof(each) for each in (x, x[0], nd.broadcast_to(x, (9, 2, 3)), x[:0])]
        dask.tokenize.tokenize(x[:0])
    assert sizes == [48, 24, 48, 0]
    others = x.T, x.reshape(3, 2), x.view("i8"), x + 1, x[:0], x[:, :0], x.sum()
    tokens = [dask.tokenize.tokenize(each) for each in (x, x.copy("F"), *others)]
    assert tokens[0] == tokens[1] and len(set(tokens)) == 1 + len(others)


@pytest.mark.parametrize("dtype", ["bool", "int16", "bfloat16", "complex128"])
def test_serialisation_keeps_everything(device, dtype):
    x = nd.asarray(pattern((2, 3, 4))).astype(dtype)
    views = x, x.transpose(1, 2, 0), x[::-1, 1], x[:0], x[0, 0, 0], x[0, 0, 0, ...]
    for view in (*views, nd.broadcast_to(x[0, :, :1], (5, 3, 7))):
        found = deserialize_bytes(serialize_bytes(view, serializers=["dask"]))
        assert (found.device, found.dtype, found.shape) == (device, view.dtype, view.shape)
        assert found.tobytes() == view.tobytes() and nd.isscalar(found) == nd.isscalar(view)
    assert deserialize(*serialize(views[1])).strides == views[1].strides


def test_a_broadcast_travels_once_and_a_short_message_is_refused():
    header, (frame,) = serialize(nd.broadcast_to(nd.ones(2), (1000, 2)))
    assert frame.nbytes == 16
    with pytest.raises(ValueError, match="damaged"):
        deserialize(header, [frame[:8]])


ERRORS = [
    *(getattr(nd.errors, name)("boom") for name in nd.errors.__all__ if name.endswith("Error")),
    nd.linalg.LinAlgError("boom"),
    nd.errors.AxisError(3, 2, "source"),
    nd.errors.CompileError("boom", "the log"),
    nd.errors.OutOfMemoryError("boom").of("driver", "cuMemAlloc", 2),
]


@pytest.mark.parametrize("error", ERRORS, ids=lambda error: type(error).__name__)
def test_a_workers_error_reaches_the_client_whole(error):
    _, arrived, _ = clean_exception(**loads(dumps(error_message(error))))
    assert (type(arrived), str(arrived), vars(arrived)) == (type(error), str(error), vars(error))
