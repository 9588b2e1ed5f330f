"""Run with `pytest --clguard`. The second test has a bug, and only it fails."""

from collections.abc import Iterator

import pyopencl as cl
import pytest

HISTORY = []


@pytest.fixture(scope="module")
def context() -> Iterator[cl.Context]:
    yield cl.Context(cl.get_platforms()[0].get_devices()[:1])


def test_size(context: cl.Context) -> None:
    assert cl.Buffer(context, cl.mem_flags.READ_WRITE, 64).size == 64


def test_history(context: cl.Context) -> None:
    HISTORY.append(cl.Buffer(context, cl.mem_flags.READ_WRITE, 64))  # The bug.


def test_devices(context: cl.Context) -> None:
    assert len(context.devices) == 1
