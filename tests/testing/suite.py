"""Tests for `pytest --clguard` to judge. Those that it must fail are named "test_bad_..."."""

import unittest

import numpy
import pyopencl as cl
import pyopencl.array
import pytest
from pyopencl.tools import context_dependent_memoize

KEPT = []


def make_context():
    return cl.Context(cl.get_platforms()[0].get_devices()[:1])


def make(context):
    return cl.Buffer(context, cl.mem_flags.READ_WRITE, 64)


@pytest.fixture(scope="session")
def context():
    return make_context()


@pytest.fixture(scope="module", params=[1, 2])
def shared(context):
    yield make(context)


@pytest.fixture(scope="session")
def queue(context):
    return cl.CommandQueue(context)


@pytest.fixture(scope="module")
def array(context):
    return pyopencl.array.empty(cl.CommandQueue(context), 4, numpy.int32)


@pytest.fixture
def own(context):
    return make(context)


@pytest.fixture
def leaking(context):
    KEPT.append(make(context))


@pytest.fixture(scope="class")
def wide_and_leaking(context):
    KEPT.append(make(context))


def test_bad_leak_beside_a_new_wider_fixture(context):
    KEPT.append(make(context))


def test_fixtures(shared, own):
    assert shared.size == own.size


def test_cycle(context):
    cycle = [make(context)]
    cycle.append(cycle)


def test_a_wider_queue_remembers_its_context(queue):
    assert make(queue.context).size == 64


def test_a_wider_array_remembers_its_events(array):
    array.set(numpy.ones(4, numpy.int32), async_=True)
    array.queue.finish()


def test_a_context_that_only_its_queue_keeps():
    assert cl.CommandQueue(make_context()).context.devices


def test_memoized(context):
    context_dependent_memoize(make)(context)


def test_bad_double_release_by_the_collector(context):
    buffer = make(context)
    cycle = [cl.Buffer.from_int_ptr(buffer.int_ptr, retain=False)]
    cycle.append(cycle)


def test_bad_leak_in_its_fixture(leaking):
    pass


@pytest.mark.parametrize("leaks", [False, pytest.param(True, id="test_bad_"), False])
def test_one_of_three(context, leaks):
    KEPT.extend([make(context)][:leaks])


def test_bad_assertion(context):
    buffer = make(context)
    assert buffer.size == 0


@pytest.mark.xfail
def test_expected_failure(own):
    assert own.size == 0


def test_skipped(own):
    pytest.skip("with a buffer in its frame")


@pytest.mark.clguard_keeps
def test_marked(context):
    KEPT.append(make(context))


class TestInstance:
    def test_attribute(self, context):
        self.buffer = make(context)


class TestWide:
    def test_first(self, wide_and_leaking):
        pass


class Unit(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.context = make_context()

    def setUp(self):
        self.buffer = make(self.context)

    def test_attributes(self):
        self.assertEqual(self.buffer.size, 64)

    def test_bad_leak_in_a_test_case(self):
        KEPT.append(self.buffer)
