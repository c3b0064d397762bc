"""Gives the functions of a loaded module new bodies, where that equals loading it anew."""

from __future__ import annotations
import __future__

import ast
import gc
import io
import linecache
import os
import sys
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
Function = ast.FunctionDef | ast.AsyncFunctionDef
# A file's real path, and the line at which a function in it begins.
Place = tuple[str, int]


class NeedsImport(Exception):
    """The change could have made a difference while the module was loaded."""


def read_lines(path: str) -> list[bytes]:
    with open(path, "rb") as file:
        return io.BytesIO(file.read().removeprefix(b"\xef\xbb\xbf")).readlines()


def first_line(node: ast.stmt) -> int:
    return min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])


def outermost_functions(node: ast.AST) -> Iterator[Function]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, FUNCTIONS):
            yield child
        elif not isinstance(child, ast.expr):
            yield from outermost_functions(child)


def all_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from all_code(constant)


def take_bodies(tree: ast.Module) -> list[tuple[Function, str]]:
    """Leaves of each function what its module's loading can see: the header and the docstring."""
    bodies = []
    for function in list(outermost_functions(tree)):
        bodies.append((function, "".join(map(ast.dump, function.body))))
        function.body = function.body[: ast.get_docstring(function) is not None]
    return bodies


class Module:
    def __init__(self, path: str) -> None:
        self.path = path
        self.lines = read_lines(path)
        self.tree: ast.Module | None = None

    def parse(self) -> ast.Module:
        self.tree = self.tree or ast.parse(b"".join(self.lines))
        return self.tree

    def around(self, start: int, end: int) -> tuple[bytes, int, int]:
        """The fewest whole statements around lines[start:end], and the classes that they are in."""
        headers, body, limit = b"", self.parse().body, len(self.lines)
        while True:
            starts = [first_line(node) - 1 for node in body]
            # What is added at the end of a function comes before the next statement's first line.
            first = max((at for at, line in enumerate(starts) if line < start), default=None)
            if first is None:
                raise NeedsImport
            after = next((at for at, line in enumerate(starts) if line >= end), len(body))
            stop = starts[after] if after < len(body) else limit
            node = body[first]
            if after != first + 1 or not isinstance(node, ast.ClassDef) or start < first_line(node.body[0]):
                return headers, starts[first], stop
            headers += self.lines[node.lineno - 1][: node.col_offset] + f"class {node.name}:\n".encode()
            body, limit = node.body, stop


class Loaded:
    """The workspace's code as this process has it."""

    def __init__(self, root: str, called: Iterable[CodeType]) -> None:
        real: dict[str, str] = {}

        def place(code: CodeType) -> Place:
            if code.co_filename not in real:
                real[code.co_filename] = os.path.realpath(code.co_filename)
            return real[code.co_filename], code.co_firstlineno

        self.called = {place(code) for code in called}
        files = {path for path, _ in self.called if path.startswith(root) and "-packages/" not in path}
        self.modules = {path: Module(path) for path in files if os.path.isfile(path)}
        self.functions: dict[str, list[FunctionType]] = {path: [] for path in files}
        for thing in gc.get_objects():
            if type(thing) is FunctionType:
                self.functions.get(place(thing.__code__)[0], []).append(thing)

    def prepare(self, path: str) -> None:
        """Does before a fork what would otherwise be done after each."""
        if path in self.modules:
            self.modules[path].parse()

    def swap(self, path: str) -> None:
        if path not in self.modules:
            # Whoever imports it later reads it anew, but a runner may have been looking for it.
            raise NeedsImport
        module, lines = self.modules[path], read_lines(path)
        shared = min(len(lines), len(module.lines))
        start = next((at for at in range(shared) if lines[at] != module.lines[at]), shared)
        kept = next((at for at in range(shared - start) if lines[~at] != module.lines[~at]), shared - start)
        headers, start, end = module.around(start, len(module.lines) - kept)
        growth = len(lines) - len(module.lines)

        head = headers + b"\n" * (start - headers.count(b"\n"))
        old, new = (ast.parse(head + b"".join(it)) for it in (module.lines[start:end], lines[start : end + growth]))
        functions = self.functions[path]
        futures = __future__.annotations.compiler_flag
        flags = functions[0].__code__.co_flags & futures if functions else 0
        filename = functions[0].__code__.co_filename if functions else path
        compiled = compile(new, filename, "exec", flags, dont_inherit=True, optimize=sys.flags.optimize)
        codes = {(code.co_name, code.co_firstlineno): code for code in all_code(compiled)}
        pairs = list(zip(take_bodies(old), take_bodies(new)))
        if ast.dump(old) != ast.dump(new):
            raise NeedsImport

        swaps = []
        for (before, old_body), (after, new_body) in pairs:
            code, line = codes[after.name, first_line(after)], first_line(before)
            live = [it for it in functions if (it.__code__.co_name, it.__code__.co_firstlineno) == (before.name, line)]
            # A decorator may have asked whether it is a generator.
            is_alike = all((it.__code__.co_flags, it.__code__.co_freevars) == (code.co_flags, code.co_freevars) for it in live)
            if old_body != new_body and not (live and is_alike and (path, line) not in self.called):
                raise NeedsImport
            swaps += [(function, code) for function in live if is_alike]
        for function in functions if growth else []:
            if function.__code__.co_firstlineno > end:
                function.__code__ = function.__code__.replace(co_firstlineno=function.__code__.co_firstlineno + growth)
        for function, code in swaps:
            function.__code__ = code
        linecache.cache.pop(filename, None)
