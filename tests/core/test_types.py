"""What a type checker and `help` say of the public names."""

import functools
import inspect
import os
import pickle
import re
import subprocess
import sys

import pytest

import ndarray as nd
from ndarray._base.settings import Values
from ndarray._core import signatures
from ndarray._core.dispatch import functions, methods
from ndarray._numpy.ufuncs import Keywords
from tests.checks import ROOT
from tests.core import typed_program

DECLARED = [
    (name, table)
    for owner, table in ((signatures.Routines, functions), (signatures.Hooks, methods))
    for name, value in vars(owner).items()
    if inspect.isfunction(value) and (name[0] != "_" or name.startswith("__array"))
]


@pytest.fixture(scope="module")
def mypy(tmp_path_factory):
    """Strict, with none of the project's settings, and as silent on it as on any installed one."""
    cache = tmp_path_factory.mktemp("mypy")
    options = "--strict", "--config-file=", "--follow-imports=silent", f"--cache-dir={cache}"

    def check(*arguments):
        command = sys.executable, "-m", "mypy", *options, *arguments
        environment = os.environ | {"MYPYPATH": str(ROOT)}
        result = subprocess.run(command, cwd=cache, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return check


def test_mypy_accepts_a_program_and_finds_its_mistakes(mypy):
    assert "Success" in mypy(typed_program.__file__)


def test_that_program_runs(capsys):
    with nd.Device("cpu"):
        typed_program.arrays()
        typed_program.functions()
        typed_program.draws()
        typed_program.training()
    assert capsys.readouterr().out.startswith("12.00 ")


def test_no_decorator_hides_a_signature_from_mypy(mypy):
    names = [f"nd.{name}" for name, value in vars(nd).items() if inspect.isfunction(value)]
    for module in "fft linalg nn optim random scipy.linalg scipy.ndimage scipy.signal".split():
        names += [f"nd.{module}.{name}" for name in eval(f"nd.{module}").__all__]
    names = [name for name in names if "._" not in name]
    printed = mypy("-c", "\n".join(["import ndarray as nd", *map("reveal_type({})".format, names)]))
    found = dict(zip(names, re.findall(r'Revealed type is "(.*)"', printed), strict=True))
    assert len(found) > 400
    assert [name for name, text in found.items() if re.match(r"Any|def \(\*Any", text)] == []


def after_self(function):
    _, *parameters = inspect.signature(function).parameters.values()
    return [(each.name, each.kind, each.default) for each in parameters]


@pytest.mark.parametrize(("name", "table"), DECLARED, ids=[name for name, _ in DECLARED])
def test_a_method_shows_the_parameters_of_what_it_calls(name, table):
    method = getattr(nd.NDArray, name)
    assert after_self(method) == after_self(table[name])
    assert pickle.loads(pickle.dumps(method)) is method


def test_the_declared_flags_and_flat_exist():
    x = nd.ones(2, device="cpu")
    for declared, real in ((signatures.Flags, x.flags), (signatures.Flat, x.flat)):
        names = {name for name, value in vars(declared).items() if inspect.isfunction(value)}
        names |= set(inspect.get_annotations(declared))
        assert names - {"__getattr__"} <= set(dir(real))


def test_a_ufunc_shows_its_operands_and_keywords():
    assert str(inspect.signature(nd.exp)).startswith("(x, /, out")
    assert str(inspect.signature(nd.special.betainc)).startswith("(x1, x2, x3, /, out")
    assert list(inspect.signature(nd.add).parameters) == [
        "x1",
        "x2",
        "out",
        *Keywords.__annotations__,
    ]


def test_configure_declares_every_setting():
    assert set(Values.__annotations__) == set(dir(nd.config))


@pytest.mark.parametrize("function", [nd.rint, functools.partial(nd.add, 0.25)])
def test_the_rule_of_a_ufunc_gets_only_its_operands(function):
    passing = nd.custom_vjp(function)
    passing.defvjp(lambda x: (passing(x), None), lambda _, g: (3 * g,))
    with nd.Device("cpu"):
        assert float(nd.grad(passing)(1.75)) == 3
