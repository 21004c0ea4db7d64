"""Structured dtypes of numbers."""

import base64
import pickle

import numpy as np
import pytest

import ndarray as nd
from tests.checks import agree, counted, pattern

FIELDS = [("id", "u1"), ("place", "f8", 2), ("mass", "f4")]
RECORDS = {
    "packed": np.dtype(FIELDS),
    "aligned": np.dtype(FIELDS, align=True),
    "nested": np.dtype([("id", "i2"), ("place", [("x", "c16"), ("y", "?")]), ("mass", "f2")]),
}
EXPRESSIONS = [
    "a, a['mass'], a['place'], a[['mass', 'id']], a[['mass']][::-1]['mass'], a.T[1:]['id'] * 2",
    "a[1, 2], a[1, 2]['mass'], a[1][2].item()[0], a[::-2, None], a[:0]['place'], a.reshape(-1)[5:]",
    "a[a['id'] > 1], a[[2, 0]], a[..., [1, 1]], a[:, 0][a['mass'][:, 0].argsort(stable=True)], a[[1], 2]",
    "a.copy(), a.T.ravel(), xp.concatenate([a, a[:1]]), xp.stack([a, a]), a.take([3, 0], 1), xp.flip(a)",
    "xp.zeros(3, a.dtype), xp.ones_like(a), xp.full(2, a[0, 0]), xp.array([(1, 2, 3)], 'i1,f8,c8')",
    "a[['id', 'mass']].astype('f8,i4'), a['mass'].astype(a.dtype), xp.asarray(a, a.dtype) is a",
    "a['nothing']", "a + 1", "a.sum()", "a.astype('f8')", "a[9]", "a.astype('f4,f4')", "a.cumsum()", "a @ a.T",
]  # fmt: skip
WRITES = [
    "a['mass'] += a['id']", "a[1] = a[0]", "a[1:] = a[:-1]", "a[0, 0]['id'] = 9", "a[...] = 2", "a[a['id'] > 1] = 0",
    "a[[0, 2]] = a[1]", "a[..., [1]] = a[..., :1]", "a[['id', 'mass']] = (7, 0.5)", "a[['id', 'mass']] = a[['mass', 'id']]",
    "a[0] = a['mass'][1]", "a[1, :2] = np.ones(2, a.dtype)", "a[['id', 'mass']][2] = [(1, 2)] * 4",
    "a[0] = (1, 2)", "a['id'] = a[0, 0]", "a[0] = a[:2]",
]  # fmt: skip
on_both = pytest.mark.parametrize(
    ("kind", "device"),
    [
        pytest.param(kind, device, marks=[pytest.mark.exhaustive] * (device != "cpu" and n > 0))
        for device in ("cpu", "cuda:0")
        for n, kind in enumerate(RECORDS)
    ],
    indirect=["device"],
)


def records(kind):
    values = np.zeros((3, 4), RECORDS[kind])
    for seed, name in enumerate(values.dtype.names):
        values[name] = abs(pattern(values[name].shape, seed=seed))
    return values


@on_both
def test_reading(kind, device):
    for expression in EXPRESSIONS:
        agree(expression, records(kind))


@on_both
def test_writing(kind, device):
    for statement in WRITES:

        def program(xp, a, statement=statement):
            exec(statement, {"a": a, "np": np})
            return a

        program.__name__ = statement
        agree(program, records(kind))


def test_fields_fuse_and_stay_on_the_device():
    bodies = nd.asarray(records("packed"))
    with counted(launches=1, uploads=0, downloads=0):
        bodies["mass"] += 2 * bodies["id"] * bodies["place"][..., 1]
    assert (bodies.nbytes, bodies.strides) == (12 * 21, (84, 21))


def test_views_as_numbers_need_numpy_s_layout(device):
    agree("a.view('f4,f4')['f1'], a.view('f4,f4').view('f4')", pattern((3, 4)), layout=True)
    for view in (lambda: nd.zeros(2, FIELDS).view("u1"), lambda: nd.zeros(21, "u1").view(FIELDS)):
        with pytest.raises(ValueError, match="align=True"):
            view()


def test_only_numbers_can_be_fields():
    with pytest.raises(TypeError, match="must be numbers"):
        nd.zeros(2, [("name", "U3"), ("mass", "f4")])
    swapped = np.array([(1, 2.5)], ">i4,>f8").view(np.recarray)
    assert nd.asarray(swapped).tolist() == [(1, 2.5)]


SAMPLE = "gASV3wAAAAAAAACMEG5kYXJyYXkuX3BpY2tsZWSUjAdyZXN0b3JllJOUKEsCjAVudW1weZSMBWR0eXBllJOUjAJWOZSJiIeUUpQoSwOMAXyUTowCZjCUjAJmMZSGlH2UKGgKaAWMAnUxlImIh5RSlChLA2gJTk5OSv////9K/////0sAdJRiSwCGlGgLaAWMAmY4lImIh5RSlChLA4wBPJROTk5K/////0r/////SwB0lGJLAYaUdUsJSwFLEHSUYksChZRLAIWUiYwDY3B1lEMSAQAAAAAAAARAAwAAAAAAABJAlHSUUpQu"  # version 2


def test_pickles_text_and_files(device, tmp_path):
    values = records("nested").T
    nd.save(tmp_path / "a.npy", pickle.loads(pickle.dumps(nd.asarray(values))))
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), values, strict=True)
    assert str(nd.asarray(values)) == str(values)
    assert pickle.loads(base64.b64decode(SAMPLE)).tolist() == [(1, 2.5), (3, 4.5)]
