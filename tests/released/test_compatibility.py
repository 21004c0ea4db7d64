"""Programs and pickles of each release go on working. record.py made the folders beside this file."""

import base64
import io
import json
import pickle

import numpy as np
import pytest

import ndarray as nd
from tests.checks import run_python
from tests.released import record

NAMES, PICKLES = map(record.recorded, ("names", "pickles"))
LOADER = """
    import base64, glob, json, pickle
    for path in glob.glob("tests/released/*/pickles.json"):
        for data in json.load(open(path)).values():
            pickle.loads(base64.b64decode(data))
"""
# By the start of a recorded expression, what shows that its object came back whole.
PROBES = {
    "nd.sparse.": lambda x: [x.toarray(), x.data],
    "nd.scipy.sparse.linalg.": lambda x: [x @ nd.asarray([1.0, 3]), x.H @ nd.asarray([1.0, 3])],
    "nd.scipy.interpolate.": lambda x: [x(nd.asarray([[0.25], [9.5]]))],
    "with_a_rule": lambda f: [f(nd.ones(1), 2), nd.grad(f)(nd.asarray(3.5), nd.asarray(2.0))],
    "nd.optim.SGD(": lambda x: [[x.lr, x.momentum]],
}


def value_of(name):
    return eval(name, vars(record) | {"ndarray": nd})


def test_every_name_keeps_its_parameters():
    """New ones may follow, if they are optional."""
    for name, released in NAMES:
        text = json.dumps(record.parameters(value_of(name)) or [])
        now = json.loads(record.without_addresses(text))
        kinds = [kind for parameter, kind, *_ in released or () if parameter != "self"]
        if released and kinds != ["VAR_POSITIONAL", "VAR_KEYWORD"]:  # which only passed them on
            positional = [each for each in released if "POSITIONAL" in each[1]]
            assert now[: len(positional)] == positional, name
            assert all(each in now for each in released), name
            assert all(len(each) == 3 or "VAR" in each[1] for each in now if each not in released)


def test_every_pickle_gives_what_it_held():
    for name, data in PICKLES:
        expected = value_of(name)  # first, since it chooses the runner's kind of draws
        found = pickle.loads(base64.b64decode(data))
        assert isinstance(expected, type(found)), name
        if isinstance(expected, type) or name.startswith(("ndarray.fft.", "ndarray.linalg.")):
            assert found is expected, name
        elif name.startswith(("nd.linalg.", "nd.unique_")):
            # The signs of eigenvectors and of other factors differ from one device to another.
            assert all(map(nd.allclose, map(abs, found), map(abs, expected))), name
        elif name.endswith(("_rng(1)", "State(1)")):
            assert found.random() == expected.random(), name
        for probe in (each for start, each in PROBES.items() if name.startswith(start)):
            for pair in zip(probe(found), probe(expected), strict=True):
                np.testing.assert_allclose(*map(np.asarray, pair), 1e-12, err_msg=name)


def test_every_instance_has_a_sample():
    assert set(record.INSTANCES) <= {name for name, _ in PICKLES}


@pytest.mark.parametrize("start", ["nd.sparse.coo_array", "nd.scipy.interpolate.PPoly"])
def test_a_later_format_is_refused(start):
    value = value_of(next(each for each in record.INSTANCES if each.startswith(start)))
    with pytest.raises(ValueError, match=r"version 2 .* up to version 1; upgrade"):
        value.__setstate__((2, "other fields"))


def test_pickles_open_in_a_process_that_has_imported_nothing():
    run_python(LOADER)


def test_new_pickles_name_no_private_module():
    named = set()

    class Reader(pickle.Unpickler):
        def find_class(self, module, name):
            named.add((module, name))
            return super().find_class(module, name)

    for name, _ in PICKLES:
        Reader(io.BytesIO(pickle.dumps(value_of(name)))).load()
    private = {each for each in named if each[0].startswith("ndarray") and "._" in ".".join(each)}
    assert private == {("ndarray._pickled", "restore")}  # the format of arrays, which stays there


def test_everything_public_has_a_public_module():
    modules = {name: getattr(x, "__module__", None) for name, x in record.public_objects()}
    ours = {name: str(x) for name, x in modules.items() if str(x).startswith("ndarray")}
    assert len(ours) > 600 and not {name: x for name, x in ours.items() if "._" in x}


@pytest.mark.parametrize("name", [each for each in record.INSTANCES if "sparse.linalg" in each])
def test_an_operator_keeps_the_attributes_that_it_was_given(name):
    (operator := value_of(name)).label = "stiffness"
    assert pickle.loads(pickle.dumps(operator)).label == "stiffness"
