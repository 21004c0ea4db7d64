"""Safetensors files, beside the package's own reader and writer."""

import os

import numpy as np
import pytest
import safetensors.numpy

import ndarray as nd
from ndarray.errors import ArgumentError, DTypeError
from tests.checks import DTYPES, assert_same, pattern


@pytest.fixture
def path(tmp_path):
    return tmp_path / "größe 1.safetensors"


@pytest.mark.parametrize("extended", [[], ["float8_e4m3fn", "float8_e5m2"]])
def test_every_dtype_and_layout_comes_back(path, extended, device):
    names = [*DTYPES[:-1], "bfloat16", *extended]
    hosts = {name: pattern((3, 4), "uint8").astype(nd.dtype(name)) for name in names}
    hosts |= {"scalar": np.array(2.5), "empty": np.ones((0, 2)), "turned": pattern((3, 4)).T}
    arrays = {name: nd.asarray(x) for name, x in hosts.items()}
    nd.save_safetensors(path, arrays | {"host": hosts["turned"].astype(">f4")}, metadata={"a": "é"})
    found = nd.load_safetensors(str(path), device="cpu")
    assert found.keys() == {*hosts, "host"} and found["bool"].device == "cpu"
    assert_same([found[name] for name in (*hosts, "host")], [*hosts.values(), hosts["turned"]])
    with safetensors.safe_open(path, "numpy") as file:
        assert file.metadata() == {"a": "é"} and file.get_slice("bfloat16").get_dtype() == "BF16"
        np.testing.assert_array_equal(file.get_tensor("turned"), hosts["turned"])


def test_loaded_arrays_do_not_depend_on_the_file(path, device):
    safetensors.numpy.save_file({"x": np.arange(3.0)}, path)
    x = nd.load_safetensors(path)["x"]
    path.write_bytes(b"")
    x += 1
    assert x.device == device and x.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-1],
        lambda data: data[:20],
        lambda data: data + b"\r\n",
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"[3]", b"[4]"),
        lambda data: b"version https://git-lfs.github.com/spec/v1\n",
    ],
)
def test_a_damaged_file_is_named(path, damage):
    path.write_bytes(damage(safetensors.numpy.save({"x": np.ones(3)})))
    with pytest.raises(ArgumentError, match=f"{path.name} is damaged"):
        nd.load_safetensors(path)


def test_a_missing_file_a_folder_and_a_foreign_dtype(path):
    with pytest.raises(FileNotFoundError):
        nd.load_safetensors(path)
    with pytest.raises(IsADirectoryError):
        nd.load_safetensors(path.parent)
    header = b'{"x":{"dtype":"F8_E8M0","shape":[1],"data_offsets":[0,1]}}'
    path.write_bytes(len(header).to_bytes(8, "little") + header + b"\0")
    with pytest.raises(DTypeError, match=r"'x' .* F8_E8M0"):
        nd.load_safetensors(path)


@pytest.mark.parametrize(
    ("arrays", "metadata", "message"),
    [
        ([np.ones(1)], None, "a dict"),
        ({1: np.ones(1)}, None, "name"),
        ({"x": {"y": np.ones(1)}}, None, "'x' must be an array"),
        ({"x": np.ones(1, complex)}, None, "complex128"),
        ({}, {"step": 3}, "strings"),
    ],
)
def test_bad_input_writes_nothing(path, arrays, metadata, message):
    with pytest.raises(nd.errors.Error, match=message):
        nd.save_safetensors(path, arrays, metadata=metadata)
    assert not os.listdir(path.parent)


def test_an_interrupted_save_leaves_the_old_file(path, monkeypatch):
    def interrupted(arrays, partial, metadata):
        partial.write_bytes(b"half")
        raise KeyboardInterrupt

    nd.save_safetensors(path, {"x": np.ones(2)})
    monkeypatch.setattr(safetensors.numpy, "save_file", interrupted)
    with pytest.raises(KeyboardInterrupt):
        nd.save_safetensors(path, {"x": np.zeros(2)})
    assert os.listdir(path.parent) == [path.name]
    assert nd.load_safetensors(path)["x"].tolist() == [1, 1]


def test_saving_again_keeps_a_link_and_the_permissions(path):
    nd.save_safetensors(path, {})
    path.chmod(0o640)
    (link := path.with_name("latest")).symlink_to(path)
    nd.save_safetensors(link, {"x": np.ones(1)})
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o640
    assert list(nd.load_safetensors(path)) == ["x"]
