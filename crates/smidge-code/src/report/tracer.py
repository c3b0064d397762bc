"""Records which lines each test executes, and reports those that set the failing tests apart.

Loaded as sitecustomize. It watches pytest and unittest from outside, by the functions they call.
"""

from __future__ import annotations

import atexit
import collections
import contextlib
import importlib
import os
import sys
import threading
import time
import traceback
from types import CodeType, FrameType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from _typeshed import TraceFunction

    # A file, the first line of a function in it, and a line of that function.
    Line = tuple[str, int, int]

FOLDER = os.path.dirname(__file__)
ROOT = os.environ["SMIDGE_ROOT"] + os.sep
SECONDS = float(os.environ["SMIDGE_TRACE_SECONDS"])
WATCHED = os.environ.get("SMIDGE_WATCHED", "").splitlines()
# Hot code shows nothing new, so a function is followed for only so many lines in each test.
MAX_LINES = 300
MAX_REPORTED = 150
EVENTS = {"runtestprotocol", "pytest_runtest_logreport"}
EVENTS |= {"startTest", "addError", "addFailure", "addSubTest"}

# A runner calls the project's __repr__ methods to describe a failure, which is no part of the test.
DESCRIBERS = {"saferepr", "saferepr_unlimited", "safeformat", "safe_repr"}

paths: dict[str, str] = {}
failing: collections.Counter[Line] = collections.Counter()
passing: collections.Counter[Line] = collections.Counter()
totals: collections.Counter[bool] = collections.Counter()


class Test:
    def __init__(self, is_real: bool) -> None:
        self.is_real = is_real
        self.failed = False
        self.describer: FrameType | None = None
        self.began = time.monotonic()
        self.lines: set[Line] = set()
        self.followed: collections.Counter[CodeType] = collections.Counter()


test = Test(is_real=False)


def finish() -> None:
    totals[test.failed] += 1
    (failing if test.failed else passing).update(list(test.lines))


def on_runner(name: str, frame: FrameType) -> None:
    global test
    file = frame.f_code.co_filename
    is_unittest = file.endswith("unittest/result.py")
    if name == "runtestprotocol" or name == "startTest" and is_unittest:
        if test.is_real:
            finish()
        test = Test(is_real=True)
    elif name == "pytest_runtest_logreport":
        test.failed |= getattr(frame.f_locals.get("report"), "failed", False)
    elif is_unittest and frame.f_locals.get("err"):
        test.failed = True


def on_call(frame: FrameType, event: str, arg: object) -> TraceFunction | None:
    code = frame.f_code
    path = paths.get(code.co_filename)
    if path is None:
        path = os.path.realpath(code.co_filename)
        is_ours = path.startswith(ROOT) and path.endswith(".py") and "-packages/" not in path
        path = paths[code.co_filename] = path[len(ROOT) :] if is_ours else ""
    if not path:
        if code.co_name in EVENTS:
            on_runner(code.co_name, frame)
        elif code.co_name in DESCRIBERS and not test.describer:
            test.describer = frame
            return on_describer
        return None
    # Module and class bodies only define things.
    is_function = code.co_flags & 1
    is_wanted = is_function and not test.describer and test.followed[code] < MAX_LINES
    return on_line if is_wanted else None


def on_describer(frame: FrameType, event: str, arg: object) -> TraceFunction | None:
    if event == "return":
        test.describer = None
    return on_describer


def on_line(frame: FrameType, event: str, arg: object) -> TraceFunction | None:
    if event == "line":
        code = frame.f_code
        test.lines.add((paths[code.co_filename], code.co_firstlineno, frame.f_lineno))
        test.followed[code] += 1
        frame.f_trace_lines = test.followed[code] < MAX_LINES
    return on_line


def report(stack: str = "", is_whole: bool = True) -> None:
    sys.settrace(None)
    test.failed |= bool(stack) or not test.is_real
    finish()
    best: dict[tuple[str, int], tuple[float, int, str]] = {}
    for (path, function, line), count in failing.items():
        # Ochiai's measure: 1 for a line that all the failing tests execute, and no others.
        score = count / (totals[True] * (count + passing[path, function, line])) ** 0.5
        best[path, function] = max(best.get((path, function), (0, 0, "")), (score, line, path))
    outside_tests = (row for row in best.values() if not os.path.basename(row[2]).startswith("test_"))
    rows = sorted(outside_tests, reverse=True)[:MAX_REPORTED]
    kind = "tests" if test.is_real else "script"
    with open(os.path.join(FOLDER, f"{os.getpid()}.{kind}"), "w") as file:
        file.writelines(f"smidge-executed {score:.3f} {line} {path}\n" for score, line, path in rows)
        covered = {(path, line) for path, _, line in passing if is_whole and path in WATCHED}
        file.writelines(f"smidge-covered {line} {path}\n" for path, line in covered)
        file.write(stack)


def stop_in_time() -> None:
    time.sleep(SECONDS)
    frame = sys._current_frames()[threading.main_thread().ident or 0]
    is_stuck = time.monotonic() - test.began > SECONDS / 2
    heading, verdict = "Traceback (most recent call last):\n", "TimeoutError: it never finished\n"
    report(heading + "".join(traceback.format_stack(frame, 60)) + verdict if is_stuck else "", False)
    os._exit(1)


def resume(event: str, args: object) -> None:
    # Python drops a tracer that overflows the stack. pytest sets a variable for each test.
    if event == "os.putenv" and sys.gettrace() is None:
        sys.settrace(on_call)


# The module of this name that the tracer hides may be what finds the project's code.
sys.path[:] = [path for path in sys.path if path != FOLDER]
tracer = sys.modules.pop("sitecustomize")
with contextlib.suppress(ImportError):
    importlib.import_module("sitecustomize")
sys.modules["sitecustomize"] = tracer

threading.Thread(target=stop_in_time, daemon=True).start()
atexit.register(report)
sys.addaudithook(resume)
threading.settrace(on_call)
sys.settrace(on_call)
