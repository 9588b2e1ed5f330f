"""The short set: DLLs' constructors and destructors, the ways in, and stacks.

    test_quick.py BUILD_FOLDER [unittest's arguments]
"""

import re
import shutil
import unittest
from pathlib import Path

from harness import (ACCESS_VIOLATION, BUILD, FAKE, POCL, PROGRAMS, SCENARIOS, WineCase,
                     start_wine, wine)

LAYER = BUILD / "bin/clguard.dll"
DLLS = SCENARIOS / "clguard-scenario-dlls.exe"
OWN = PROGRAMS / "windows_programs.exe"
EARLY = PROGRAMS / "starts_early.exe"
REFUSAL = (r"clguard: late-call: {}: a call from the destructor of {} would .*"
           r"Do this work before exit")


def setUpModule():
    start_wine()


class Case(WineCase):
    driver = POCL

    def guarded(self, *command, layer=LAYER, **variables):
        self.log.write_text("")
        report = self.folder / "report.json"
        report.unlink(missing_ok=True)
        result = wine(PROGRAMS / "guarded.exe", layer, *command, FAKECL_LOG=self.log,
                      CLGUARD_REPORT=report, **{"OCL_ICD_FILENAMES": self.driver} | variables)
        self.read_report(report)
        return result

    def expect_clean_destructors(self):
        for use in ("releases", "queries", "finishes", "waits", "unmaps", "finishes-work",
                    "waits-for-work", "unmaps-and-finishes", "joins-worker"):
            for order in ("linked", "loaded"):
                with self.subTest(order=order, use=use):
                    result = self.guarded(DLLS, f"{order}-dll-{use}", CLGUARD_LEAKS="1",
                                          CLGUARD_ERROR_EXITCODE="9")
                    self.expect(result, ["released"])
                    self.assertEqual(self.findings(), [])
                    self.assertEqual(self.report["objects"]["context"], {"created": 1, "live": 0})


class RealDriver(Case):
    def test_destructors_work_in_an_elevated_process(self):
        self.elevate(POCL)
        self.expect_clean_destructors()

    def test_a_read_that_would_hang_fails_and_names_the_dll(self):
        for order, dll in (("linked", "scenario_library.dll"), ("loaded", "scenario_plugin.dll")):
            with self.subTest(order):
                result = self.guarded(DLLS, f"{order}-dll-reads")
                self.expect(result, ["released"])
                self.assertRegex(result.stderr, REFUSAL.format("clEnqueueReadBuffer", dll))
                self.assertEqual(self.findings(), ["late-call"])

    def test_only_the_waits_that_would_hang_fail(self):
        result = self.guarded(OWN, "late-command")
        self.expect(result,
                    ["enqueue 0", "wait -59", "finish -59", "another queue 0", "user event -59"])
        self.assertIn("a user event that no thread is left to set", result.stderr)

    def test_a_device_that_needs_no_threads_reads_what_was_unmapped(self):
        self.expect(self.guarded(OWN, "late-unmap-with-event", POCL_DEVICES="basic"),
                    ["wait 0", "read 0", "value 5"])

    def test_a_late_release_calls_back_as_it_does_with_no_layer(self):
        said = ["destroyed", "release 0"]
        self.expect(self.bare("late-destructor-callback", OCL_ICD_FILENAMES=POCL), said)
        self.expect(self.guarded(OWN, "late-destructor-callback"), said)

    def test_a_destructor_takes_the_lock_of_its_killed_worker(self):
        self.expect(self.guarded(OWN, "late-join-under-lock"), ["released"])

    def test_a_true_leak_is_named_with_its_line_and_sets_the_status(self):
        result = self.guarded(OWN, "one-leak", CLGUARD_LEAKS="1", CLGUARD_STACKS="1",
                              CLGUARD_ERROR_EXITCODE="9")
        self.expect(result, ["released"], 9)
        self.assertEqual(self.findings(), ["leak"])
        source = (Path(__file__).parent / "programs.cc").read_text().splitlines()
        line = next(i for i, text in enumerate(source, 1) if "void LeakABuffer" in text)
        self.assertRegex(result.stderr,
                         rf"#\d /\S*tests/windows/programs.cc:{line} in \S*.*LeakABuffer\n")
        # That file was compiled without -g.
        self.assertIn("clguard::scenarios::Rig::NewBuffer (", result.stderr)

    def test_a_constructor_that_will_hang_is_named_first(self):
        self.elevate(POCL)
        for use, call in (("devices", "clGetDeviceIDs"), ("context", "clCreateContextFromType")):
            with self.subTest(use):
                result = self.guarded(EARLY, EARLY=use, until="the program calls.")
                self.assertIsNone(result.returncode)
                self.assertRegex(result.stderr, call + ", called from a constructor or destructor "
                                 "of test_early.dll, is about to hang")

    def test_a_constructor_that_will_not_hang_is_left_in_peace(self):
        for variables in ({"EARLY": "platforms"}, {"EARLY": "devices", "POCL_DEVICES": "basic"},
                          {"EARLY": "devices", "OCL_ICD_FILENAMES": FAKE}):
            with self.subTest(variables):
                result = self.guarded(EARLY, **variables)
                self.assertEqual((result.returncode, result.stderr), (0, ""))

    def test_validation_names_faults_and_spares_a_correct_dll(self):
        for name, kind in (("write-while-mapped", "use-while-mapped"),
                           ("write-past-heap-block", "host-overrun")):
            with self.subTest(name):
                result = self.guarded(OWN, name, CLGUARD_VALIDATE="on")
                self.assertEqual(self.findings(), [kind], result.stderr)
                self.assertRegex(result.stderr, r"programs.cc:\d+ in ")
        self.expect(self.guarded(DLLS, "linked-dll-queries", CLGUARD_VALIDATE="on"), ["released"])
        self.assertEqual(self.findings(), [])


class FakeDriver(Case):
    """It crashes at any call after its own destructors."""

    driver = FAKE

    def test_a_linked_dll_crashes_with_no_layer(self):
        self.assertEqual(wine(DLLS, "linked-dll-releases").returncode, ACCESS_VIOLATION)

    def test_destructors_work(self):
        self.expect_clean_destructors()

    def test_what_the_drain_has_settled_needs_no_driver(self):
        self.expect(self.guarded(DLLS, "linked-dll-unmaps-and-finishes"), ["released"])
        log = self.log.read_text()
        self.assertNotRegex(log[log.index("call clEnqueueMapBuffer"):], "Unmap|ReleaseMem")
        self.assertIn("exit runtime", log)

    def test_other_calls_reach_a_driver_that_is_still_whole(self):
        # Its thread still has its lock as exit begins, and must not be killed with it.
        self.expect(self.guarded(OWN, "late-calls", FAKECL_TIDY_MS="50"),
                    ["finish 0", "create 0", "release 0", "retain 0", "count 2", "drain -1",
                     "the process is ending"])

    def test_a_crash_does_not_turn_into_a_hang(self):
        result = self.guarded(DLLS, "linked-dll-reads", CLGUARD_TIMEOUT="2s")
        self.expect(result, ["released"])
        self.assertRegex(result.stderr,
                         REFUSAL.format("clEnqueueReadBuffer", "scenario_library.dll"))

    def test_the_journal_outlasts_a_crash_and_spares_a_destructor(self):
        journal = self.folder / "journal"
        result = self.guarded(OWN, "crash-in-driver", CLGUARD_JOURNAL=journal)
        self.assertEqual(result.returncode, ACCESS_VIOLATION)
        self.assertIn(b"windows_programs.exe", journal.read_bytes())
        self.expect(self.guarded(DLLS, "linked-dll-queries", CLGUARD_JOURNAL=journal), ["released"])

    def test_a_late_double_release_is_named(self):
        self.expect(self.guarded(OWN, "late-double-release"), ["release 0"])
        self.assertEqual(self.findings(), ["double-release"])

    def test_observe_mode_names_the_call_and_lets_it_crash(self):
        result = self.guarded(OWN, "return", CLGUARD_MODE="observe")
        self.assertEqual(result.returncode, ACCESS_VIOLATION)
        self.assertIn("late-call: clReleaseMemObject: Windows has already detached", result.stderr)


class WaysIn(Case):
    driver = FAKE

    def expect_guarded(self, *command, **variables):
        result = self.guarded(*command, **variables)
        self.assertEqual((result.returncode, self.findings()), (0, ["double-release"]),
                         result.stderr)
        self.assertEqual(self.report["findings"][0]["count"], 1)

    def test_each_loader_is_guarded_before_the_programs_dlls_start(self):
        for loader in ("unelevated", "layerless"):
            with self.subTest(loader):
                self.use_loader(loader)
                self.expect_guarded(EARLY, EARLY="context")
        self.elevate(FAKE)
        self.expect_guarded(EARLY, EARLY="context")

    def test_the_variable_alone_does_not_reach_an_elevated_process(self):
        self.elevate(FAKE)
        self.assertNotEqual(self.bare("release-twice", OPENCL_LAYERS=LAYER).returncode, 0)

    def test_a_grandchild_is_guarded(self):
        self.elevate(FAKE)
        self.expect_guarded("cmd", "/c", OWN, "release-twice")

    def test_a_renamed_loader_that_is_opened_later_is_guarded(self):
        self.use_loader("layerless")
        copy = shutil.copy(BUILD / "wine/drive_c/windows/system32/opencl.dll",
                           self.folder / "bundled-1a2b.dll")
        self.expect_guarded(OWN, "own-loader", CLGUARDTEST_LOADER=Path(copy))

    def test_a_program_runs_as_it_is_if_the_layer_cannot_come_in(self):
        damaged = self.folder / "clguard.dll"
        damaged.write_bytes(LAYER.read_bytes()[:4096])
        result = self.guarded(OWN, "echo", "word", layer=damaged)
        self.assertEqual((result.returncode, result.stdout), (3, "word\n"))
        self.assertTrue(re.search("cannot bring the layer into .*: the layer's file cannot be "
                                  "loaded. It runs as it is", result.stderr), result.stderr)


if __name__ == "__main__":
    unittest.main()
