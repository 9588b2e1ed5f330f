"""Plays generated scripts on one driver, bare and with the layer. It fails if the layer makes one
worse, has a finding for one that is `required`, or loses work that was left to the exit and says
nothing. Exits with 77 if the driver is not installed.

Three things are not held against the layer: refusing an object that the driver has freed, a call
that is reached only because an earlier one succeeded with the layer, and a read that brings wrong
values without it too.

A driver can lose a race on either side, so a suspect is played in up to 40 more pairs of runs, and
counts once Fisher's exact test gives less than 0.0001. A hang is told by idle time and CPU time,
so load does not make one."""

import argparse
import hashlib
import json
import math
import os
import resource
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from plays import Limits, Play, play

SKIPPED = 77
CACHE_VERSION = 1
BUDGET_SECONDS = 2  # The layer's, by default.
MOST_PAIRS = 40
# That chance alone gives the layer so many of the failures. Thousands of scripts are tried.
SIGNIFICANCE = 1e-4


@dataclass
class Script:
    name: str
    standing: str
    text: str


@dataclass
class Result:
    script: Script
    bare: Play
    guarded: Play
    fault: str = ""
    is_confirmed: bool = False
    used_freed_object: bool = False


def complaint(script: Script, run: Play, bare: Play) -> str:
    """What is wrong with a run, if `bare` is how the script goes with no layer."""
    if bare.verdict == "clean":
        if run.verdict != "clean":
            return f"worse: {run.verdict} {run.detail}".rstrip()
        # Once a call fails only bare, the player skips others that need its result.
        parting = min(set(bare.refused) - set(run.refused), default=math.inf)
        if refused := {line for line in set(run.refused) - set(bare.refused) if line < parting}:
            return f"worse: the call in line {min(refused)} fails"
    if script.standing == "required" and run.findings:
        return f"finding: {run.findings[0]}"
    return ""


def refusals(run: Play) -> int:
    return sum("refused the" in finding for finding in run.findings)


def silent_loss(run: Play) -> str:
    if run.verdict != "clean" or not run.lost or run.findings:
        return ""
    return f"lost: the read in line {run.lost[0]} never arrived, and nothing says so"


def chance(guarded: int, bare: int, pairs: int) -> float:
    """Fisher's exact test, one-sided, for these numbers of failures."""
    failures = guarded + bare
    ways = sum(math.comb(pairs, k) * math.comb(pairs, failures - k)
               for k in range(guarded, failures + 1))
    return ways / math.comb(2 * pairs, failures)


class Bench:
    def __init__(self, player: Path, driver: dict[str, str], layer: Path, cache: Path | None):
        ours = ("CLGUARD_", "CLSCENARIO_", "OPENCL_", "OCL_ICD_")
        self.player, self.layer, self.cache = player, layer, cache
        self.environment = {
            name: value for name, value in os.environ.items() if not name.startswith(ours)
        } | driver | {"MALLOC_PERTURB_": "165", "CLSCENARIO_KEEP_CACHES": "1",
                      "CLSCENARIO_ACCOUNT": "1"}
        quirks = sorted(it for it in os.environ.items() if it[0].startswith("FAKECL_"))
        self.key = hashlib.sha256(player.read_bytes() + repr((driver, quirks)).encode()).hexdigest()
        # This also fills the driver's cache, and fails if the driver does not work.
        speed = subprocess.run([player, "--speed"], env=self.environment, capture_output=True,
                               text=True, check=True).stdout.split()[-1]
        self.environment["CLSCENARIO_SPEED"] = speed
        wrong = Script("", "", "clguard-script 2\ncontext c\nrelease c\nrelease c\n")
        if not self.play(wrong, guarded=True, is_patient=True).findings:
            sys.exit(f"{layer} does not load, or misses a double release")

    def generate(self, seed: int, index: int) -> Script:
        text = subprocess.run([self.player, "--print", str(seed), str(index)], capture_output=True,
                              text=True, check=True).stdout
        name, standing = text.splitlines()[1].removeprefix("# ").split(": ")
        return Script(name, standing, text)

    def play(self, script: Script, guarded: bool, is_patient: bool = False,
             sees_frees: bool = True) -> Play:
        """Most hangs are the driver's own, so only a suspect gets much time."""
        scale = 4 if is_patient else 1
        is_long = "\nbuild " in script.text or "\nrepeat " in script.text
        limits = Limits(idle_seconds=1.5 * scale + (BUDGET_SECONDS if guarded else 0),
                        cpu_seconds=(8 if is_long else 1.5) * scale)
        changes = {"CLSCENARIO_PATIENCE": str(750 * scale)}
        if guarded:
            changes["OPENCL_LAYERS"] = str(self.layer)
            changes["CLGUARD_HOOKS"] = "on" if sees_frees else "off"
        return play(self.player, script.text, self.environment | changes, limits)

    def bare(self, script: Script) -> Play:
        if self.cache is None:
            return self.play(script, guarded=False)
        file = self.cache / f"{script.name}-{self.key[:16]}.json"
        if file.exists() and (stored := json.loads(file.read_text()))["version"] == CACHE_VERSION:
            return Play(**stored["play"])
        run = self.play(script, guarded=False)
        part = file.with_suffix(f".{os.getpid()}")
        part.write_text(json.dumps({"version": CACHE_VERSION, "play": asdict(run)}))
        part.replace(file)
        return run

    def compare(self, script: Script) -> Result:
        result = Result(script, self.bare(script), self.play(script, guarded=True))
        if complaint(script, result.guarded, result.bare) or silent_loss(result.guarded):
            self.confirm(result)
        elif result.guarded.verdict == "clean" and result.guarded.lost:
            # The layer may have had to give up. A person must judge whether it says so.
            result.fault = (f"lost: the read in line {result.guarded.lost[0]} never arrived, "
                            f"and the layer says: {'; '.join(result.guarded.findings)}")
        return result

    def reads_wrongly(self, script: Script, line: int) -> bool:
        """Whether, with no layer, that read brings wrong values even if it is waited for."""
        lines = script.text.splitlines()
        words = lines[line - 1].split()
        lines.insert(line, f"finish {words[words.index('read') + 1]}")
        waited = Script(script.name, script.standing, "\n".join(lines) + "\n")
        return self.play(waited, guarded=False, is_patient=True).verdict == "wrong result"

    def confirm(self, result: Result) -> None:
        """The driver may have lost a race that it loses without the layer too."""
        script = result.script
        fault = complaint(script, result.guarded, result.bare) or silent_loss(result.guarded)
        if fault.startswith("finding") and result.guarded.verdict == "clean":
            result.fault, result.is_confirmed = fault, True  # No race excuses it.
            return
        if script.standing == "program-is-wrong" and refusals(result.guarded):
            # If only the sight of the driver's free refuses a call, bare it ran on freed memory.
            blind = self.play(script, guarded=True, is_patient=True, sees_frees=False)
            if refusals(blind) < refusals(result.guarded):
                result.used_freed_object = True
                result.bare = replace(result.bare,
                                      refused=result.bare.refused + result.guarded.refused)
                if not complaint(script, result.guarded, result.bare):
                    return
        if fault.startswith("lost") and self.reads_wrongly(script, result.guarded.lost[0]):
            return
        guarded = bare = 0
        for pairs in range(1, MOST_PAIRS + 1):
            run = self.play(script, guarded=True, is_patient=True)
            if again := complaint(script, run, result.bare) or silent_loss(run):
                guarded, fault = guarded + 1, again
            if fault.startswith("worse"):
                run = self.play(script, guarded=False, is_patient=True)
                bare += bool(complaint(script, run, result.bare))
            result.is_confirmed = chance(guarded, bare, pairs) < SIGNIFICANCE
            if bare >= max(guarded, 2):
                return
            if result.is_confirmed or (pairs >= 8 and guarded <= bare):
                break
        if guarded > bare or bare == 0:
            result.fault = (f"{fault} (then in {guarded} of {pairs} runs with the layer, "
                            f"and {bare} without)")


def find_driver(name: str, build: Path) -> dict[str, str]:
    if name == "fake":
        return {"OCL_ICD_VENDORS": str(build / "tests/vendors/fake")}
    folder = Path(os.environ.get("CLGUARDTEST_DRIVERS", "/nonexistent")) / name
    if not folder.is_dir():
        print(f"skipped: CLGUARDTEST_DRIVERS has no {name}")
        sys.exit(SKIPPED)
    lines = (folder / "env").read_text().splitlines()
    return dict(line.split("=", 1) for line in lines) | {"OCL_ICD_VENDORS": str(folder.resolve())}


def index_range(text: str) -> range:
    first, last = (int(number) for number in text.split("-"))
    if not 1 <= first <= last:
        raise ValueError(text)
    return range(first, last + 1)


def summarise(results: list[Result]) -> None:
    def counts(names: list[str]) -> str:
        return ", ".join(f"{count} {name}" for name, count in Counter(names).most_common())

    print(f"{len(results)} scripts: {counts([it.script.standing for it in results])}")
    for side, runs in (("bare", [it.bare for it in results]),
                       ("with the layer", [it.guarded for it in results])):
        cost = sum(run.cpu_seconds for run in runs) / len(runs)
        print(f"{side}: {counts([run.verdict for run in runs])}; "
              f"{sum(bool(run.lost) for run in runs)} lose a read at exit; {cost:.3f} s of CPU each")
    print(f"{sum(it.used_freed_object for it in results)} wrong ones use an object that the "
          "driver has freed, and are refused")
    faults = Counter(it.fault.partition(":")[0] for it in results if it.is_confirmed)
    print(f"{faults['worse']} worse with the layer, {faults['finding']} required with a finding, "
          f"{faults['lost']} lose work silently; "
          f"{sum(bool(it.fault) and not it.is_confirmed for it in results)} notes")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("range", type=index_range, help="the scripts' indices, such as 1-2000")
    parser.add_argument("driver", help="fake, or a folder in CLGUARDTEST_DRIVERS")
    parser.add_argument("layer", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--build", type=Path, default=os.environ.get("CLGUARDTEST_BUILD"),
                        required="CLGUARDTEST_BUILD" not in os.environ, help="the build folder")
    parser.add_argument("--jobs", type=int, default=4, help="a hang mostly sleeps")
    parser.add_argument("--save", type=Path,
                        help="for scripts that fail; by default BUILD/tests/scripts/found")
    parser.add_argument("--cache", type=Path,
                        help="keeps bare results, for as long as the player is the same")
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    build = options.build.resolve()
    save = options.save or build / "tests/scripts/found"
    if options.cache:
        options.cache.mkdir(parents=True, exist_ok=True)
    bench = Bench(build / "libexec/clguard/clguard-player", find_driver(options.driver, build),
                  options.layer.resolve(), options.cache)

    def compare(index: int) -> Result:
        result = bench.compare(bench.generate(options.seed, index))
        if result.fault:
            save.mkdir(parents=True, exist_ok=True)
            file = save / f"{result.script.name}-{options.driver}.script"
            file.write_text(f"{result.script.text}# {result.fault!r}\n")
            print(f"{'FAILED' if result.is_confirmed else 'note'} {file}: {result.fault}",
                  flush=True)
        return result

    with ThreadPoolExecutor(options.jobs) as pool:
        results = list(pool.map(compare, options.range))
    summarise(results)
    return 1 if any(it.is_confirmed for it in results) else 0


if __name__ == "__main__":
    sys.exit(main())
