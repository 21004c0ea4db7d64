"""The array itself: indexing, aliasing, conversion, printing and devices."""

import copy
import operator
import pickle
import threading

import cuda.bindings
import numpy as np
import pytest

import ndarray as nd
from tests.checks import agree, assert_same, counted, pattern, run_python

KEYS = """0; -1; 1, 2; 1, 2, 3; 1, 2, 3, ...; ...; (); None; 1:; ::-1; 5:; 2:0; :, ::-2; ..., 1; None, ..., None, 2
    1:, None, -3:-1; np.int8(1); np.int64(1):; -100:100:100; 3; 0, -5; 0, 0, 0, 0; ..., ...; 1.0; 'a'; ::0; 0.5:"""


@pytest.mark.parametrize("key", [key.strip() for key in KEYS.replace("\n", ";").split(";")])
def test_basic_indexing_and_assignment(device, key):
    def assign(xp, a):
        exec(f"a[{key}] = 9; a[{key}] += a[{key}] * 2", {"a": a, "np": np})
        return a

    agree(f"a[{key}]", pattern((3, 4, 5)), layout=True)
    agree(assign, pattern((3, 4, 5)))


@pytest.mark.parametrize(
    "statement",
    [
        "a[0] = [1, 2, 3, 4]", "a[:] = b[0]", "a[:, 1] = b[None, :, 0]", "a[...] = b.T", "a[0] = [1, 2]",
        "a[0, 0] = b[0]", "a[0, 0] = 300", "a[0] = 2.9", "a[0] = float('nan')", "a[0] = 1j", "a[1] = np.arange(4.0)",
        "a += 0.5", "a //= b > -9", "b[0] += b", "b /= 2", "b.T[1:] -= b.T[:-1]", "b[:] = b[0]", "b -= b[:, :1]",
        "b[:, :3] = b[:, :3].T", "b @= xp.ones((4, 4), 'float32')", "a.fill(3)", "b.real = 2", "b.imag = 2",
        "xp.copyto(b, a, where=a > 0)", "xp.copyto(a, b)", "xp.copyto(a, 5)", "xp.copyto(a, 300)",
        "a.flags.writeable = False; a[0] = 1", "xp.diagonal(a)[0] = 1", "b.view('uint8')[:, 3::4] = 0",
        "a[xp.asarray(1), b.argmax() % 2 :] = 7", "s = b[0, 0]; t = s[None]; t[0] = 5; b[1] = s",
        "s = xp.asarray(b.sum()); t = s; s += 1; b[0] = t",
    ],
)  # fmt: skip
def test_statements(device, statement):
    def program(xp, a, b):
        exec(statement, {"xp": xp, "np": np, "a": a, "b": b})
        return a, b

    agree(program, pattern((3, 4), "int8"), pattern((3, 4), seed=1))


@pytest.mark.parametrize(
    "expression",
    [
        "a.shape, a.ndim, a.size, a.itemsize, a.nbytes, a.strides, len(a), a.T.strides, a.mT.shape",
        "a.base is None, a[1:].T.base is a, a.flags.owndata, a[0].flags['OWNDATA']",
        "[(x.flags.c_contiguous, x.flags['F']) for x in (a, a.T, a[:1], a[:, ::2], a[:0], a[:, :1])]",
        "int(a[0, 0]), float(a[1, 1]), complex(a[2, 2]), bool(a[:1, :1]), round(a[0, 0] / 3), round(a[0, 0] / 3, 2)",
        "a.item(5), a.item(1, 2), a.item((2, 0)), a[:1, :1].item(), a.T.tolist(), a.T.tobytes()",
        "list(a), list(a[0]), 4 in a, 99 in a, list(reversed(a))",
        "f'{a[0, 0]:.2f}', f'{a[0]}', str(a), str(a[0, 0]), {a[0, 0]: 1}[a.item(0)]",
        "bool(a)", "bool(a[:0])", "float(a)", "a.item()", "len(a[0, 0, ...])", "list(a[0, 0, ...])", "hash(a)",
        "range(a[0, 0])", "f'{a:.2f}'", "a[0].mT", "a.T.view('float64')", "a[:, :3].view('float64')",
        "a.view('int32'), a.view('float64').shape, a.view('uint8'), a.view()",
        "a.astype('int8', casting='safe')", "a.astype('float32', copy=False) is a", "a.T.astype('int8'), a.T.astype('int8', 'C')",
        "xp.shares_memory(a[:, ::2], a[:, 1::2]), xp.shares_memory(a[1:], a[:2]), xp.shares_memory(a, a + 1)",
    ],
)  # fmt: skip
def test_attributes_and_conversions(device, expression):
    agree(f"({expression},)", pattern((3, 4)), layout=True)


def test_assigning_to_shape(device):
    x = nd.arange(6)
    x.shape = (2, -1)
    assert x.tolist() == [[0, 1, 2], [3, 4, 5]]
    with pytest.raises(AttributeError):
        x.T.shape = 6


def test_a_scalar_stand_in_accepts_assignment_and_indexes(device):
    total = nd.arange(3).sum()
    total[...] = 1
    assert ["a", "b"][total] == "b" and operator.index(total) == 1 and nd.isscalar(total)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(3, 2), (4, 3), (2,), (), (0, 2), (-1,)])
def test_resizing_in_place(device, shape, order):
    def program(xp, a):
        a = (a + 1).copy(order)
        before = a * 2
        a.resize(shape, refcheck=False)
        a += 1
        return a, before

    agree(program, pattern((2, 3)), layout=True)


def test_only_an_array_that_owns_dense_memory_is_resized(device):
    x = nd.arange(6)
    for view in (x[1:], x[::2]):
        with pytest.raises(ValueError, match="in place"):
            view.resize(9)
    view = x[:4]
    view.resize(2, 2)
    view += 1
    assert x.tolist() == [1, 2, 3, 4, 4, 5]


@pytest.mark.parametrize("field", [("f4",), ("f4", 4), ("i2", 6), ("f8", 4), ("f4", -4)])
def test_fields(device, field):
    def program(xp, a):
        before = a.T.getfield(*field).copy()
        a[1].setfield(3, *field)
        return before, a

    agree(program, pattern((2, 3), "complex64"))


def test_a_view_that_overlaps_itself_stays_read_only(device):
    windows = nd.lib.stride_tricks.sliding_window_view(nd.arange(5), 2)
    with pytest.raises(ValueError, match="repeats elements"):
        windows.flags.writeable = True
    host = np.lib.stride_tricks.sliding_window_view(np.arange(5), 2, writeable=True)
    assert not nd.from_dlpack(host).flags.writeable


def test_the_broadcast_class(device):
    def program(xp, a):
        pairs = xp.broadcast(a, a[:, :1], 2)
        first, index = next(pairs)[:2], pairs.index
        pairs.reset()
        return first, index, pairs.shape, pairs.size, pairs.numiter, [x * y for x, y, _ in pairs]

    agree(program, pattern((2, 3)))
    assert isinstance(nd.add, nd.ufunc) and isinstance(nd.ones(1).flat, nd.flatiter)


def test_copies_and_pickles(device):
    x = nd.asarray(pattern((2, 3))).T
    twins = copy.copy(x), copy.deepcopy(x)
    x += 1
    assert_same(twins, [pattern((2, 3)).T] * 2, layout=True)
    assert pickle.loads(pickle.dumps((nd.add, device))) == (nd.add, device)


@pytest.mark.parametrize(
    "values",
    [
        np.arange(3),
        np.ones((2, 2), "float32"),
        np.zeros((0, 3)),
        np.zeros(0),
        np.array(2.5),
        np.arange(2000, dtype="int16"),
        np.array([1j, 2]),
    ],
    ids=str,
)
def test_repr_is_numpys_with_the_device(device, values):
    if np.lib.NumpyVersion(np.__version__) < "2.2.0" and values.size > 1000:
        values = values[:1000]  # before that, NumPy left out the shape of a summary
    assert repr(nd.asarray(values)).split() == f"{repr(values)[:-1]}, device='{device}')".split()


def test_printing_a_large_array_downloads_only_its_corners(device, monkeypatch):
    monkeypatch.setattr("ndarray._numpy.io.printing.WHOLE_DOWNLOAD_BYTES", 0)
    values = np.arange(40 * 7 * 30).reshape(40, 7, 30)
    assert str(nd.asarray(values)) == str(values)
    assert (
        repr(nd.asarray([1.5], nd.bfloat16)) == f"array([1.5], dtype=bfloat16, device='{device}')"
    )


def test_arrays_on_different_devices_do_not_mix():
    here, there = nd.ones((2, 2)), nd.ones((2, 2), device="cpu")
    here + here  # so that the quick path knows this form
    for mix in (
        operator.add,
        operator.iadd,
        operator.matmul,
        lambda a, b: a.__setitem__(..., b),
        lambda a, b: nd.stack([a, b]),
        lambda a, b: nd.where(a, a, b),
    ):
        with pytest.raises(ValueError, match="cuda:0 and cpu"):
            mix(here, there)
    assert here.tolist() == there.tolist() == [[1, 1], [1, 1]]
    assert (here + there.to_device("cuda")).device == "cuda:0"
    assert here.to_device("cuda:0") is here and nd.zeros_like(there).device == nd.Device("cpu")
    assert (there + np.ones(2)).device == "cpu"


def test_devices():
    assert nd.devices()[0] == nd.Device("cuda") == nd.current_device() and nd.devices()[-1] == "cpu"
    assert nd.cuda_available() and nd.cuda_version() >= (12, 8)
    with nd.Device("cpu"):
        with nd.Device("cuda:0"):
            assert nd.zeros(1).device == "cuda:0"
        assert nd.zeros(1).device == "cpu"
    for name in ("gpu", "cuda:99", "cuda:-1", 0):
        with pytest.raises(nd.errors.DeviceError):
            nd.zeros(1, device=name)


def test_without_a_gpu_the_default_is_cpu_with_one_notice():
    result = run_python(
        "import ndarray as nd; print(nd.ones(2).device, nd.ones(2).sum())",
        simulated=False,
        CUDA_VISIBLE_DEVICES="",
    )
    assert result.stdout == "cpu 2.0\n" and result.stderr.count("no NVIDIA GPU") == 1


def test_a_gpu_without_its_libraries_is_an_error_that_names_the_cure():
    code = """
        import sys, ndarray as nd
        from ndarray.cuda import _bindings
        del _bindings.loaded["nvrtc"]
        sys.modules["cuda.bindings.nvrtc"] = None
        nd.ones(2)
    """
    cure = f'pip install ".[cu{cuda.bindings.__version__[:2]}]"'
    assert cure in run_python(code, simulated=True, check=False).stderr


def test_two_gpus_keep_their_own_contexts():
    code = """
        import ndarray as nd, tests.simulator
        tests.simulator.install(gpus=2)
        a, b = (nd.arange(3, device=f"cuda:{n}") for n in (0, 1))
        for _ in range(2):
            a += 1
            b += 2
            nd.eval()
        print(a, b, a.to_device("cuda:1") + b)
    """
    assert run_python(code, simulated=False).stdout == "[2 3 4] [4 5 6] [ 6  8 10]\n"


def test_a_block_of_settings_is_private_and_a_plain_call_is_not():
    def seen_elsewhere():
        found = []
        thread = threading.Thread(target=lambda: found.append(nd.config.tf32))
        thread.start()
        thread.join()
        return found[0]

    with nd.configure(tf32=True):
        assert nd.config.tf32 and not seen_elsewhere()
    assert not nd.config.tf32
    nd.configure(tf32=True)
    assert nd.config.tf32 and seen_elsewhere()
    nd.config.tf32 = False
    assert not nd.config.tf32 and not seen_elsewhere()


def test_settings_are_checked_and_come_from_the_environment():
    for bad in ({"fusion": "maybe"}, {"fuson": True}, {"transfers": "no"}, {"memory_limit": -1}):
        with pytest.raises(nd.errors.ArgumentError):
            nd.configure(tf32=True, **bad)
    assert not nd.config.tf32
    code = "import ndarray as nd; print(nd.config.fusion, nd.current_device())"
    assert run_python(code, NDARRAY_FUSION="0", NDARRAY_DEVICE="cpu").stdout == "False cpu\n"


def test_transfers_are_counted_and_implicit_ones_can_be_forbidden(device):
    host = np.ones(3)
    with counted(uploads=2, downloads=1):
        x = nd.asarray(host) + host + np.float64(1)
        np.asarray(x)
    with nd.configure(transfers="raise"):
        for implicit in (lambda: x + host, lambda: np.asarray(x), lambda: x.__setitem__(..., host)):
            with pytest.raises(nd.errors.HostError):
                implicit()
        assert nd.asarray(x.to_numpy()).tolist() == [3, 3, 3]
    with nd.configure(transfers="warn"), pytest.warns(nd.errors.HostWarning) as warned:
        x + host
    assert warned[0].filename == __file__


@pytest.mark.parametrize("view", ["a", "a.T", "a[:, ::2]", "a[0]", "xp.broadcast_to(a, (2, 2, 3))"])
def test_flags(device, view):
    keys = "C F W A X B CA FNC FORC FORTRAN CONTIGUOUS OWNDATA".split()
    agree(f"[({view}).flags[key] for key in {keys}]", pattern((2, 3)))


def test_a_flag_is_set_by_key(device):
    x = nd.ones(2)
    x.flags["WRITEABLE"] = False
    assert not x.flags.writeable and x.flags != x.copy().flags == nd.ones(3).flags


def test_a_new_rank_is_laid_out_in_c_order(device):
    agree("xp.zeros_like(a.T, shape=(2, 3, 4))", pattern((2, 3)), layout=True)


def test_a_masked_array_is_refused_as_an_operand(device):
    masked = np.ma.array([1, 2], mask=[True, False])
    for call in (nd.sum, nd.ones(2).__add__):
        with pytest.raises(TypeError, match="lose its mask"):
            call(masked)


def test_an_object_may_give_one_of_our_arrays(device):
    class Holder:
        def __array__(self, dtype=None, copy=None):
            return x

    x = nd.arange(4).reshape(2, 2)
    with counted(downloads=0):
        found = nd.asarray(Holder()), nd.asarray(x.T.flat)
    assert [each.tolist() for each in found] == [[[0, 1], [2, 3]], [0, 2, 1, 3]]
