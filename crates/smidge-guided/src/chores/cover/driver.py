"""Runs attempts at one module, each in a process of its own, and says what each gave and which lines it ran.

It reads a JSON order on its input. An attempt that writes or reaches outside is ended, since its test would too.
"""

from __future__ import annotations

import ast
import collections.abc
import datetime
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

SECONDS_FOR_ONE = 0.5
MAX_ITEMS = 200
OUTSIDE = ("os.", "shutil.", "socket.", "subprocess.", "tempfile.", "builtins.input", "webbrowser.")
FICKLE = {"now", "utcnow", "today", "time", "time_ns", "localtime", "random", "getrandbits", "urandom", "getcwd", "getpid"}
Outcome = dict[str, Any]

order = json.load(sys.stdin)
path = Path(order["path"]).resolve()
packages = list(itertools.takewhile(lambda it: (it / "__init__.py").exists(), path.parents))
home = (packages[-1] if packages else path).parent
name = ".".join(path.relative_to(home).with_suffix("").parts).removesuffix(".__init__")
sys.path.insert(0, str(home))
module = importlib.import_module(name)


def is_literal(value: object) -> bool:
    try:
        return bool(ast.literal_eval(repr(value)) == value)
    except (ValueError, SyntaxError):
        return False


def described(call: str, value: object) -> Outcome:
    """How a test can state `value`: an expression around the `call`, and the literal that this equals."""
    if isinstance(value, collections.abc.Iterator):
        return described(f"list({call})", list(itertools.islice(value, MAX_ITEMS)))
    if is_literal(value):
        return {"call": call, "value": repr(value)}
    if " at 0x" in repr(value) and hasattr(value, "__dict__") and not callable(value):
        return described(f"vars({call})", vars(value))
    return {"call": f"repr({call})", "value": repr(repr(value))}


def import_of(word: str) -> str | None:
    value = vars(module).get(word)
    if isinstance(value, ModuleType):
        return f"import {value.__name__}" + (f" as {word}" if word != value.__name__ else "")
    origin = getattr(value, "__module__", name)
    if word in vars(module):
        is_public = hasattr(sys.modules.get(origin), word) and not origin.startswith("_")
        return f"from {origin if is_public else name} import {word}"
    return f"import {word}" if word in sys.stdlib_module_names else None


def stay_inside(event: str, details: tuple[Any, ...]) -> None:
    writes = event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)
    if writes or event.startswith(OUTSIDE) and event not in ("os.listdir", "os.scandir"):
        os._exit(0)


def stay_steady(frame: FrameType, event: str, function: Any) -> None:
    """What rests on the clock or on chance may pass all day, and fail tomorrow."""
    if event == "c_call" and function.__name__ in FICKLE and not isinstance(function.__self__, datetime.datetime):
        os._exit(0)


def execute(steps: list[str], call: str) -> Outcome | None:
    lines: set[int] = set()

    def note(frame: FrameType, event: str, detail: object) -> TraceFunction | None:
        if frame.f_code.co_filename != module.__file__:
            return None
        lines.add(frame.f_lineno)
        return note

    used = [it for it in ast.walk(ast.parse("\n".join([*steps, call]))) if isinstance(it, ast.Name)]
    free = {it.id for it in used} - {it.id for it in used if isinstance(it.ctx, ast.Store)}
    imports = sorted(filter(None, map(import_of, free)))
    names: dict[str, Any] = {}
    sys.addaudithook(stay_inside)
    exec("\n".join(imports), names)  # noqa: S102
    sys.settrace(note)
    sys.setprofile(stay_steady)
    exec("\n".join(steps), names)  # noqa: S102
    try:
        outcome = described(call, eval(call, names))
    except Exception as error:  # noqa: BLE001
        origin, kind = traceback.extract_tb(error.__traceback__)[-1], type(error)
        if origin.filename != module.__file__ or not (origin.line or "").startswith("raise"):
            return None
        imports += [f"from {kind.__module__} import {kind.__name__}"] if kind.__module__ != "builtins" else []
        outcome = {"call": call, "raises": kind.__name__}
    if any(it in outcome.get("value", "") for it in (" at 0x", str(home))):
        return None
    return {**outcome, "imports": imports, "lines": sorted(lines)}


def attempt(steps: list[str], call: str, fault: tuple[int, int, str] | None) -> Outcome | None:
    reader, writer = os.pipe()
    if os.fork() == 0:
        try:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            if fault:
                source = path.read_bytes()
                broken = source[: fault[0]] + fault[2].encode() + source[fault[1] :]
                exec(compile(broken, str(module.__file__), "exec"), vars(module))  # noqa: S102
            signal.setitimer(signal.ITIMER_REAL, SECONDS_FOR_ONE)
            os.write(writer, json.dumps(execute(steps, call)).encode())
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader) as pipe:
        told = pipe.read()
    outcome: Outcome | None = json.loads(told) if os.wait()[1] == 0 and told else None
    return outcome


sys.dont_write_bytecode = True
end = time.monotonic() + order["seconds"]
outcomes = [attempt(**it) for it in itertools.takewhile(lambda _: time.monotonic() < end, order["attempts"])]
print("smidge-outcomes", json.dumps({"names": {it: it for it in vars(module)}, "outcomes": outcomes}))
