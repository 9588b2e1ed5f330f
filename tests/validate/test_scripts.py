"""Validation against oracle.py: it names a race if and only if the script has one."""

import json
import random
import re
import sys
import unittest
from collections import Counter

from tests.support.harness import BUILD, Test
from tests.validate.oracle import Oracle

LAYER = next(BUILD.glob("lib*/**/libclguard.so"))
PLAYER = BUILD / "libexec/clguard/clguard-player"
UNSUPPORTED = 77
QUEUES = ("q0", "q1", "q2", "q3")
START = """clguard-script 2
context c
queue q0 c
queue q1 c
queue q2 c flags=1
queue q3 c flags=1
buffer a c
buffer b c
sub-buffer part a offset=1024 size=2048
image flat c
image row b width=256
program p c
build p
kernel k p
fill q0 a value=1
fill q0 b value=1
write q0 flat value=1
finish q0
"""


def some_command(dice):
    def place():
        size = dice.choice((16, 64, 256))
        return f"offset={dice.randrange(0, 1024, 16)} size={size}" + dice.choice(
            ("", f" rows=3 pitch={size + 128}"))

    queue, verb = dice.choice(QUEUES), dice.choice(("read", "write"))
    buffer = dice.choice(("a", "b", "part"))
    return dice.choice((
        f"{verb} {queue} {buffer} {place()}",
        f"{verb} {queue} {buffer} {place()}",
        f"{verb} {queue} flat x={dice.randrange(8)} y={dice.randrange(8)} width=5 height=5",
        f"{verb} {queue} row x={dice.randrange(128)} width=64",
        f"copy {queue} {dice.choice(('a b', 'b part'))} {place()} to={dice.randrange(0, 512, 16)}",
        f"arg k {buffer}\nlaunch {queue} k",
        f"{dice.choice(('marker', 'barrier'))} {queue}"))


def tangle(seed):
    """A script of four queues with no race, whose wait lists have only what that takes."""
    dice = random.Random(seed)
    script, events, gate = START, [], None
    for step in range(24):
        after = []
        if gate is None and dice.random() < 0.1:
            gate = f"gate{step}"
            script += f"user-event {gate} c\n"
            after.append(gate)
        command = some_command(dice)
        while True:
            line = f"{command} event=e{step}{' after=' if after else ''}{','.join(after)}\n"
            oracle = Oracle(script + line)
            if not (races := oracle.races()):
                break
            after.append(next(name for name, at in oracle.events.items() if at == races[-1][0]))
        script += line + f"flush {re.findall(r'q[0-3]', command)[0]}\n"
        events.append(f"e{step}")
        if gate is not None and (step == 23 or dice.random() < 0.3):
            script += f"set {gate}\n"
            gate = None
        if gate is None and dice.random() < 0.1:
            script += dice.choice((f"wait {dice.choice(events)}\n", f"poll {dice.choice(events)}\n",
                                   f"finish {dice.choice(QUEUES)}\n"))
    return script + "".join(f"finish {queue}\n" for queue in QUEUES)


def without_a_needed_event(script):
    """Each script that lacks one event of one wait list, and has a race for it."""
    for waits in re.finditer(r" after=(\S+)", script):
        for event in waits[1].split(","):
            rest = ",".join(it for it in waits[1].split(",") if it != event)
            less = script[:waits.start()] + (rest and f" after={rest}") + script[waits.end():]
            if Oracle(less, trusting=True).races():
                yield less


class Case(Test):
    def setUp(self):
        super().setUp()
        self.counts = Counter()
        self.addCleanup(lambda: print(dict(self.counts), file=sys.stderr))

    def kinds(self, script, driver, statuses=(0,)):
        """Those of its findings and notices."""
        (self.folder / "a.script").write_text(script)
        done = self.call(PLAYER, "a.script", status=None, OPENCL_LAYERS=LAYER, CLGUARD_VALIDATE="on",
                         CLGUARD_REPORT="report.json", **driver)
        if done.returncode == UNSUPPORTED:
            return None
        self.assertIn(done.returncode, statuses, script + done.stderr)
        report = json.loads((self.folder / "report.json").read_text())
        return {it["kind"] for it in report["findings"] + report["notices"]}

    def check_mutants(self, script, driver, most):
        mutants = list(without_a_needed_event(script))
        for mutant in random.Random(script).sample(mutants, min(most, len(mutants))):
            # A race may well give the player a value that it does not expect.
            self.assertIn("unordered-access", self.kinds(mutant, driver, (0, 70)), mutant)
            self.counts["named without an event"] += 1

    def check_tangles(self, seeds, driver, most):
        for seed in seeds:
            script = tangle(seed)
            self.assertEqual(self.kinds(script, driver), set(), script)
            self.counts["clean"] += 1
            self.check_mutants(script, driver, most)
        self.assertGreater(self.counts["named without an event"], len(seeds))

    def check_generated(self, indexes, driver):
        for index in indexes:
            script = self.call(PLAYER, "--print", 1, index).stdout
            if ": required" not in script or "\nrepeat " in script:
                continue
            (self.folder / "a.script").write_text(script)
            if driver and self.call(PLAYER, "a.script", status=None, **driver).returncode != 0:
                self.counts["not clean with no layer"] += 1
                continue
            with self.subTest(index=index):
                kinds = self.kinds(script, driver)
                if kinds is None:
                    continue
                self.counts["required"] += 1
                self.counts.update(kinds)
                # The generator does not mind what a script reads, or that commands race.
                oracle = Oracle(script)
                true = {"uninitialised-read": oracle.reads_unwritten, "unordered-access": oracle.races()}
                self.assertEqual([kind for kind in kinds if not true.get(kind)], [])
                if not oracle.races():
                    self.check_mutants(script, driver, 5)
        self.assertGreater(self.counts["required"], len(indexes) // 4)


class Quick(Case):
    def test_tangles(self):
        self.check_tangles(range(12), {}, 5)

    def test_generated(self):
        self.check_generated(range(1, 81), {})


class Full(Case):
    def test_tangles(self):
        self.check_tangles(range(100, 160), self.real_driver("pocl7"), 5)

    def test_generated(self):
        self.check_generated(range(1, 501), self.real_driver("pocl7"))


if __name__ == "__main__":
    unittest.main()
