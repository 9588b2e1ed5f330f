"""The journal, and what `clguard explain` and `clguard run` make of it."""

import os
import random
import re
import resource
import shutil
import signal
import subprocess
import time
import unittest

from tests.findings.test_findings import mark, needs_lines
from tests.support.harness import BUILD, SOURCE, Test, environment

CLGUARD = BUILD / "bin/clguard"
LAYER = next(BUILD.glob("lib*/**/libclguard.so"))
MISHAPS = BUILD / "tests/journal/mishaps"
JOURNALED = {"OPENCL_LAYERS": LAYER, "CLGUARD_JOURNAL": "j"}
DRIVER_CRASH = "start launch bad_read finish"
SEGV, KILL = -signal.SIGSEGV, -signal.SIGKILL


def at(name):
    return "{}:{}".format(*mark(name, SOURCE / "tests/journal/mishaps.c"))


def in_driver():
    return f"The program died inside the driver, in clFinish ({at('finish')})."


def behind_gate():
    return (f"in clEnqueueReadBuffer ({at('read')}). That read is queued behind the user event "
            f"made at {at('gate')}, which nobody has set.")


class Case(Test):
    def play(self, steps, status=0, program=MISHAPS, **changes):
        return self.call(program, *steps.split(), status=status, **JOURNALED | changes)

    def start(self, *command, env=JOURNALED, **options):
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE} | options
        process = subprocess.Popen(command, cwd=self.folder, env=environment(**env), text=True,
                                   **options)
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def explain(self, *options, file="j"):
        """Returns the verdict, and keeps the evidence."""
        verdict, self.evidence = self.call(CLGUARD, "explain", *options, file).stdout.split("\n\n", 1)
        return verdict

    def eventually(self, read, pattern):
        deadline = time.monotonic() + 120
        while not re.search(pattern, text := read()) and time.monotonic() < deadline:
            time.sleep(0.05)
        self.assertRegex(text, pattern)
        return text

    def await_verdict(self, pattern):
        return self.eventually(lambda: self.call(CLGUARD, "explain", "j", status=None).stdout,
                               pattern)

    def files(self):
        return sorted(file.name for file in self.folder.iterdir())


@needs_lines
class Verdicts(Case):
    def test_a_crash_in_the_driver(self):
        for steps, mode in ((DRIVER_CRASH, "protect"), (DRIVER_CRASH, "observe"),
                            ("start unnamed launch bad_read finish", "protect")):
            self.play(steps, SEGV, CLGUARD_MODE=mode)
            self.assertEqual(self.explain().splitlines()[:2], [
                in_driver(), f"Unfinished there: kernel `relax` ({at('launch')}). "
                             f"Its argument 2 was released at {at('release')}."])
        self.assertRegex(self.evidence, r"Platform: .+, OpenCL 3.0.*\nDevice: .+iB, driver \S")
        self.assertNotIn(b"SECRET", (self.folder / "j").read_bytes())

    def test_a_crash_outside_opencl(self):
        for steps in ("start launch finish crash", "start launch hang crash",
                      "start unordered launch_and_wait hang crash"):
            self.play(steps, SEGV)
            self.assertIn("OpenCL was not involved", self.explain())

    def test_a_crash_in_a_wait_may_be_of_another_queue_or_thread(self):
        self.play("start launch other_queue bad_read finish", SEGV)
        verdict = self.explain()
        self.assertIn(f"On another queue: kernel `relax` ({at('launch')})", verdict)
        self.assertIn("cannot tell which thread failed", verdict)

    def test_a_crash_after_a_failed_call_does_not_clear_opencl(self):
        self.play("start fail_map crash", SEGV)
        self.assertRegex(self.explain(), r"died outside any OpenCL call\.\n.*clEnqueueMapBuffer.*failed")

    def test_unfinished_work_leaves_the_question_open(self):
        self.play("start unordered launch launch_and_wait die", KILL)
        verdict = self.explain()
        self.assertNotIn("not involved", verdict)
        self.assertIn(f"Not known to be done: kernel `relax` ({at('launch')})", verdict)
        self.assertIn("cannot tell a crash from a kill", verdict)

    def test_a_callback_is_not_the_driver(self):
        self.play("start bad_callback", SEGV)
        self.assertIn("The program died in a callback of the program's, under "
                      f"clReleaseMemObject ({at('last-release')}).", self.explain())

    def test_an_exit(self):
        self.play("start launch")
        self.assertIn("exited with status 0", self.explain())
        self.play("start crash_at_exit", SEGV)
        self.assertIn("in its exit", self.explain())

    def test_a_hang_while_it_lasts_and_after_a_kill(self):
        process = self.start(MISHAPS, "start", "shut", "thread_hangs", "await_input")
        text = self.await_verdict(r"\AThread 2 has waited [\d.]+ s " + re.escape(behind_gate()))
        self.assertIn(f"({at('marker')}). It waits for the user event made at {at('gate')}", text)
        shutil.copy(self.folder / "j", self.folder / "copy")
        self.assertIn("whether the program went on", self.explain(file="copy"))
        process.kill()
        process.wait()
        self.assertIn("Thread 2 was waiting " + behind_gate(), self.explain())

    def test_a_gate_is_found_through_other_queues_and_many_commands(self):
        self.start(MISHAPS, "start", "shut", "far_hang")
        self.await_verdict(rf"\AThread 1 has waited .* in clFinish .* made at {at('gate')}, which")

    def test_an_event_that_was_set_is_not_blamed(self):
        self.play("start shut open_gate die", KILL)
        self.assertNotIn("nobody has set", self.explain() + self.evidence)

    def test_a_live_process_outside_opencl(self):
        self.start(MISHAPS, "start", "finish", "await_input").stdout.readline()
        self.assertRegex(self.explain(), r"still running, and no thread .*\n.* was clFinish")

    def test_out_of_memory_is_told_as_it_was_then(self):
        self.play("start exhaust", FAKECL_MEMORY=8 << 20)
        self.assertRegex(self.explain(),
                         r"\AclCreateBuffer failed. 7.9 of 8 MiB are live, 6.9 of them in 1,791 "
                         rf"buffers made at {at('grow')}\. .*CL_MEM_OBJECT_ALLOCATION_FAILURE")
        self.assertIn("did not release: 1 MiB", self.evidence)
        self.play("start exhaust recover", FAKECL_MEMORY=8 << 20)
        self.assertNotIn("failed", self.explain())

    def test_functions_that_are_looked_up_by_name(self):
        self.play("start usm die", KILL)
        self.assertIn("last OpenCL call was clMemFreeINTEL", self.explain())
        self.assertIn(f"2 KiB in 1 USM allocation made at {at('usm')}", self.evidence)
        self.assertIn("Live memory: 2 KiB", self.evidence)

    def test_the_last_calls_are_kept_with_their_results(self):
        self.play("start many_calls die", KILL)
        self.explain("--calls", "1000")
        calls = self.evidence.split("first:\n")[1].splitlines()
        self.assertEqual(len(calls), 256)
        self.assertRegex(calls[-2], r"clFlush .*: ok, 1,000 times")
        self.assertRegex(calls[-1], rf"clSetKernelArg \({at('bad-index')}\).*: CL_INVALID_ARG_INDEX")

    def test_frames_of_varying_size(self):
        self.play("start varying die", KILL)
        self.assertIn(f"clFlush ({at('varying')})", self.explain())

    def test_threads_that_end_make_room(self):
        self.play("start short_threads die", KILL)
        self.assertIn("not involved", self.explain())
        self.assertEqual(self.evidence.count("Thread "), 2)

    def test_on_another_machine(self):
        program = shutil.copy(MISHAPS, self.folder / "app")
        self.play(DRIVER_CRASH, SEGV, program)
        os.remove(program)
        self.assertRegex(self.explain(), r"in clFinish \(app\+0x\w+\).\n.*kernel `relax`")
        self.assertIn("app is not on this machine", self.evidence)
        shutil.copy(CLGUARD, program)
        self.assertIn("(app+0x", self.explain())
        self.assertIn("app is another build here", self.evidence)
        self.assertIn(in_driver(), self.explain("--binaries", MISHAPS))

    def test_on_a_real_driver(self):
        self.play("start launch bad_read finish", SEGV, **self.real_driver("pocl"))
        self.assertRegex(self.explain() + self.evidence, r"(?s)died.*kernel `relax`.*PoCL")


class Files(Case):
    def test_the_driver_gets_only_queries_besides(self):
        def calls(journal):
            log = self.folder / f"log-{journal}"
            self.play("start usm launch launch_and_wait shut open_gate hang", FAKECL_LOG=log,
                      CLGUARD_JOURNAL=journal)
            return [line for line in log.read_text().splitlines()
                    if re.match(r"call (?!clGet\w+Info)", line)]

        self.assertEqual(calls("j"), calls("off"))
        self.assertEqual(self.files(), ["j", "log-j", "log-off"])

    def test_a_call_needs_little_stack(self):
        for step in ("small_fiber", "full_stack"):
            self.play(f"start {step} die", KILL)
            self.explain()
            self.assertRegex(self.evidence, r"clReleaseContext .*\n.* clRetainContext ")

    def test_a_forked_child_has_a_journal_of_its_own(self):
        self.play("start child ask_device crash")
        self.assertIn("exited with status 0", self.explain())
        self.assertNotIn("clGetDeviceInfo", self.evidence)
        self.assertIn("was clGetDeviceInfo", self.explain(file=self.files()[1]))

    def test_a_child_keeps_neither_a_descriptor_nor_the_parent_alive(self):
        process = self.start(MISHAPS, "start", "idle_child", "await_input")
        process.stdout.readline()
        self.assertEqual(sorted(os.listdir(f"/proc/{process.pid}/fd")), ["0", "1", "2"])
        process.kill()
        process.wait()
        self.await_verdict("The program died")
        self.assertEqual(self.files(), ["j"])

    def test_processes_do_not_share_a_file(self):
        first = self.start(MISHAPS, "start", "await_input", "finish", "die")
        first.stdout.readline()
        second = int(self.play("start await_input").stdout)
        first.communicate()
        self.assertIn("was clFinish", self.explain())
        third = int(self.play("start await_input", CLGUARD_JOURNAL="k%p").stdout)
        self.assertEqual(self.files(), ["j", f"j.{second}", f"k{third}"])

    def test_a_restart_keeps_the_account_of_a_crash(self):
        self.play(DRIVER_CRASH, SEGV)
        self.play("start")
        self.play("start")
        self.assertIn("inside the driver", self.explain(file="j.old"))

    def test_a_path_of_no_use_costs_only_a_warning(self):
        (self.folder / "notes").write_text("mine")
        os.mkfifo(self.folder / "fifo")
        for path, why in (("notes", "is no journal"), ("fifo", "is no journal"),
                          ("missing/j", "No such file"), (self.folder, "exists")):
            self.assertRegex(self.play("start launch finish", CLGUARD_JOURNAL=path).stderr,
                             rf"\Aclguard: warning: cannot keep a journal in .*{why}.*\n\Z")
        self.assertEqual((self.folder / "notes").read_text(), "mine")

    def test_the_blocks_are_reserved_or_there_is_no_journal(self):
        process = self.start(MISHAPS, "start", stderr=subprocess.PIPE, preexec_fn=lambda:
                             resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)))
        self.assertIn("File too large", process.communicate()[1])
        self.assertEqual((process.returncode, self.files()), (0, []))
        self.play("start")
        status = (self.folder / "j").stat()
        self.assertGreaterEqual(status.st_blocks * 512, status.st_size)

    def test_the_c_api(self):
        def play(steps, **changes):
            return self.call(MISHAPS, *steps.split(), "die", status=KILL, LAYER=LAYER,
                             **changes).stdout.split()

        for steps in ("journal_on enable start launch", "enable start journal_on launch"):
            self.assertEqual(play(steps), ["0"])
            self.assertIn("kernel `relax`", self.explain())
            self.assertRegex(self.evidence, r"(?s)Device: .*Live memory: 64 bytes")
        self.assertEqual(play("enable journal_on start journal_off launch"), ["0", "0"])
        self.assertIn("turned this journal off", self.explain())
        self.assertEqual(play("journal_on start", OPENCL_LAYERS=LAYER), ["0"])
        self.assertIn("not involved", self.explain())
        too_late = re.search(r"CLGUARD_TOO_LATE\W+?(-\d+)",
                             (SOURCE / "include/clguard/clguard.h").read_text())[1]
        self.assertEqual(play("start journal_on", OPENCL_LAYERS=LAYER), [too_late])


class BadFiles(Case):
    def setUp(self):
        super().setUp()
        self.play(DRIVER_CRASH, SEGV)
        self.good = (self.folder / "j").read_bytes()

    def judge(self, content):
        (self.folder / "bad").write_bytes(content)
        return subprocess.run([CLGUARD, "explain", "bad"], cwd=self.folder, capture_output=True,
                              errors="replace", check=False)

    def test_each_is_named(self):
        good = self.good
        for content, words in (
                (b"", "is empty"), (b'{"version": 1}', "is not a journal"),
                (good[:5], "cut short"), (good[:18], "cut short"), (good[:-1], "cut short"),
                (good + b"\n", "has more than"), (good.replace(b"\n", b"\r\n"), "copied as text"),
                (good[:16] + b"\2" + good[17:100], "version 2, and this clguard reads version 1"),
                (good[:4096].ljust(len(good), b"\0"), "is damaged"),
                (good[:512].ljust(len(good) - 16, b"\xff") + good[-16:], "is damaged")):
            done = self.judge(content)
            self.assertRegex(done.stderr, rf"\Aclguard: bad .*{words}.*\n\Z")
            self.assertEqual((done.returncode, done.stdout), (2, ""))
        self.assertIn("No such file", self.call(CLGUARD, "explain", "none", status=2).stderr)
        self.assertIn("is a folder", self.call(CLGUARD, "explain", ".", status=2).stderr)

    def test_no_damage_crashes_the_reader_or_reaches_the_terminal(self):
        chance = random.Random(1)
        used = [found.start() for found in re.finditer(rb"[^\0]", self.good)]
        for _ in range(20):
            content = bytearray(self.good)
            for place in chance.sample(used, 20):
                content[place] = chance.choice((0x1B, 0xFF, chance.randrange(256)))
            done = self.judge(content)
            self.assertIn(done.returncode, (0, 2))
            self.assertNotIn("\x1b", done.stdout)


class UnderRun:
    """With a pipe for stderr the command becomes the program, and with a file its parent."""

    def begin(self, options, *command, **changes):
        (self.folder / "tmp").mkdir(exist_ok=True)
        with open(self.folder / "said", "w") as stderr:
            self.copier = self.start("cat", stdout=stderr) if self.PIPE else None
            process = self.start(CLGUARD, "run", *options.split(), "--", *command,
                                 env={"TMPDIR": self.folder / "tmp"} | changes,
                                 stderr=self.copier.stdin if self.PIPE else stderr)
        if self.PIPE:
            self.copier.stdin.close()
        return process

    def said(self):
        return (self.folder / "said").read_text()

    def end(self, process, status):
        if self.PIPE:
            self.copier.wait(120)
        self.assertEqual(process.wait(120), status)
        self.eventually(lambda: str(os.listdir(self.folder / "tmp")), r"\[\]")
        return self.said()

    def guard(self, steps, status, options=""):
        return self.end(self.begin(options, MISHAPS, *steps.split()), status)

    def test_a_fault_and_a_kill_are_explained(self):
        self.assertIn(f"clguard: {in_driver()} The signal was SIGSEGV.\n",
                      self.guard(DRIVER_CRASH, SEGV))
        self.assertIn("died of SIGSEGV outside OpenCL", self.guard("start crash", SEGV))
        self.assertIn("was killed by SIGKILL outside OpenCL", self.guard("start die", KILL))

    def test_other_ends_are_not(self):
        self.assertEqual(self.guard("start launch finish", 0), "")
        self.assertEqual(self.guard("start quit", 0), "")
        self.assertEqual(self.guard("list child start quit", 0), "")
        self.assertEqual(self.guard(DRIVER_CRASH, SEGV, "--journal off"), "")
        process = self.begin("", MISHAPS, "start", "await_input")
        process.stdout.readline()
        process.terminate()
        self.assertEqual(self.end(process, -signal.SIGTERM), "")

    def test_the_users_journal_is_explained_and_kept(self):
        self.assertIn(in_driver(), self.guard(DRIVER_CRASH, SEGV, "--journal j"))
        self.assertIn(in_driver(), self.explain())

    def test_a_scripts_processes(self):
        script = f'"$0" start; "$0" {DRIVER_CRASH}; "$0" start quit; "$0" start crash; exit $?'
        said = self.end(self.begin("", "sh", "-c", script, MISHAPS), 128 + signal.SIGSEGV)
        self.assertEqual(said.count("clguard: The program"), 2, said)
        self.assertIn(in_driver(), said)
        self.assertRegex(said, r"(?s)died of SIGSEGV outside|died outside.*reports SIGSEGV")

    def test_a_shells_status_is_not_pinned_on_a_child(self):
        said = self.end(self.begin("", "sh", "-c", '"$0" start quit; exit 139', MISHAPS), 139)
        self.assertNotIn("died of SIGSEGV", said)

    def test_an_interrupted_hang(self):
        process = self.begin("--journal j", MISHAPS, "start", "shut", "hang")
        self.await_verdict(r"has waited [1-9]")
        process.terminate()
        self.assertIn(f"{behind_gate()}\nclguard: The program was interrupted by SIGTERM",
                      self.end(process, -signal.SIGTERM))

    def test_hang_after_tells_once_and_goes_on_waiting(self):
        process = self.begin("--hang-after 200ms", MISHAPS, "start", "shut", "thread_hangs",
                             "await_input", "open_gate", "finish")
        self.eventually(self.said, r"Thread 2 has waited [\d.]+ s " + re.escape(behind_gate()))
        time.sleep(0.3)
        process.stdin.close()
        self.assertEqual(self.end(process, 0).count("has waited"), 1)


@needs_lines
class InPlace(UnderRun, Case):
    PIPE = True

    def test_stderr_ends_when_the_program_closes_it(self):
        process = self.begin("", MISHAPS, "start", "close_stderr", "await_input")
        self.copier.wait(120)
        self.assertIsNone(process.poll())
        process.stdin.close()
        self.end(process, 0)


@needs_lines
class AsParent(UnderRun, Case):
    PIPE = False

    def test_bad_options(self):
        for options, words in (("--hang-after soon", "a duration"),
                               ("--hang-after 1s --journal off", "needs a journal")):
            self.assertIn(words, self.call(CLGUARD, "run", *options.split(), "--", "true",
                                           status=2).stderr)


if __name__ == "__main__":
    unittest.main()
