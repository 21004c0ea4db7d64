"""Compiles a script's code so that each call that may reach a library goes through `callee`.

No protocol makes a library take another type for `numpy.ndarray`, so its arguments must be changed
where it is called. Lines and columns stay, and with them tracebacks and warnings.
"""

from __future__ import annotations

import ast
import builtins
import collections
import sys
import warnings
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType
from typing import Any

from ndarray._runner.ownership import script
from ndarray._runner.placement import libraries

CALLEE = "__callee__"
_OF_LISTS = frozenset(("append", "appendleft", "pop", "popleft"))  # too common in loops to wrap
_LITERALS = ast.Constant, ast.JoinedStr
originals: dict[CodeType, CodeType] = {}  # for compilers, which must see the code as written


def _harmless_names(tree: ast.AST) -> set[str]:
    """Those that only ever stand for the module's own functions, or for Python's library."""
    kinds = collections.defaultdict(set)
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            kinds[node.name].add(not node.decorator_list)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                package = (getattr(node, "module", alias.name) or "").partition(".")[0]
                is_python = package in sys.stdlib_module_names and package != "ctypes"
                kinds[alias.asname or alias.name.partition(".")[0]].add(is_python)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            kinds[node.id].add(False)
        elif isinstance(node, ast.arg):
            kinds[node.arg].add(False)
    return {name for name in (*kinds, *dir(builtins)) if False not in kinds[name]}


def _is_text(node: ast.expr) -> bool:
    return isinstance(node, ast.JoinedStr) or type(getattr(node, "value", None)) is str


def _returns(node: ast.AST) -> Iterator[Any]:
    """Those of a function's own statements that return a value."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Return) and child.value:
            yield child
        elif not isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef):
            yield from _returns(child)


class Calls(ast.NodeTransformer):
    """For a module, or a notebook's cell."""

    def visit_Module(self, node: ast.Module) -> ast.AST:
        self._harmless = _harmless_names(node)
        self._defined = {x.name for x in ast.walk(node) if isinstance(x, ast.FunctionDef)}
        return ast.fix_missing_locations(self.generic_visit(node))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if not self._is_harmless(node):
            node.func = self._wrapped(node.func)
        return node

    def _visit_definition(self, node: Any) -> ast.AST:
        self.generic_visit(node)
        if node.name == "__array__":  # NumPy insists on its own array
            for each in _returns(node):
                each.value = ast.Call(ast.Attribute(each.value, "__array__", ast.Load()), [], [])
        node.decorator_list = [self._wrapped(each) for each in node.decorator_list]
        return node

    visit_FunctionDef = visit_ClassDef = _visit_definition

    def _is_harmless(self, call: ast.Call) -> bool:
        """A call with only literal text, as `table.query("a > @b")`, may look at its caller."""
        given = [*call.args, *(each.value for each in call.keywords)]
        if any(map(_is_text, given)) and all(isinstance(each, _LITERALS) for each in given):
            return True
        function = call.func
        if getattr(function, "id", None) == "type" and len(given) == 1:
            return False
        if isinstance(function, ast.Attribute):
            is_own = (
                getattr(function.value, "id", None) == "self" and function.attr in self._defined
            )
            if is_own or function.attr in _OF_LISTS:
                return True
            function = function.value
        return isinstance(function, ast.Name) and function.id in self._harmless

    def _wrapped(self, function: ast.expr) -> ast.expr:
        wrapper = ast.copy_location(ast.Name(CALLEE, ast.Load()), function)
        return ast.copy_location(ast.Call(wrapper, [function], []), function)


def compiled(source: bytes, path: str) -> CodeType:
    """The code of a file."""
    plain = compile(source, path, "exec", dont_inherit=True)
    with warnings.catch_warnings(action="ignore"):  # they have just been given
        code = compile(_with_import(Calls().visit(ast.parse(source, path))), path, "exec", 0, True)
    _pair(code, plain)
    return code


def _with_import(tree: ast.Module) -> ast.Module:
    """The name is a global, so that it travels with a function that is pickled by value."""
    start = int(ast.get_docstring(tree) is not None)
    start += sum(getattr(each, "module", None) == "__future__" for each in tree.body)
    line = f"from {libraries.__name__} import callee as {CALLEE}"
    tree.body[start:start] = ast.parse(line).body
    return tree


def _pair(code: CodeType, plain: CodeType) -> None:
    originals[code] = plain
    inner = ([x for x in each.co_consts if isinstance(x, CodeType)] for each in (code, plain))
    for pair in zip(*inner, strict=True):
        _pair(*pair)


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        """From the source alone: what is cached beside it is for `python`."""
        return compiled(self.get_data(self.path), self.path)


class Finder:
    """Stands before Python's finder of files, and takes over the script's own."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: Any = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        is_source = spec and type(spec.loader) is SourceFileLoader
        if spec and is_source and script.owns({"__name__": name, "__file__": spec.origin}):
            spec.loader = _Loader(name, str(spec.origin))
        return spec
