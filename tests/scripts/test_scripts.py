"""Tests of lifetime scripts, through the command line."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import unittest
from pathlib import Path

from tests.support.harness import BUILD, CC, CLIENT, SOURCE, VENDORS, Test, environment

CLGUARD = BUILD / "bin/clguard"
LIBEXEC = BUILD / "libexec/clguard"
PLAYER = LIBEXEC / "clguard-player"
FAULTS = BUILD / "tests/findings/faults"
EVERY_VERB = SOURCE / "tests/compat/every-verb.script"
BREACH = BUILD / "tests/scripts/libbreach_layer.so"
HEADER = "clguard-script 2\n"
KERNEL = "context c; queue q c; buffer b c; program p c; build p; kernel k p; arg k b; "


def steps_of(path):
    lines = (line.partition("#")[0].strip() for line in path.read_text().splitlines()[1:])
    return [line for line in lines if line]


def verbs_of(path):
    return [re.sub(r"^@\d+ ", "", step).split()[0] for step in steps_of(path)]


class Case(Test):
    def script(self, steps, name="a.script"):
        """Semicolons separate the lines."""
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(HEADER + "".join(step.strip() + "\n" for step in steps.split(";")))
        return path

    def check(self, *arguments, status=0, **changes):
        """Returns the results on the first device."""
        self.printed = self.call(CLGUARD, "check", "--json=r.json", "--no-backtraces", *arguments,
                                 status=status, **changes).stdout
        self.report = json.loads((self.folder / "r.json").read_text())
        return self.report["devices"][0]["results"]

    def outcomes(self, script, *arguments, **changes):
        """Without the layer, and with it."""
        results = self.check("--filter=scripts", "--script", script, *arguments, **changes)
        return [cell["outcome"] for cell in results]

    def listed(self, script):
        return self.call(CLGUARD, "check", "--list", "--filter=scripts", "--script", script).stdout

    def refused(self, cause, *arguments):
        self.assertIn(cause, self.call(CLGUARD, *arguments, status=2).stderr)

    def compile(self, source):
        self.call(CC, "-Wall", "-Wextra", "-Werror", "-pthread", source, "-lOpenCL", "-o", "bug")
        return self.folder / "bug"


class Replay(Case):
    def test_a_script_that_breaks_no_rule_must_be_clean(self):
        results = self.check("--filter=scripts", "--script", EVERY_VERB)
        self.assertEqual([(it["scenario"], it["outcome"]) for it in results],
                         [("every-verb.script", "clean")] * 2)
        self.assertEqual(results[1]["findings"], [])
        [row] = self.report["scenarios"]
        self.assertEqual((row["group"], row["specification"]), ("scripts", "required"))
        self.assertNotEqual(
            self.outcomes(EVERY_VERB, status=1, FAKECL_BUG="destructor-twice")[0], "clean")

    def test_version_1_plays_as_in_the_release(self):
        self.call(PLAYER, EVERY_VERB, FAKECL_LOG="log", CLSCENARIO_SPEED=1000)
        calls = re.findall("call (.*)", (self.folder / "log").read_text())
        # Threads and a callback make the order vary, and polls the number of queries.
        self.assertEqual(sorted(it for it in calls if not it.startswith("clGet")),
                         EVERY_VERB.with_suffix(".calls").read_text().split())

    def test_a_folder_has_baselines(self):
        self.script("context c; buffer b c; destructor b; destructor b; release b", "all/order.script")
        self.script("context c; release c", "all/plain.txt")
        (self.folder / "all/README").write_text("Our tests.\n")
        only = ["--filter=scripts", "--script=all", "--without-layer"]
        self.check(*only)
        (self.folder / "r.json").rename(self.folder / "old.json")
        results = self.check(*only, "--baseline=old.json", status=1, FAKECL_BUG="destructor-order")
        self.assertEqual({it["scenario"]: it["change"] for it in results},
                         {"order.script": "regression", "plain.txt": "none"})

    def test_scripts_are_added_to_the_scenarios(self):
        listed = self.call(CLGUARD, "check", "--list", "--script", EVERY_VERB).stdout
        self.assertRegex(listed, r"(?ms)^tidy .*^every-verb.script +scripts")

    def test_a_wrong_script_may_crash(self):
        script = self.script("context c; buffer b c; release b; release b")
        self.assertEqual(self.outcomes(script), ["crash", "clean"])
        self.assertIn("At line 5, an object is released once too often", self.printed)

    def test_exit_handlers_are_real(self):
        # The driver registers its teardown as it is loaded.
        early = "context c; buffer b c; atexit h; exit; handler h; release b"
        self.assertEqual(self.outcomes(self.script(early)), ["clean", "clean"])
        late = "context c; buffer b c; exit; handler; release b"
        self.assertEqual(self.outcomes(self.script(late)), ["crash", "clean"])

    def test_threads_are_real(self):
        quirk = {"FAKECL_QUIRK": "one-thread"}
        for thread, outcome in [("", "clean"), ("@1", "crash")]:
            script = self.script(f"context c; buffer b c; {thread} query b")
            self.assertEqual(self.outcomes(script, "--without-layer", status=None, **quirk), [outcome])
        script = self.script("context c; user-event e c; @1 wait e &; set e")
        self.assertEqual(self.outcomes(script), ["clean", "clean"])

    def test_values_are_checked(self):
        script = self.script(KERNEL + "launch q k value=5; read q b size=64 blocking")
        null = {"OPENCL_LAYERS": BUILD / "tests/check/libnull_hardware_layer.so"}
        self.call(PLAYER, script)
        self.assertIn("line 10 (read q2 b3 size=64 blocking): the memory holds the wrong values",
                      self.call(PLAYER, script, status=None, **null).stdout)
        self.assertEqual(self.outcomes(script, "--ignore-results", **null), ["clean", "clean"])

    def test_a_missing_feature_is_no_failure(self):
        self.assertEqual(self.outcomes(EVERY_VERB, FAKECL_VERSION="1.2"), ["unsupported"] * 2)

    def test_the_rules(self):
        queue = "context c; queue q c; buffer b c; "
        for steps, standing in [
            ("release device; release device", "required"),
            (queue + "write q b event=e; release b; release q; wait e", "required"),
            (queue + "release c; finish q", "required"),
            (queue + "map q b size=64 flags=2; map q b offset=64 flags=2; finish q", "required"),
            (queue + "map q b size=68 flags=2; map q b offset=64 flags=2", "program-is-wrong"),
            (queue + "read q b size=8 rows=2 pitch=4089 blocking", "program-is-wrong"),
            (queue + "image i c; read q i x=15 width=2 blocking", "program-is-wrong"),
            (queue + "user-event e c; set e error", "implementation-defined"),
            (queue + "release c; buffer late c", "implementation-defined"),
            (queue + "write q b", "implementation-defined"),
            (queue + "write q b blocking", "implementation-defined"),
            (queue + "marker q event=e; poll e", "implementation-defined"),
            (queue + "map q b blocking; release b", "implementation-defined"),
            (queue + "exit; release b", "implementation-defined"),
            (queue + "release b; read q b blocking", "program-is-wrong"),
            (queue + "read q b size=4097 blocking", "program-is-wrong"),
            (queue + "user-event e c; marker q after=e; finish q", "program-is-wrong"),
            (queue + "user-event e c; marker q after=e; release b; set e", "program-is-wrong"),
            (queue + "svm s c; fill q s; release s", "program-is-wrong"),
            (queue + "context d; buffer far d; read q far blocking", "program-is-wrong"),
            ("context c; program p c; kernel k p", "program-is-wrong"),
            ("repeat 10; context c", "program-is-wrong"),
        ]:
            with self.subTest(steps):
                self.assertRegex(self.listed(self.script(steps)), f"scripts +{standing}")

    def test_a_bad_line_is_named(self):
        for steps, cause in [
            ("context c; ; # note; frobnicate c", 'line 5: "frobnicate" is no verb'),
            ("release b", 'line 2: no earlier line makes "b"'),
            ("context c; context c", 'line 3: the name "c" is taken'),
            ("context c; finish c", 'line 3: "c" is a context, not a queue'),
            ("context c; buffer b", "line 3: buffer needs a context"),
            ("context c; buffer b c size=4k", 'line 3: size must be a whole number'),
            ("context c; buffer b c sise=4", 'line 3: buffer has no option "sise"'),
            ("context c; queue q c; buffer b c; read q b x=1", "line 5: x is not for a buffer"),
            ("context c; queue q c; buffer b c; read q b rows=2", "line 5: a rectangle needs both"),
            ("@64 sleep", "line 2: the thread must be"),
            ("handler", "line 2: handler must come after exit"),
            ("\x1b[2J", 'line 2: "?[2J" is no verb'),
            ("sleep;" * 100_001, "line 100002: a script may have 100000 steps"),
        ]:
            with self.subTest(cause):
                self.refused("a.script: " + cause, "check", "--script", self.script(steps))
        for content, cause in [
            (b"", "it is empty"),
            (b"context c\n", 'line 1: a script starts with "clguard-script 2"'),
            (b"clguard-script 3\n", 'line 1: it has version "3"'),
            (HEADER.encode("utf-16"), "it is not text in UTF-8"),
            (HEADER.encode() + b"\n" * (16 << 20), "it is larger than 16 MiB"),
        ]:
            with self.subTest(cause):
                (self.folder / "a.script").write_bytes(content)
                self.refused("a.script: " + cause, "check", "--script=a.script")

    def test_bad_usage(self):
        self.refused("no such file or folder", "check", "--script=absent")
        self.refused("holds no script", "check", "--script=.")
        one, two = (self.script("context c", name) for name in ("a.script", "more/a.script"))
        self.refused("a.script is taken", "check", "--script", one, "--script", two)
        self.refused("given twice", "check", "--script", one, "--json", one)
        self.assertEqual(steps_of(one), ["context c"])

    def test_a_script_saved_on_windows(self):
        def calls(script):
            self.call(PLAYER, script, FAKECL_LOG=script.with_suffix(".log"))
            return re.findall("call (.*)", script.with_suffix(".log").read_text())

        plain = self.script("context c; buffer b c size=64; retain b; release b")
        saved = self.folder / "saved.script"
        text = "# Für den Fehler\n\n" + plain.read_text().replace("\n", "\t# why \n  ").rstrip()
        text = text.replace("buffer b c", "buffer\u00a0b\u00a0\u00a0c")  # As pasted from a web page.
        saved.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
        expected = calls(plain)
        self.assertIn("clRetainMemObject", expected)
        self.assertEqual(calls(saved), expected)


class Promises(Case):
    """Each script passes on the fake driver, and fails under a layer that breaks one promise."""

    QUEUE = "context c; queue q c; buffer b c; "
    GATED = QUEUE + "user-event g c; fill q b value=1; finish q; "
    # Time for the fake driver to do what it must not. Less could only hide a breach.
    LATER = "flush q; sleep us=200000; "
    SCRIPTS = (
        ("first-event-only", "it ended while a user event held it back",
         GATED + "marker q event=a; marker q after=a,g event=e;" + LATER + "status e; set g; wait e"),
        ("barrier-is-marker", "it ran while a user event held it back",
         "context c; queue q c flags=1; buffer b c; user-event g c; fill q b value=1; finish q;"
         "barrier q after=g; read q b;" + LATER + "set g; finish q"),
        ("read-ignores-list", "it ran while a user event held it back",
         GATED + "read q b after=g;" + LATER + "set g; finish q"),
        ("error-is-dropped", "it did not fail with its user event",
         GATED + "marker q after=g event=e; set g error; wait e; status e"),
        ("wait-returns-early", "it is not complete, although a wait for it has returned",
         QUEUE + "marker q event=e; wait e; status e"),
        ("wait-returns-early", "the memory holds the wrong values",
         QUEUE + "fill q b value=1; read q b event=e; wait e"),
        ("callback-at-once", "its callback ran while a user event held the command back",
         GATED + "marker q after=g event=e; callback e; set g; flush q; await e"),
        ("callback-at-once", "its callback ran before a read's data had arrived",
         QUEUE + "fill q b value=1; read q b event=e; callback e; flush q; await e"),
        ("callback-too-early", "its callback got the wrong status",
         QUEUE + "marker q event=e; callback e; flush q; await e"),
        ("map-loses-writes", "the memory holds the wrong values",
         QUEUE + "map q b offset=64 size=64 flags=2 blocking; unmap q b offset=64 value=5;"
         "read q b blocking"),
        ("write-ignores-offset", "the memory holds the wrong values",
         QUEUE + "write q b offset=64 size=8 value=5; copy q b b offset=64 size=8 to=128;"
         "read q b offset=128 blocking"),
        ("rectangle-ignores-pitch", "the memory holds the wrong values",
         QUEUE + "write q b offset=4 size=8 rows=3 pitch=32 value=5; buffer d c;"
         "copy q b d offset=4 size=8 rows=3 pitch=32 to-pitch=16; read q d size=8 rows=3 pitch=16 blocking"),
        ("image-ignores-origin", "the memory holds the wrong values",
         QUEUE + "image i c; write q i x=4 y=2 width=2 height=3 value=5; read q i x=3 blocking"),
    )

    def breach(self, name):
        return {"OPENCL_LAYERS": BREACH, "CLGUARDTEST_BREACH": name}

    def test_each_breach_is_named(self):
        for breach, message, steps in self.SCRIPTS:
            with self.subTest(breach, message=message):
                script = self.script(steps)
                self.call(PLAYER, script)
                self.assertIn(message, self.call(PLAYER, script, status=70, **self.breach(breach)).stdout)

    def test_the_c_program_checks_the_same(self):
        for breach, _, steps in self.SCRIPTS[-6:]:
            with self.subTest(breach):
                self.call(CLGUARD, "reduce", self.script(steps), "--out=small.script", "--c=bug.c",
                          **self.breach(breach))
                program = self.compile("bug.c")
                self.call(program)
                self.call(program, status=1, **self.breach(breach))

    def test_an_advertised_feature_must_work(self):
        for breach, steps in [("no-sub-devices", "sub-device d"), ("no-svm", "context c; svm s c"),
                              ("no-images", "context c; image i c")]:
            with self.subTest(breach):
                self.call(PLAYER, self.script(steps), status=70, **self.breach(breach))

    def test_what_exceeds_a_limit_is_unsupported(self):
        for steps in ("sub-device d units=65536", "context c; buffer b c size=0x10000000000"):
            with self.subTest(steps):
                self.call(PLAYER, self.script(steps), status=77, FAKECL_MEMORY=1 << 20)


class Search(Case):
    def test_a_sound_driver_passes(self):
        results = self.check("--generate=60", "--save=found")
        required = {it["name"] for it in self.report["scenarios"] if it["specification"] == "required"}
        self.assertIn(len(required), range(36, 60))
        lawful = [it for it in results if it["scenario"] in required]
        self.assertEqual([it["outcome"] for it in lawful], ["clean"] * 2 * len(required))
        self.assertEqual([it for it in lawful if it.get("findings")], [])
        self.assertEqual({it["group"] for it in self.report["scenarios"]}, {"generated"})
        self.assertEqual(list((self.folder / "found").iterdir()), [])

    def test_a_seed_names_its_scripts(self):
        def text(seed, index):
            return self.call(PLAYER, "--print", seed, index).stdout

        self.assertEqual(text(7, 1), text(7, 1))
        self.assertEqual(len({text(7, 1), text(7, 2), text(8, 1)}), 3)
        results = self.check("--generate=2", "--seed=7", "--without-layer")
        self.assertEqual([it["scenario"] for it in results], ["generated-v2-7-1", "generated-v2-7-2"])

    def test_bad_usage(self):
        self.refused("--generate", "check", "--generate=0")
        self.refused("--seed requires --generate", "check", "--seed=1")
        (self.folder / "file").touch()
        self.refused("cannot write", "check", "--generate=1", "--save=file")


class BugCase(Case):
    """The search is told nothing but how many scripts to try."""

    def assert_finds(self, bug, verb, scripts=30):
        results = self.check("--generate", scripts, "--without-layer", "--save=found",
                             "--jobs=4", "--timeout=4", status=1, FAKECL_BUG=bug)
        saved = {self.folder / it["script"] for it in results if "script" in it}
        self.assertEqual(saved, set((self.folder / "found").iterdir()))
        for script in saved:
            self.assertLess(len(steps_of(script)), 20, script.read_text())
        shortest = min(saved, key=lambda path: len(steps_of(path)))
        self.assertIn(verb, verbs_of(shortest), shortest.read_text())
        self.assertEqual(self.outcomes(shortest, "--without-layer"), ["clean"])
        self.outcomes(shortest, "--without-layer", "--runs=3", "--timeout=4", status=1,
                      FAKECL_BUG=bug)


class Bugs(BugCase):
    def test_child_does_not_keep_parent(self):
        self.assert_finds("child-does-not-keep-parent", "release")

    def test_destructor_order(self):
        self.assert_finds("destructor-order", "destructor")


class FullBugs(BugCase):
    def test_release_does_not_flush(self):
        self.assert_finds("release-does-not-flush", "release", scripts=4)

    def test_destructor_twice(self):
        self.assert_finds("destructor-twice", "destructor")

    def test_root_device_release(self):
        self.assert_finds("root-device-release", "release")

    def test_frees_object_under_command(self):
        self.assert_finds("frees-object-under-command", "release")

    def test_leaks_memory(self):
        self.assert_finds("leaks-memory", "repeat")

    def test_leaks_threads(self):
        self.assert_finds("leaks-threads", "repeat")


class Reduce(Case):
    def test_the_script_and_the_c_program_fail_alike(self):
        bug = {"FAKECL_BUG": "destructor-twice"}
        done = self.call(CLGUARD, "reduce", EVERY_VERB, "--out=small.script", "--c=bug.c", **bug)
        self.assertIn("steps to 4", done.stdout)
        self.assertEqual(verbs_of(self.folder / "small.script"),
                         ["context", "pipe", "destructor", "release"])
        self.assertEqual(self.outcomes("small.script", status=1, **bug)[0], "wrong result")
        program = self.compile("bug.c")
        self.call(program)
        self.call(program, status=1, **bug)

    def test_a_crash_at_exit(self):
        script = self.script(KERNEL + "launch q k; atexit h; finish q; exit; handler h; release k;"
                             "handler; release b; release q")
        self.call(CLGUARD, "reduce", script, "--out=small.script", "--c=bug.c")
        self.assertEqual(verbs_of(self.folder / "small.script")[-3:], ["exit", "handler", "release"])
        self.assertLessEqual(len(steps_of(self.folder / "small.script")), 5)
        self.assert_crashes(self.compile("bug.c"))
        self.call(CLGUARD, "run", self.folder / "bug")

    def test_a_crash_keeps_its_top_frames(self):
        if not shutil.which("gdb"):
            self.skipTest("gdb is not installed")
        script = self.script("context c; sampler s c; retain s; queue q c; buffer b c; flush q")
        done = self.call(CLGUARD, "reduce", script, "--out=small.script", OPENCL_LAYERS=BREACH,
                         CLGUARDTEST_BREACH="two-crashes")
        self.assertEqual(verbs_of(self.folder / "small.script"),
                         ["context", "sampler", "retain", "queue", "flush"])
        self.assertRegex(done.stdout, "\nIn .*CrashWithSampler.* < .*Flush")

    def test_nothing_is_written_without_a_failure(self):
        done = self.call(CLGUARD, "reduce", EVERY_VERB, "--out=small.script", "--runs=2", status=1)
        self.assertIn("no failure to reduce", done.stderr)
        self.assertFalse((self.folder / "small.script").exists())

    def test_bad_usage(self):
        script = self.script("context c")
        self.refused("--out is required", "reduce", script)
        self.refused("given twice", "reduce", script, "--out=a.script")
        self.refused("cannot write", "reduce", script, "--out=b.script", "--c=absent/bug.c")
        self.refused("No such file", "reduce", "absent.script", "--out=b.script")


class Record(Case):
    def record(self, *command, status=0, **changes):
        self.done = self.call(CLGUARD, "run", "--record=app.script", *command, status=status, **changes)
        return self.folder / "app.script"

    def test_it_has_the_calls_and_none_of_the_code(self):
        script = self.record(CLIENT, "compute")
        self.assertEqual((self.done.stdout, self.done.stderr), (self.call(CLIENT, "compute").stdout, ""))
        self.assertEqual([verb for verb in verbs_of(script) if verb != "sleep"],
                         ["context", "buffer", "program", "build", "kernel", "queue", "arg", "launch", "read"]
                         + ["release"] * 5 + ["exit"])
        self.assertIn("buffer b2 c1 size=64 flags=0x1", steps_of(script))
        self.assertNotRegex(script.read_text(), "answer|global|client")
        self.assertIn("required", self.listed(script))
        self.assertEqual(self.outcomes(script), ["clean", "clean"])

    def test_a_crash_is_recorded_up_to_its_call(self):
        script = self.record("--mode=observe", CLIENT, "double-release", status=-signal.SIGABRT)
        self.assertEqual(steps_of(script)[-2:], ["release b2"] * 2)
        self.assertEqual(self.outcomes(script), ["crash", "clean"])

    def test_a_rescued_program_gives_its_fault(self):
        for scenario in ("double-release-buffer", "library-releases"):
            with self.subTest(scenario):
                script = self.record(LIBEXEC / "clguard-scenario", scenario)
                self.assertEqual(self.outcomes(script), ["crash", "clean"])

    def test_it_is_whole_when_all_is_killed(self):
        script = self.folder / "app.script"
        process = subprocess.Popen([CLGUARD, "run", "--record", script, FAULTS, "start",
                                    "released-events", "100000000"],
                                   env=environment(TMPDIR=self.folder), start_new_session=True)
        try:
            while not script.exists() or script.stat().st_size < 20_000:
                self.assertIsNone(process.poll())
                time.sleep(0.01)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        self.assertEqual(self.outcomes(script, "--timeout=60"), ["clean", "clean"])

    def test_a_kernel_keeps_its_duration(self):
        script = self.record(PLAYER, self.script(KERNEL + "launch q k us=50000; finish q; sleep us=50000"),
                             CLSCENARIO_SPEED=1_000_000)
        self.assertGreaterEqual(int(re.search(r"launch .*us=(\d+)", script.read_text())[1]), 40_000)

    def test_a_long_run_keeps_its_objects_and_its_end(self):
        script = self.record(FAULTS, "start", "retains", "released-events", 40_000, "two-bugs")
        self.assertLessEqual(len(steps_of(script)), 50_000)
        self.assertEqual(steps_of(script)[0], "skip earlier-calls")
        self.assertEqual(self.outcomes(script, "--timeout=60"), ["crash", "clean"])

    def test_what_cannot_be_replayed_is_marked(self):
        script = self.record(FAULTS, "start", "migrate")
        self.assertIn("skip clEnqueueMigrateMemObjects", steps_of(script))
        self.assertIn("cannot be replayed", self.done.stderr)

    def test_transfers_keep_their_places(self):
        script = self.record(self.compile(Path(__file__).with_name("transfers.c")))
        self.assertEqual([it for it in steps_of(script) if " q2 " in it][1:], [
            "map q2 b3 size=512 flags=0x2 blocking",
            "map q2 b3 offset=512 flags=0x2 blocking",
            "unmap q2 b3 value=2",
            "unmap q2 b3 offset=512 value=3",
            "read q2 b3 size=8 offset=324 rows=4 pitch=64 blocking",
            "copy q2 b3 b3 size=16 offset=32 to=64",
            "fill q2 b3 size=12 offset=4",
            "write q2 i4 x=1 y=2 width=3 blocking",
        ])
        self.assertIn("required", self.listed(script))
        self.assertEqual(self.outcomes(script), ["clean", "clean"])

    def test_a_lawful_program_gives_a_lawful_script(self):
        # Lawful ones. Number 13 learns of its work's end from a destructor, which no recording shows.
        for index in (1, 3, 5, 6, 8, 11, 15, 16):
            with self.subTest(index):
                script = self.record(PLAYER, "--generated", 1, index, CLSCENARIO_SPEED=1000)
                self.assertRegex(self.listed(script), "scripts +required")
                self.call(PLAYER, script, CLSCENARIO_SPEED=1000)

    def test_each_process_has_a_script(self):
        script = self.record("sh", "-c", f"{CLIENT}; {CLIENT} leak")
        [other] = self.folder.glob("app.*.script")
        self.assertIn(str(other), self.done.stderr)
        self.assertEqual([verbs_of(it).count("release") for it in (script, other)], [2, 1])

    def test_under_a_loader_without_layers(self):
        loader = Path(os.environ.get("CLGUARDTEST_LOADERS", "/nonexistent"), "nvidia")
        if not loader.is_dir():
            self.skipTest("CLGUARDTEST_LOADERS has no nvidia")
        script = self.record(CLIENT, LD_LIBRARY_PATH=loader, OCL_ICD_VENDORS=f"{VENDORS}/fake/")
        self.assertEqual(verbs_of(script), ["context", "buffer", "release", "release", "exit"])

    def test_bad_usage(self):
        (self.folder / "notes").write_text("Precious.\n")
        self.refused("is no script", "run", "--record=notes", CLIENT)
        self.assertEqual((self.folder / "notes").read_text(), "Precious.\n")
        self.refused("cannot write", "run", "--record=absent/app.script", CLIENT)
        self.refused("needs the layer", "run", "--record=app.script", "--mode=off", CLIENT)
        self.assertFalse(self.record("true").exists())
        self.assertIn("nothing was recorded", self.done.stderr)


class FullRealCrashes(Case):
    def test_the_search_finds_the_sub_device_crash_of_pocl_3_1(self):
        driver = self.real_driver("pocl")
        if "PoCL 3.1" not in self.call("clinfo", **driver).stdout:
            self.skipTest("the installed PoCL is not 3.1")
        results = self.check("--generate=8", "--without-layer", "--save=found", "--timeout=60",
                             status=1, **driver)
        found = [self.folder / it["script"] for it in results
                 if it["outcome"] == "crash" and "script" in it]
        script = next(path for path in found if "sub-device" in verbs_of(path))
        self.assertLess(len(steps_of(script)), 12, script.read_text())
        self.assertEqual(self.outcomes(script, "--runs=3", status=1, **driver), ["crash", "clean"])

    def test_viennacl_on_oclgrind_is_reduced_to_a_few_lines(self):
        driver = self.real_driver("oclgrind")
        client = BUILD / "tests/clients/viennacl_client"
        if not client.exists():
            self.skipTest("libviennacl-dev is not installed")
        self.assert_crashes(client, **driver)
        done = self.call(CLGUARD, "run", "--timeout=60s", "--record=app.script", client, **driver)
        self.assertEqual(done.stdout, "first 2\n")
        self.call(CLGUARD, "reduce", "app.script", "--out=small.script", "--c=bug.c", **driver)
        small = self.folder / "small.script"
        self.assertLess(len(small.read_text().splitlines()), 20, small.read_text())
        self.assertEqual(self.outcomes(small, "--timeout=60", **driver), ["crash", "clean"])
        self.assert_crashes(self.compile("bug.c"), **driver)


class Comparison(Case):
    """compare.py must be able to fail."""

    def compare(self, indices, layers, status, **changes):
        return self.call(sys.executable, "-B", Path(__file__).with_name("compare.py"), indices, "fake",
                         layers, "--save=found", "--cache=cache", status=status, **changes)

    def test_a_layer_that_makes_a_script_worse(self):
        layer = next(BUILD.glob("lib*/**/libclguard.so"))
        self.assertIn("0 worse", self.compare("1-1", layer, 0).stdout)
        [cached] = (self.folder / "cache").iterdir()
        written = cached.stat().st_mtime_ns
        done = self.compare("1-1", f"{BREACH}:{layer}", 1, CLGUARDTEST_BREACH="no-sub-devices")
        self.assertIn("1 worse", done.stdout)
        self.assertEqual(len(list((self.folder / "found").iterdir())), 1)
        self.assertEqual(cached.stat().st_mtime_ns, written)

    def test_a_layer_that_does_nothing(self):
        self.assertIn("misses a double release", self.compare("1-1", BREACH, 1).stderr)


if __name__ == "__main__":
    unittest.main()
