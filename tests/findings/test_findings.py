"""What findings say, and what `clguard run` makes of them."""

import json
import os
import shlex
import shutil
import signal
import stat
import subprocess
import sys
import time
import unittest
from pathlib import Path

from tests.support.harness import BUILD, CC, SOURCE, Test, environment

CLGUARD = BUILD / "bin/clguard"
LAYER = next(BUILD.glob("lib*/**/libclguard.so"))
FAULTS = BUILD / "tests/findings/faults"
FAULTY = (FAULTS, "start", "two-bugs")
HERE = SOURCE / "tests/findings"
FROZEN = SOURCE / "tests/compat"
needs_lines = unittest.skipIf(os.environ.get("CLGUARDTEST_BACKTRACE", "").endswith("NOTFOUND"),
                              "the layer was built without libbacktrace")


def mark(name, file=HERE / "faults.c"):
    """The file's name and the number of its line that has the mark."""
    lines = file.read_text(encoding="utf-8").splitlines()
    return file.name, next(n for n, line in enumerate(lines, 1) if f"@{name}" in line.split())


def places(frames):
    return [(Path(frame.get("file", "")).name, frame.get("line")) for frame in frames]


def shell(*commands):
    return "sh", "-c", "; ".join(shlex.join(map(str, command)) for command in commands)


class Case(Test):
    def read(self, name="r.json"):
        return json.loads((self.folder / name).read_text(encoding="utf-8"))

    def guard(self, options, *command, status=0, **changes):
        """Returns the merged report, and keeps what was said."""
        self.said = self.call(CLGUARD, "run", "--report", "r.json", *options.split(), "--",
                              *command, status=status, **changes).stderr
        return self.read()

    def layer(self, *command, **changes):
        return self.call(*command, OPENCL_LAYERS=LAYER, **changes)

    def suppress(self, text, *command):
        (self.folder / "rules").write_bytes(text.encode())
        return self.guard("--stacks --suppressions rules", *(command or FAULTY))


class Lines(Case):
    @needs_lines
    def test_two_bugs_behind_one_wrapper_have_their_own_lines(self):
        findings = self.guard("--stacks", *FAULTY)["findings"]
        self.assertEqual(
            [places(finding["stacks"]["misused"]) for finding in findings],
            [[mark("inlined"), mark("wrapper"), mark(bug), mark("main")]
             for bug in ("first-bug", "second-bug")])
        self.assertEqual(places(findings[0]["stacks"]["made"])[0], mark("make"))
        self.assertIn("%s:%d in drop_inlined (inlined)" % mark("inlined"), self.said)

    def test_without_stacks_one_call_site_is_one_finding(self):
        self.assertEqual([each["count"] for each in self.guard("", *FAULTY)["findings"]], [2])

    @needs_lines
    def test_a_leak_shows_only_the_retain_that_was_not_matched(self):
        (leak,) = self.guard("--stacks --leaks", FAULTS, "start", "retains")["findings"]
        self.assertEqual([places(frames)[0] for frames in leak["retains"]], [mark("keep")])
        self.assertIn("retained and not released at:", self.said)

    @needs_lines
    def test_kernels_and_work_at_exit_are_named(self):
        (notice,) = self.guard("--stacks --leaks", FAULTS, "start", "launch")["notices"]
        self.assertIn('clEnqueueTask of "slow_fill"', notice["message"])
        self.assertEqual(places(notice["stacks"]["enqueued"])[0], mark("launch"))
        self.assertIn('1 kernel ("slow_fill") never released', self.said)

    @needs_lines
    def test_a_suppression_matches_a_file_or_a_line(self):
        for rule, left in (("file:faults.c", 0), ("file:findings/faults.c", 0), ("file:aults.c", 2),
                           ("src:%s:%d" % mark("first-bug"), 1), ("faults.c", 2)):
            self.assertEqual(len(self.suppress("* " + rule)["findings"]), left, rule)

    def test_no_site_of_many_is_lost_to_a_sudden_end(self):
        report = self.guard("--stacks --log off", FAULTS, "start", "sites", 1500, "_exit")
        self.assertEqual(len(report["findings"]), 1500)

    @needs_lines
    def test_sarif_marks_the_line_under_the_working_folder(self):
        subprocess.run([CLGUARD, "run", "--log", "off", "--sarif", self.folder / "s", "--", *FAULTY],
                       cwd=SOURCE, env=environment(), check=True)
        sarif = self.read("s")
        self.assertEqual(sarif["version"], "2.1.0")
        result, _ = sarif["runs"][0]["results"]
        self.assertEqual((result["ruleId"], result["level"]), ("double-release", "error"))
        self.assertEqual(result["locations"][0]["physicalLocation"], {
            "artifactLocation": {"uri": "tests/findings/faults.c", "uriBaseId": "SRCROOT"},
            "region": {"startLine": mark("inlined")[1]}})

    @needs_lines
    def test_sarif_has_no_two_equal_stacks(self):
        self.guard("--leaks --sarif s", FAULTS, "start", "unrolled")
        (result,) = self.read("s")["runs"][0]["results"]
        self.assertEqual([stack["message"]["text"] for stack in result["stacks"]],
                         ["made", "retained and not released"])

    @needs_lines
    def test_fingerprints_tell_findings_apart_and_outlast_a_move_of_the_code(self):
        prints = []
        for blank_lines in (0, 3):
            text = "\n" * blank_lines + (HERE / "faults.c").read_text()
            # Three bugs, of which two read the same.
            bug = "  wrapper(buffer); /* @second-bug */\n"
            (self.folder / "app.c").write_text(text.replace(bug, bug * 2))
            self.call(CC, "-g", "-w", "app.c", "-lOpenCL", "-o", f"app{blank_lines}")
            self.guard("--sarif s", f"./app{blank_lines}", *FAULTY[1:])
            prints.append([result["partialFingerprints"]["clguardFinding/v1"]
                           for result in self.read("s")["runs"][0]["results"]])
        self.assertEqual(prints[0], prints[1])
        self.assertEqual(len(set(prints[0])), 3)

    def test_a_mapping_is_a_leak_although_its_buffer_was_released(self):
        for driver in ({}, self.real_driver("rusticl")):
            (leak,) = self.guard("--leaks", FAULTS, "start", "mapped", 300, "unmapped", 300,
                                 **driver)["findings"]
            self.assertEqual((leak["kind"], leak["object"], leak["count"]), ("leak", "mapping", 300))
            self.assertIn("300 mappings never unmapped", self.said)


class Scripts(Case):
    APP = HERE / "app.py"
    # CLGUARDTEST_PYTHONS may list further interpreters.
    PYTHONS = [sys.executable, *os.environ.get("CLGUARDTEST_PYTHONS", "").split()]

    def test_python_frames_come_first_and_the_interpreter_is_folded(self):
        for python in self.PYTHONS:
            with self.subTest(python):
                (finding,) = self.guard("--stacks", python, self.APP, "plain")["findings"]
                misused = finding["stacks"]["misused"]
                self.assertEqual(places(misused)[:2],
                                 [mark("release", self.APP), mark("top", self.APP)])
                self.assertEqual(misused[0]["function"], "lösche")
                self.assertIn("%s:%d in load" % mark("load", self.APP), self.said)
                self.assertNotIn("_PyEval", self.said)

    def test_python_frames_of_a_second_thread(self):
        # With no GIL, it runs its own copy of the bytecode.
        for python in self.PYTHONS:
            with self.subTest(python):
                (finding,) = self.guard("--stacks", python, self.APP, "thread")["findings"]
                self.assertEqual(places(finding["stacks"]["misused"])[0], mark("release", self.APP))

    def test_python_frames_during_finalisation(self):
        for python in self.PYTHONS:
            with self.subTest(python):
                (finding,) = self.guard("--stacks", python, self.APP, "late")["findings"]
                self.assertEqual(places(finding["stacks"]["misused"])[0],
                                 mark("finalizer", self.APP))
                self.guard("--stacks", python, self.APP, "daemon")

    def test_a_suppression_matches_python_frames(self):
        for rule in ("file:app.py", "function:lösche"):
            report = self.suppress("* " + rule, sys.executable, self.APP, "plain")
            self.assertEqual((report["findings"], report["suppressed"]), ([], 499))

    def test_java_frames(self):
        jna = Path("/usr/share/java/jna.jar")
        if not (shutil.which("javac") and jna.exists()):
            self.skipTest("no JDK or no JNA")
        app = SOURCE / "docs/examples/java/App.java"
        report = self.guard("--stacks", "java", "-Xcheck:jni", "-cp", jna,
                            f"-Djna.library.path={LAYER.parent}", app)
        lines = app.read_text().splitlines()
        bug = next(n for n, line in enumerate(lines, 1) if "The bug" in line)
        misused = report["findings"][0]["stacks"]["misused"]
        self.assertEqual(misused[places(misused).index(("App.java", bug))]["function"], "App.main")


class Growth(Case):
    def test_a_notice_comes_at_the_mark_and_at_each_doubling(self):
        report = self.guard("--leaks", FAULTS, "start", "events", 20000, "terminate",
                            status=-signal.SIGTERM)
        self.assertEqual(self.said.count("clguard: growth: "), 2)
        self.assertIn("8192 user-events", self.said)
        self.assertEqual([(each["kind"], each["count"]) for each in report["notices"]],
                         [("growth", 16384)])
        self.assertFalse(report["complete"])
        self.assertIn("ended by SIGTERM and ran no exit handlers", self.said)

    def test_queues_and_contexts_have_a_low_mark_wherever_they_were_made(self):
        self.guard("--leaks", FAULTS, "starts", 200, "_exit")
        self.assertIn("128 contexts from one site are live", self.said)
        self.guard("--leaks", FAULTS, "start", "queues", 200, "_exit")
        self.assertIn("128 queues are live, up to 1 from one site", self.said)
        self.assertEqual(self.guard("--leaks", FAULTS, "starts", 100, "_exit")["notices"], [])

    def test_bytes_have_a_mark_too(self):
        self.guard("--leaks", FAULTS, "start", "buffers", 4, "_exit")
        self.assertIn(f"4 buffers ({256 << 20} bytes) from one site", self.said)

    def test_objects_that_are_released_are_no_growth(self):
        self.guard("--leaks", FAULTS, "start", "released-events", 20000)
        self.assertEqual(self.said, "")

    def test_a_periodic_report_survives_a_kill(self):
        settings = {"CLGUARD_REPORT": "r.json", "CLGUARD_REPORT_EVERY": "20ms"}
        for prefix in ([], [CLGUARD, "run", "--"]):
            (self.folder / "r.json").write_text("")
            with subprocess.Popen(
                    [*prefix, FAULTS, "start", "events", "300", "pause"], cwd=self.folder,
                    env=environment(OPENCL_LAYERS=LAYER, TMPDIR=self.folder, **settings),
                    start_new_session=True) as process:
                deadline = time.monotonic() + 60
                while ('"count": 300' not in (self.folder / "r.json").read_text()
                       and time.monotonic() < deadline):
                    time.sleep(0.02)
                os.killpg(process.pid, signal.SIGKILL)
            site = self.read()["live_sites"][0]
            self.assertEqual((site["object"], site["count"], site["made"][0]["function"]),
                             ("user-event", 300, "events"))
            self.assertFalse(self.read()["complete"])


class Tree(Case):
    GATE = "--require-layer --error-exitcode 9"

    def test_a_clean_run_passes_in_silence(self):
        report = self.guard(self.GATE + " --leaks", FAULTS, "start", TMPDIR=self.folder)
        self.assertEqual((self.said, report["complete"], report["findings"]), ("", True, []))
        self.assertEqual(os.listdir(self.folder), ["r.json"])

    def test_workers_that_end_by_underscore_exit_fail_the_run(self):
        for steps, counts in ((["worker", "worker"], [2, 2]), (["start", "forked"], [0, 2])):
            report = self.guard(self.GATE, FAULTS, *steps, status=9)
            self.assertEqual([process["findings"] for process in report["processes"]], counts)

    def test_a_later_clean_child_hides_nothing(self):
        report = self.guard(self.GATE, *shell(FAULTY, (FAULTS, "start")), status=9)
        faulty, clean = report["processes"]
        self.assertEqual([finding["pid"] for finding in report["findings"]], [faulty["pid"]])
        self.assertEqual((clean["findings"], report["objects"]["context"]["created"]), (0, 2))

    def test_a_child_that_sets_its_own_report_still_counts(self):
        self.guard(self.GATE, *shell(("env", "CLGUARD_REPORT=own", *FAULTY), ("true",)), status=9)
        self.assertEqual(len(self.read("own")["findings"]), 1)

    def test_a_run_inside_a_run_counts_for_both(self):
        inner = (CLGUARD, "run", "--report", "inner", "--", *FAULTY)
        self.guard(self.GATE, *shell(inner, ("true",)), status=9)
        self.assertEqual(len(self.read("inner")["findings"]), 1)

    def test_a_child_in_the_background_is_waited_for(self):
        line = shell(("sleep", 0.3), FAULTY)[2]
        self.guard(self.GATE + " --timeout 60", "sh", "-c", f"({line}) &", status=9)
        self.assertIn("double-release", self.said)

    def test_a_guarded_process_that_stays_fails_the_run(self):
        line = (f"{shlex.quote(str(FAULTS))} start pause >out 2>&1 & "
                "until [ -s r.json ]; do sleep 0.1; done")
        report = self.guard(self.GATE + " --timeout 0", "sh", "-c", line, status=9)
        os.kill(report["pid"], signal.SIGKILL)
        self.assertIn("outlived the program", self.said)

    def test_the_programs_own_failure_is_kept(self):
        self.guard(self.GATE, *shell(FAULTY, ("exit", 4)), status=4)

    def test_an_unguarded_run_fails_and_replaces_the_old_report(self):
        for options, command in (("", ["true"]), (" --mode off", [FAULTS, "start"])):
            self.guard("", *FAULTY)
            report = self.guard(self.GATE + options, *command, status=125)
            self.assertEqual((report["processes"], report["findings"]), ([], []))

    def test_the_old_report_is_gone_before_the_program_starts(self):
        self.guard("", *FAULTY)
        self.guard("", "sh", "-c", "! grep double-release r.json")
        self.guard("", *FAULTY)
        self.layer(FAULTS, "start", "_exit", CLGUARD_REPORT="r.json")
        self.assertEqual((self.folder / "r.json").read_text(), "")

    def test_what_would_lose_findings_is_an_error(self):
        run = (CLGUARD, "run")
        self.assertIn("cannot write", self.call(*run, "--report", "no/r", "--", *FAULTY).stderr)
        self.assertIn("cannot write", self.call(*run, "--require-layer", "--report", "no/r", "--",
                                                *FAULTY, status=2).stderr)
        self.call(*run, "--", "true", CLGUARD_ERROR_EXITCODE="nine", status=2)
        self.call(*run, "--error-exitcode", "9", "--", "true", TMPDIR="missing", status=2)

    def test_percent_p_gives_a_report_for_each_process(self):
        self.call(CLGUARD, "run", "--report", "r-%p", "--", FAULTS, "worker", "worker")
        self.assertEqual(len(list(self.folder.glob("r-*"))), 2)


class BadInput(Case):
    def both_ways(self):
        """Prefixes that write the report to `out`: by the layer, and by the command."""
        return (("env", f"OPENCL_LAYERS={LAYER}", "CLGUARD_REPORT=out"),
                (CLGUARD, "run", "--report", "out", "--"))

    def test_a_link_to_the_output_keeps_both_and_gets_one_report(self):
        (self.folder / "out").symlink_to("/proc/self/fd/1")
        for prefix in self.both_ways():
            self.call("sh", "-c", shell((*prefix, *FAULTY, "print"))[2] + " >saved")
            text = (self.folder / "saved").read_text()
            self.assertIn("result 42\n", text)
            self.assertEqual(len(json.loads(text.replace("result 42\n", ""))["findings"]), 1)
            self.assertTrue((self.folder / "out").is_symlink())

    def test_a_link_to_nothing_yet_is_followed(self):
        (self.folder / "out").symlink_to("target")
        for prefix in self.both_ways():
            self.call(*prefix, *FAULTY)
            self.assertEqual(len(self.read("target")["findings"]), 1)
            (self.folder / "target").unlink()

    def test_a_fifo_gets_one_report(self):
        os.mkfifo(self.folder / "out")
        for prefix in self.both_ways():
            with open(os.open(self.folder / "out", os.O_RDONLY | os.O_NONBLOCK)) as reader:
                self.call(*prefix, *FAULTY)
                self.assertTrue(json.load(reader)["complete"])
            self.assertTrue(stat.S_ISFIFO((self.folder / "out").stat().st_mode))

    def test_a_fifo_with_no_reader_does_not_hang_the_program(self):
        os.mkfifo(self.folder / "out")
        said = self.layer(*FAULTY, CLGUARD_LOG="out", CLGUARD_SUPPRESSIONS="out").stderr
        self.assertIn("cannot write the log", said)
        self.assertIn("double-release", said)

    def test_words_do_not_become_files(self):
        for word in ("0", "false", "off\r", " OFF ", "none"):
            self.assertEqual(self.layer(*FAULTY, CLGUARD_LOG=word, CLGUARD_REPORT=word).stderr, "")
            self.call(CLGUARD, "run", "--log", word, "--report", word, "--", *FAULTY)
        self.assertNotIn("warning", self.layer(*FAULTY, CLGUARD_LOG="1").stderr)
        for name, word in (("LOG", "stdout"), ("REPORT", "on"), ("REPORT", "-")):
            said = self.layer(*FAULTY, **{"CLGUARD_" + name: word}).stderr
            self.assertIn(f"CLGUARD_{name}={word} is not valid", said)
        self.assertEqual(os.listdir(self.folder), [])

    def test_suppressions_as_people_write_them(self):
        for text in ("* two_bugs()", "* function:two_bugs(void)", '* "two_bugs"', "* fun:two_bugs",
                     "* function:'two_bugs'", '* "obj:faults"', "# Known.\r* two_bugs\r"):
            report = self.suppress(text)
            self.assertEqual((self.said, report["suppressed"]), ("", 2), text)
        for text in ("* func:two_bugs", '* "two_bugs', "* fun:_Z8two_bugsv"):
            self.assertEqual(self.suppress(text)["suppressed"], 0)
            self.assertIn("line 1: ", self.said)

    def test_the_report_lists_suppressions_that_no_process_used(self):
        report = self.suppress("* two_bugs\nleak gone # Old.\n", *shell((FAULTS, "start"), FAULTY))
        self.assertEqual(report["unused_suppressions"], [{"line": 2, "text": "leak gone"}])

    def test_the_largest_file_of_unused_suppressions_is_merged(self):
        count = 2**20 // len("leak gone\n")
        (self.folder / "rules").write_text("leak gone\n" * count)
        # Comparing each with each would take far more processor time.
        self.call("prlimit", "--cpu=60", CLGUARD, "run", "--report", "r.json", "--suppressions",
                  "rules", *shell((FAULTS, "start"), (FAULTS, "start")))
        self.assertEqual(len(self.read()["unused_suppressions"]), count)

    def test_suppressions_have_limits(self):
        self.assertEqual(self.suppress("* *\n" + "#" * 2**20)["suppressed"], 0)
        self.assertIn("larger than 1 MiB", self.said)
        self.suppress("nonsense\n" * 1000)
        self.assertEqual(self.said.count("warning"), 21)

    def test_a_baseline_has_limits(self):
        for text, cause in (("[" * 200000 + "]" * 200000, "nested more than 32 deep"),
                            (" " * 2**24 + "{}", "larger than 16 MiB"),
                            (json.dumps(dict.fromkeys(range(1000))), "more than 256 keys")):
            (self.folder / "old").write_text(text)
            self.assertIn(cause, self.call(CLGUARD, "check", "--baseline", "old", status=2).stderr)


class Frozen(Case):
    CLIENT = BUILD / "tests/findings/frozen_client"
    VARYING = {"clguard", "pid", "milliseconds", "module", "offset", "message"}

    def assert_keeps(self, old, new, where=""):
        """Every key is still there, with its type and, where that is fixed, its value."""
        self.assertIs(type(new), type(old), where)
        if isinstance(old, dict):
            for key in old:
                self.assertIn(key, new, where)
                self.assert_keeps(old[key], new[key], f"{where}/{key}")
        elif isinstance(old, list):
            if "/stacks/" in where:  # Frames below main are left out.
                old = old[:[frame["function"] for frame in old].index("main") + 1]
            self.assertEqual(len(new), len(old), where)
            for index, pair in enumerate(zip(old, new)):
                self.assert_keeps(*pair, f"{where}/{index}")
        elif where.rsplit("/", 1)[1] not in self.VARYING:
            self.assertEqual(new, old, where)

    def test_the_c_api_program_and_its_report(self):
        done = self.call(self.CLIENT, CLGUARD_REPORT="r.json", CLGUARD_STACKS="on")
        self.assertEqual(done.stdout, (FROZEN / "client.txt").read_text())
        old = json.loads((FROZEN / "report.json").read_text())
        self.assert_keeps(old, self.read())
        self.assert_keeps(old, self.guard("--stacks", self.CLIENT))

    def test_the_suppressions(self):
        report = self.guard("", self.CLIENT, CLGUARD_SUPPRESSIONS=FROZEN / "suppressions.txt")
        self.assertEqual([each["kind"] for each in report["findings"]], ["use-after-release"])
        self.assertNotIn("warning", self.said)

    def test_the_baseline(self):
        old = json.loads((FROZEN / "baseline.json").read_text())["devices"][0]["results"]
        names = ",".join({cell["scenario"] for cell in old})
        self.call(CLGUARD, "check", "--filter", names, "--runs", 1, "--json", "r.json",
                  "--baseline", FROZEN / "baseline.json")
        new = self.read()["devices"][0]["results"]
        self.assertEqual([cell["baseline_counts"] for cell in new], [cell["counts"] for cell in old])


if __name__ == "__main__":
    unittest.main()
