"""Instructions on the calling thread: instructions.py BUILD_FOLDER [LAYER...]"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

BUILD = Path(sys.argv[1]).resolve()
ROUNDS = 1000
CASES = ("retain + release", "create + release a user event", "create + release a buffer",
         "enqueue a kernel", "a non-blocking write + clFinish")


def count(layer: str) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            ["valgrind", "-q", "--tool=callgrind", "--toggle-collect=Counted",
             "--dump-after=Counted", f"--callgrind-out-file={folder}/out",
             BUILD / "tests/bench/instructions", str(ROUNDS)],
            env=os.environ | {"OPENCL_LAYERS": layer}, check=True)
        dumps = (Path(folder, f"out.{number + 1}").read_text() for number in range(len(CASES)))
        return [int(re.findall(r"^totals: (\d+)", dump, re.MULTILINE)[0]) / ROUNDS
                for dump in dumps]


def main() -> None:
    layers = [str(BUILD / "lib/libclguard.so"), *map(os.path.abspath, sys.argv[2:])]
    print("instructions with no layer, and what each layer adds")
    for case, bare, *others in zip(CASES, count(""), *map(count, layers)):
        print(f"{case:34}{bare:8.0f}" + "".join(f"{other - bare:+8.0f}" for other in others))


if __name__ == "__main__":
    main()
