"""Calls a function again with arguments near those that a test gave it, and notes what it does.

Each call has a process of its own, which ends at its first attempt to reach outside.
"""

from __future__ import annotations

import inspect
import itertools
import os
import re
import signal
import sys
import time
import warnings
from types import CellType, FrameType, FunctionType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Iterator

    from _typeshed import TraceFunction

RESULTS = os.path.join(os.path.dirname(__file__), "probes")
MAX_CALLS = 8
MAX_SHOWN = 80
SECONDS_FOR_ONE = 0.1
PLAIN = (str, bytes, int, float, list, tuple, dict, set, type(None))
OUTSIDE = ("os.", "shutil.", "socket.", "subprocess.", "sqlite3.", "ctypes.", "signal.", "syslog.")
SUSPENDS = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR

seen: set[str] = set()
seconds_left = 1.5


def neighbours(value: Any) -> Iterator[Any]:
    """Values of the same type, and then a few of others."""
    kind = type(value)
    if kind is bool:
        yield not value
    elif kind in (int, float):
        yield from (kind(), -value, value + 1, value - 1)
    elif kind in (str, bytes, list, tuple):
        yield from (kind(), value[:1], value[1:], value[:-1], value * 2)
        yield from [value.swapcase()] if kind in (str, bytes) else []
    elif kind in (dict, set):
        yield kind()
    yield from (other for other in (None, "x", 0) if type(other) is not kind)


def shown(value: object) -> str:
    text = re.sub(r" at 0x\w+|(?<=<function) \S+", "", " ".join(repr(value).splitlines()).replace("\t", " "))
    return text if len(text) <= MAX_SHOWN else text[:MAX_SHOWN] + "…"


def written(name: str, arguments: dict[int | str, Any]) -> str:
    parts = (
        ("" if isinstance(key, int) else f"{key}=") + (shown(it) if isinstance(it, PLAIN) else "…")
        for key, it in arguments.items()
    )
    return f"{name}({', '.join(parts)})"


def arguments_of(frame: FrameType) -> dict[int | str, Any]:
    names, rest, keywords, values = inspect.getargvalues(frame)
    count = frame.f_code.co_argcount
    positional = [*(values[name] for name in names[:count]), *(values[rest] if rest else ())]
    arguments: dict[int | str, Any] = dict(enumerate(positional))
    arguments.update({name: values[name] for name in names[count:]})
    arguments.update(values[keywords] if keywords else {})
    return arguments


def stay_inside(event: str, details: tuple[Any, ...]) -> None:
    writes = event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)
    if writes or event.startswith(OUTSIDE) and event not in ("os.listdir", "os.scandir"):
        os._exit(0)


def cut_off() -> int:
    """Leaves this process nothing to write to but the results, which it returns."""
    inherited = [int(name) for name in os.listdir("/dev/fd")]
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in inherited:
        os.dup2(nothing, descriptor)
    results = os.open(RESULTS, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_REAL, SECONDS_FOR_ONE)
    sys.addaudithook(stay_inside)
    return results


def outcome(frame: FrameType, arguments: dict[int | str, Any], raised: set[str]) -> str:
    def note(frame: FrameType, event: str, detail: Any) -> TraceFunction | None:
        if event == "exception":
            raised.add(detail[0].__name__)
        return note

    cells = tuple(CellType(frame.f_locals[name]) for name in frame.f_code.co_freevars)
    function = FunctionType(frame.f_code, frame.f_globals, closure=cells)
    positional = [it for key, it in arguments.items() if isinstance(key, int)]
    named = {key: it for key, it in arguments.items() if isinstance(key, str)}
    sys.settrace(note)
    try:
        result = function(*positional, **named)
        if inspect.isgenerator(result):
            result = list(itertools.islice(result, MAX_SHOWN))
        return f"gives {shown(result)}"
    except Exception as error:  # noqa: BLE001
        last = inspect.trace(1)[-1].code_context or [""]
        is_meant = last[0].lstrip().startswith(("raise", "assert"))
        return f"{'raises' if is_meant else 'crashes with'} {type(error).__name__}"


def probe(frame: FrameType) -> None:
    """Writes a row for each call: the call, its outcome, and the errors that it is known to cope with."""
    global seconds_left
    name, given = frame.f_code.co_name, arguments_of(frame)
    if len(seen) >= MAX_CALLS or frame.f_code.co_flags & SUSPENDS or written(name, given) in seen:
        return
    seen.add(written(name, given))
    for key, old in given.items():
        for new in neighbours(old) if isinstance(old, PLAIN) else ():
            began = time.monotonic()
            if seconds_left <= 0:
                return
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                child = os.fork()
            if child == 0:
                try:
                    results, arguments = cut_off(), {**given, key: new}
                    raised: set[str] = set()
                    call = written(name, arguments)
                    result = sys.call_tracing(outcome, (frame, arguments, raised))
                    # A value of another type may only have slipped through, unless its error was caught.
                    copes = "*" if type(new) is type(old) else " ".join(raised)
                    os.write(results, f"smidge-probe {call}\t{result}\t{copes}\n".encode())
                finally:
                    os._exit(0)
            os.waitpid(child, 0)
            seconds_left -= time.monotonic() - began
