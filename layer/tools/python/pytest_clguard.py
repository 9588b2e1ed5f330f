"""`pytest --clguard` fails each test that misuses or leaks an OpenCL object.

pytest imports this into every run, so it lies outside the package, whose import
loads the layer.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import sys
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, field
from types import FrameType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

import pytest
from _pytest.runner import runtestprotocol

if TYPE_CHECKING:
    from clguard import Finding

KEEPS = "clguard_keeps"
MOST_VISITS = 10_000  # Of the wider fixtures' objects, for each test.


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("clguard").addoption(
        "--clguard", action="store_true", help="fail each test that misuses or leaks OpenCL objects")


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Iterator[None]:
    """A conftest.py may choose the driver, so OpenCL must not start before it. But it may also
    start OpenCL, and the loader must then find the layer."""
    layers = os.environ.get("OPENCL_LAYERS", "")
    if early_config.known_args_namespace.clguard:
        # A kernel from its cache of binaries does not show what it only reads.
        os.environ["PYOPENCL_NO_CACHE"] = "1"
    if not early_config.known_args_namespace.clguard or "clguard" in layers:
        yield
        return
    import clguard

    with contextlib.suppress(clguard.Error):  # See start_layer.
        clguard.use_test_settings()
    os.environ["OPENCL_LAYERS"] = os.pathsep.join(filter(None, [layers, clguard.LIBRARY]))
    yield
    if layers:
        os.environ["OPENCL_LAYERS"] = layers
    else:
        os.environ.pop("OPENCL_LAYERS", None)


def start_layer() -> None:
    import clguard

    # Its wheel has a loader of its own, and the layer starts the one that is there.
    with contextlib.suppress(ImportError):
        importlib.import_module("pyopencl")
    # If the layer has started already, its mode stays.
    with contextlib.suppress(clguard.Error):
        clguard.use_test_settings()
    try:
        clguard.enable()
    except clguard.Error as error:
        raise pytest.UsageError(f"--clguard cannot guard this process: {error}") from error


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", f"{KEEPS}: with --clguard, this test may leave OpenCL objects alive")
    if config.getoption("clguard") and not config.getoption("help"):
        start_layer()
        config.pluginmanager.register(Judge(), "clguard-judge")


def collect_garbage(item: pytest.Item) -> None:
    """First drops what pytest and pyopencl keep for longer than a test."""
    getattr(item, "funcargs", {}).clear()
    for name in ("last_type", "last_value", "last_traceback", "last_exc"):
        vars(sys).pop(name, None)
    if tools := sys.modules.get("pyopencl.tools"):
        tools.clear_first_arg_caches()
    # A finalizer's garbage takes another pass.
    for _ in range(4):
        if gc.collect() == 0:
            break


def attributes_of(holder: object, name: str) -> dict[str, Any]:
    """Those of a collector's `obj`, or of a test's `instance`: the very dictionary, if any."""
    return getattr(getattr(holder, name, None), "__dict__", {})


def identities(attributes: dict[str, Any]) -> dict[str, int]:
    return {name: id(value) for name, value in attributes.items()}


def remembered_by(values: Iterable[object]) -> dict[tuple[int, int], Any]:
    """The contexts and events that pyopencl has cached on those values, by identity and handle."""
    found: dict[tuple[int, int], Any] = {}
    seen: set[int] = set()
    due: list[tuple[Any, bool]] = [(value, False) for value in values]
    while due and len(seen) < MOST_VISITS:
        value, is_inside = due.pop()
        if id(value) in seen:
            continue
        seen.add(id(value))
        kind = type(value)
        is_pyopencl = str(getattr(kind, "__module__", "")).startswith("pyopencl")
        if is_inside and is_pyopencl and kind.__name__ in ("Context", "Event", "NannyEvent"):
            found[id(value), value.int_ptr] = value
        if not issubclass(kind, (type, ModuleType, FunctionType, FrameType)):
            parts = gc.get_referents(value)[:MOST_VISITS]
            due += [(part, is_inside or is_pyopencl) for part in parts]
    return found


def excuse(objects: Iterable[Any]) -> None:
    """A release counts for the newest scope that has a reference, and these retains for none."""
    import clguard

    scope = clguard.scope_begin()
    copies = [each.from_int_ptr(each.int_ptr) for each in objects]
    clguard.scope_end(scope)
    copies.clear()


@dataclass
class Owner:
    """A test or a wider fixture, with the scopes that it answers for."""

    may_keep: bool = False
    scopes: list[int] = field(default_factory=list)

    def take_over(self) -> None:
        import clguard

        self.scopes.append(clguard.scope_begin())

    def end(self) -> list[Finding]:
        import clguard

        findings = [each for scope in self.scopes for each in clguard.scope_end(scope)]
        return [each for each in findings if not (self.may_keep and each.kind == "leak")]


def fail(report: pytest.TestReport, messages: list[str]) -> None:
    if not messages:
        return
    text = "\n".join(messages)
    if report.failed:
        report.sections.append(("clguard", text))
        return
    report.outcome = "failed"
    # Only a raised exception gives pytest's short summary a message.
    try:
        pytest.fail(text, pytrace=False)
    except pytest.fail.Exception:
        report.longrepr = pytest.ExceptionInfo.from_current().getrepr(style="no")
    vars(report).pop("wasxfail", None)


class Judge:
    """Judges a test after its teardown, and a wider fixture after its own."""

    def __init__(self) -> None:
        self.test = Owner()
        # The attributes of the test's `self`, and those that a wider fixture has put there.
        self.attributes: dict[str, Any] = {}
        self.wider_attributes: set[str] = set()
        self.fixtures: dict[object, Owner] = {}
        self.values: dict[object, object] = {}  # Of those fixtures.
        self.remembered: set[tuple[int, int]] = set()
        self.finished_fixtures: list[tuple[str, Owner]] = []
        # The test's reports, while they are held back. Else only its teardown can fail.
        self.held: list[pytest.TestReport] | None = None

    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool:
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        self.held = []
        try:
            reports = runtestprotocol(item, log=False, nextitem=nextitem)
        finally:
            self.held = None
        for report in reports:
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Iterator[None]:
        self.test = Owner(may_keep=item.get_closest_marker(KEEPS) is not None)
        self.test.take_over()
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any,
                             request: pytest.FixtureRequest) -> Generator[None, Any, None]:
        if request.scope == "function":
            yield
            return
        fixture = self.fixtures[fixturedef] = Owner()
        before = identities(attributes_of(request.node, "obj"))
        fixture.take_over()
        outcome = yield
        # What it has put on its class or module, as setUpClass does, lives until exit.
        fixture.may_keep = (outcome.excinfo is not None
                            or identities(attributes_of(request.node, "obj")) != before)
        self.wider_attributes |= set(attributes_of(request, "instance"))
        if outcome.excinfo is None:
            self.values[fixturedef] = value = outcome.get_result()
            self.remembered.update(remembered_by([value]))
        self.test.take_over()

    def pytest_fixture_post_finalizer(self, fixturedef: Any) -> None:
        self.values.pop(fixturedef, None)
        if fixture := self.fixtures.pop(fixturedef, None):
            self.finished_fixtures.append((fixturedef.argname, fixture))

    def excuse_what_fixtures_remember(self) -> None:
        now = remembered_by(self.values.values())
        if new := now.keys() - self.remembered:
            excuse(now[key] for key in new)
        self.remembered = set(now)

    # Outermost, so that other plugins have seen the test's fixtures.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, None]:
        report: pytest.TestReport = (yield).get_result()
        # An exception has then cut its clean-up short.
        self.test.may_keep |= report.failed or hasattr(report, "wasxfail")
        if self.held is not None:
            self.held.append(report)
        if report.when != "teardown":
            self.attributes = attributes_of(item, "instance")
            return
        for name in set(self.attributes) - self.wider_attributes:
            del self.attributes[name]
        self.attributes, self.wider_attributes = {}, set()
        collect_garbage(item)
        self.excuse_what_fixtures_remember()
        call = next((each for each in self.held or () if each.when == "call"), report)
        fail(call, [finding.message for finding in self.test.end()])
        finished, self.finished_fixtures = self.finished_fixtures, []
        fail(report, [f"fixture {name!r}: {finding.message}"
                      for name, fixture in finished for finding in fixture.end()])
