"""What the layer adds to a whole process: processes.py BUILD_FOLDER

Runs without and with the layer alternate, and medians are compared.
"""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

BUILD = Path(sys.argv[1]).resolve()
WITHOUT = {name: value for name, value in os.environ.items() if name != "OPENCL_LAYERS"}
WITH = WITHOUT | {"OPENCL_LAYERS": str(BUILD / "lib/libclguard.so")}
GUARD = WITH | {"CLGUARD_HOST_MEMORY": "guard"}
VALIDATE = WITH | {"CLGUARD_VALIDATE": "on"}


class Footprint(NamedTuple):
    first_call: float
    live_bytes: float
    growth_bytes: float
    exit: float


def footprint(environment: dict[str, str], leaked: int, cycles: int) -> Footprint:
    output = subprocess.check_output(
        [BUILD / "tests/bench/footprint", str(leaked), str(cycles)], env=environment)
    ended = time.monotonic()
    first_call, live, growth, returned = map(float, output.split())
    return Footprint(first_call, live, growth, ended - returned)


def added(runs: int, leaked: int) -> Footprint:
    pairs = [(footprint(WITHOUT, leaked, 0), footprint(WITH, leaked, 0)) for _ in range(runs)]
    return Footprint(*(statistics.median(guarded[i] - plain[i] for plain, guarded in pairs)
                       for i in range(len(Footprint._fields))))


def slowdown(workload: str, second: dict[str, str]) -> float:
    """Batches alternate between two live processes, so both meet the same noise.

    Two identical processes can differ by a tenth all their lives, hence many pairs.
    """
    command = [sys.executable, str(Path(__file__).with_name("workloads.py")), workload]
    ratios = []
    for _ in range(20):
        pair = [subprocess.Popen(command, env=environment, text=True, bufsize=1,
                                 stdin=subprocess.PIPE, stdout=subprocess.PIPE)
                for environment in (WITHOUT, second)]
        for batch in range(11):
            plain, guarded = map(time_batch, pair)
            if batch > 0:  # The first one compiles.
                ratios.append(guarded / plain)
        for process in pair:
            process.communicate()
    return statistics.median(ratios)


def time_batch(process: "subprocess.Popen[str]") -> float:
    assert process.stdin and process.stdout
    process.stdin.write("\n")
    return float(process.stdout.readline())


def added_to_free(size: int, pending: int) -> float:
    command = [BUILD / "tests/bench/frees", str(size), str(pending)]
    plain, guarded = (min(float(subprocess.check_output(command, env=environment))
                          for _ in range(3)) for environment in (WITHOUT, GUARD))
    return guarded - plain


def commands(environment: dict[str, str], *arguments: object) -> tuple[float, float]:
    """Microseconds for each command, and the bytes by which the heap grew."""
    output = subprocess.check_output([BUILD / "tests/bench/commands", *map(str, arguments)],
                                     env=environment)
    microseconds, growth = map(float, output.split())
    return microseconds, growth


def validation() -> None:
    for shape in (("plain", 1, 100_000), ("events", 1, 100_000), ("waits", 1, 20_000),
                  ("events", 100, 50_000), ("events", 1000, 50_000)):
        pairs = [(commands(WITHOUT, *shape)[0], commands(VALIDATE, *shape)[0]) for _ in range(5)]
        print(f"{shape[0]} launches on {shape[1]} queues: "
              f"{statistics.median(checked for _, checked in pairs):.1f} us with validation, "
              f"{statistics.median(checked / plain for plain, checked in pairs):.2f} times no layer")
    growth = commands(VALIDATE, "events", 2, 10_000_000)[1]
    print(f"heap growth with validation from 1 to 10 million commands: {growth:.0f} bytes")


def main() -> None:
    validation()
    for size in (64, 1000, 4096, 65536):
        print(f"added by guard to a free of {size} bytes, with 0, 1 and 1,000 transfers pending: "
              + ", ".join(f"{added_to_free(size, n):.1f} ns" for n in (0, 1, 1000)))
    idle = added(runs=31, leaked=0)
    print(f"added to the first call: {idle.first_call * 1e3:.1f} ms")
    print(f"added to an exit with nothing pending: {idle.exit * 1e3:.1f} ms")
    for leaked in (100_000, 1_000_000):
        many = added(runs=5, leaked=leaked)
        print(f"{leaked:,} leaked buffers: {many.live_bytes / leaked:.0f} bytes each, "
              f"{many.exit * 1e3:.0f} ms added to the exit")
    growth = footprint(WITH, 0, 100_000_000).growth_bytes
    print(f"heap growth from 10 to 100 million cycles: {growth:.0f} bytes")
    for workload in ("gemm", "small-kernels", "transfers"):
        print(f"{workload}: {slowdown(workload, WITH):.3f} times no layer, "
              f"{slowdown(workload, GUARD):.3f} with guard, "
              f"{slowdown(workload, VALIDATE):.3f} with validation "
              f"(no layer against itself: {slowdown(workload, WITHOUT):.3f})")


if __name__ == "__main__":
    main()
