"""Each fault of twins.c is named at its line, and its legal twin runs as with no layer."""

import json
import re
import unittest
from dataclasses import dataclass
from pathlib import Path

from tests.support.harness import BUILD, Test

CLGUARD = BUILD / "bin/clguard"
LAYER = next(BUILD.glob("lib*/**/libclguard.so"))
PROGRAM = BUILD / "tests/validate/twins"
SOURCE = Path(__file__).with_name("twins.c").read_text(encoding="utf-8")
UNSUPPORTED = 77


@dataclass
class Twin:
    name: str
    kind: str
    is_notice: bool
    words: str
    marks: dict[str, range]  # The lines of the statement.


def twins():
    pattern = r"^// ([a-z-]+)( notice)?: (.*\n(?://.*\n)*)static void (\w+)\(void\) {\n(?s:.*?)^}"
    for case in re.finditer(pattern, SOURCE, re.MULTILINE):
        marks = {}
        for mark in re.finditer(r"^ *// @(\w+)\n[^;]*|^.*// @(\w+)$", case[0], re.MULTILINE):
            first, last = (SOURCE.count("\n", 0, case.start() + at) + 1 for at in mark.span())
            marks[mark[1] or mark[2]] = range(first, last + 1)
        yield Twin(case[4], case[1], bool(case[2]), case[3].replace("\n//", "").strip(), marks)


TWINS = {twin.name: twin for twin in twins()}
HANDLE_A_FAILURE = ["TunerTriesSizes"]


class Case(Test):
    def validate(self, name, variant, driver, **settings):
        report = self.folder / "report.json"
        report.unlink(missing_ok=True)
        done = self.call(PROGRAM, name, variant, status=None, OPENCL_LAYERS=LAYER,
                         CLGUARD_REPORT=report, **{"CLGUARD_VALIDATE": "on"} | settings | driver)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        return done, json.loads(report.read_text(encoding="utf-8"))

    def check_faulty(self, twin, driver):
        # Only strict mode ends a deadlock.
        mode = "strict" if twin.kind == "deadlock" else "protect"
        done, report = self.validate(twin.name, "faulty", driver, CLGUARD_MODE=mode)
        named = [it for it in report["notices" if twin.is_notice else "findings"]
                 if it["kind"] == twin.kind and twin.words in it["message"]]
        self.assertEqual(len(named), 1, done.stderr)
        stacks = dict(named[0]["stacks"])
        places = {"fault": stacks.pop("misused"), "other": next(iter(stacks.values()), [])}
        for mark, lines in twin.marks.items():
            self.assertTrue(any(it.get("file", "").endswith("twins.c") and it["line"] in lines
                                for it in places[mark]), f"@{mark}\n{done.stderr}")
        if twin.is_notice:
            self.assertEqual(report["findings"], [])

    def check_all(self, name, unnamed=(), hanging=()):
        driver = self.real_driver(name)
        for twin in (it for it in TWINS.values() if it.name not in hanging):
            with self.subTest(driver=name, twin=twin.name):
                bare = self.call(PROGRAM, twin.name, "legal", status=None, **driver)
                if bare.returncode == UNSUPPORTED and name != "pocl":
                    continue
                self.assertEqual(bare.returncode, 0, bare.stdout)
                done, report = self.validate(twin.name, "legal", driver, CLGUARD_MODE="strict")
                self.assertEqual(done.stdout, bare.stdout)
                notices = [] if twin.name in HANDLE_A_FAILURE else report["notices"]
                self.assertEqual(report["findings"] + notices, [], done.stderr)
                if twin.name not in unnamed:
                    self.check_faulty(twin, driver)


class OnPocl(Case):
    def test_the_comments_describe_every_case(self):
        self.assertEqual(list(TWINS), re.findall(r"CASE\(([A-Z]\w+)\)", SOURCE))

    def test_twins(self):
        self.check_all("pocl")


class OnOtherDrivers(Case):
    """A twin that is `hanging` does so with no layer, though it is legal."""

    def test_pocl7(self):
        self.check_all("pocl7")

    def test_intel(self):
        self.check_all("intel")

    def test_rusticl(self):
        # It gives times on any queue.
        self.check_all("rusticl", unnamed=["QueueHasNoTimes"], hanging=["WaitFlushesItsOwn"])

    def test_oclgrind(self):
        ended_by_a_flush = ["TwoQueues", "AcrossABlockingWrite", "AcrossAQueuesRelease",
                            "UploadOnAnotherQueue", "ThroughAThirdQueue", "HostMemory",
                            "UnmapIsAWrite", "OrderByPoll", "OrderByJoin"]
        not_refused = ["LocalWithAValue", "TwoContexts", "QueueHasNoTimes", "WaitListIsNull"]
        self.check_all("oclgrind", unnamed=ended_by_a_flush + not_refused,
                       hanging=["OrderByCallback", "JudgedWhenTheGateOpens",
                                "CallbackBehindItsOwnGate"])


class Settings(Case):
    def run_faulty(self, name, *options, status=0):
        return self.call(CLGUARD, "run", "--error-exitcode", "9", *options, "--", PROGRAM, name,
                         "faulty", status=status, **self.real_driver("pocl")).stderr

    def test_it_is_off_by_default(self):
        self.assertEqual(self.run_faulty("TwoQueues"), "")

    def test_a_list_chooses_kinds(self):
        self.assertEqual(self.run_faulty("TwoQueues", "--validate=deadlock,host-overrun"), "")
        self.assertIn("unordered-access", self.run_faulty(
            "TwoQueues", "--validate=Deadlock, unordered-access", status=9))

    def test_an_unknown_kind_is_an_error_that_lists_them(self):
        self.assertIn("missing-flush", self.run_faulty("TwoQueues", "--validate=races", status=2))

    def test_strict_counts_what_is_possible_but_not_what_may_be_handled(self):
        self.run_faulty("SharedWithoutConst", "--validate")
        self.run_faulty("SharedWithoutConst", "--validate", "--mode", "strict", status=9)
        self.assertIn("failed-call",
                      self.run_faulty("ArgumentSetAgain", "--validate", "--mode", "strict"))

    def test_a_block_that_may_have_grown_unheard_fails_no_test(self):
        done = self.call(CLGUARD, "test", "--", PROGRAM.with_name("grows_unheard"),
                         **self.real_driver("pocl"))
        self.assertIn("which has only 4090", done.stderr)

    def test_pyopencl_is_told_to_build_from_source(self):
        for option, said in (("--validate=on", "1\n"), ("--validate=off", "\n")):
            self.assertEqual(self.call(CLGUARD, "run", option, "--", "sh", "-c",
                                       "echo $PYOPENCL_NO_CACHE").stdout, said)

    def test_observe_mode_names_a_race(self):
        self.assertIn("unordered-access",
                      self.run_faulty("TwoQueues", "--validate", "--mode", "observe"))

    def test_a_command_judged_later_is_suppressed_by_its_own_stack(self):
        (self.folder / "rules").write_text("version 1\nunordered-access function:LaunchOver\n")
        self.assertNotIn("unordered-access", self.run_faulty(
            "JudgedWhenTheGateOpens", "--validate", "--suppressions", "rules"))

    def test_sarif_has_both_lines(self):
        self.run_faulty("TwoQueues", "--validate", "--sarif", "out.sarif", status=9)
        (result,) = json.loads((self.folder / "out.sarif").read_text())["runs"][0]["results"]
        self.assertEqual(result["ruleId"], "unordered-access")
        lines = {int(line) for line in re.findall(r'"startLine": (\d+)', json.dumps(result))}
        for mark in TWINS["TwoQueues"].marks.values():
            self.assertTrue(lines.intersection(mark))


if __name__ == "__main__":
    unittest.main()
