"""Finds what no test runs in one module, and turns examples into assertions that run it.

It reads a JSON order on its input. Each example runs in a process of its own.
"""

from __future__ import annotations

import ast
import collections.abc
import copy
import importlib
import itertools
import json
import os
import signal
import sys
import time
import traceback
from pathlib import Path
from types import FrameType, ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from _typeshed import TraceFunction

SECONDS_FOR_ONE = 1
MAX_SHOWN = 200
MAX_MUTANTS = 4
Outcome = dict[str, Any]

order = json.load(sys.stdin)
path = Path(order["path"]).resolve()
tree = ast.parse(path.read_bytes())
packages = list(itertools.takewhile(lambda it: (it / "__init__.py").exists(), path.parents))
home = (packages[-1] if packages else path).parent
name = ".".join(path.relative_to(home).with_suffix("").parts).removesuffix(".__init__")
sys.path.insert(0, str(home))


def statements() -> dict[int, ast.stmt]:
    """Those in functions that do something, by their first line."""
    functions = (it for it in ast.walk(tree) if isinstance(it, (ast.FunctionDef, ast.AsyncFunctionDef)))
    inside = (it for function in functions for part in function.body for it in ast.walk(part))
    idle = (ast.Pass, ast.Global, ast.Nonlocal, ast.Try)
    return {
        it.lineno: it
        for it in inside
        if isinstance(it, ast.stmt)
        and not isinstance(it, idle)
        and not (isinstance(it, (ast.Expr, ast.AnnAssign)) and isinstance(it.value, (ast.Constant, type(None))))
    }


def reached(lines: set[int]) -> set[int]:
    def head(it: ast.stmt) -> range:
        end = it.body[0].lineno - 1 if hasattr(it, "body") else it.end_lineno or 0
        return range(it.lineno, max(end, it.lineno) + 1)

    return {line for line, it in STATEMENTS.items() if lines.intersection(head(it))}


def described(value: object) -> Outcome:
    """How a test can state `value`: what to wrap the call in, and the literal that this equals."""
    if isinstance(value, collections.abc.Iterator):
        return {**described(list(itertools.islice(value, MAX_SHOWN))), "wrap": "list"}
    try:
        if ast.literal_eval(repr(value)) == value:
            return {"wrap": "", "value": repr(value)}
    except (ValueError, SyntaxError):
        pass
    return {"wrap": "repr", "value": repr(repr(value))}


def execute(steps: list[str], module: ModuleType) -> Outcome:
    lines: set[int] = set()

    def note(frame: FrameType, event: str, detail: object) -> TraceFunction | None:
        if frame.f_code.co_filename != module.__file__:
            return None
        lines.add(frame.f_lineno)
        return note

    names: dict[str, Any] = {}
    sys.settrace(note)
    exec("\n".join(steps[:-1]), names)  # noqa: S102
    try:
        outcome = described(eval(steps[-1], names))
    except Exception as error:  # noqa: BLE001
        origin, kind = traceback.extract_tb(error.__traceback__)[-1], type(error)
        is_meant = origin.filename == module.__file__ and (origin.line or "").startswith("raise")
        outcome = {"raises": kind.__name__, "from": kind.__module__, "is_meant": is_meant}
    return {**outcome, "lines": sorted(reached(lines))}


def attempt(steps: list[str], mutant: ast.Module | None = None) -> Outcome | None:
    reader, writer = os.pipe()
    if os.fork() == 0:
        try:
            signal.alarm(SECONDS_FOR_ONE)
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            if mutant:
                exec(compile(mutant, str(module.__file__), "exec"), vars(module))  # noqa: S102
            os.write(writer, json.dumps(execute(steps, module)).encode())
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader) as pipe:
        outcome: Outcome | None = json.loads(pipe.read() or "null")
    os.wait()
    return outcome


def broken_at(line: int) -> ast.Module:
    class Breaker(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> Any:
            if not isinstance(node, ast.stmt) or node.lineno != line or isinstance(node, ast.FunctionDef):
                return self.generic_visit(node)
            if isinstance(node, (ast.If, ast.While)):
                node.test = ast.UnaryOp(ast.Not(), node.test)
                return node
            return ast.Pass()

    mutant: ast.Module = ast.fix_missing_locations(Breaker().visit(copy.deepcopy(tree)))
    return mutant


def import_of(word: str) -> str | None:
    value = vars(module).get(word)
    if isinstance(value, ModuleType):
        return f"import {value.__name__}" + (f" as {word}" if word != value.__name__ else "")
    origin = getattr(value, "__module__", name)
    if word in vars(module):
        is_public = hasattr(sys.modules.get(origin), word) and not origin.startswith("_")
        return f"from {origin if is_public else name} import {word}"
    return f"import {word}" if word in sys.stdlib_module_names else None


def cases(example: str) -> list[tuple[list[str], list[str]]]:
    """For each call in `example`: the imports, and the statements that end with it."""
    lines = example.splitlines()
    while True:
        try:
            body = ast.parse("\n".join(lines)).body
            break
        except SyntaxError:
            lines.pop()
    found, before = [], list[ast.stmt]()
    for step in body:
        call = step.test if isinstance(step, ast.Assert) else getattr(step, "value", None)
        call = call.left if isinstance(call, ast.Compare) else call
        if isinstance(call, ast.Call) and ast.unparse(call.func) == "print" and call.args:
            call = call.args[-1]
        elif not isinstance(step, ast.Assert) and not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name) and isinstance(step, ast.Expr)):
            before.append(step)
        if isinstance(call, ast.expr):
            steps: list[ast.AST] = [*(it for it in before if it is not step), call]
            names = [it for part in steps for it in ast.walk(part) if isinstance(it, ast.Name)]
            free = {it.id for it in names} - {it.id for it in names if isinstance(it.ctx, ast.Store)}
            found.append((sorted(filter(None, map(import_of, free))), [ast.unparse(it) for it in steps]))
    return found


def test_from(imports: list[str], steps: list[str], missing: set[int]) -> Outcome | None:
    """It must run something new, give the same twice, and notice if one of those lines is broken."""
    first = attempt(imports + steps)
    new = sorted(missing.intersection(first["lines"])) if first else []
    if not first or not new or not first.get("is_meant", True) or attempt(imports + steps) != first:
        return None
    value = first.get("value", "")
    if len(value) > MAX_SHOWN or " at 0x" in value or time.strftime("%Y") in value:
        return None

    def is_noticed(line: int) -> bool:
        outcome = attempt(imports + steps, broken_at(line)) or {}
        return any(outcome.get(key) != first.get(key) for key in ("value", "raises"))

    if not any(map(is_noticed, new[-MAX_MUTANTS:])):
        return None
    if first.get("from", "builtins") != "builtins":
        imports = [*imports, f"from {first['from']} import {first['raises']}"]
    call = f"{first['wrap']}({steps[-1]})" if first.get("wrap") else steps[-1]
    return {"imports": imports, "steps": steps[:-1], "call": call, "value": value, "raises": first.get("raises", ""), "lines": new}


STATEMENTS = statements()
module = importlib.import_module(name)
missing = set(STATEMENTS) - reached(set(order["covered"]))
tests = []
for imports, steps in itertools.chain.from_iterable(map(cases, order["examples"])):
    if test := test_from(imports, steps, missing):
        tests.append(test)
        missing -= set(test["lines"])
print("smidge-examples", json.dumps({"all": len(STATEMENTS), "missing": sorted(missing), "tests": tests}))
