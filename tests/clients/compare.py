"""Runs a suite of client programs without and with the layer, and compares."""

import argparse
import hashlib
import json
import re
import resource
import signal
import subprocess
import sys
import tempfile
import urllib.parse
from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path

from drivers import driver_environment
from suites import SUITES, TRUE_FINDINGS, Case, Missing

SKIPPED = 77
# How often a case whose two results differ is run again, to tell a flaky
# client from a change that the layer made.
RETRIES = 4
# No race decides these, so validation must name the true ones in every run.
STEADY_KINDS = ("buffer-overrun", "uninitialised-read")


@dataclass
class Run:
    status: int | None  # None: timed out. Negative: a signal.
    result: list[str]
    output: str = field(compare=False)
    report: dict | None = field(compare=False, default=None)

    def __str__(self) -> str:
        if self.status is None:
            return "timed out"
        return signal.Signals(-self.status).name if self.status < 0 else f"exit {self.status}"


class Comparison:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.environment = driver_environment(options.driver)
        self.totals: Counter[str] = Counter()

    def run(self, case: Case, layer: bool) -> Run:
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as log:
            environment = self.environment | case.environment
            if layer:
                environment["OPENCL_LAYERS"] = str(self.options.layer)
                environment["CLGUARD_REPORT"] = f"{folder}/report-%p.json"
                environment["CLGUARD_TIMEOUT"] = "60s"  # The machine may be loaded.
                environment["CLGUARD_LOG"] = f"{folder}/layer.log"
                environment.setdefault("CLGUARD_HOST_MEMORY", self.options.host_memory)
                environment["CLGUARD_VALIDATE"] = self.options.validate
            process = subprocess.Popen(
                case.command, cwd=folder, env=environment, stdin=subprocess.DEVNULL,
                stdout=log, stderr=log)
            try:
                status = process.wait(self.options.timeout)
            except subprocess.TimeoutExpired:
                status = None
            finally:
                process.kill()
                process.wait()
            log.seek(0)
            output = log.read().decode(errors="replace").replace(folder, ".")
            result = re.findall(case.result, output, re.MULTILINE)
            report = Path(f"{folder}/report-{process.pid}.json")
            messages = Path(f"{folder}/layer.log")
            output += messages.read_text() if messages.exists() else ""
            return Run(status, result, output[-3000:],
                       json.loads(report.read_text()) if report.exists() else None)

    def baseline(self, case: Case) -> Run:
        if self.options.baselines is None:
            return self.run(case, layer=False)
        key = hashlib.sha256(repr((self.options.driver, case.command, case.result)).encode())
        file = self.options.baselines / f"{key.hexdigest()}.json"
        if not file.exists():
            file.write_text(json.dumps(asdict(self.run(case, layer=False))))
        return Run(**json.loads(file.read_text()))

    def report_faults(self, case: Case, run: Run) -> list[str]:
        if run.report is None:
            # A crash or a timeout that the baseline shares leaves no report.
            return ["the layer wrote no report"] if run.status == 0 else []
        self.totals["objects"] += sum(k["created"] for k in run.report["objects"].values())
        self.totals["notices"] += len(run.report["notices"])
        if self.options.reports is not None:
            name = urllib.parse.quote(f"{self.options.suite}.{case.name}", safe="@ ")
            (self.options.reports / f"{name}.json").write_text(json.dumps(run.report, indent=2))
        true = TRUE_FINDINGS.get((self.options.suite, case.name), set())
        faults = []
        for finding in run.report["findings"]:
            if (finding["kind"], finding["call"]) in true:
                self.totals["true findings"] += 1
            else:
                faults.append(f"false finding: {finding['message']}")
        if self.options.validate == "on" and run.status == 0:
            due = {(kind, call) for kind, call in true if kind in STEADY_KINDS}
            found = {(finding["kind"], finding["call"]) for finding in run.report["findings"]}
            faults += [f"missed finding: {kind} in {call}" for kind, call in due - found]
        return faults

    def check_same(self, case: Case) -> tuple[str, list[str]]:
        bare = [self.baseline(case)]
        guarded = self.run(case, layer=True)
        faults = self.report_faults(case, guarded)
        self.totals["pass without the layer"] += bare[0].status == 0 and bool(bare[0].result)
        if guarded == bare[0]:
            return f"same ({guarded})", faults
        if bare[0].status != 0 and guarded.status == 0:
            self.totals["pass only with the layer"] += 1
            return f"better ({bare[0]} without the layer)", faults
        # The layer's result stands only if the client also gives it alone.
        for _ in range(RETRIES):
            bare.append(self.run(case, layer=False))
            if guarded == bare[-1]:
                self.totals["vary without the layer"] += 1
                return f"same ({guarded}), but varies without the layer", faults
        changed = sorted(set(bare[0].result) ^ set(guarded.result))
        faults.append(f"{bare[0]} without the layer, {guarded} with it; "
                      f"changed lines: {changed}\n{guarded.output}")
        return "different", faults

    def check_clean(self, case: Case) -> tuple[str, list[str]]:
        def clean(run: Run) -> bool:
            return run.status == 0 and set(case.must_print) <= set(run.result)

        runs = self.options.runs
        bare = sum(clean(self.run(case, layer=False)) for _ in range(self.options.bare_runs))
        guarded = [self.run(case, layer=True) for _ in range(runs)]
        faults = [f"{run}\n{run.output}" for run in guarded if not clean(run)]
        verdict = f"clean {runs - len(faults)}/{runs} with the layer"
        if self.options.bare_runs:
            verdict += f", {bare}/{self.options.bare_runs} without"
        faults += [fault for run in guarded for fault in self.report_faults(case, run)]
        return verdict, faults

    def check(self, cases: list[Case]) -> bool:
        for case in cases:
            verdict, faults = (self.check_clean if case.must_print else self.check_same)(case)
            self.totals.update(cases=1, failed=int(bool(faults)))
            print(f"{'FAIL' if faults else 'ok  '} {case.name}: {verdict}", flush=True)
            for fault in list(dict.fromkeys(faults))[:3]:
                print(f"     {fault}", flush=True)
        print(", ".join(f"{name}: {count}" for name, count in self.totals.items()))
        if not all(case.must_print for case in cases) and not self.totals["pass without the layer"]:
            print("FAIL no case works on this driver, so the comparison shows nothing")
            return False
        return self.totals["failed"] == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("driver", help="a subfolder of $CLGUARDTEST_DRIVERS")
    parser.add_argument("layer", type=lambda text: Path(text).resolve())
    parser.add_argument("--quick", action="store_true", help="only the quick cases")
    parser.add_argument("--filter", default="", help="a regular expression for case names")
    parser.add_argument("--host-memory", default="off", help="CLGUARD_HOST_MEMORY")
    parser.add_argument("--validate", default="off", help="CLGUARD_VALIDATE")
    parser.add_argument("--runs", type=int, default=1, help="runs of a racy case with the layer")
    parser.add_argument("--bare-runs", type=int, default=0, help="and without it")
    parser.add_argument("--timeout", type=float, default=1800, help="seconds for one run")
    parser.add_argument("--baselines", type=Path,
                        help="a folder that keeps the results without the layer for next time")
    parser.add_argument("--reports", type=Path, help="a folder that gets each case's last report")
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        comparison = Comparison(options)
        cases = [case for case in SUITES[options.suite]()
                 if (case.quick or not options.quick) and re.search(options.filter, case.name)]
    except Missing as missing:
        print(f"skipped: {missing}")
        return SKIPPED
    if not cases:
        parser.error("no case matches")
    return 0 if comparison.check(cases) else 1


if __name__ == "__main__":
    sys.exit(main())
