"""`clguard test`, and the plugins that fail the very test at fault."""

import json
import re
import shutil
import signal
import unittest
import zipfile
from xml.etree import ElementTree

from tests.findings.test_findings import CLGUARD, FAULTS, FAULTY, LAYER, mark, needs_lines, shell
from tests.support.harness import BUILD, SOURCE, Test

HERE = SOURCE / "tests/testing"
EXITS = BUILD / "tests/testing/exits"
LISTENED = BUILD / "tests/testing/listened"
PYTHON = "/usr/bin/python3"  # The one that has Debian's modules.


class Case(Test):
    def run_test(self, *words, status, **changes):
        """Returns the summary's rows, and keeps all that was said."""
        self.said = self.call(CLGUARD, "test", *words, status=status, **changes).stderr
        self.summary = self.said.partition("clguard: test summary\n")[2]
        self.assertRegex(self.summary, r"(?m)^  status .*\n\Z")
        return dict(re.findall(r"(?m)^  (\w+) +(.*)", self.summary))


class Command(Case):
    def test_a_clean_run_has_a_summary_too(self):
        self.assertEqual(self.run_test("--", *shell(*[(FAULTS, "start")] * 2), status=0), {
            "processes": "2 guarded", "findings": "none",
            "status": "0, because the command passed with no findings"})

    def test_findings_of_every_process_are_counted_by_kind(self):
        command = shell(FAULTY, (FAULTS, "start", "buffers", 1), (FAULTS, "start", "_exit"))
        self.assertEqual(self.run_test("--", *command, status=9), {
            "processes": "3 guarded, 2 with findings, 1 not followed through exit",
            "findings": "3 (2 double-release, 1 leak)", "status": "9, because of the findings"})

    @needs_lines
    def test_it_names_the_lines_although_the_runner_hid_the_messages(self):
        self.run_test("sh", "-c", shell((FAULTS, "start", "retains"))[2] + " 2>hidden", status=9)
        self.assertRegex(self.summary, r"1 leak: buffer\n +at \S*faults.c:\d+ in retains\n +from ")
        self.assertRegex(self.summary, r"retained at \S*%s:%d in keep" % mark("keep"))
        self.assertIn("9, because of the findings", self.summary)

    def test_the_list_of_places_is_bounded(self):
        self.run_test("--stacks=off", "--", *shell(*[(FAULTS, "start", "buffers", 1)] * 2), status=9)
        self.assertIn("    2 leak: ", self.summary)
        self.run_test("--log=off", FAULTS, "start", "sites", 300, status=9)
        self.assertLess(self.summary.count("\n"), 60)

    def test_every_other_status_has_its_reason(self):
        for words, status, reason in (
                (shell(FAULTY, ("exit", 4)), 4, "4, because the command failed"),
                (["true"], 125, "no process was guarded"),
                (["./missing"], 127, "could not be started"),
                ([FAULTS, "start", "terminate"], -signal.SIGTERM, "SIGTERM"),
                (["--error-exitcode=0", *FAULTY], 0, "lets findings pass"),
                (["--sarif=no/file", *FAULTY], 2, "cannot write")):
            self.assertIn(reason, self.run_test(*words, status=status)["status"])

    def test_it_turns_every_check_on_and_a_flag_turns_one_off(self):
        printed = self.call(CLGUARD, "test", "--leaks=off", "--require-layer=false", "--", "env",
                            CLGUARD_MODE="off").stdout.splitlines()
        wanted = ("MODE=strict LEAKS=off STACKS=on VALIDATE=on HOST_MEMORY=guard LATE_CALLS=on "
                  "ERROR_EXITCODE=9")
        self.assertLessEqual({"CLGUARD_" + each for each in wanted.split()}, set(printed))
        self.run_test("--mode=observe", FAULTS, "start", status=0)
        self.assertNotIn("warning", self.said)

    def test_suppressed_findings_are_counted_apart(self):
        (self.folder / "rules").write_text("* two_bugs")
        self.assertEqual(self.run_test("--suppressions=rules", *FAULTY, status=0)["suppressed"], "2")


class ExitCase(Case):
    driver = {}

    def late_calls(self, steps, *options, status):
        self.run_test("--report=r.json", *options, EXITS, *steps.split(), status=status, **self.driver)
        findings = json.loads((self.folder / "r.json").read_text())["findings"]
        self.assertEqual([each for each in findings if each["kind"] != "late-call"], [])
        return [each["call"] for each in findings]


class LateCalls(ExitCase):
    # Each with a call that must be named.
    LATE = {"at-exit:release start": "clReleaseContext",
            "finalizer:release start": "clReleaseContext",
            "start at-exit:release at-exit:build-another build": "clBuildProgram"}
    FINE = ("start build launch release",
            "start at-exit:release build launch",
            "start at-exit:release at-exit:launch build launch",
            "start build launch at-exit:release at-exit:build-another",
            "start at-exit:release at-exit:build-another",
            "start release start-worker at-exit:join-worker")

    def test_late_calls_fail_the_test_but_not_the_run(self):
        for steps, call in self.LATE.items():
            with self.subTest(steps):
                if not self.driver or call == "clBuildProgram":
                    self.assert_crashes(EXITS, *steps.split(), **self.driver)
                self.assertIn(call, self.late_calls(steps, status=9))
                done = self.call(CLGUARD, "run", "--mode=strict", "--leaks", "--error-exitcode=9",
                                 EXITS, *steps.split(), **self.driver)
                self.assertNotIn("clguard", done.stderr)

    def test_calls_at_exit_that_are_fine_without_the_layer_pass(self):
        for steps in self.FINE:
            with self.subTest(steps):
                self.call(EXITS, *steps.split(), **self.driver)
                self.assertEqual(self.late_calls(steps, status=0), [])


class LateCallsOnPocl(LateCalls):
    def setUp(self):
        super().setUp()
        self.driver = self.real_driver("pocl") | {"POCL_KERNEL_CACHE": "0"}


class OtherLateCalls(ExitCase):
    def test_a_launch_is_late_where_it_needs_the_compiler(self):
        first = "start at-exit:release at-exit:launch build"
        for name, late in (("Other", 0), ("Portable Computing Language", 1), ("rusticl", 2)):
            self.driver = {"FAKECL_NAME": name}
            for index, steps in enumerate((first, first + " launch")):
                wanted = ["clEnqueueTask"] * (index < late)
                self.assertEqual(self.late_calls(steps, status=9 * len(wanted)), wanted)

    def test_any_call_is_late_where_thread_local_state_has_died(self):
        self.driver = self.real_driver("oclgrind")
        self.late_calls("start build launch release", status=0)
        self.assertIn("clReleaseContext",
                      self.late_calls("start build launch at-exit:release", status=9))

    def test_a_thread_that_nobody_stops(self):
        self.assertTrue(self.late_calls("start release start-worker at-exit:spin", status=9))

    @needs_lines
    def test_the_line_is_named_and_can_be_suppressed(self):
        self.late_calls("at-exit:release start", status=9)
        self.assertIn("%s:%d in release" % mark("release", HERE / "exits.c"), self.summary)
        (self.folder / "rules").write_text("late-call file:exits.c")
        self.late_calls("at-exit:release start", "--suppressions=rules", status=0)


def failures_in(file):
    """The text of each test's failures and errors in a JUnit file, and "" if it has none."""
    found = {}
    for case in ElementTree.parse(file).iter("testcase"):
        name = case.attrib["name"] or case.attrib["classname"]
        found[name] = found.get(name, "") + "".join(
            f"{each.tag}: {each.text}" for each in case if each.tag in ("failure", "error"))
    return found


class GoogleTest(Case):
    def run_tests(self, *words, status, **changes):
        done = self.call(*words, "--gtest_output=xml:r.xml", status=status, **changes)
        self.printed = done.stdout
        return {name: text for name, text in failures_in(self.folder / "r.xml").items() if text}

    def test_just_the_tests_at_fault_fail_with_their_findings(self):
        wanted = {"CanBeMade": "leak: scope: 1 buffer (64 bytes) never released",
                  "BadDoubleRelease": "double-release: clReleaseMemObject",
                  "BadRetainOfTheSuitesContext": "1 context retained and never released",
                  "BadMapping": "1 mapping never unmapped",
                  "BadLeakOnAnotherThread": "1 buffer",
                  "BadOverrunWithNoWait": "buffer-overrun",
                  "BadAssertion": "Expected: false",
                  "BadDoubleReleaseWhileKeeping": "double-release"}
        for prefix in ([], [CLGUARD, "test"]):
            failed = self.run_tests(*prefix, LISTENED, "--gtest_filter=-BadSuite.*", status=1,
                                    CLGUARD_TIMEOUT="60", FAKECL_CALLBACK_MS=20)
            self.assertEqual(set(failed), set(wanted), self.printed)
            for name, text in wanted.items():
                self.assertIn(text, failed[name])
            self.assertNotIn("leak", failed["BadAssertion"])
            self.assertNotIn("testing::Test::Run", failed["CanBeMade"])

    def test_a_suites_leak_fails_the_suite_and_not_its_test(self):
        failed = self.run_tests(LISTENED, "--gtest_filter=BadSuite.*", status=1)
        self.assertNotIn("Innocent", failed)
        self.assertRegex(self.printed, r"(?s)1 context never released.*BadSuite: SetUpTestSuite or")

    def test_suppressions_apply(self):
        (self.folder / "rules").write_text("leak *CanBeMade*")
        self.run_tests(LISTENED, "--gtest_filter=Buffers.*", status=0, CLGUARD_SUPPRESSIONS="rules")

    def test_an_unguarded_run_fails_but_can_list_its_tests(self):
        self.run_tests(LISTENED, "--gtest_filter=*CanBeReleased", status=1, CLGUARD_MODE="off")
        self.assertIn("cannot guard this process: CLGUARD_MODE is off", self.printed)
        self.call(LISTENED, "--gtest_list_tests", CLGUARD_MODE="off")


class Pytest(Case):
    def setUp(self):
        super().setUp()
        if self.call(PYTHON, "-c", "import importlib.util as u; assert all(map(u.find_spec, "
                     "['pyopencl', 'xdist']))", status=None).returncode != 0:
            self.skipTest("python3-pyopencl and python3-pytest-xdist are not installed")
        # The real command would only take time to compress.
        for name, file in (("lib/libclguard.so", LAYER), ("bin/clguard", shutil.which("true"))):
            link = self.folder / "prefix" / name
            link.parent.mkdir(parents=True)
            link.symlink_to(file)
        wheel = self.call(PYTHON, "-B", SOURCE / "layer/tools/python/make_wheel.py", "prefix", ".",
                          "--version=0.1", "--platform=any", "--summary=test").stdout.strip()
        with zipfile.ZipFile(self.folder / wheel) as archive:
            archive.extractall(self.folder / "site-packages")
        shutil.copy(SOURCE / "docs/examples/pytest/test_buffers.py", self.folder)

    def pytest(self, *words, status, prefix=(), **changes):
        done = self.call(*prefix, PYTHON, "-B", "-m", "pytest", "--junitxml=r.xml", *words,
                         status=status, PYTHONPATH="site-packages", COLUMNS=200, **changes)
        self.printed = done.stdout + done.stderr

    def failed(self):
        return {name: text for name, text in failures_in(self.folder / "r.xml").items() if text}

    def test_just_the_tests_at_fault_fail_with_or_without_xdist(self):
        shutil.copy(HERE / "suite.py", self.folder)
        for options in ([], ["-n", "2"]):
            self.pytest("--clguard", "--strict-markers", *options, "suite.py", status=1)
            failed = self.failed()
            self.assertRegex(failed.pop("test_first"), r"\Aerror: .*fixture 'wide_and_leaking': leak")
            bad = {name for name in failures_in(self.folder / "r.xml") if "test_bad_" in name}
            self.assertEqual((set(failed), len(bad)), (bad, 6), self.printed)
            self.assertNotIn("leak", failed.pop("test_bad_assertion"))
            for name, text in failed.items():
                kind = "double-release" if "double" in name else "leak: scope: 1 buffer"
                self.assertRegex(text, rf"(?s)\Afailure: E +Failed: {kind}.*suite.py:\d+ in make")
                self.assertNotIn("in runtestprotocol", text)

    def test_the_example_under_the_command(self):
        self.pytest("--clguard", status=1, prefix=[CLGUARD, "test"])
        self.assertIn("1 failed, 2 passed", self.printed)
        self.assertRegex(self.printed, r"FAILED test_buffers.py::test_history - .*leak: ")

    def test_a_conftest_may_choose_the_driver_or_start_opencl(self):
        choose = "import os; os.environ['OCL_ICD_VENDORS'] = os.environ['WANTED']\n"
        for text in (choose, choose + "import pyopencl; pyopencl.get_platforms()"):
            (self.folder / "conftest.py").write_text(text)
            self.pytest("--clguard", status=1, OCL_ICD_VENDORS="/nonexistent",
                        WANTED=BUILD / "tests/vendors/fake")
            self.assertIn("test_buffers.py:", self.failed()["test_history"])

    def test_with_another_plugins_protocol_the_teardown_fails(self):
        (self.folder / "conftest.py").write_text(
            "import pytest, _pytest.runner\n"
            "@pytest.hookimpl(tryfirst=True)\n"
            "def pytest_runtest_protocol(item, nextitem):\n"
            "    return _pytest.runner.pytest_runtest_protocol(item, nextitem)\n")
        self.pytest("--clguard", status=1)
        self.assertRegex(self.failed()["test_history"], r"\Aerror: .*leak")

    def test_it_does_nothing_unasked_and_refuses_to_pass_unguarded(self):
        self.pytest(status=0)
        self.pytest("--clguard", status=4, CLGUARD_MODE="off")
        self.assertIn("cannot guard this process: CLGUARD_MODE is off", self.printed)


if __name__ == "__main__":
    unittest.main()
