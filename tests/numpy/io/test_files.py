"""Arrays in NumPy's files, in text and in raw bytes."""

import io

import numpy as np
import pytest

import ndarray as nd
from tests.checks import DTYPES, agree, assert_same, counted, pattern

VALUES = pattern((3, 4))


@pytest.fixture(autouse=True)
def _explicit_transfers_only():
    with nd.configure(transfers="raise"):
        yield


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("save", [nd.save, np.save])
def test_files_are_those_of_numpy(device, save, dtype):
    for values in (pattern((3, 4), dtype).T, pattern((0, 2), dtype)):
        ours, theirs = io.BytesIO(), io.BytesIO()
        save(ours, nd.asarray(values))
        np.save(theirs, values)
        assert ours.getvalue() == theirs.getvalue()
        ours.seek(0)
        assert_same(nd.load(ours), values, layout=True)


def test_paths_views_lists_and_other_byte_orders(device, tmp_path):
    x = nd.asarray(VALUES)
    nd.save(tmp_path / "x", [x[0, ::-1], x[1]])
    assert_same(nd.load(str(tmp_path / "x.npy")), np.array([VALUES[0, ::-1], VALUES[1]]))
    nd.save(tmp_path / "x", np.array(7, ">i4"))
    loaded = nd.load(tmp_path / "x.npy", device="cpu")
    assert loaded.device == "cpu"
    assert_same(loaded, np.array(7, "i4"))


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_types_that_npy_would_lose_leave_the_file_alone(tmp_path, dtype):
    x, path = nd.asarray(VALUES, dtype), tmp_path / "kept.npy"
    path.write_bytes(b"precious")
    for save in (nd.save, nd.savez, lambda path, x: np.savez_compressed(path, a=VALUES, b=x)):
        with pytest.raises(TypeError, match=f"lose the dtype {dtype}"):
            save(path, x)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"precious"]


@pytest.mark.parametrize("save", [nd.savez, np.savez, nd.savez_compressed, np.savez_compressed])
def test_archives(device, tmp_path, save):
    save(tmp_path / "all", nd.asarray(VALUES), step=3, names=np.array(["a", "b"]))
    with np.load(tmp_path / "all.npz") as theirs:
        np.testing.assert_array_equal(theirs["arr_0"], VALUES, strict=True)
    with counted(uploads=0):
        archive = nd.load(tmp_path / "all.npz")
        assert sorted(archive) == sorted(archive.files) == ["arr_0", "names", "step"]
        assert len(archive) == 3 and "step" in archive and archive.get("other") is None
    with archive, nd.Device("cpu"):
        assert_same([archive["arr_0"], archive.f.step], [VALUES, np.array(3)])
        assert archive["step"].device == device and type(archive["names"]) is np.ndarray
    with pytest.raises(ValueError, match="closed"):
        archive["step"]


def test_mapped_files_are_copied_and_never_written(tmp_path):
    np.save(path := tmp_path / "x.npy", VALUES)
    assert not nd.load(path, "r").flags.writeable and nd.load(path, "c").flags.writeable
    for mode in ("r+", "w+"):
        with pytest.raises(ValueError, match="would not reach the file"):
            nd.load(path, mode)
    assert_same(nd.load(path, mmap_mode="r"), VALUES)


def test_bad_files_and_objects(tmp_path):
    nd.save(path := tmp_path / "x.npy", {"rate": 1})
    with pytest.raises(ValueError, match="allow_pickle"):
        nd.load(path)
    assert nd.load(path, allow_pickle=True).item() == {"rate": 1}
    np.save(path, VALUES)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(ValueError, match=r"read all data|reshape"):
        nd.load(path)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_text_and_raw_files(device, tmp_path, dtype):
    x, path = nd.asarray(VALUES, dtype), tmp_path / "x"
    np.savetxt(path, x, "%g", ",", header="a,b,c,d")
    assert path.read_text().startswith("# a,b,c,d\n3,1,0,-2\n")
    assert_same(nd.loadtxt(path, dtype, delimiter=","), x.to_numpy())
    assert_same(np.genfromtxt(path, x.dtype, delimiter=",", like=x), x.to_numpy())
    for sep in ("", ";"):
        x.T.tofile(path, sep)
        assert_same(nd.fromfile(path, dtype, sep=sep), x.to_numpy().T.ravel())


@pytest.mark.parametrize(
    "program",
    [
        "xp.loadtxt(['1 2 3', '4 5 6'], int, usecols=(0, 2), unpack=True)",
        "xp.loadtxt(['1 2', '4 5'], 'i4,f8', unpack=True)",
        "xp.loadtxt(['1 x'])",
        "xp.genfromtxt(['1,,3'], delimiter=',', filling_values=-1)",
        "xp.frombuffer(bytes(range(9)), '<u2', 3, 1)",
        "xp.frombuffer(b'abc', 'u2')",
        "xp.fromstring('1, 2', int, sep=',')",
        "(xp.fromiter(range(9), 'f4', 3), xp.fromiter([], int), xp.fromiter([(1, 2)], (int, 2)))",
        "xp.fromiter(range(2), int, 3)",
    ],
)
def test_host_data(device, program):
    agree(program)


def test_what_has_no_device_dtype_stays_on_the_host():
    assert nd.loadtxt(["a b"], str).tolist() == ["a", "b"]
    assert nd.genfromtxt(["x y", "1 2"], names=True)["y"] == 2
    assert nd.genfromtxt(["1,"], delimiter=",", usemask=True).mask.tolist() == [False, True]


def test_fromiter_keeps_device_scalars_on_their_device():
    x = nd.asarray(VALUES, device="cpu")
    with counted(downloads=0):
        sums = nd.fromiter((row.sum() for row in x), float)
    assert sums.device == "cpu"
    assert_same(sums, VALUES.sum(1, float))
