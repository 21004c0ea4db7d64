"""Every public name has a docstring, whose examples run."""

import doctest
import importlib
import inspect
import re

import pytest

import ndarray as nd
from tests.released import record


def public_objects():
    """By dotted name: what is ours in each module, and the methods and properties of classes."""
    for module in map(importlib.import_module, record.MODULES):
        yield module.__name__, module
        for name in dir(module) if module is nd else module.__all__:
            value = getattr(module, name)
            if name[0] != "_" and record.is_ours(value) and not inspect.ismodule(value):
                yield f"{module.__name__}.{name}", value
                if isinstance(value, type):
                    yield from members(f"{module.__name__}.{name}", value)


def members(name, owner):
    for base in filter(record.is_ours, owner.__mro__):
        for member in vars(base):
            value = getattr(owner, member, None)
            if member[0] != "_" and (inspect.isroutine(value) or isinstance(value, property)):
                yield f"{name}.{member}", value


OBJECTS = dict(public_objects())
# One name for each docstring that has examples.
EXAMPLES = {x.__doc__: name for name, x in OBJECTS.items() if ">>>" in (x.__doc__ or "")}.values()


def test_every_public_name_has_a_docstring():
    assert len(OBJECTS) > 1000
    assert [name for name, value in OBJECTS.items() if not value.__doc__] == []
    ufuncs = {value for value in OBJECTS.values() if isinstance(value, nd.ufunc)}
    assert len(ufuncs) > 100 and all("__doc__" in vars(each) for each in ufuncs)


@pytest.mark.parametrize("name", EXAMPLES)
def test_examples(name, tmp_path, monkeypatch):
    """They may use `nd`. The current device is `cpu`, except for the names that need a GPU."""
    monkeypatch.chdir(tmp_path)
    text = inspect.getdoc(OBJECTS[name])
    test = doctest.DocTestParser().get_doctest(text, {"nd": nd}, name, name, 0)
    needs_gpu = name.startswith(("ndarray.cuda", "ndarray.distributed", "ndarray.compile_kernel"))
    with nd.Device("cuda:0" if needs_gpu else "cpu"):
        failed, tried = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test)
    assert tried and not failed


def test_documented_parameters_are_the_real_ones():
    checked = 0
    for name, value in OBJECTS.items():
        text = inspect.getdoc(value) or ""
        if found := re.search(r"^Parameters\n-+\n(.*?)(\n\n\w+\n---|\Z)", text, re.M | re.S):
            heads = re.findall(r"^([\w*][\w*, ]*?)(?: : .*)?$", found[1], re.M)
            listed = {each.strip(" *") for head in heads for each in head.split(",")}
            real = set(inspect.signature(value).parameters) - {"self"}
            assert listed == (set(dir(nd.config)) if value is nd.configure else real), name
            checked += 1
    assert checked > 40


def test_our_own_functions_have_examples():
    names = [name for name in OBJECTS if name.rpartition(".")[0] in ("ndarray.nn", "ndarray.optim")]
    names += [f"ndarray.{name}" for name in ("eval", "explain", "gemm", "grad", "profile")]
    assert len(names) > 40 and [name for name in names if ">>>" not in OBJECTS[name].__doc__] == []


def test_the_names_of_numpy_and_scipy_link_to_their_pages():
    linked = 0
    for name, value in OBJECTS.items():
        module, _, last = name.rpartition(".")
        is_numpys = module == "ndarray" and last in nd.__all__
        is_mirror = re.match(r"ndarray\.(fft|lib|linalg|random|scipy|special)", module)
        if (is_numpys or (is_mirror and module in record.MODULES)) and not inspect.ismodule(value):
            assert value.__doc__.count("\n\nSee https://") == 1, name
            linked += 1
    assert linked > 600


@pytest.mark.parametrize(
    ("name", "page"),
    [
        ("acos", "numpy.org/doc/stable/reference/generated/numpy.arccos.html"),
        ("mgrid", "/generated/numpy.mgrid.html"),
        ("NDArray.sum", "/generated/numpy.ndarray.sum.html"),
        ("NDArray.T", "/generated/numpy.ndarray.T.html"),
        ("linalg.svd", "/generated/numpy.linalg.svd.html"),
        ("random.normal", "/random/generated/numpy.random.Generator.normal.html"),
        ("random.randn", "/random/generated/numpy.random.RandomState.randn.html"),
        ("scipy.fft.fft", "docs.scipy.org/doc/scipy/reference/generated/scipy.fft.fft.html"),
        ("scipy.sparse.linalg.cg", "/generated/scipy.sparse.linalg.cg.html"),
        ("special.erf", "/generated/scipy.special.erf.html"),
    ],
)
def test_a_link_names_the_original(name, page):
    assert OBJECTS[f"ndarray.{name}"].__doc__.endswith(page)


@pytest.mark.parametrize("name", ["NDArray.to_numpy", "gemm", "nn.softmax", "sparse.spmv"])
def test_what_is_ours_alone_has_no_link(name):
    assert "https://" not in OBJECTS[f"ndarray.{name}"].__doc__
