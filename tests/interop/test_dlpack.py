"""DLPack in both directions, and the rule that shared memory is never stale."""

import gc
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import ndarray as nd
from ndarray._interop.dlpack import _open
from tests.checks import DTYPES, assert_same, counted, pattern, run_python


def foreign(array, **fixed):
    """Another library's array, as far as we can tell."""
    return SimpleNamespace(
        __dlpack__=lambda **options: array.__dlpack__(**options | fixed),
        __dlpack_device__=array.__dlpack_device__,
    )


@pytest.mark.parametrize("dtype", [*DTYPES, "bfloat16", "float8_e4m3fn", "float8_e5m2"])
@pytest.mark.parametrize("version", [None, (1, 0)])
def test_round_trips_alias(device, dtype, version):
    x = nd.asarray(pattern((4, 6), "uint8"), dtype)
    for view in (x, x.T, x[1:, 1::2], x[2, 3, ...], x[:0]):
        twin = nd.from_dlpack(foreign(view, max_version=version))
        assert (twin.shape, twin.dtype, twin.device) == (view.shape, view.dtype, device)
        assert twin.tobytes() == view.tobytes() and nd.shares_memory(twin, x) == bool(view.size)


def test_the_capsule_describes_the_array(device):
    x = nd.zeros((2, 3), "bfloat16")
    capsule = nd.broadcast_to(x, (4, 2, 3)).__dlpack__(max_version=(1, 0))
    tensor, versioned = _open(capsule)
    assert (
        (tensor.device_type, tensor.device_id)
        == x.__dlpack_device__()
        == ((1, 0) if device == "cpu" else (2, 0))
    )
    assert (tensor.ndim, tensor.code, tensor.bits, versioned.flags) == (3, 4, 16, 1)
    copied = x.__dlpack__(max_version=(1, 0), copy=True)
    assert _open(copied)[1].flags == 2 and _open(copied)[0].data != tensor.data
    producer = SimpleNamespace(
        __dlpack__=lambda **_: capsule, __dlpack_device__=x.__dlpack_device__
    )
    assert not nd.from_dlpack(producer).flags.writeable
    with pytest.raises(BufferError, match="consumed"):
        nd.from_dlpack(producer)


def test_numpy_on_the_other_side():
    host = pattern((3, 4))
    alias = nd.from_dlpack(host[::-1])
    alias += 1
    assert alias.device == "cpu" and (host == pattern((3, 4)) + 1).all()
    moved = nd.from_dlpack(host, device="cuda")
    np.testing.assert_array_equal(np.from_dlpack(moved * 2, device="cpu"), host * 2)
    assert_same(nd.from_dlpack(np.frombuffer(bytearray(9), "int32", 2, 1)), np.zeros(2, "int32"))


def test_impossible_requests():
    x = nd.arange(4)
    for request in (
        lambda: x.__dlpack__(dl_device=(1, 0), copy=False),
        lambda: x.__dlpack__(dl_device=(4, 0)),
        lambda: x[::-1].__dlpack__(copy=False),
        lambda: nd.from_dlpack(np.ones(2), device="cuda", copy=False),
        lambda: nd.from_dlpack(SimpleNamespace(__dlpack__=None, __dlpack_device__=lambda: (10, 0))),
    ):
        with pytest.raises(BufferError):
            request()
    with pytest.raises(ValueError, match="stream"):
        x.__dlpack__(stream=0)
    assert nd.from_dlpack(foreign(x[::-1])).tolist() == [3, 2, 1, 0]


def test_work_on_shared_memory_is_launched_at_the_call():
    x = nd.arange(8.0)
    before_export = x + 1
    twin = nd.from_dlpack(foreign(x))
    start = nd.stats()
    after_export = x * 2 + 1
    assert (nd.stats() - start).launches == 1
    twin[...] = -1
    assert before_export.tolist() == list(range(1, 9)) and after_export.tolist() == list(
        range(1, 17, 2)
    )
    assert x.tolist() == [-1] * 8
    del twin
    nd.synchronize()
    with counted(launches=1):  # no longer shared
        x += 1
        x *= 2


def test_two_imports_of_one_buffer_overlap_safely(device):
    x = nd.arange(100_000)
    low, high = (nd.from_dlpack(foreign(view)) for view in (x[:-1], x[1:]))
    high += low
    assert_same(x[1:], np.arange(1, 199_999, 2))


def test_each_side_keeps_the_other_alive_only_as_long_as_needed(backend):
    x = nd.arange(4) + 1
    nd.synchronize()
    level, alive = backend.pool.in_use, weakref.ref(x)
    twin, unused = nd.from_dlpack(foreign(x)), x.__dlpack__()
    del x, unused
    assert alive() is not None and twin.tolist() == [1, 2, 3, 4]
    for _ in range(1000):
        nd.from_dlpack(foreign(nd.empty(4)))
    del twin
    gc.collect()
    nd.synchronize()
    assert alive() is None and backend.pool.in_use < level


def test_exit_is_clean_with_capsules_alive():
    code = """
        import ndarray as nd, types
        x = nd.ones((3, 3)) @ nd.ones((3, 3))
        capsule = x.__dlpack__(stream=2)
        twin = nd.from_dlpack(types.SimpleNamespace(__dlpack__=x.__dlpack__, __dlpack_device__=x.__dlpack_device__))
    """
    assert run_python(code).stderr == ""


@pytest.mark.gpu
def test_with_pytorch_cupy_and_jax():
    torch, cupy, jax = map(pytest.importorskip, ("torch", "cupy", "jax"))
    for dtype in ("bool", "int8", "bfloat16", "float32", "complex64", "float8_e4m3fn"):
        x = nd.asarray(pattern((4, 6), "uint8"), dtype)
        tensor = torch.from_dlpack(x.T)
        assert (
            str(tensor.dtype) == f"torch.{dtype}" and tensor.data_ptr() == x._storage.buffer.pointer
        )
        assert nd.asarray(tensor).tobytes() == x.T.tobytes()
    x = nd.arange(6, dtype="float32") * 2
    assert cupy.from_dlpack(x).tolist() == jax.numpy.from_dlpack(x).tolist() == x.tolist()
    assert (
        nd.from_dlpack(cupy.arange(6)[::2]).tolist()
        == nd.asarray(jax.numpy.arange(0, 6, 2)).tolist()
        == [0, 2, 4]
    )


@pytest.mark.gpu
def test_streams_are_ordered_in_both_directions():
    torch = pytest.importorskip("torch")
    side, delay = torch.cuda.Stream(), 200_000_000
    x, tensor = nd.asarray(np.zeros(4)), torch.zeros(4, device="cuda")
    for step in (1, 2):  # the first round compiles, which would hide a race
        torch.cuda._sleep(delay)
        x += 1
        with torch.cuda.stream(side):
            assert torch.from_dlpack(x).tolist() == [step] * 4
            torch.cuda._sleep(delay)
            tensor += 1
            assert nd.from_dlpack(tensor).tolist() == [step] * 4


def test_the_cpu_device_exports_no_negative_strides_but_shares_them_with_numpy():
    x = nd.arange(4.0, device="cpu")
    taken = np.from_dlpack(x[::-1])
    assert (taken.tolist(), taken.strides) == ([3, 2, 1, 0], (8,))
    np.asarray(x[::-1], copy=False)[0] = 9
    assert x.tolist() == [0, 1, 2, 9]


def test_an_export_waits_only_for_the_work_that_uses_its_array():
    gc.collect()
    with nd.configure(memory_limit=nd.cuda.memory.stats().in_use + (16 << 20)):
        small, read = nd.arange(4.0), nd.asarray([1.0])
        big = nd.ones(4 << 20) + read
        with pytest.raises(MemoryError):
            nd.eval(big)
        assert type(small.__dlpack__()).__name__ == "PyCapsule"
        with pytest.raises(MemoryError):  # the consumer could write what `big` has yet to read
            read.__dlpack__()
        del big


@pytest.mark.parametrize("place", [(10, 0), (2, 77)], ids=["another maker's", "a hidden GPU"])
def test_memory_out_of_reach_is_copied_by_its_owner(device, place):
    values, requests = pattern((3, 4)), []

    def export(**options):
        requests.append(options)
        return values.copy().__dlpack__(max_version=options["max_version"])

    producer = SimpleNamespace(__dlpack__=export, __dlpack_device__=lambda: place)
    found = nd.from_dlpack(producer, device=device)
    assert found.device == device and requests == [{"max_version": (1, 0), "dl_device": (1, 0)}]
    assert_same(found, values)


def test_an_owner_that_ignores_the_request_for_the_host_is_refused():
    x = nd.arange(4)
    old = SimpleNamespace(__dlpack__=lambda: x.__dlpack__(), __dlpack_device__=lambda: (10, 0))
    with pytest.raises(BufferError, match="did not copy its memory to the host"):
        nd.from_dlpack(old, device="cpu")


def test_the_owner_is_told_not_to_copy(device):
    with pytest.raises(BufferError, match="copy is False"):
        nd.from_dlpack(foreign(nd.arange(4)[::-1]), copy=False)
