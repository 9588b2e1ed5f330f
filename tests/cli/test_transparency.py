"""What a program and its caller can see under `env`, they see under `clguard run`."""

import os
import signal
import subprocess
import sys
import unittest

from tests.support.harness import BUILD, Test, environment

CLGUARD = BUILD / "bin/clguard"

# Names each signal that it gets, and ends at the last one, which is delivered last.
LISTENER = """
import os, signal
every = signal.valid_signals()
signal.pthread_sigmask(signal.SIG_BLOCK, every)
print(os.getpid(), flush=True)
while (got := signal.sigtimedwait(every, 120).si_signo) != signal.SIGRTMAX:
    print(got, flush=True)
"""


class LikeEnv:
    """For the subclass's WRAPPER."""

    def start(self, *command, **options):
        defaults = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen([*self.WRAPPER, *command], cwd=self.folder, env=environment(),
                                   text=True, **defaults | options)
        self.addCleanup(process.communicate)
        self.addCleanup(process.kill)
        return process

    def listener(self):
        process = self.start(sys.executable, "-ISc", LISTENER, start_new_session=True)
        return process, int(process.stdout.readline())

    def assert_hears_nothing_more(self, process):
        process.send_signal(signal.SIGRTMAX)
        self.assertEqual(process.stdout.read(), "")
        self.assertEqual(process.wait(), 0)

    def test_a_file_with_no_first_line_goes_to_the_shell(self):
        (self.folder / "plain").write_text('echo "ran $1"\n')
        (self.folder / "plain").chmod(0o755)
        for name in ("./plain", "plain"):
            done = self.call(*self.WRAPPER, name, "a b", PATH=f"/nonexistent:{self.folder}")
            self.assertEqual(done.stdout, "ran a b\n")

    def test_what_cannot_start_is_named_once(self):
        for name, status in (("./missing", 127), ("/", 126)):
            self.assertRegex(self.call(*self.WRAPPER, name, status=status).stderr,
                             rf"\Aclguard: {name}: .*\n\Z")

    def test_every_signal_arrives(self):
        process, _ = self.listener()
        for number in (signal.SIGTERM, signal.SIGPIPE, signal.SIGABRT, signal.SIGXCPU,
                       signal.SIGTSTP, signal.SIGCONT, signal.SIGRTMIN):
            process.send_signal(number)
            self.assertEqual(int(process.stdout.readline()), number)
        self.assert_hears_nothing_more(process)

    def test_a_signal_to_the_group_arrives_once(self):
        process, _ = self.listener()
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGRTMIN):
            os.killpg(process.pid, number)
            self.assertEqual(int(process.stdout.readline()), number)
        self.assert_hears_nothing_more(process)

    def test_a_kill_ends_the_program(self):
        process, _ = self.listener()
        process.kill()
        self.assertEqual(process.communicate(timeout=60)[0], "")

    def test_job_control_sees_the_program_stop(self):
        process = self.start("sh", "-c", "kill -TSTP $$; echo resumed", preexec_fn=os.setpgrp)
        status = os.waitpid(process.pid, os.WUNTRACED)[1]
        self.assertEqual(os.WSTOPSIG(status), signal.SIGTSTP)
        process.send_signal(signal.SIGCONT)
        self.assertEqual(process.stdout.read(), "resumed\n")

    def test_the_program_inherits_signals_and_files_as_they_were(self):
        def prepare():
            for number in (signal.SIGCHLD, signal.SIGHUP):
                signal.signal(number, signal.SIG_IGN)
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
            os.close(0)

        for command in (["grep", "-E", "^(Sig(Ign|Blk)|ShdPnd)", "/proc/self/status"],
                        ["ls", "/proc/self/fd"], ["cat", "/proc/thread-self/children"]):
            bare = subprocess.run(command, preexec_fn=prepare, capture_output=True, text=True,
                                  check=False)
            process = self.start(*command, preexec_fn=prepare)
            self.assertEqual((process.stdout.read(), process.wait()), (bare.stdout, bare.returncode))

    def test_nobody_reads_stderr(self):
        reader, writer = os.pipe()
        os.close(reader)
        self.addCleanup(os.close, writer)
        self.assertEqual(self.start("sh", "-c", "exit 3", stderr=writer).wait(), 3)


class InPlace(LikeEnv, Test):
    WRAPPER = (CLGUARD, "run", "--")

    def test_the_program_is_the_process_that_was_started(self):
        process, program = self.listener()
        self.assertEqual(program, process.pid)

    def test_a_stream_ends_when_the_program_closes_it(self):
        with open(self.folder / "log", "w") as log:
            for stderr in (subprocess.DEVNULL, log):
                process = self.start("sh", "-c", "exec sleep 60 >&-", stderr=stderr)
                self.assertEqual(process.stdout.read(), "")
                self.assertIsNone(process.poll())

    def test_a_log_has_the_warning_as_soon_as_the_command_has_ended(self):
        script = 'for i in {1..50}; do "$@" 2>log; [[ -s log ]] || exit; done'
        self.call("bash", "-c", script, "bash", *self.WRAPPER, "true")


class AsParent(LikeEnv, Test):
    WRAPPER = (CLGUARD, "run", "--report", "report.json", "--")


if __name__ == "__main__":
    unittest.main()
