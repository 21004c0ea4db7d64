"""Records what a release must keep: its public names and signatures, and a pickle of each object.

Run it at a release, as `python -m tests.simulator tests/released/record.py`. It writes a folder named
for the version, with what the earlier folders lack. Those are never written anew.
"""

import base64
import importlib
import inspect
import json
import pickle
import pkgutil
import re
from pathlib import Path

import numpy as np

import ndarray as nd

HERE = Path(__file__).parent
MODULES = ["ndarray"] + [
    each.name for each in pkgutil.walk_packages(nd.__path__, "ndarray.") if "._" not in each.name
]
SOURCE = 'extern "C" __global__ void fill(float* x) { x[0] = 1; }'
MATRIX = "nd.asarray([[2.0, 1], [1, 3]])"
SAMPLES = "nd.arange(4.0), nd.asarray([1.0, 0, 2, 5])"
INSTANCES = [
    *(f"nd.linalg.{name}({MATRIX})" for name in ("eig", "eigh", "qr", "slogdet", "svd")),
    *(f"nd.unique_{name}({MATRIX})" for name in ("all", "counts", "inverse")),
    *(f"nd.errors.{name}('why')" for name in nd.errors.__all__),
    f"caught(nd.linalg.inv, {MATRIX} * 0)",
    f"nd.sparse.csr_array({MATRIX})",
    *(
        f"nd.sparse.{layout}_{kind}(nd.asarray([[0, 1.0, 2], [3, 0, 0]]))"
        for layout in ("coo", "csc", "csr")
        for kind in ("array", "matrix")
    ),
    f"nd.scipy.sparse.linalg.aslinearoperator({MATRIX})",
    "nd.scipy.sparse.linalg.LinearOperator((2, 2), nd.cumsum, nd.flip, dtype=float)",
    f"nd.scipy.interpolate.CubicSpline({SAMPLES}, bc_type='natural')",
    f"nd.scipy.interpolate.interp1d({SAMPLES}, 'cubic', bounds_error=False, fill_value=7)",
    f"nd.scipy.interpolate.PPoly({MATRIX}, nd.arange(3.0), 'periodic')",
    f"nd.scipy.interpolate.RegularGridInterpolator([nd.arange(2.0)], {MATRIX}, 'linear', False)",
    "with_a_rule()",
    f"nd.optim.SGD({{'layer': [{MATRIX}]}}, 0.5, momentum=0.25)",
    f"nd.optim.Adam([{MATRIX}]).state_dict()",
    f"{MATRIX}.flags",
    f"{MATRIX}.flat",
    f"{MATRIX}.sum",
    f"nd.broadcast({MATRIX}, 1)",
    f"nd.explain({MATRIX} + 1)",
    "nd.Device('cpu')",
    "nd.stats()",
    "nd.jit_cache_stats()",
    "nd.vectorize(abs)",
    "nd.add.reduce",
    "nd.NDArray.tolist",
    "nd.random.Generator.normal",
    "nd.optim.SGD.step",
    "nd.cuda.Stream.copy",
    "nd.__array_namespace_info__()",
    "nd.events.history('transfer')[0]",
    "nd.cuda.properties()",
    "nd.cuda.health()",
    "nd.cuda.memory.stats()",
    "nd.cuda.memory.Direct()",
    "nd.cuda.memory.Pool()",
    "nd.random.default_rng(1)",
    "nd.random.default_rng(1).bit_generator",
    "nd.random.RandomState(1)",
    "nd.compile_kernel_only(SOURCE, 'fill', compute_capability='compute_80')",
    "profiled()",
    "script_numpy().sum",
    "script_numpy().r_",
    "script_numpy().ndarray",
    "script_numpy().random.default_rng",
    "script_numpy().random.default_rng(1)",
    "script_numpy().random.RandomState(1)",
    "script_numpy(is_fast=False).random.default_rng(1)",
    "script_numpy(is_fast=False).random.RandomState(1)",
]


def caught(function, *args):
    try:
        function(*args)
    except nd.errors.Error as error:
        return error


def with_a_rule():
    """Its slope along `x` is `x % y`, from functions that a pickle can name."""
    function = nd.custom_vjp(nd.add)
    function.defvjp(nd.divmod, nd.broadcast_arrays)
    return function


def profiled():
    with nd.profile() as profile:
        nd.eval(nd.ones(3))
    return profile


def script_numpy(is_fast=True):
    """What a script under the runner imports."""
    from ndarray._runner import generators, imports, methods

    generators.mode.is_fast, names = is_fast, generators.replacements()
    special = {f"numpy.random.{k}": v for k, v in names.items()}
    return imports._stand_in(np, imports.routed, special | {"numpy.ndarray": methods.ndarray})


def is_ours(value):
    return str(getattr(value, "__module__", "")).startswith("ndarray")


def is_method(value):
    return inspect.isroutine(value) and "." in value.__qualname__


def public_objects():
    """By dotted name: what each module lists, and the members of our classes."""
    for module in map(importlib.import_module, MODULES):
        names = dir(module) if module is nd else module.__all__
        for name in (name for name in names if name[0] != "_"):
            value = getattr(module, name)
            if is_ours(value) or name in vars(module):
                yield f"{module.__name__}.{name}", value
            if isinstance(value, type) and is_ours(value) and name != "ndarray":
                for member in dir(value):
                    if member[0] != "_" and not hasattr(BaseException, member):
                        yield f"{module.__name__}.{name}.{member}", getattr(value, member)


def parameters(value):
    """The name, kind and default of each; None for what is not a callable of ours."""
    try:
        found = inspect.signature(value).parameters.values() if is_ours(value) else None
    except (TypeError, ValueError):
        return None
    described = [
        [each.name, each.kind.name, *([] if each.default is each.empty else [repr(each.default)])]
        for each in found or ()
    ]
    return described or None


def pickled(value):
    """None for what does not come back from a pickle."""
    try:
        pickle.loads(data := pickle.dumps(value, 4))
    except Exception:
        return None
    return base64.b64encode(data).decode()


def without_addresses(text):
    return re.sub(r" at 0x\w+", "", text)


def recorded(kind):
    """Pairs of a name and its entry, from every release."""
    texts = (path.read_text() for path in sorted(HERE.glob(f"*/{kind}.json")))
    return [pair for text in texts for pair in json.loads(without_addresses(text)).items()]


def write(kind, entries):
    known = set(map(json.dumps, recorded(kind)))
    lines = [
        f"{json.dumps(name)}: {without_addresses(json.dumps(value))}"
        for name, value in entries.items()
        if without_addresses(json.dumps([name, value])) not in known
    ]
    with open(HERE / nd.__version__ / f"{kind}.json", "x") as file:
        file.write("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    (HERE / nd.__version__).mkdir()
    objects = dict(public_objects())
    write("names", {name: parameters(value) for name, value in objects.items()})
    values = {
        name: value for name, value in objects.items() if is_ours(value) and not is_method(value)
    }
    values |= {source: eval(source) for source in INSTANCES}
    write("pickles", {name: data for name, x in values.items() if (data := pickled(x))})
