"""Writes the API reference, in reStructuredText, from the package's signatures and docstrings.

Sphinx's autodoc goes by where a name is defined. Here one object may have several public names, a
ufunc is an instance, and many names are NumPy's own, which have their reference elsewhere.
"""

import functools
import importlib
import inspect
import re
import shutil
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import ndarray as nd

Convert = Callable[[str], str]  # from a docstring in NumPy's style to reStructuredText


class Topic(NamedTuple):
    """A page of top-level names: those in `names`, and those defined under one of `modules`."""

    title: str
    modules: str = ""
    names: str = ""


TOPICS = {
    "array": Topic("The array", names="NDArray ndarray flatiter"),
    "execution": Topic(
        "Devices, settings and evaluation",
        "_base _core _runner",
        "Device config Explanation PlannedKernel Profile TimedKernel Stats",
    ),
    "gradients": Topic("Gradients", "_autodiff", "custom_vjp"),
    "kernels": Topic("Custom kernels", "cuda", "elementwise CacheStats"),
    "creation": Topic(
        "Creation and conversion",
        "_numpy.creation _numpy.conversion _interop",
        "mgrid ogrid r_ c_",
    ),
    "dtypes": Topic("Data types", "_numpy.data_types", "bfloat16 float8_e4m3fn float8_e5m2"),
    "shapes": Topic(
        "Shapes and joining", "_numpy.shapes _numpy.joining _numpy.manipulation", "broadcast"
    ),
    "indexing": Topic("Indexing", "_numpy.indexing"),
    "ufuncs": Topic("Ufuncs", names="ufunc"),
    "math": Topic("Reductions and other mathematics", "_numpy.math _numpy.elementwise", "i0"),
    "products": Topic("Products and polynomials", "_numpy.products", "MatmulPlan"),
    "sorting": Topic("Sorting and sets", "_numpy.sorting"),
    "statistics": Topic("Statistics", "_numpy.statistics"),
    "files": Topic("Files and text", "_numpy.io"),
    "rest": Topic("The rest of NumPy", names="nditer vectorize"),
}
# The types of results, which `dir` leaves out.
RESULTS = {
    "ndarray": "CacheStats Explanation PlannedKernel Profile Stats TimedKernel",
    "ndarray.cuda": "Health HealthChange Target",
}
INTRODUCTION = """\
The examples assume `import ndarray as nd`. A function with a name from NumPy or SciPy takes that
library's arguments. :doc:`../numpy-differences` lists the departures, and :doc:`../coverage` says
which names run on the device.
"""
BORROWED = """\
These names are NumPy's own, or call NumPy on the host. :doc:`../coverage` says which, and
`NumPy's reference <https://numpy.org/doc/stable/reference/>`__ describes them.
"""


def public_modules() -> list[str]:
    root = Path(nd.__file__).parents[1]
    paths = (path.relative_to(root).with_suffix("") for path in root.glob("ndarray/**/*.py"))
    names = (".".join(path.parts).removesuffix(".__init__") for path in paths)
    return sorted(name for name in names if "._" not in name)


@functools.cache
def exports(module: str) -> dict[str, Any]:
    owner = importlib.import_module(module)
    names = {*(dir(nd) if owner is nd else owner.__all__), *RESULTS.get(module, "").split()}
    names |= {name for name, value in vars(owner).items() if _module_of(value) == module}
    values = {name: getattr(owner, name) for name in sorted(names, key=_order) if name[0] != "_"}
    return {name: value for name, value in values.items() if not _is_our_module(value)}


def write(folder: Path, convert: Convert) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    (folder / ".gitignore").write_text("*\n")
    for name, text in pages(convert).items():
        (folder / f"{name}.rst").write_text(text, encoding="utf-8")


def pages(convert: Convert) -> dict[str, str]:
    """The text of each page, by its name."""
    by_topic: dict[str, list[str]] = {topic: [] for topic in TOPICS}
    borrowed = []
    for name, value in exports("ndarray").items():
        topic = _topic_of(name, value)
        (by_topic[topic] if topic else borrowed).append(name)
    texts = {
        topic: _heading(TOPICS[topic].title) + _entries("ndarray", names, convert)
        for topic, names in by_topic.items()
    }
    texts["rest"] += f"\n{_heading('Other names', '-')}{BORROWED}\n"
    texts["rest"] += ", ".join(f"`{name}`" for name in borrowed) + "\n"

    modules = public_modules()[1:]
    for module in modules:
        about = convert(inspect.getdoc(importlib.import_module(module)) or "")
        texts[module] = f"{_heading(module)}.. py:module:: {module}\n\n{about}\n\n"
        for inner in modules:
            if inner.rpartition(".")[0] == module:
                texts[module] += f"- :py:mod:`{inner}`\n\n"
        texts[module] += _entries(module, list(exports(module)), convert)
    scipy = [module for module in modules if module.startswith("ndarray.scipy")]
    texts["index"] = (
        f"{_heading('API reference')}.. py:module:: ndarray\n\n{INTRODUCTION}\n"
        + _contents("The top level", list(TOPICS))
        + _contents("Subpackages", [module for module in modules if module not in scipy])
        + _contents("SciPy", scipy)
    )
    return texts


def _topic_of(name: str, value: Any) -> str | None:
    """None for a name that is borrowed from NumPy."""
    for key, topic in TOPICS.items():
        if name in topic.names.split():
            return key
    if _is_numpys(name, value):
        return None
    if hasattr(value, "nout"):
        return "ufuncs"
    home = getattr(inspect.unwrap(value), "__globals__", {}).get("__name__", "")
    for key, topic in TOPICS.items():
        if any(f"{home}.".startswith(f"ndarray.{each}.") for each in topic.modules.split()):
            return key
    raise LookupError(f"ndarray.{name}, from {home!r}, is on no page; add it to TOPICS")


def _is_our_module(value: Any) -> bool:
    return inspect.ismodule(value) and value.__name__.startswith("ndarray.")


def _is_numpys(name: str, value: Any) -> bool:
    if inspect.ismodule(value) or value is vars(np).get(name, NotImplemented):
        return True
    return _module_of(value).startswith("numpy")


def _module_of(value: Any) -> str:
    return str(getattr(value, "__module__", ""))


def _order(name: str) -> tuple[str, str]:
    return name.lower(), name


@functools.cache
def _homes() -> dict[int, str]:
    """By an object's identity, the one of its public names under which it is described."""
    names = [
        (module.startswith("ndarray.scipy"), name != getattr(value, "__name__", name), module, name)
        for module in public_modules()
        for name, value in exports(module).items()
    ]
    best_last = sorted(names, reverse=True)
    return {id(exports(module)[name]): f"{module}.{name}" for *_, module, name in best_last}


def _entries(module: str, names: list[str], convert: Convert) -> str:
    """A table of summaries, and then each name's description."""
    rows, entries = [], []
    for name in names:
        value = exports(module)[name]
        kind, signature, members = _kind(value), "", ""
        if (home := _homes()[id(value)]) != f"{module}.{name}":
            kind, about = "data", f"The same as :py:obj:`{home}`."
        elif (origin := _module_of(value)).startswith(("numpy", "ml_dtypes")):
            about = f"`{name}` itself, from `{origin.split('._')[0]}`."
        else:
            about = convert(inspect.getdoc(value) or "")
            is_result = name in RESULTS.get(module, "").split()  # a user only reads its fields
            signature = "" if is_result or kind == "data" else _signature(value)
            if inspect.isclass(value):
                members = "".join(
                    [*_fields(value), *([] if is_result else _members(value, convert))]
                )
        summary = " ".join(about.partition("\n\n")[0].split())
        rows.append(f"   * - :py:obj:`{name}`\n     - {summary}\n")
        entries.append(_entry(kind, name + signature, f"{about}\n\n{members}"))
    table = f".. list-table::\n\n{''.join(rows)}\n" if len(rows) > 3 else ""
    return f".. py:currentmodule:: {module}\n\n{table}{''.join(entries)}"


def _kind(value: Any) -> str:
    if inspect.isclass(value):
        return "exception" if issubclass(value, BaseException) else "class"
    return "function" if callable(value) else "data"


def _fields(owner: type) -> Iterator[str]:
    if hasattr(owner, "_fields") or hasattr(owner, "__dataclass_fields__"):
        for name, annotation in inspect.get_annotations(owner).items():
            if name[0] != "_":
                yield _entry("attribute", f"{name}\n   :type: {_annotation(annotation)}", "")


def _members(owner: type, convert: Convert) -> Iterator[str]:
    """Its bases if it is an exception; otherwise its methods and properties."""
    if issubclass(owner, BaseException):
        bases = ", ".join(f":py:obj:`{base.__name__}`" for base in owner.__bases__)
        yield f"Derives from {bases}.\n\n"
        return
    ours = [base for base in owner.__mro__ if base.__module__.startswith("ndarray")]
    names = {name for base in ours for name in vars(base) if name[0] != "_" or name == "__call__"}
    for name in sorted(names.difference(getattr(owner, "_fields", ())), key=_order):
        member = getattr(owner, name)
        is_bare_call = name == "__call__" and not member.__doc__  # it would get that of `type`'s
        about = "" if is_bare_call else convert(inspect.getdoc(member) or "")
        if inspect.isroutine(member) and callable(member):
            is_bound = inspect.ismethod(member)
            is_static = isinstance(inspect.getattr_static(owner, name), staticmethod)
            yield _entry("method", name + _signature(member, not (is_bound or is_static)), about)
        elif isinstance(member, property | functools.cached_property):
            yield _entry("property", name, about)


def _signature(function: Any, has_self: bool = False) -> str:
    if isinstance(function, nd.ufunc):  # whose class takes any number of operands
        operands = [f"x{number}" for number in range(1, function.nin + 1)]
        return f"({', '.join(operands) if function.nin > 1 else 'x'}, /, out=None, **options)"
    try:
        signature = inspect.signature(function)
    except ValueError:  # a class that keeps the constructor of a built-in
        return ""
    parameters = [
        each.replace(annotation=_annotation(each.annotation), default=_default(each.default))
        for each in signature.parameters.values()
    ]
    if has_self and parameters and parameters[0].kind is not inspect.Parameter.VAR_POSITIONAL:
        del parameters[0]
    result = signature.empty if inspect.isclass(function) else signature.return_annotation
    return str(inspect.Signature(parameters, return_annotation=_annotation(result)))


class _Source(str):
    """Text that a signature shows as it is, without quotes."""

    __repr__ = str.__str__


def _annotation(annotation: Any) -> Any:
    if annotation is inspect.Parameter.empty:
        return annotation
    text = getattr(annotation, "__forward_arg__", annotation)
    text = text if isinstance(text, str) else inspect.formatannotation(text)
    return _Source(re.sub(r"\b_(\w+\.)?", "", text))  # as in `_typing.Any` and `_Callable`


def _default(value: Any) -> Any:
    if value is inspect.Parameter.empty or not repr(value).startswith("<"):
        return value
    return _Source(getattr(value, "__name__", "..."))


def _entry(kind: str, head: str, body: str) -> str:
    return f".. py:{kind}:: {head}\n\n{textwrap.indent(body.rstrip(), '   ')}\n\n"


def _heading(title: str, line: str = "=") -> str:
    return f"{title}\n{line * len(title)}\n\n"


def _contents(title: str, names: list[str]) -> str:
    listed = "".join(f"   {name}\n" for name in names)
    return f".. rubric:: {title}\n\n.. toctree::\n   :titlesonly:\n\n{listed}\n"
