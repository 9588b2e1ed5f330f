"""Tests of `clguard check`, through its command line."""

import copy
import html.parser
import json
import os
import pathlib
import pty
import shlex
import shutil
import signal
import subprocess
import time
import unittest
import xml.etree.ElementTree as ElementTree

from tests.support.harness import BUILD, CLIENT, SOURCE, VENDORS, Test, environment

PROGRAM = BUILD / "bin/clguard"


def cells(report, **wanted):
    return [
        cell
        for device in report["devices"]
        for cell in device["results"]
        if all(cell.get(name) == value for name, value in wanted.items())
    ]


def changed(report, change):
    return {cell["scenario"] for cell in cells(report, change=change, layer=False)}


class CheckTest(Test):
    ALWAYS = ["--no-backtraces"]

    def check(self, *arguments, status, **variables):
        return self.call(PROGRAM, "check", *self.ALWAYS, *arguments, status=status, **variables)

    def report(self, *arguments, status=0, **variables):
        self.printed = self.check(
            *arguments, "--json", "report.json", status=status, **variables
        )
        return self.read("report.json")

    def read(self, name):
        return json.loads((self.folder / name).read_text(encoding="utf-8"))

    def baseline(self, report):
        (self.folder / "baseline.json").write_text(json.dumps(report))
        return "--baseline=baseline.json"

    def refused(self, cause, *arguments, **variables):
        process = self.check(*arguments, status=2, **variables)
        self.assertIn(cause, process.stderr)
        self.assertEqual(process.stdout, "")


class FakeBugs(CheckTest):
    CAUGHT_BY = {
        "child-does-not-keep-parent": {
            "children-keep-context",
            "kernel-keeps-program",
            "sub-buffer-keeps-buffer",
            "queue-keeps-sub-device",
        },
        "release-does-not-flush": {"release-flushes-queue"},
        "destructor-order": {"buffer-destructor-order", "context-destructor-order"},
        "destructor-twice": {"destructor-callback-runs-once"},
        "root-device-release": {"root-device-is-not-counted"},
        "frees-object-under-command": {"command-keeps-buffer", "command-keeps-kernel"},
        "leaks-memory": {"object-cycles-do-not-grow"},
        "leaks-threads": {"queue-cycles-do-not-grow"},
    }

    def test_each_bug_is_a_regression(self):
        common = ["--without-layer", "--jobs=5", "--timeout=60"]
        good = self.report("--filter=lifetime", *common)
        self.assertEqual({cell["outcome"] for cell in cells(good)}, {"clean"})
        for bug, scenarios in self.CAUGHT_BY.items():
            with self.subTest(bug):
                report = self.report(
                    "--filter=" + ",".join(scenarios),
                    *common,
                    self.baseline(good),
                    status=1,
                    FAKECL_BUG=bug,
                )
                self.assertEqual(changed(report, "regression"), scenarios)
                self.assertIn("Regressions", self.printed.stdout)

    def test_a_required_failure_fails_until_it_is_in_the_baseline(self):
        only = ["--filter=buffer-destructor-order", "--without-layer"]
        bad = self.report(*only, status=1, FAKECL_BUG="destructor-order")
        self.assertFalse(bad["passed"])
        self.report(*only, self.baseline(bad), FAKECL_BUG="destructor-order")
        mended = self.report(*only, self.baseline(bad))
        self.assertEqual(changed(mended, "fix"), {"buffer-destructor-order"})

    def test_a_wrong_program_may_crash_and_the_layer_rescues_it(self):
        report = self.report("--filter=double-release-buffer")
        [without] = cells(report, layer=False)
        [with_layer] = cells(report, layer=True)
        self.assertEqual((without["outcome"], without["detail"]), ("crash", "SIGABRT"))
        self.assertEqual(with_layer["outcome"], "clean")

    def test_the_command_reproduces_a_failure_in_another_shell(self):
        report = self.report("--filter=double-release-buffer", "--without-layer")
        [cell] = cells(report)
        self.assertIn(cell["command"], self.printed.stdout)
        again = subprocess.run(
            cell["command"], shell=True, env=environment(OCL_ICD_VENDORS=VENDORS / "none"), cwd=self.folder, capture_output=True
        )
        self.assertIn(again.returncode, (-signal.SIGABRT, 128 + signal.SIGABRT))

    def test_outcomes(self):
        report = self.report(
            "--filter=pending-callback-unflushed,context-destructor-order",
            "--program=exit 3",
            "--program=kill -SEGV $$",
            "--program=[ a,b = a,b ]",
            "--without-layer",
            FAKECL_VERSION="1.2",
        )
        self.assertEqual(
            [cell["outcome"] for cell in cells(report)],
            ["unsupported", "work lost", "wrong result", "crash", "clean"],
        )
        report = self.report("--filter=programs", "--program=sleep 60", "--timeout=0.2")
        self.assertEqual({cell["outcome"] for cell in cells(report)}, {"hang"})


class Baselines(CheckTest):
    # Fails on each run for which the file "plan" has a line "fail".
    PLANNED = [
        "--program=line=$(head -n 1 plan); sed -i 1d plan; test \"$line\" != fail",
        "--filter=programs",
        "--without-layer",
        "--jobs=1",
    ]

    def planned(self, plan, *arguments, status=0):
        (self.folder / "plan").write_text("".join(word + "\n" for word in plan.split()))
        report = self.report(*self.PLANNED, *arguments, status=status)
        return report, cells(report)[0]

    def test_a_change_is_rerun_before_it_counts(self):
        clean, _ = self.planned("pass")
        _, cell = self.planned("fail", self.baseline(clean))
        self.assertEqual(cell["change"], "flaky")
        self.assertEqual(cell["counts"], {"clean": 4, "wrong result": 1})
        self.assertIn("wrong result 1/5", self.printed.stdout)

        broken, cell = self.planned("fail " * 5, self.baseline(clean), status=1)
        self.assertEqual(cell["change"], "regression")
        _, cell = self.planned("pass pass fail fail fail", self.baseline(broken))
        self.assertEqual(cell["change"], "flaky")
        _, cell = self.planned("pass", self.baseline(broken))
        self.assertEqual((cell["change"], cell["runs"]), ("fix", 5))

    def test_a_busy_machine_makes_no_regression(self):
        only = ["--filter=tidy", "--without-layer", "--program=sleep $(cat pause)"]
        (self.folder / "pause").write_text("0")
        baseline = self.baseline(self.report(*only))
        (self.folder / "pause").write_text("10")
        # More than three timeouts, but the scenario is slow as well.
        report = self.report(*only, baseline, "--timeout=3", FAKECL_BUILD_MS=400)
        [cell] = [it for it in cells(report) if it["scenario"] != "tidy"]
        self.assertEqual((cell["outcome"], cell["slow_runs"]), ("clean", 1))

    def test_enough_runs_show_a_change_of_rate(self):
        rare, _ = self.planned("fail", "--runs=20")
        _, cell = self.planned("fail " * 3, "--runs=20", self.baseline(rare))
        self.assertEqual(cell["change"], "flaky")
        _, cell = self.planned("fail " * 12, "--runs=20", self.baseline(rare), status=1)
        self.assertEqual(cell["change"], "regression")

    def test_a_lost_feature_is_a_regression(self):
        only = ["--filter=context-destructor-order", "--without-layer"]
        full = self.report(*only)
        self.report(*only, self.baseline(full), status=1, FAKECL_VERSION="1.2")

    def test_renamed_and_reordered_devices_are_matched(self):
        both = {"OCL_ICD_VENDORS": str(VENDORS / "both")}
        only = ["--filter=tidy", "--without-layer"]
        earlier = self.report(*only, **both)
        self.assertEqual(len(earlier["devices"]), 2)
        earlier["devices"].reverse()
        for device in earlier["devices"]:
            device["name"] = "old-name"
            device["driver_version"] = "0.1"
            device["platform"] += " (beta)"
        report = self.report(*only, self.baseline(earlier), **both)
        for device in report["devices"]:
            self.assertEqual(device["compared_with"]["platform"], device["platform"] + " (beta)")
        self.assertEqual(len(cells(report, change="none")), 2)

        for choice in ("--platform=0", "--platform=1", "--platform=second"):
            self.report(*only, choice, self.baseline(earlier), **both)
            self.assertIn("is not checked", self.printed.stderr)

        for device in earlier["devices"]:
            device["platform"] = device["vendor"] = "Another"
        self.refused("none of the baseline's devices", *only, self.baseline(earlier), **both)

    def test_a_device_that_has_gone_fails_the_check(self):
        only = ["--filter=tidy", "--without-layer"]
        earlier = self.report(*only, OCL_ICD_VENDORS=str(VENDORS / "both"))
        for choice in ([], ["--device=0"]):
            report = self.report(*only, *choice, self.baseline(earlier), "--junit=r.xml", "--html=r.html", status=1)
            [gone] = report["gone"]
            self.assertIn(f"Gone since the baseline: {gone['platform']}", self.printed.stdout)
        self.assertIn("Gone since the baseline", (self.folder / "r.html").read_text())
        self.assertEqual(len(ElementTree.parse(self.folder / "r.xml").findall(".//failure")), 1)

    def test_a_wrong_program_cannot_regress(self):
        only = ["--filter=double-release-buffer", "--without-layer"]
        lucky = self.report(*only)
        cells(lucky)[0].update(outcome="clean", counts={"clean": 3})
        self.assertEqual(changed(self.report(*only, self.baseline(lucky)), "changed"), {"double-release-buffer"})

    def test_a_crash_that_turns_into_a_wrong_result_is_shown(self):
        only = ["--filter=buffer-destructor-order", "--without-layer"]
        crashed = self.report(*only)
        cells(crashed)[0].update(outcome="crash", counts={"crash": 1})
        [cell] = cells(self.report(*only, self.baseline(crashed), FAKECL_BUG="destructor-order"))
        self.assertEqual(cell["change"], "changed")
        self.assertRegex(self.printed.stdout, r"Changed, .*\n.*wrong result .*; was crash")

    def test_bad_baselines(self):
        good = self.report("--filter=tidy", "--without-layer")
        self.refused("No such file", "--baseline=absent.json")
        self.refused("cannot use the baseline", "--baseline=.")
        self.refused("cannot use the baseline", "--baseline", "")
        for text, cause in [
            ("", "unexpected end"),
            (json.dumps(good)[:-20], "parse error"),
            ("[]", '"version" is missing'),
            ('{"version": 2}', "version 2"),
            ('{"version": 1, "findings": []}', '"devices" is missing'),
            ('{"version": 1, "devices": []}', "no results"),
        ]:
            with self.subTest(text):
                (self.folder / "bad.json").write_text(text)
                self.refused(cause, "--baseline=bad.json")
        for member, value, cause in [
            ("counts", {"fine": 1}, '"fine" is not an outcome'),
            ("counts", {"clean": -1}, "-1 is not a count"),
            ("counts", {}, "no runs"),
            ("outcome", "crash", "disagrees"),
            ("broken", [1], "1 is not a promise"),
            ("layer", "no", 'tidy, "layer"'),
        ]:
            with self.subTest(cause):
                bad = copy.deepcopy(good)
                cells(bad)[0][member] = value
                self.refused(cause, self.baseline(bad))

    def test_a_baseline_saved_on_windows(self):
        only = ["--filter=tidy", "--without-layer"]
        text = json.dumps(self.report(*only), indent=2).replace("\n", "\r\n")
        (self.folder / "saved.json").write_bytes(text.encode("utf-8-sig"))
        self.assertEqual(len(cells(self.report(*only, "--baseline=saved.json"), change="none")), 1)

    def test_a_report_never_replaces_the_baseline(self):
        good = self.report("--filter=tidy", "--without-layer")
        self.refused("given twice", self.baseline(good), "--json=./baseline.json")
        self.assertEqual(self.read("baseline.json"), good)


class Verdicts(CheckTest):
    ONLY = "--filter=programs"

    def test_a_required_program_must_be_clean_on_both_sides(self):
        report = self.report(self.ONLY, f"--require=app={CLIENT}")
        self.assertEqual([(c["scenario"], c["outcome"]) for c in cells(report)], [("app", "clean")] * 2)
        self.assertEqual(report["scenarios"][0]["group"], "programs")
        for command in [
            f"{CLIENT} double-release",  # The layer rescues it.
            'test "$CLGUARD_MODE" = off',
            "exit 77",
            "if mkdir once; then exit 1; fi",
        ]:
            with self.subTest(command):
                self.report(self.ONLY, "--runs=3", f"--require=app={command}", status=1)
                self.assertIn("of --require not clean", self.printed.stdout)

    def test_no_baseline_excuses_it(self):
        broken = self.report(self.ONLY, "--require=app=false", status=1)
        self.report(self.ONLY, "--require=app=false", self.baseline(broken), status=1)
        mended = self.report(self.ONLY, "--require=app=true", self.baseline(broken))
        self.assertEqual(changed(mended, "fix"), {"app"})

    def test_a_program_that_cannot_run_is_bad_usage(self):
        (self.folder / "text").touch()
        self.refused("cannot run ./absent", self.ONLY, "--program=./absent")
        self.refused("cannot run ./text", self.ONLY, "--require=app=./text")
        for given in ("true", "=true", "app= "):
            self.refused("give NAME=COMMAND", "--require", given)
        self.refused("app is taken", "--require=app=true", "--require=app=false")
        self.refused("tidy is taken", "--require=tidy=true")

    def test_an_entry_with_no_counterpart_is_listed(self):
        earlier = self.report("--filter=tidy", "--require=app=true", "--without-layer")
        report = self.report("--filter=tidy", "--without-layer", self.baseline(earlier), "--html=r.html")
        self.assertEqual(report["devices"][0]["only_in_baseline"], [{"scenario": "app", "layer": False}])
        self.assertIn("In the baseline, but not run\n  app\n", self.printed.stdout)
        self.assertIn("app without the layer", Page((self.folder / "r.html").read_text()).text)

    def test_one_slow_run_is_no_breach(self):
        only = ["--filter=command-keeps-buffer", "--without-layer", "--timeout=1"]
        [cell] = cells(self.report(*only, "--ignore-results", FAKECL_BUILD_MS="1500"))
        self.assertEqual((cell["outcome"], cell["slow_runs"]), ("clean", 1))
        self.assertIn("Out of time at first", self.printed.stdout)
        [cell] = cells(self.report(*only, "--ignore-results", status=1, FAKECL_BUILD_MS="600000"))
        self.assertEqual(cell["counts"], {"hang": 1})

    def test_the_growth_group_is_of_the_driver_alone(self):
        report = self.report("--filter=tidy,builds-leave-nothing-behind", status=None)
        self.assertEqual([cell["scenario"] for cell in cells(report, layer=True)], ["tidy"])
        self.assertEqual(len(cells(report, layer=False)), 2)

    def test_results_with_the_layer_carry_its_findings(self):
        report = self.report("--filter=tidy,double-release-buffer", "--junit=r.xml", "--html=r.html")
        faulty, tidy = cells(report, layer=True)
        self.assertEqual(tidy["findings"], [])
        [finding] = faulty["findings"]
        self.assertEqual(finding["kind"], "double-release")
        self.assertIn("clean [double-release]", self.printed.stdout)
        self.assertIn(finding["message"], Page((self.folder / "r.html").read_text()).text)
        self.assertIn(finding["message"], ElementTree.parse(self.folder / "r.xml").findtext(".//system-err"))


class Backtraces(CheckTest):
    ALWAYS = ["--without-layer"]

    def setUp(self):
        super().setUp()
        if not shutil.which("gdb"):
            self.skipTest("gdb is not installed")

    def test_a_crash_under_a_shell(self):
        [cell] = cells(self.report("--filter=programs", f"--program={CLIENT} double-release; exit"))
        self.assertRegex(cell["backtrace"], r"(?s)^Thread 1 .*abort.* main ")
        self.assertIn("abort", self.printed.stdout)

    def test_a_crash_that_is_as_in_the_baseline_gets_none(self):
        only = "--filter=double-release-buffer"
        first = self.report(only)
        self.assertIn("backtrace", cells(first)[0])
        [cell] = cells(self.report(only, self.baseline(first)))
        self.assertEqual((cell["outcome"], cell.get("backtrace")), ("crash", None))
        cells(first)[0].update(outcome="clean", counts={"clean": 1})
        self.assertIn("backtrace", cells(self.report(only, self.baseline(first)))[0])

    def test_a_hang_shows_every_thread(self):
        [cell] = cells(self.report("--filter=destructor-waits-for-unset-event", "--timeout=3", "--runs=1"))
        self.assertEqual(cell["outcome"], "hang")
        self.assertRegex(cell["backtrace"], r"(?s)^Thread 1 .*exit.*\nThread 2 ")

    def test_without_a_debugger(self):
        [cell] = cells(self.report("--filter=double-release-buffer", PATH=self.folder))
        self.assertEqual((cell["outcome"], cell.get("backtrace")), ("crash", None))


class NullHardware(CheckTest):
    NULL = {"OPENCL_LAYERS": BUILD / "tests/check/libnull_hardware_layer.so"}

    def test_one_message_names_the_flag(self):
        # Only the flag may switch the judging off.
        report = self.report(
            "--junit=r.xml", "--html=r.html", status=1, CLSCENARIO_IGNORE_RESULTS="1", **self.NULL
        )
        [cell] = cells(report)
        self.assertEqual((cell["scenario"], cell["outcome"]), ("simplest-kernel", "wrong result"))
        self.assertIn("--ignore-results", cell["advice"])
        for text in (self.printed.stdout, *(f.read_text() for f in self.folder.glob("r.*"))):
            self.assertEqual(text.count(cell["advice"]), 1, text)

    def test_other_devices_and_programs_are_still_checked(self):
        report = self.report(
            "--filter=tidy",
            "--program=true",
            "--without-layer",
            status=1,
            OCL_ICD_VENDORS=str(VENDORS / "both"),
            CLGUARDTEST_NULL_DEVICE="0:0",
            **self.NULL,
        )
        self.assertEqual(
            [{c["scenario"]: c["outcome"] for c in d["results"]} for d in report["devices"]],
            [
                {"simplest-kernel": "wrong result", "program: true": "clean"},
                {"tidy": "clean", "program: true": "clean"},
            ],
        )

    def test_a_device_that_stops_computing_fails_against_its_baseline(self):
        good = self.report("--filter=tidy", "--without-layer")
        self.report("--filter=tidy", self.baseline(good), status=1, **self.NULL)

    def test_no_scenario_depends_on_a_value(self):
        # These look at values in each of the ways that there are.
        names = "command-keeps-buffer,buffer-still-mapped,pending-file-output,read-into-static"
        report = self.report("--ignore-results", f"--filter={names}", "--runs=1", **self.NULL)
        self.assertEqual([cell["outcome"] for cell in cells(report, layer=True)], ["clean"] * 4)
        self.assertIn("results were ignored", self.printed.stdout)

    def test_crashes_and_errors_still_count(self):
        report = self.report(
            "--ignore-results",
            "--filter=buffer-destructor-order,double-release-buffer",
            "--without-layer",
            status=1,
            FAKECL_BUG="destructor-order",
            **self.NULL,
        )
        self.assertEqual([cell["outcome"] for cell in cells(report)], ["wrong result", "crash"])
        command = cells(report)[1]["command"]
        again = subprocess.run(command, shell=True, env=environment(OCL_ICD_VENDORS=VENDORS / "none"), capture_output=True)
        self.assertIn(again.returncode, (-signal.SIGABRT, 128 + signal.SIGABRT), command)

    def test_a_baseline_must_have_been_judged_in_the_same_way(self):
        only = ["--filter=tidy", "--without-layer"]
        ignored = self.report(*only, "--ignore-results")
        self.report(*only, "--ignore-results", self.baseline(ignored))
        self.refused("recorded with --ignore-results", *only, self.baseline(ignored))
        older = self.report(*only)
        self.assertIs(older.pop("ignore_results"), False)
        self.report(*only, self.baseline(older))
        self.refused("recorded without", *only, "--ignore-results", self.baseline(older))
        self.refused("not true or false", self.baseline({**older, "ignore_results": 1}))


class Usage(CheckTest):
    def test_list_needs_no_device(self):
        listed = self.check(
            "--list", "--filter=*-destructor-order", status=0, OCL_ICD_VENDORS=str(VENDORS / "none")
        ).stdout.splitlines()
        self.assertEqual(len(listed), 4)
        self.assertRegex(listed[2], r"context-destructor-order +lifetime +required \(Contexts\)")

    def test_a_whole_name_chooses_one_scenario(self):
        for pattern, count in [("pending-callback", 1), ("pending-call", 3), ("stress", 1)]:
            listed = self.check("--list", "--filter", pattern, status=0).stdout
            self.assertEqual(len(listed.splitlines()), 2 * count, listed)

    def test_the_filter_narrows_scripts(self):
        def names(*arguments):
            self.printed = self.check("--list", *arguments, status=0)
            return [line.split()[0] for line in self.printed.stdout.splitlines()[::2]]

        for name in ("one.script", "two.script"):
            shutil.copy(SOURCE / "tests/compat/every-verb.script", self.folder / name)
        for pattern in ("one.script", "one.*", "one.scr"):
            self.assertEqual(names("--script=.", "--filter", pattern), ["one.script"])
        self.assertEqual(names("--script=.", "--filter=scripts,tidy"), ["tidy", "one.script", "two.script"])
        self.assertEqual(names("--script=.", "--filter=tidy"), ["tidy"])
        self.assertIn("leaves out every script", self.printed.stderr)
        generated = names("--generate=3")
        self.assertEqual(names("--generate=3", "--filter=tidy"), ["tidy", *generated])
        self.assertEqual(names("--generate=3", "--filter", generated[1]), generated[1:2])

    def test_bad_usage(self):
        self.refused("--runs", "--runs=0")
        self.refused("--jobs", "--jobs=many")
        self.refused("--timeout", "--timeout=-1")
        self.refused("nan is not a number", "--timeout=nan")
        for shard in ("0/2", "3/2", "1", "1/2/3", "a/b", "-1/2"):
            self.refused("a shard is I/N", "--shard", shard)
        self.refused("--frobnicate", "--frobnicate")
        self.refused("matches no scenario", "--filter=tidy,nonesuch")
        self.refused("cannot write", "--html=absent/page.html")

    def test_no_device(self):
        self.refused("no OpenCL device", OCL_ICD_VENDORS=str(VENDORS / "none"))
        self.refused("--platform 0 --device 0  Fake", "--platform=nonesuch")
        self.refused("no device matches", "--device=7")
        self.refused("no such file", "--icd=absent.icd")
        (self.folder / "broken.icd").write_text("libabsent.so\n")
        self.refused("libabsent.so does not load", "--icd=broken.icd")

    def test_choosing_devices(self):
        def platforms(*arguments):
            report = self.report(
                "--filter=tidy", *arguments, OCL_ICD_VENDORS=str(VENDORS / "both")
            )
            return [device["platform"] for device in report["devices"]]

        both = platforms()
        self.assertEqual(platforms("--platform=1", "--device=0"), both[1:])
        longer = max(both, key=len)
        self.assertEqual(platforms("--platform", longer.upper()), [longer])
        icd = VENDORS / "fake" / "fake.icd"
        self.assertEqual(platforms("--icd", icd), ["Fake"])
        self.assertEqual(platforms("--icd", icd.read_text().strip()), ["Fake"])
        (self.folder / "X.ICD").write_text(icd.read_text().strip() + "\r\n", encoding="utf-8-sig")
        self.assertEqual(platforms("--icd=X.ICD"), ["Fake"])
        self.assertCountEqual(platforms("--icd", icd, "--icd", VENDORS / "second/second.icd"), both)

    def test_progress_shows_only_on_a_terminal(self):
        self.assertEqual(self.check("--filter=tidy", status=0).stderr, "")
        reader, writer = pty.openpty()
        self.addCleanup(os.close, reader)
        self.addCleanup(os.close, writer)
        subprocess.run(
            [PROGRAM, "check", "--filter=tidy", "--without-layer"],
            env=environment(TERM="xterm"),
            stdout=subprocess.DEVNULL,
            stderr=writer,
            check=True,
        )
        self.assertRegex(os.read(reader, 4096), rb"\[\.+\] 0/1")


class Page(html.parser.HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags = set()
        self.attributes = set()
        self.text = ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


class Reports(CheckTest):
    MARKUP = "</pre><script>\"a\" & 'b' ]]> \\ é</script>"

    def test_text_stays_text(self):
        program = f"echo {shlex.quote(self.MARKUP)}; printf '\\377\\033[2J\\0'; exit 1"
        only = ["--filter=programs", "--program", program, "--without-layer"]
        earlier = self.report(*only)
        earlier["devices"][0]["name"] = self.MARKUP + "\x1b[2J"
        cells(earlier)[0].update(outcome="clean", counts={"clean": 1})
        report = self.report(
            *only, self.baseline(earlier), "--junit=r.xml", "--html=r.html", status=1
        )
        output = self.MARKUP + "\n\ufffd\ufffd[2J\ufffd"

        self.assertEqual(report["version"], 1)
        self.assertEqual(cells(report)[0]["output"], output)
        self.assertNotIn("\x1b", self.printed.stdout)

        case = ElementTree.parse(self.folder / "r.xml").find("testsuite/testcase")
        self.assertEqual(case.get("name"), "program: " + program)
        self.assertEqual(case.findtext("system-out"), output)
        self.assertIn(cells(report)[0]["command"], case.findtext("failure"))

        page = Page((self.folder / "r.html").read_text(encoding="utf-8"))
        self.assertIn(output, page.text)
        self.assertIn("compared with Fake: " + self.MARKUP, page.text)
        self.assertFalse(page.tags & {"script", "link", "img"})
        self.assertFalse(page.attributes & {"src", "href"})

    def test_the_page_has_failures_only_the_date_and_the_loader(self):
        report = self.report("--filter=tidy,double-release-buffer", "--html=r.html")
        source = (self.folder / "r.html").read_text()
        self.assertRegex(report["date"], r"^\d{4}-\d\d-\d\dT")
        self.assertIn("libOpenCL", report["loader"])
        for text in (report["date"], report["loader"], "Failures only"):
            self.assertIn(text, Page(source).text)
        self.assertIn('<tr class="passing"><th>tidy', source)
        self.assertIn("<tr><th>double-release-buffer", source)

    def test_junit_fails_only_what_fails_the_check(self):
        self.check(
            "--filter=tidy,buffer-destructor-order,double-release-buffer",
            "--without-layer",
            "--junit=r.xml",
            status=1,
            FAKECL_BUG="destructor-order",
        )
        [suite] = ElementTree.parse(self.folder / "r.xml").getroot()
        self.assertEqual([suite.get(n) for n in ("tests", "failures", "skipped")], ["3", "1", "1"])
        self.assertEqual(suite.find("testcase[failure]").get("name"), "buffer-destructor-order")
        self.assertEqual(suite.find("testcase[skipped]").get("name"), "double-release-buffer")


class Interrupt(CheckTest):
    def wait_until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.02)

    def test_ctrl_c_keeps_results_and_leaves_no_child(self):
        process = subprocess.Popen(
            [PROGRAM, "check", "--filter=tidy", "--without-layer", "--jobs=1", "--timeout=600"]
            + ["--program=true"]
            + ["--program=sleep 600 & echo $! > new; mv new pid; wait", "--json=report.json"],
            env=environment(),
            cwd=self.folder,
            stdout=subprocess.PIPE,
            encoding="utf-8",
        )
        self.addCleanup(process.terminate)
        self.wait_until((self.folder / "pid").exists)
        process.send_signal(signal.SIGINT)
        printed, _ = process.communicate(timeout=60)

        self.assertEqual(process.returncode, 130)
        self.assertIn("Interrupted", printed)
        report = self.read("report.json")
        self.assertEqual((report["interrupted"], report["passed"]), (True, False))
        self.assertEqual([(c["scenario"], c["outcome"]) for c in cells(report)], [("program: true", "clean")])

        def grandchild_is_dead():
            pid = (self.folder / "pid").read_text().strip()
            try:
                return ") Z " in pathlib.Path("/proc", pid, "stat").read_text()
            except OSError:
                return True

        self.wait_until(grandchild_is_dead)


class Expectations(CheckTest):
    ALWAYS = ["--no-backtraces", "--without-layer", "--filter=tidy,buffer-destructor-order"]
    BUG = {"FAKECL_BUG": "destructor-order"}

    def known(self, text, encoding="utf-8"):
        (self.folder / "known.txt").write_bytes(text.encode(encoding))
        return "--expectations=known.txt"

    def test_only_the_listed_failure_is_accepted(self):
        for line, status in [
            ("buffer-destructor-order,fail", 0),
            ("buffer-destructor-order,wrong result", 0),
            ("*-order,flake", 0),
            ("buffer-destructor-order,crash", 1),
            ("buffer-destructor-order,fail,some promise", 1),
            ("tidy,fail", 1),
        ]:
            with self.subTest(line):
                report = self.report(self.known(line), status=status, **self.BUG)
                self.assertEqual(len(cells(report, expected=True)), 1 - status)

    def test_an_unexpected_pass_names_its_line(self):
        [cell, _] = cells(self.report(self.known("\nbuffer-destructor-order,fail"), "--junit=r.xml", status=1))
        self.assertEqual(cell["counts"], {"clean": 5})
        self.assertIn("remove known.txt, line 2", self.printed.stdout)
        self.assertIn("line 2", ElementTree.parse(self.folder / "r.xml").findtext(".//failure"))
        self.report(self.known("buffer-destructor-order,flake\nbuffer-*,fail"))

    def test_it_excuses_a_regression_but_no_required_program(self):
        self.report(self.baseline(self.report()), self.known("buffer-*,fail"), **self.BUG)
        self.report("--require=app=false", self.known("*,flake\napp,skip"), status=1)

    def test_a_skipped_scenario_does_not_run(self):
        report = self.report(self.known("buffer-destructor-order,skip"), **self.BUG)
        self.assertEqual([cell["scenario"] for cell in cells(report)], ["tidy"])

    def test_a_written_file_passes_its_check(self):
        script = self.folder / 'a, "b" #c.script'
        shutil.copy(SOURCE / "tests/compat/every-verb.script", script)
        only = ["--script", script, "--filter=scripts"]
        bug = {"FAKECL_BUG": "destructor-twice"}
        report = self.report(*only, "--write-expectations=known.txt", status=1, **bug)
        self.assertNotEqual(cells(report, scenario=script.name)[0]["outcome"], "clean")
        self.report(*only, "--expectations=known.txt", **bug)
        self.assertEqual(self.printed.stderr, "")
        self.refused("given twice", "--expectations=known.txt", "--write-expectations=known.txt")

    def test_as_people_save_it(self):
        plain = "# Known, for now\nversion 1\nbuffer-destructor-order,fail\n"
        for text, encoding in [
            (plain.replace("\n", " \r\n\r\n"), "utf-8-sig"),
            (plain.replace("\n", "\r"), "utf-16"),
            ("\ufeff" + plain, "utf-16-be"),
            (plain.upper().replace(",", "\u00a0, "), "utf-8"),
            (plain.replace(",", "\t") + "# caf\u00e9", "cp1252"),
            ('"# Known, for now";;\nversion;1;\n;;\n"buffer-destructor-order";"Fail";', "utf-8"),
            ("  buffer-destructor-order, fail  # see the tracker, item 7", "utf-8"),
            ('"Name","Outcome","Promise"\n"buffer-destructor-order","fail  # see"," item 7"', "utf-8"),
        ]:
            with self.subTest(text=text, encoding=encoding):
                self.report(self.known(text, encoding), **self.BUG)
                self.assertEqual(self.printed.stderr, "")

    def test_a_bad_file_is_refused_by_its_line(self):
        for text, cause in [
            ("\ntidy", "line 2 (tidy): give NAME,OUTCOME"),
            ("tidy,fial", "fail, crash, timeout, flake or skip"),
            (",fail", "give NAME,OUTCOME"),
            ('"tidy,fail', "a quote is not closed"),
            ("tidy,crash,in the driver", "only fail and flake take a promise"),
            ("version 2", "reads version 1"),
            ("t\0i\0", "not text"),
            ("#" * 2**20 + "\n", "larger than 1 MiB"),
        ]:
            with self.subTest(cause):
                self.refused(cause, self.known(text))
        self.refused("absent.txt: No such file", "--expectations=absent.txt")
        self.report(self.known("tidey,fail"))
        self.assertIn("line 1 (tidey,fail) is about no scenario", self.printed.stderr)


class Shards(CheckTest):
    ALWAYS = ["--no-backtraces", "--without-layer", "--filter=tidy,*-destructor-order"]

    def shards(self, count, *arguments):
        for index in range(1, count + 1):
            self.check(f"--shard={index}/{count}", f"--json={index}.json", *arguments, status=0)
        return [f"{index}.json" for index in range(1, count + 1)]

    def merge(self, *files, status=0):
        return self.call(PROGRAM, "merge", *files, "--json=all.json", status=status)

    def test_they_merge_into_the_whole_baseline(self):
        def results(report):
            return sorted((cell["scenario"], cell["outcome"]) for cell in cells(report))

        whole = self.report()
        # The second count leaves a shard with nothing to run.
        for count in (2, 4):
            self.merge(*reversed(self.shards(count)))
            merged = self.read("all.json")
            self.assertEqual(results(merged), results(whole))
            self.assertCountEqual(merged["scenarios"], whole["scenarios"])
            self.assertEqual(merged.keys(), whole.keys())
        for file in self.shards(2, "--baseline=all.json"):
            self.assertEqual(self.read(file)["devices"][0]["only_in_baseline"], [])
        self.check("--shard=1/2", "--baseline=all.json", "--json=1.json", status=1, FAKECL_BUG="destructor-order")
        self.merge("2.json", "1.json")
        self.assertFalse(self.read("all.json")["passed"])

    def test_only_one_whole_check_merges(self):
        first, second = self.shards(2)
        good = self.read(second)
        [device] = good["devices"]
        for change, cause in [
            ({"shard": "2/3"}, "one of 3 shards"),
            ({"shard": "1/2"}, "shard 1 is given twice"),
            ({"interrupted": True}, "interrupted"),
            ({"ignore_results": True}, "--ignore-results"),
            ({"version": 2}, "version 2"),
            ({"devices": []}, "other devices"),
            ({"devices": [device | {"driver_version": "0"}]}, "is not in the first file"),
            ({"devices": self.read(first)["devices"]}, "is in an earlier file too"),
        ]:
            with self.subTest(cause):
                (self.folder / "bad.json").write_text(json.dumps(good | change))
                self.assertIn(cause, self.merge(first, "bad.json", status=2).stderr)
        self.assertIn("shard 2/2 is missing", self.merge(first, status=2).stderr)
        self.assertIn("No such file", self.merge("absent.json", status=2).stderr)
        self.assertFalse((self.folder / "all.json").exists())


class Sanitizer(CheckTest):
    ALWAYS = ["--icd", BUILD / "tests/check/libsanitized_driver.so", "--timeout=60"]

    def driver(self, mutant):
        fake = (VENDORS / "fake/fake.icd").read_text().strip()
        return {"CLGUARDTEST_WRAPPED": fake, "CLGUARDTEST_MUTANT": mutant}

    def test_its_quarantine_is_no_growth_and_a_leak_still_is(self):
        only = "--filter=object-cycles-do-not-grow,release-nothing"
        report = self.report(only, "--runs=1", **self.driver("none"))
        self.assertEqual([cell["outcome"] for cell in cells(report)], ["clean"] * 4)
        self.report(only, "--without-layer", status=1, FAKECL_BUG="leaks-memory", **self.driver("none"))

    def test_the_same_holds_for_a_script(self):
        steps = "repeat 3000; context c; buffer b c size=65536; release b; release c"
        (self.folder / "a.script").write_text("clguard-script 2\n" + steps.replace("; ", "\n"))
        only = ["--filter=scripts", "--script=a.script", "--runs=1"]
        report = self.report(*only, **self.driver("none"))
        self.assertEqual([cell["outcome"] for cell in cells(report)], ["clean"] * 2)
        leaky = self.driver("none") | {"FAKECL_BUG": "leaks-memory"}
        [cell] = cells(self.report(*only, "--without-layer", status=1, **leaky))
        self.assertIn("memory grows", cell["detail"])

    def test_its_report_is_the_failure(self):
        only = ["--filter=command-keeps-buffer", "--without-layer"]
        [cell] = cells(self.report(*only, status=1, **self.driver("finish-reads-freed-memory")))
        self.assertEqual(cell["outcome"], "crash")
        self.assertRegex(cell["detail"], "^AddressSanitizer: heap-use-after-free")
        self.assertIn("freed by thread", cell["backtrace"])
        self.assertIn("freed by thread", self.printed.stdout)

    def test_a_report_counts_although_the_process_goes_on(self):
        program = "--program=echo 'a.c:1:2: runtime error: signed integer overflow' >&2"
        [cell] = cells(self.report("--filter=programs", program, "--without-layer", **self.driver("none")))
        self.assertEqual(cell["detail"], "UndefinedBehaviorSanitizer: undefined-behavior a.c:1:2")


class RealDrivers(CheckTest):
    def test_pocl_3_against_pocl_7(self):
        only = ["--without-layer", "--timeout=60", "--filter=tidy,queue-keeps-sub-device"]
        newer = self.report(*only, **self.real_driver("pocl7"))
        older = self.report(*only, self.baseline(newer), status=None, **self.real_driver("pocl"))
        [device] = older["devices"]
        if not device["driver_version"].startswith("3.1"):
            self.skipTest("the system's PoCL is not 3.1")
        self.assertNotEqual(device["name"], device["compared_with"]["name"])
        self.assertEqual(changed(older, "regression"), {"queue-keeps-sub-device"})
        self.assertEqual(self.printed.returncode, 1)

    def test_pocl_3_crashes_in_its_compiler_at_exit(self):
        only = ["--without-layer", "--timeout=60", "--filter=compiling-backlog", "--runs=6"]
        report = self.report(*only, **self.real_driver("pocl"))
        if not report["devices"][0]["driver_version"].startswith("3.1"):
            self.skipTest("the system's PoCL is not 3.1")
        [cell] = cells(report)
        self.assertGreaterEqual(cell["counts"].get("crash", 0), 4, cell["counts"])


class IntelGpu(CheckTest):
    def test_its_simulation_needs_the_flag(self):
        only = ["--filter=command-keeps-buffer", "--without-layer", "--timeout=60"]
        driver = self.real_driver("intel-gpu")
        [cell] = cells(self.report(*only, status=1, **driver))
        self.assertEqual(cell["scenario"], "simplest-kernel")
        [cell] = cells(self.report(*only, "--ignore-results", **driver))
        self.assertEqual(cell["outcome"], "clean")


class FullRealDrivers(CheckTest):
    def test_pocl_has_no_regression_against_itself(self):
        pocl = self.real_driver("pocl")
        first = self.report(status=None, **pocl)
        # The layer leaves a broken promise as it is.
        breaches = {c["scenario"] for c in cells(first, layer=False) if "broken" in c}
        failed = {c["scenario"] for c in cells(first, layer=True) if c["outcome"] != "clean"}
        self.assertLessEqual(failed, breaches)
        self.report(self.baseline(first), **pocl)


if __name__ == "__main__":
    unittest.main()
