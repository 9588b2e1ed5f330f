"""Breaks one of PoCL 7's promises at a time, and sees that the check names it."""

import concurrent.futures
import os
import re
import unittest
from pathlib import Path

from tests.check.test_check import PROGRAM, CheckTest, cells
from tests.support.harness import BUILD, SOURCE

SCENARIO = BUILD / "libexec/clguard/clguard-scenario"
MUTANT_DRIVER = BUILD / "tests/check/libmutant_driver.so"

# The mutant, a scenario that must catch it, and a part of what that must say.
TABLE = """
kernel-waits-for-first-event     commands-wait-for-whole-list       clEnqueueNDRangeKernel did not wait for event 2 of the 2
kernel-waits-for-16-events       commands-wait-for-whole-list       did not wait for event 17 of the 300
copy-waits-for-last-event        commands-wait-for-whole-list       clEnqueueCopyBuffer did not wait for event 1 of the 2
fill-ignores-wait-list           commands-wait-for-user-event       clEnqueueFillBuffer did not wait for the user event
unmap-ignores-wait-list          commands-wait-for-user-event       clEnqueueUnmapMemObject did not wait for the user event
marker-ignores-wait-list         commands-wait-for-user-event       clEnqueueMarkerWithWaitList did not wait for the user event
read-waits-only-for-user-events  commands-wait-for-other-commands   clEnqueueReadBuffer did not wait for another queue's command
barrier-is-a-marker              barrier-holds-later-commands       did not wait for a barrier with no wait list
old-barrier-does-nothing         barrier-holds-later-commands       did not wait for clEnqueueBarrier before it
marker-is-complete-at-once       marker-waits-for-earlier-commands  clEnqueueMarker did not wait for an earlier
queues-are-out-of-order          in-order-queue-keeps-order         before it on an in-order queue
finish-only-flushes              finish-waits-for-every-command     clFinish did not wait for
wait-is-for-first-event          wait-waits-for-every-event         clWaitForEvents did not wait for event 2 of 3
rectangle-read-never-blocks      blocking-reads-wait                a blocking clEnqueueReadBufferRect returned before
map-never-blocks                 blocking-reads-wait                a blocking clEnqueueMapBuffer returned before
barrier-waits-for-8-events       commands-wait-for-whole-list       clEnqueueBarrierWithWaitList did not wait for event 9 of the 300
wait-is-for-32-events            wait-waits-for-every-event         clWaitForEvents did not wait for event 65 of 300
finish-is-for-own-thread         finish-waits-for-every-command     did not wait for another thread's command
zero-copy-map-skips-wait-list    commands-wait-for-user-event       clEnqueueMapBuffer on CL_MEM_USE_HOST_PTR did not wait
image-write-never-blocks         host-data-is-copied-in-time        clEnqueueWriteImage used its source after it returned
copy-ignores-offset              results-are-there-after-waits      clEnqueueCopyBuffer had not given the right data
launch-ignores-offset            results-are-there-after-waits      clEnqueueNDRangeKernel had not given the right data
image-read-ignores-pitch         results-are-there-after-waits      clEnqueueReadImage had not given the right data
map-ignores-offset               maps-show-and-keep-data            did not show the latest data
fill-takes-one-byte              fills-repeat-their-pattern         with a pattern of 2 bytes gave wrong data
map-loses-writes                 maps-show-and-keep-data            with CL_MAP_WRITE lost what was written
read-only-map-loses-writes       maps-show-and-keep-data            a CL_MEM_READ_ONLY buffer with CL_MAP_WRITE lost
large-copy-drops-its-tail        transfers-take-any-size            a copy of 4097 bytes gave wrong data
rectangle-has-one-row-pitch      rectangles-follow-their-pitches    clEnqueueReadBufferRect from both pitches to no pitches
image-write-ignores-slice-pitch  images-follow-their-pitches        a write to a 3D image with pitches gave wrong data
launch-ignores-group-size        launches-cover-their-range         a launch in 1D gave wrong data
host-data-is-not-copied          host-data-is-copied-in-time        CL_MEM_COPY_HOST_PTR did not copy
sub-buffer-ignores-origin        sub-buffer-shares-its-parents-data did not see each other's writes
clone-is-the-original            kernels-keep-their-own-arguments   a clone's argument changed the original's
queued-reads-as-complete         statuses-only-advance              was neither queued nor submitted
complete-reads-as-running        statuses-only-advance              was not CL_COMPLETE after a wait
callback-comes-twice             callbacks-come-once-when-due       came twice
callback-comes-when-running      late-callbacks-still-come          was given another status
callback-comes-at-once           callbacks-come-once-when-due       came too early
late-callback-is-lost            late-callbacks-still-come          that had already ended never came
equal-callbacks-are-merged       callbacks-come-once-when-due       a callback that was set twice came once
profiling-starts-at-the-end      profiling-follows-the-command      a slow kernel took no time
build-never-calls-back           build-callbacks-come-once          the callback of a build never came
user-event-can-be-set-twice      user-event-is-set-once             a user event could be set twice
profiling-ends-before-it-starts  profiling-follows-the-command      were out of order
user-event-error-is-success      failed-event-ends-its-commands     ran after a user event in its wait list failed
wait-hides-failure               failed-event-fails-waits           clWaitForEvents did not give the error
partition-fails                  retains-and-releases-are-counted   error -18 from clCreateSubDevices
svm-fails                        maps-show-and-keep-data            clSVMAlloc failed
destructor-ignores-commands      commands-keep-their-objects        a memory object was deleted before the
destructor-comes-twice           every-memory-object-calls-back     came twice
context-never-calls-back         retains-and-releases-are-counted   a context was not deleted after its last release
sampler-retain-does-nothing      retains-and-releases-are-counted   a retain of a sampler did not add one
fill-keeps-its-image             commands-let-go-of-their-objects   clEnqueueFillImage kept its memory objects
sub-buffer-keeps-parent-for-good buffer-goes-with-last-sub-buffer   a buffer was not deleted after its sub-buffer
query-retains-program            queries-do-not-retain              CL_KERNEL_PROGRAM retained its answer
launch-keeps-its-kernel          used-objects-leave-nothing-behind  memory grows with each launch and release of a kernel
events-leak                      objects-leave-nothing-behind       memory grows with each creation and release of a user event
samplers-leak                    objects-leave-nothing-behind       memory grows with each creation and release of a sampler
svm-leaks                        objects-leave-nothing-behind       memory grows with each clSVMAlloc and clSVMFree
maps-leak                        commands-leave-nothing-behind      memory grows with each clEnqueueMapBuffer
callbacks-leak                   events-leave-nothing-behind        memory grows with each command with a callback
queue-properties-leak            objects-leave-nothing-behind       creation and release of a queue with properties
queries-leak                     objects-leave-nothing-behind       memory grows with each creation and release of a buffer
failed-user-events-leak          objects-leave-nothing-behind       creation and release of a failed user event
blocking-writes-leak             events-leave-nothing-behind        memory grows with each blocking clEnqueueWriteBuffer
unmaps-keep-their-event          events-leave-nothing-behind        grows with each clEnqueueUnmapMemObject with an event
svm-free-takes-first-pointer     objects-leave-nothing-behind       memory grows with each clSVMAlloc and clEnqueueSVMFree
contexts-leak-a-file             objects-leave-nothing-behind       open files grows with each creation and release of a context
queues-leak-a-thread             objects-leave-nothing-behind       threads grows with each creation and release of a queue
own-queues-events-are-dropped    commands-wait-for-other-commands   clEnqueueCopyBuffer did not wait for its own queue's command
release-does-not-flush           release-flushes-every-command      a queue's release did not flush clEnqueueFillBuffer
small-write-is-staged-early      writes-send-what-reads-brought     clEnqueueWriteBuffer took its source before an earlier read
argument-cache-compares-8-bytes  arguments-arrive-whole             wrong arguments after one byte of 16 had changed
svm-argument-loses-its-offset    arguments-arrive-whole             an argument that points into SVM lost its offset
unaligned-host-pointer-is-copied maps-show-and-keep-data            did not point into the program's array
migration-to-host-loses-data     migration-keeps-data               a migration lost the data of a buffer
invalidating-map-discards-all    maps-show-and-keep-data            with CL_MAP_WRITE_INVALIDATE_REGION lost what was written
fill-ignores-channel-order       image-fills-follow-the-format      a fill of a CL_BGRA image of CL_UNORM_INT8 gave wrong data
image-of-buffer-is-a-copy        image-shares-its-buffers-data      a 1D image did not show what was written to its buffer
callback-precedes-status         callbacks-may-enqueue              was not CL_COMPLETE inside its CL_COMPLETE callback
release-cancels-callbacks        waiting-command-keeps-event        the released event of clEnqueueCopyBuffer never called back
late-callback-gets-latest-status late-callbacks-still-come          that had already ended was given another status
svm-map-has-a-buffers-type       events-describe-their-commands     the event of clEnqueueSVMMap has the wrong command type
profiling-is-available-early     profiling-follows-the-command      a command that had not run had profiling times
wait-reports-only-last-event     failed-event-fails-waits           for a list that starts with a failed event
destructors-come-oldest-first    every-memory-object-calls-back     did not come in reverse order
svm-free-calls-back-at-once      commands-wait-for-user-event       clEnqueueSVMFree did not wait for the user event
long-wait-lists-leak             wait-lists-leave-nothing-behind    grows with each clEnqueueNDRangeKernel with a long wait list
failed-builds-leak               errors-leave-nothing-behind        memory grows with each build that fails
"""
MUTANTS = [line.split(maxsplit=2) for line in TABLE.strip().splitlines()]


class MutantTest(CheckTest):
    ALWAYS = ["--without-layer", "--no-backtraces"]

    def setUp(self):
        super().setUp()
        self.pocl = self.real_driver("pocl7")
        self.library = (Path(self.pocl["OCL_ICD_VENDORS"]) / "pocl7.icd").read_text().strip()

    def mutant(self, name):
        return self.pocl | {
            "OCL_ICD_VENDORS": MUTANT_DRIVER,
            "OCL_ICD_FILENAMES": MUTANT_DRIVER,
            "CLGUARDTEST_WRAPPED": self.library,
            "CLGUARDTEST_MUTANT": name,
        }

    def for_each(self, items, attempt):
        """Several at once, since many wait for what never comes."""
        with concurrent.futures.ThreadPoolExecutor(3) as pool:
            for item, future in [(it, pool.submit(attempt, *it)) for it in items]:
                with self.subTest(item[0]):
                    future.result()


class Mutants(MutantTest):
    def test_the_table_has_every_mutant(self):
        source = (SOURCE / "tests/check/mutant_driver.cc").read_text()
        self.assertCountEqual(
            re.findall(r'^    \{"([a-z0-9-]+)",', source, re.MULTILINE),
            [name for name, _, _ in MUTANTS] + ["none", "finish-reads-freed-memory"],
        )

    def test_each_is_named_by_a_scenario_that_pocl_passes(self):
        def attempt(name, scenario, message):
            # On a busy machine a driver's backlog can hide a small leak. FullMutants counts that.
            for _ in range(3 if "grows" in message else 1):
                done = self.call(SCENARIO, scenario, status=None, **self.mutant(name))
                if message in done.stdout:
                    break
            self.assertIn(message, done.stdout)
            self.assertEqual(done.returncode, 0 if name == "none" else 70, done.stdout + done.stderr)

        self.for_each([("none", it, "kept") for it in sorted({it for _, it, _ in MUTANTS})], attempt)
        self.for_each(MUTANTS, attempt)

    def test_the_layer_makes_no_refused_command_a_crash(self):
        # PoCL 7.1 writes through the event of an SVM copy that it refuses, and the layer asks for one.
        done = self.call(PROGRAM, "check", "--filter=refused-commands-leave-nothing", "--timeout=60",
                         "--no-backtraces", "--json=r.json", status=1, **self.pocl)
        bare, guarded = cells(self.read("r.json"))
        self.assertEqual((guarded["outcome"], guarded["broken"]), (bare["outcome"], bare["broken"]),
                         done.stdout)

    def test_a_known_broken_promise_hides_no_other(self):
        only = ["--filter=commands-wait-for-user-event", "--timeout=60"]
        known = self.report(*only, status=1, **self.mutant("fill-ignores-wait-list"))
        self.assertIn("(Execution Model)\n    broken: clEnqueueFillBuffer did not wait", self.printed.stdout)
        self.report(*only, self.baseline(known), **self.mutant("fill-ignores-wait-list"))
        other = self.mutant("unmap-ignores-wait-list")
        [cell] = cells(self.report(*only, self.baseline(known), "--junit=r.xml", status=1, **other))
        self.assertEqual(cell["change"], "regression")
        self.assertIn(cell["broken"][0], (self.folder / "r.xml").read_text())

    def test_nor_does_it_in_an_expectations_file(self):
        only = ["--filter=commands-wait-for-user-event", "--timeout=60"]
        known = self.mutant("fill-ignores-wait-list")
        self.report(*only, "--write-expectations=known.txt", status=1, **known)
        self.report(*only, "--expectations=known.txt", **known)
        with (self.folder / "known.txt").open("a") as file:
            file.write("commands-*,flake,clEnqueueCopy*\n")
        [cell] = cells(self.report(*only, "--expectations=known.txt", status=1, **self.mutant("unmap-ignores-wait-list")))
        self.assertNotIn("expected", cell)


class FullMutants(MutantTest):
    """The manual's score.

    Each mutant gets only its scenario. With CLGUARDTEST_WHOLE it gets the whole
    check, against a baseline.
    """

    def test_each_is_caught_five_times_of_five(self):
        whole = "CLGUARDTEST_WHOLE" in os.environ
        if whole:
            baseline = self.baseline(self.report(status=None, **self.mutant("none")))

        def attempt(name, scenario, message):
            for _ in range(5):
                choice = baseline if whole else f"--filter={scenario}"
                self.check(choice, f"--json={name}.json", status=1, **self.mutant(name))
                [cell] = cells(self.read(f"{name}.json"), scenario=scenario)
                self.assertIn(message, "\n".join(cell.get("broken", [])))

        self.for_each(MUTANTS, attempt)

    def test_the_unchanged_driver_passes_twenty_times_of_twenty(self):
        baseline = self.baseline(self.report(status=None, **self.mutant("none")))
        for _ in range(20):
            self.check(baseline, status=0, **self.mutant("none"))


if __name__ == "__main__":
    unittest.main()
