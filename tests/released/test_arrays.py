"""Pickles, which must open in later releases and on other machines."""

import io
import pickle
import pickletools

import numpy as np
import pytest

import ndarray as nd
from tests.checks import DTYPES, assert_same, pattern, run_python

# Version 1, in protocol 2: a bfloat16 matrix in Fortran order from cuda:0. Never write it anew.
STORED = b"\x80\x02cndarray._pickled\nrestore\nq\x00(K\x01X\x08\x00\x00\x00bfloat16q\x01K\x03K\x02\x86q\x02K\x01K\x00\x86q\x03\x89X\x06\x00\x00\x00cuda:0q\x04c_codecs\nencode\nq\x05X\x11\x00\x00\x00\xc2\x80?\x00@@@\xc2\x80@\xc2\xa0@\xc3\x90\xc3\x80q\x06X\x06\x00\x00\x00latin1q\x07\x86q\x08Rq\ttq\nRq\x0b."
STORED_VALUES = [[1, 4], [2, 5], [3, -6.5]]


@pytest.mark.parametrize("protocol", range(2, 6))
@pytest.mark.parametrize("dtype", [*DTYPES, "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_round_trip(device, dtype, protocol):
    for values in (pattern((2, 3, 4), "u1").transpose(1, 2, 0), np.zeros((2, 0))):
        x = nd.asarray(values, dtype)
        with nd.configure(transfers="raise", device="cpu"):
            twin = pickle.loads(pickle.dumps(x, protocol))
        assert twin.device == device and twin.flags.writeable
        assert_same(twin, x.to_numpy(), layout=True)


def test_views_scalars_and_pending_work(device):
    x = nd.arange(6)
    view, scalar, plain = pickle.loads(pickle.dumps([x[::-2], x[4], x[4, ...]]))
    assert_same([view, scalar, plain], [np.array([5, 3, 1]), np.array(4), np.array(4)])
    assert nd.isscalar(scalar) and not nd.isscalar(plain)


def test_the_stored_sample_opens():
    x = pickle.loads(STORED)
    assert (x.tolist(), x.dtype, x.strides, x.device) == (
        STORED_VALUES,
        nd.bfloat16,
        (2, 6),
        "cuda:0",
    )


def test_only_the_constructor_is_named():
    found = pickletools.genops(pickle.dumps(nd.asarray([1.5], "bfloat16"), 3))
    assert [name for code, name, _ in found if code.name == "GLOBAL"] == [
        "ndarray._pickled restore"
    ]


def test_a_missing_device_gives_way_to_the_current_one(device):
    restore, (*fields, _, data) = nd.asarray([1, 2]).__reduce__()
    assert restore(*fields, "cuda:99", data).device == device


def test_it_opens_with_no_gpu():
    code = f"import pickle; x = pickle.loads({STORED!r}); print(x.device, x.tolist())"
    printed = run_python(code, simulated=False, CUDA_VISIBLE_DEVICES="").stdout
    assert printed == "cpu [[1.0, 4.0], [2.0, 5.0], [3.0, -6.5]]\n"


def test_newer_and_damaged_pickles_are_refused():
    restore, fields = nd.asarray([1, 2]).__reduce__()
    with pytest.raises(ValueError, match=r"version 3 .* upgrade"):
        restore(3, "other fields")
    with pytest.raises(ValueError, match="damaged"):
        restore(*fields[:-1], b"short")


def test_dump_and_dumps(device, tmp_path):
    x, file = nd.asarray(pattern(3)), io.BytesIO()
    x.dump(file)
    x.dump(tmp_path / "x")
    assert file.getvalue() == (tmp_path / "x").read_bytes() == x.dumps()
    assert_same(nd.load(tmp_path / "x", allow_pickle=True), pattern(3))
