"""Programs and pickles of the release go on working. record.py made the files beside this one."""

import base64
import io
import json
import pickle
import re
from pathlib import Path

import ndarray as nd
from tests.checks import run_python
from tests.released import record


def without_addresses(text):
    return re.sub(r" at 0x\w+", "", text)


NAMES, PICKLES = (
    json.loads(without_addresses(Path(__file__).with_name(f"{name}.json").read_text()))
    for name in ("names", "pickles")
)
LOADER = """
    import base64, json, pickle
    for name, data in json.load(open("tests/released/pickles.json")).items():
        pickle.loads(base64.b64decode(data))
"""


def value_of(name):
    return eval(name, vars(record) | {"ndarray": nd})


def test_every_name_keeps_its_parameters():
    """New ones may follow, if they are optional."""
    for name, released in NAMES.items():
        now = json.loads(without_addresses(json.dumps(record.parameters(value_of(name)) or [])))
        kinds = [kind for parameter, kind, *_ in released or () if parameter != "self"]
        if released and kinds != ["VAR_POSITIONAL", "VAR_KEYWORD"]:  # which only passed them on
            positional = [each for each in released if "POSITIONAL" in each[1]]
            assert now[: len(positional)] == positional, name
            assert all(each in now for each in released), name
            assert all(len(each) == 3 or "VAR" in each[1] for each in now if each not in released)


def test_every_pickle_gives_what_it_held():
    for name, data in PICKLES.items():
        found, expected = pickle.loads(base64.b64decode(data)), value_of(name)
        assert isinstance(expected, type(found)), name
        if isinstance(expected, type) or name.startswith(("ndarray.fft.", "ndarray.linalg.")):
            assert found is expected, name
        elif name.startswith(("nd.linalg.", "nd.unique_")):
            # The signs of eigenvectors and of other factors differ from one device to another.
            assert all(map(nd.allclose, map(abs, found), map(abs, expected))), name
        elif name.endswith(("_rng(1)", "State(1)")):
            assert found.random() == expected.random(), name


def test_pickles_open_in_a_process_that_has_imported_nothing():
    run_python(LOADER)


def test_new_pickles_name_no_private_module():
    named = set()

    class Reader(pickle.Unpickler):
        def find_class(self, module, name):
            named.add((module, name))
            return super().find_class(module, name)

    for name in PICKLES:
        Reader(io.BytesIO(pickle.dumps(value_of(name)))).load()
    private = {each for each in named if each[0].startswith("ndarray") and "._" in ".".join(each)}
    assert private == {("ndarray._pickled", "restore")}  # the format of arrays, which stays there


def test_everything_public_has_a_public_module():
    modules = {name: getattr(x, "__module__", None) for name, x in record.public_objects()}
    ours = {name: str(x) for name, x in modules.items() if str(x).startswith("ndarray")}
    assert len(ours) > 600 and not {name: x for name, x in ours.items() if "._" in x}
