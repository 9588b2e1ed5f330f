"""Shows that the judge can fail: on written traces, and on layers that meddle."""

import os
import subprocess
import sys
import unittest
from pathlib import Path

from exceptions import TRAITS, Traits
from judge import Judge


def driver(text: str, result: str = "0", callback: str = "0", thread: int = 1) -> list[str]:
    name, _, arguments = text.partition(" ")
    return [f"D+ {thread} {name} {callback} {arguments}", f"D- {thread} {result}"]


def program(text: str, *inside: list[str], result: str = "0", thread: int = 1) -> list[str]:
    name, _, arguments = text.partition(" ")
    return [f"P+ {thread} {name} 0 {arguments}", *sum(inside, []), f"P- {thread} {result}"]


def plain(text: str, result: str = "0", callback: str = "0") -> list[str]:
    """A call that is passed on and no more."""
    return program(text, driver(text, result, callback), result=result)


def new_buffer(address: str, size: int = 64, flags: int = 1) -> list[str]:
    return plain(f"clCreateBuffer context=c {flags:x} {size:x} 0 _", f"0 mem={address}")


def new_queue(address: str) -> list[str]:
    return plain("clCreateCommandQueue context=c device=d 0 _", f"0 queue={address}")


def bind(index: int, value: str) -> list[str]:
    return plain(f"clSetKernelArg kernel=f {index} 8 value={value}")


def launch(waits: str = "0 0", event: str = "0") -> str:
    return f"clEnqueueTask queue=a kernel=f {waits} {event}"


START = [
    *plain("clCreateContext 0 1 device=d 0 _ _", "0 context=c"),
    *new_queue("a"),
    *plain("clCreateProgramWithSource context=c 1 99 0 _", "0 program=9"),
    *plain("clCreateKernel program=9 99 _", "0 kernel=f"),
    *new_buffer("b"),
    *plain("clCreateUserEvent context=c _", "0 event=1"),
]
GATED = launch("1 event=1")
FLUSH = driver("clFlush queue=a")
MARKER = driver("clEnqueueMarkerWithWaitList queue=a 0 0 out", "0 event=7")
STATUS = driver("clGetEventInfo event=1 11d3 4 99 _")
OPEN_GATE = "clSetUserEventStatus event=1 0"


class WrittenTraces(unittest.TestCase):
    """Each test has a trace that is on the list, and others that just miss it."""

    def faults(self, *parts: list[str], on: str = "") -> list[str]:
        judge = Judge(TRAITS.get(on, Traits()))
        judge.read(sum(parts, START))
        return [fault.kind for fault in judge.faults]

    def allowed(self, *parts: list[str], on: str = "") -> None:
        self.assertEqual(self.faults(*parts, on=on), [])

    def refused(self, kind: str, *parts: list[str], on: str = "") -> None:
        faults = self.faults(*parts, on=on)
        self.assertTrue(any(kind in fault for fault in faults), faults)

    def test_a_call_is_passed_on_once_as_it_is(self) -> None:
        self.allowed(plain(launch()))
        self.refused("dropped clEnqueueTask", program(launch()))
        self.refused("added clEnqueueTask", program(launch(), driver(launch()), driver(launch())))
        self.refused("dropped clEnqueueTask", program(GATED, driver(launch())))
        self.refused("changed the outcome", program(launch(), driver(launch(), "-5")))
        self.refused("added clFinish in", program(launch(), driver(launch()),
                                                  driver("clFinish queue=a")))
        self.refused("added clFlush outside", program(launch(), driver(launch()),
                                                      driver("clFlush queue=a", thread=2)))

    def test_nothing_is_judged_once_exit_begins(self) -> None:
        self.allowed(["exit"], FLUSH)

    def test_only_the_last_release_must_reach_the_driver(self) -> None:
        retain, release = "clRetainMemObject mem=b", "clReleaseMemObject mem=b"
        self.allowed(program(retain), program(release), plain(release))
        self.refused("in use", program(retain), plain(release))
        self.refused("held back the release of a mem", program(release))
        self.refused("in use or gone", program(release, driver(release), driver(release)))
        self.refused("added clRetainMemObject", program(launch(), driver(launch()), driver(retain)))

    def test_a_flush_takes_the_place_of_a_queues_release(self) -> None:
        start = plain(launch()) + program("clRetainCommandQueue queue=a")
        release = "clReleaseCommandQueue queue=a"
        self.allowed(start, program(release, FLUSH))
        self.refused("dropped the flush", start, program(release))
        self.refused("added clFlush", start, program(release, FLUSH, FLUSH))
        self.refused("added clFlush", program(release, FLUSH, driver(release)))
        self.allowed(start, program(release), on="oclgrind")
        self.refused("added clFlush", start, program(release, FLUSH), on="oclgrind")

    def test_a_parent_goes_with_its_last_child(self) -> None:
        parent, child = "clReleaseProgram program=9", "clReleaseKernel kernel=f"
        self.allowed(program(parent), program(child, driver(child), driver(parent)))
        self.refused("release of a program", program(parent), plain(child))

    def test_an_event_does_not_keep_its_queue(self) -> None:
        self.refused("release of a queue", plain(launch(event="out"), "0 event=2"),
                     plain("clFinish queue=a"), program("clReleaseCommandQueue queue=a"))

    def test_a_call_on_another_thread_keeps_its_object(self) -> None:
        release, query = "clReleaseMemObject mem=b", "clGetMemObjectInfo mem=b 1102 8 99 _"
        other = program(release, thread=2)
        self.allowed(program(query, driver(query), other, driver(release)))
        self.refused("release of a mem", program(query, driver(query), other))

    def test_a_callback_keeps_its_event_until_it_returns(self) -> None:
        release = "clReleaseEvent event=2"
        start = (plain(launch(event="out"), "0 event=2")
                 + plain("clSetEventCallback event=2 0 callback _", callback="5")
                 + program(release))
        self.allowed(start, ["C+ 2 5", *driver(release, thread=2), "C- 2"], plain(launch()))
        self.refused("release of a event", start, ["C+ 2 5", "C- 2"], plain(launch()))

    def test_a_small_argument_is_put_off_until_it_is_replaced(self) -> None:
        release, unbind = "clReleaseMemObject mem=b", "clSetKernelArg kernel=f 0 8 0"
        start = bind(0, "b") + program(release)
        self.allowed(start, program(unbind, driver(unbind), driver(release)))
        self.refused("release of a mem", start, plain(unbind))
        self.refused("release of a mem", start, plain("clReleaseKernel kernel=f"))
        for unusual in (new_buffer("b", size=(4 << 20) + 1), new_buffer("b", flags=8),
                        plain("clSetMemObjectDestructorCallback mem=b callback _", callback="5")):
            self.refused("release of a mem", unusual, start)

    def test_what_is_put_off_is_bounded(self) -> None:
        buffers = [new_buffer(f"b{i}", 4 << 20) + bind(i, f"b{i}")
                   + program(f"clReleaseMemObject mem=b{i}") for i in range(4)]
        self.allowed(*buffers[:3])
        self.refused("more than 12 MiB", *buffers)
        queues = [new_queue(f"a{i}") + plain("clGetEventInfo event=1 11d0 8 99 _", f"0 answer=a{i}")
                  + program(f"clReleaseCommandQueue queue=a{i}") for i in range(9)]
        self.allowed(*queues[:8])
        self.refused("more than 8 queues", *queues)

    def test_a_call_is_repeated_only_after_memory_was_freed(self) -> None:
        release, create = "clReleaseMemObject mem=b", "clCreateBuffer context=c 1 40 0 _"
        start = bind(0, "b") + program(release)
        failed, again = driver(create, "-4"), driver(create, "0 mem=b2")
        self.allowed(start, program(create, failed, driver(release), again, result="0 mem=b2"))
        self.refused("added clCreateBuffer", start, program(create, failed, again))

    def test_a_status_is_asked_only_in_a_free(self) -> None:
        free = "clSVMFree context=c 1000"
        self.allowed(program(free, STATUS, driver(free)),
                     driver("clGetMemObjectInfo mem=b 1102 8 99 _"))
        self.refused("added a status query", program(launch(), STATUS, driver(launch())))

    def test_an_event_is_added_only_for_svm_or_a_gate(self) -> None:
        with_event = program(launch(), driver(launch(event="out"), "0 event=2"))
        svm = (plain("clSVMAlloc context=c 1 40 0", "? pointer=1000")
               + plain("clSetKernelArgSVMPointer kernel=f 0 1000"))
        finish = "clFinish queue=a"
        self.allowed(svm, with_event,
                     program(finish, driver(finish), driver("clReleaseEvent event=2")))
        self.allowed(plain(GATED), with_event)
        self.refused("release of a event", svm, with_event, plain(finish))
        self.refused("added an event", with_event)
        self.refused("added an event", plain(GATED), plain(OPEN_GATE), with_event)

        def read_into(address: str) -> list[str]:
            read = f"clEnqueueReadBuffer queue=a mem=b 0 0 4 {address} 0 0"
            return program(f"{read} 0", driver(f"{read} out", "0 event=2"))

        self.allowed(svm, read_into("1010"))
        self.refused("added an event", svm, read_into("2000"))

    def test_a_marker_comes_only_before_a_new_gate_on_a_busy_queue(self) -> None:
        marked = program(GATED, MARKER, driver(GATED))
        self.allowed(plain(launch()), marked)
        self.refused("added clEnqueueMarker", marked)
        self.refused("added clEnqueueMarker", plain(GATED), marked)
        self.refused("added clEnqueueMarker", plain(launch()), plain(OPEN_GATE), marked)

    def test_another_queue_that_is_held_back_is_a_gate(self) -> None:
        other = new_queue("2") + plain("clEnqueueTask queue=2 kernel=f 1 event=1 out", "0 event=3")
        behind = launch("1 event=3")
        marked = program(behind, MARKER, driver(behind))
        self.allowed(plain(GATED), other, marked)
        self.refused("added clEnqueueMarker", plain(GATED), other, plain(OPEN_GATE), marked)

    def test_a_busy_queues_last_release_may_add_a_marker_with_a_callback(self) -> None:
        release = "clReleaseCommandQueue queue=a"
        callback = driver("clSetEventCallback event=7 0 callback _", callback="5")
        marked = [*MARKER, *callback, *driver(release)]
        self.allowed(plain(launch()), program(release, marked))
        self.refused("added clEnqueueMarker", program(release, marked))
        self.refused("added clSetEventCallback", plain(launch()),
                     program(release, marked, callback))
        held_back = plain(GATED) + program(release, FLUSH)
        self.allowed(held_back, program(OPEN_GATE, driver(OPEN_GATE), marked))
        self.refused("added clSetEventCallback", plain(launch()),
                     program(GATED, MARKER, callback, driver(GATED)))
        kept = [*MARKER, *callback, *driver("clRetainEvent event=7"), *driver(release)]
        self.refused("added clRetainEvent", plain(launch()), program(release, kept))
        self.allowed(plain(launch()), plain("clGetEventInfo event=1 11d0 8 99 _", "0 answer=a"),
                     program(release, kept))
        self.refused("release of a queue", held_back, plain(OPEN_GATE))

    def test_a_drivers_exception_is_for_it_alone(self) -> None:
        finish = program("clFinish queue=a", MARKER, driver("clFinish queue=a"),
                         driver("clReleaseEvent event=7"))
        self.allowed(finish, on="rusticl")
        self.refused("added clEnqueueMarker", finish, on="pocl")
        kept = (plain("clCreateSubDevices device=d 99 1 out _", "0 device=d1")
                + program("clReleaseDevice device=d1"))
        self.allowed(kept, on="pocl")
        self.refused("release of a device", kept, on="rusticl")

    def test_only_what_looks_like_a_released_handle_is_probed(self) -> None:
        text = "clSetKernelArg kernel=f 0 8 value=b"
        probed = program(text, driver("clSetKernelArg kernel=f 0 8 0", "-50"), driver(text))
        self.allowed(plain("clReleaseMemObject mem=b"), probed)
        self.refused("added clSetKernelArg", probed)


class RealLayers(unittest.TestCase):
    def compare(self, meddle: str) -> subprocess.CompletedProcess[str]:
        environment = {name: value for name, value in os.environ.items()
                       if name not in ("CLGUARDTEST_LAYER", "CLGUARDTEST_KEEP")}
        return subprocess.run(
            [sys.executable, Path(__file__).with_name("compare.py"), "never-worse", "fake",
             Path(os.environ["CLGUARDTEST_UNFELT"], "libmeddler.so"), "--filter=^tidy$"],
            env=environment | {"CLGUARDTEST_MEDDLE": meddle}, capture_output=True, text=True)

    def test_a_layer_that_does_nothing_passes(self) -> None:
        result = self.compare("")
        self.assertEqual(result.returncode, 0, result)

    def test_a_layer_that_meddles_fails(self) -> None:
        for how, fault in {
            "flush": "added clFlush in clEnqueueReadBuffer",
            "keep": "held back the release of a kernel",
            "crash": "it ended with status -6",
            "change": "dropped clCreateBuffer",
        }.items():
            with self.subTest(how):
                result = self.compare(how)
                self.assertEqual(result.returncode, 1, result)
                self.assertIn(fault, result.stdout)


if __name__ == "__main__":
    unittest.main()
