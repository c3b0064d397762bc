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

from smidge_probe import probe

if TYPE_CHECKING:
    from collections.abc import Iterator

    from _typeshed import TraceFunction

    Line = tuple[str, int]

FOLDER = os.path.dirname(__file__)
ROOT = os.environ["SMIDGE_ROOT"] + os.sep
SECONDS = float(os.environ["SMIDGE_TRACE_SECONDS"])
WATCHED = os.environ.get("SMIDGE_WATCHED", "").splitlines()
PROBED = os.environ.get("SMIDGE_PROBED", "").split()
# Hot code shows nothing new, so a function is followed for only so many lines in each test.
MAX_LINES = sys.maxsize if WATCHED else 300
MAX_REPORTED = 2000
MAX_COVERED = 150_000
# A test's statements each start that count anew, up to this many.
MAX_STEPS = 100
EVENTS = {"runtestprotocol", "pytest_runtest_logreport"}
EVENTS |= {"startTest", "addError", "addFailure", "addSubTest"}

# A runner calls the project's __repr__ methods to describe a failure, which is no part of the test.
DESCRIBERS = {"saferepr", "saferepr_unlimited", "safeformat", "safe_repr"}

paths: dict[str, str] = {}
failing: collections.Counter[Line] = collections.Counter()
passing: collections.Counter[Line] = collections.Counter()
nearness: collections.defaultdict[Line, float] = collections.defaultdict(float)
totals: collections.Counter[bool] = collections.Counter()
covered: dict[str, set[Line]] = {}
# What is run on import, or by a script that has no tests of its own.
loaded: set[Line] = set()


class Test:
    def __init__(self, name: str = "") -> None:
        self.name = name
        self.is_real = bool(name)
        self.failed = False
        self.describer: FrameType | None = None
        self.began = time.monotonic()
        self.frame: FrameType | None = None
        self.steps = 0
        # The lines of the running statement, of the last one that ran any, and of those before.
        self.lines: set[Line] = set()
        self.last: set[Line] = set()
        self.earlier: set[Line] = set()
        self.followed: collections.Counter[CodeType] = collections.Counter()

    def step(self) -> None:
        if self.lines:
            self.earlier |= self.last
            self.last, self.lines = self.lines, set()
            self.steps += 1
            if self.steps < MAX_STEPS:
                self.followed.clear()


test = Test()


def finish() -> None:
    totals[test.failed] += 1
    test.step()
    (failing if test.failed else passing).update(test.last | test.earlier)
    if WATCHED and not test.failed:
        covered[test.name] = {line for line in test.last | test.earlier if line[0] in WATCHED}
    for line in test.last | test.earlier if test.failed else ():
        # What the test got through before it failed is less likely to be wrong.
        nearness[line] += 0.6 if line not in test.last else 0.8 if line in test.earlier else 1.0


def on_runner(name: str, frame: FrameType) -> None:
    global test
    file = frame.f_code.co_filename
    is_unittest = file.endswith("unittest/result.py")
    if name == "runtestprotocol" or name == "startTest" and is_unittest:
        if test.is_real:
            finish()
        case = frame.f_locals["test" if is_unittest else "item"]
        test = Test(" ".join((case.id() if is_unittest else case.nodeid).split()))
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
    if code.co_name.startswith("test") and test.is_real and not test.frame:
        test.frame = frame
        return on_test
    # Module and class bodies only define things.
    is_function = code.co_flags & 1
    is_wanted = is_function and not test.describer and test.followed[code] < MAX_LINES
    if WATCHED and path not in WATCHED:
        return None
    if WATCHED and not is_function:
        return on_load
    if is_wanted and code.co_name in PROBED:
        with contextlib.suppress(Exception):
            probe(frame)
    return on_line if is_wanted else None


def on_test(frame: FrameType, event: str, arg: object) -> TraceFunction | None:
    if event == "line":
        test.step()
    return on_test


def on_describer(frame: FrameType, event: str, arg: object) -> TraceFunction | None:
    if event == "return":
        test.describer = None
    return on_describer


def on_load(frame: FrameType, event: str, arg: object) -> TraceFunction | None:
    if event == "line":
        loaded.add((paths[frame.f_code.co_filename], frame.f_lineno))
    return on_load


def on_line(frame: FrameType, event: str, arg: object) -> TraceFunction | None:
    if event == "line":
        code = frame.f_code
        test.lines.add((paths[code.co_filename], frame.f_lineno))
        if WATCHED and not test.is_real:
            on_load(frame, event, arg)
        test.followed[code] += 1
        frame.f_trace_lines = test.followed[code] < MAX_LINES
    return on_line


def covered_rows() -> Iterator[str]:
    """What all passing tests executed, under no name, and then what each did."""
    total = 0
    for name, lines in [("", set(passing)), *covered.items()]:
        for watched in WATCHED if total < MAX_COVERED else ():
            numbers = [str(line) for path, line in lines if path == watched]
            total += len(numbers)
            yield f"smidge-covered {watched}\t{name}\t{' '.join(numbers)}\n"


def report(stack: str = "", is_whole: bool = True) -> None:
    sys.settrace(None)
    test.failed |= bool(stack) or not test.is_real
    finish()
    # Ochiai's measure: 1 for a line that all the failing tests execute, and no others.
    scores = (
        (nearness[path, line] / (totals[True] * (count + passing[path, line])) ** 0.5, line, path)
        for (path, line), count in failing.items()
        if not os.path.basename(path).startswith("test_")
    )
    rows = sorted(scores, reverse=True)[:MAX_REPORTED]
    kind = "tests" if test.is_real else "script"
    with open(os.path.join(FOLDER, f"{os.getpid()}.{kind}"), "w") as file:
        file.writelines(f"smidge-executed {score:.3f} {line} {path}\n" for score, line, path in rows)
        file.writelines(covered_rows() if is_whole else ())
        file.writelines(f"smidge-loaded {line} {path}\n" for path, line in loaded)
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
