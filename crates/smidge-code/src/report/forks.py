"""Keeps a test runner loaded, and forks it for each candidate. PYTEST_DONT_REWRITE

Loaded as sitecustomize, so a fork that returns from here goes on to run the user's own command.
The first process holds the dependencies, and its forks import the project anew. One of them stays
too, with the tests collected, and its forks only swap the bodies of functions.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import json
import os
import random
import resource
import signal
import socket
import stat
import sys
import tempfile
import threading
import time
import traceback
import unittest
from collections.abc import Callable, Iterator, Sequence
from types import CodeType, FrameType, TracebackType
from typing import Any, NoReturn, TypeVar

FOLDER = os.path.dirname(__file__)
ROOT = os.environ["SMIDGE_ROOT"] + os.sep
NEEDS_IMPORT = 99
TIMED_OUT = "timed out"
# Until then a test is too cheap to skip, and it may show that a candidate mends something.
GRACE_SECONDS = 0.004

T = TypeVar("T")


class Referee:
    """Orders one run's tests, and ends it at a failure that the original code had too."""

    def __init__(self, request: dict[str, Any]) -> None:
        self.way: str = request["way"]
        # The line at which each test failed on the original code, and how many it has rejected.
        self.original: dict[str, int] = request["original"]
        self.rejections: dict[str, int] = request["rejections"]
        self.failures: dict[str, int] = {}
        self.is_news = False
        self.began = time.monotonic()

    def order(self, tests: Sequence[T], name: Callable[[T], str]) -> list[T]:
        self.began = time.monotonic()
        if self.way in ("learn", "try_anew"):
            return list(tests)
        return sorted(tests, key=lambda test: -self.rejections.get(name(test), 0))

    def fail(self, test: str, trace: TracebackType | None) -> None:
        frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(trace)]
        ours = [(file, line) for file, line in frames if is_ours(file)] or [("", 0)]
        if test not in self.failures:
            self.failures[test] = [line for file, line in ours if file == ours[0][0]][-1]
            os.write(notes.fileno(), json.dumps([test, self.failures[test]]).encode() + b"\n")

    def has_seen_enough(self, test: str) -> bool:
        if test in self.original:
            self.is_news |= self.failures.get(test, sys.maxsize) > self.original[test]
        is_over = self.way == "try" and bool(self.failures) and not self.is_news
        return is_over and time.monotonic() > self.began + GRACE_SECONDS


class Channel:
    def __init__(self, end: socket.socket) -> None:
        self.end, self.lines = end, end.makefile("rb")

    def say(self, value: object) -> None:
        self.end.sendall((value if isinstance(value, str) else json.dumps(value)).encode() + b"\n")

    def hear(self) -> str:
        return self.lines.readline().decode().strip()

    def close(self) -> None:
        """Left to the collector, it would raise a warning, which fails the tests of some projects."""
        self.lines.close()
        self.end.close()


referee: Referee | None = None
# In the process that is to collect the tests and stay.
parent: Channel | None = None
called: dict[int, CodeType] = {}
is_swapped = False
pytest_session: Any = None


def is_ours(file: str) -> bool:
    return os.path.abspath(file).startswith(ROOT) and "-packages/" not in file and file[0] != "<"


def note_call(frame: FrameType, event: str, arg: object) -> None:
    called[id(frame.f_code)] = frame.f_code


def leave(status: int) -> NoReturn:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        with contextlib.suppress(Exception):
            stream.flush()  # type: ignore[union-attr]
    os._exit(status)


def fork(request: dict[str, Any], seconds: float) -> str | None:
    """Returns how the child ended, or None in the child."""
    global referee
    state = random.getstate()
    child = os.fork()
    if not child:
        os.setpgid(0, 0)
        # It must not loop for ever if its parent is killed.
        with contextlib.suppress(ValueError):
            limit = int(seconds * (os.cpu_count() or 1)) + 2
            resource.setrlimit(resource.RLIMIT_CPU, (limit, limit))
        if is_swapped:
            random.setstate(state)
        referee = Referee(request)
        return None
    expired = []

    def stop(number: int, frame: object) -> None:
        expired.append(True)
        os.kill(child, signal.SIGKILL)

    handler = signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, handler)
    with contextlib.suppress(OSError):
        os.killpg(child, signal.SIGKILL)
    return TIMED_OUT if expired else str(status if status >= 0 else 128 - status)


def has_shared_state(channel: Channel) -> bool:
    """Whether forks would lack a thread, or share a connection or a place in a file."""
    for number in map(int, os.listdir("/dev/fd")):
        with contextlib.suppress(OSError):
            file = os.fstat(number)
            is_shared = stat.S_ISSOCK(file.st_mode) or stat.S_ISREG(file.st_mode) and file.st_nlink
            if is_shared and number != channel.end.fileno():
                return True
    return threading.active_count() > 1


def collected(is_whole: bool) -> None:
    """Called when the runner is about to run its tests. Returns only in a fork that is to run them."""
    global parent, is_swapped
    if parent is None:
        return
    channel, parent = parent, None
    can_stay = is_whole and sys.gettrace() is note_call and not has_shared_state(channel)
    sys.settrace(None)
    files = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in list(sys.modules.items())}
    ours = [name for name, file in files.items() if isinstance(file, str) and is_ours(file)]
    if not can_stay:
        channel.say([list(files), ours, False])
        os._exit(0)
    loaded, is_swapped = smidge_swap.Loaded(ROOT, called.values()), True
    sys.stdout.flush()
    channel.say([list(files), ours, True])
    while line := channel.hear():
        request = json.loads(line)
        paths = [ROOT + path for path in request["paths"]]
        for path in paths:
            loaded.prepare(path)
        gc.freeze()
        if (status := fork(request, request["seconds"])) is None:
            channel.close()
            try:
                for path in paths:
                    loaded.swap(path)
            except (smidge_swap.NeedsImport, SyntaxError, ValueError, KeyError, OSError):
                os._exit(NEEDS_IMPORT)
            return
        channel.say(status)
    os._exit(0)


def pytest_load_initial_conftests(early_config: Any, args: list[str]) -> None:
    os.environ["PYTEST_PLUGINS"] = os.environ["PYTEST_PLUGINS"].removeprefix(__name__).lstrip(",")
    # Neither makes a test pass or fail, and both take longer to start than a test does to run.
    plugins = early_config.pluginmanager
    args += ["-n0"] * plugins.hasplugin("xdist") + ["--no-cov"] * plugins.hasplugin("pytest_cov")
    early_config.known_args_namespace.cov_source = []


def pytest_runtestloop(session: Any) -> None:
    global pytest_session
    pytest_session = session
    # The other styles parse each file that a failure passes through.
    session.config.option.tbstyle = "native"
    # They have had their say in the order of the tests, and would only write their notes.
    for recorder in filter(None, map(session.config.pluginmanager.get_plugin, ["lfplugin", "nfplugin"])):
        session.config.pluginmanager.unregister(recorder)
    collected(is_whole=not session.testsfailed)
    if referee:
        session.items[:] = referee.order(session.items, lambda item: item.nodeid)


def pytest_exception_interact(node: Any, call: Any) -> None:
    if referee:
        referee.fail(node.nodeid, call.excinfo.tb)


def pytest_runtest_logfinish(nodeid: str) -> None:
    if referee and referee.has_seen_enough(nodeid):
        pytest_session.shouldfail = "stopping at the first failure"


def pytest_unconfigure() -> None:
    if is_swapped:
        leave(int(pytest_session.exitstatus))


def cases(suite: Any) -> Iterator[Any]:
    # A suite of the project's own kind may do more than run its tests.
    if type(suite) is unittest.TestSuite:
        for part in suite:
            yield from cases(part)
    else:
        yield suite


def watch_unittest() -> None:
    plain_run = unittest.TextTestRunner.run

    def run(runner: Any, suite: Any) -> Any:
        unittest.TextTestRunner.run = plain_run  # type: ignore[method-assign]
        collected(is_whole=not any(type(it).__module__ == "unittest.loader" for it in cases(suite)))
        if not referee:
            return plain_run(runner, suite)
        judge: Referee = referee

        class Result(runner.resultclass):  # type: ignore[misc]
            def _exc_info_to_string(self, error: Any, test: Any) -> Any:
                judge.fail(test.id(), error[2])
                return super()._exc_info_to_string(error, test)

            def stopTest(self, test: Any) -> None:
                super().stopTest(test)
                if judge.has_seen_enough(test.id()):
                    self.stop()

        runner.resultclass = Result
        tests = judge.order(list(cases(suite)), lambda test: getattr(test, "id", str)())
        result = plain_run(runner, unittest.TestSuite(tests))
        return leave(not result.wasSuccessful()) if is_swapped else result

    unittest.TextTestRunner.run = run  # type: ignore[method-assign, assignment]


class NeedsProject(BaseException):
    """No ImportError, which a dependency might take to mean that the project is not there."""


def load_dependencies(modules: list[str], ours: list[str]) -> None:
    packages = {name.partition(".")[0] for name in ours}

    class Guard:
        def find_spec(self, name: str, path: object, target: object = None) -> None:
            if name.partition(".")[0] in packages:
                raise NeedsProject

    sys.meta_path.insert(0, guard := Guard())
    for name in modules:
        with contextlib.suppress(BaseException):
            importlib.import_module(name)
    sys.meta_path.remove(guard)
    if rewriter := sys.modules.get("_pytest.assertion.rewrite"):
        # It would warn of each plugin that is loaded already.
        rewriter.AssertionRewritingHook._warn_already_imported = lambda *_: None
    gc.freeze()


def serve() -> None:
    """Returns only in a fork."""
    global parent
    smidge = Channel(socket.socket(fileno=os.dup(0)))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    collector, theirs = map(Channel, socket.socketpair())
    if not os.fork():
        smidge.close()
        collector.close()
        parent = theirs
        sys.settrace(note_call)
        return
    theirs.close()
    # A plain script has run to its end instead.
    modules, ours, can_swap = json.loads(collector.hear() or "[[], [], false]")
    load_dependencies(modules, ours)
    sys.stdout.flush()
    smidge.say("ready")

    original: dict[str, int] = {}
    rejections: dict[str, int] = {}
    while line := smidge.hear():
        request = json.loads(line) | {"original": original, "rejections": rejections}
        status: str | None = str(NEEDS_IMPORT)
        if can_swap and request["way"] in ("check", "try"):
            collector.say(request)
            status = collector.hear()
            if not status:
                break
        if status == str(NEEDS_IMPORT):
            status = fork(request, request["seconds_anew"])
        if status is None:
            smidge.close()
            collector.close()
            return
        notes.seek(0)
        failures = dict(map(json.loads, notes.readlines()))
        notes.seek(0)
        notes.truncate()
        if request["way"] == "learn":
            original = failures
        for test in failures:
            rejections[test] = rejections.get(test, 0) + 1
        smidge.say(status)
    os._exit(0)


def load_hidden_namesake() -> None:
    sys.path[:] = [path for path in sys.path if path != FOLDER]
    this = sys.modules.pop(__name__)
    with contextlib.suppress(ImportError):
        importlib.import_module(__name__)
    sys.modules[__name__] = this


# Before Python 3.10 the command line is not known yet, and the tests simply run.
command = getattr(sys, "orig_argv", [])
program = command[command.index("-m") + 1] if sys.argv[:1] == ["-m"] and "-m" in command else sys.argv[0]
is_pytest = os.path.basename(program) in ("pytest", "py.test")
if command and (is_pytest or program == "unittest" or program.endswith(".py")):
    import smidge_swap

    load_hidden_namesake()
    # What the tests start is not to stay as well.
    others = [path for path in os.environ["PYTHONPATH"].split(os.pathsep) if path != FOLDER]
    os.environ["PYTHONPATH"] = os.pathsep.join(others)
    notes = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
    if is_pytest:
        os.environ["PYTEST_PLUGINS"] = ",".join(filter(None, [__name__, os.environ.get("PYTEST_PLUGINS")]))
    else:
        watch_unittest()
    serve()
else:
    load_hidden_namesake()
