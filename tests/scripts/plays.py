"""Plays one script in a process, and says how that went."""

import json
import os
import re
import select
import signal
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

TICKS = os.sysconf("SC_CLK_TCK")
SAMPLE_SECONDS = 0.05
VERDICTS = {70: "wrong result", 71: "work lost", 77: "unsupported"}


@dataclass
class Play:
    verdict: str  # As `clguard check` names them.
    detail: str = ""
    refused: list[int] = field(default_factory=list)  # Lines whose calls may fail, and did.
    lost: list[int] = field(default_factory=list)  # Reads left to the exit that never arrived.
    findings: list[str] = field(default_factory=list)
    cpu_seconds: float = 0


@dataclass(frozen=True)
class Limits:
    """A hang is told by these and not by the clock, so load makes no difference."""

    idle_seconds: float  # With no thread able to run.
    cpu_seconds: float


def sample(pid: int) -> tuple[bool, float]:
    """Whether the process or a child of it can run, and its CPU time."""

    def fields(path: Path) -> list[str]:
        return path.read_text().rpartition(")")[2].split()

    try:
        process = Path(f"/proc/{pid}")
        is_busy = any(fields(task / "stat")[0] in "RD" for task in (process / "task").iterdir())
        # PoCL waits for a linker.
        is_busy = is_busy or any(
            "do_wait" in (task / "wchan").read_text() for task in (process / "task").iterdir())
        return is_busy, sum(int(ticks) for ticks in fields(process / "stat")[11:13]) / TICKS
    except (FileNotFoundError, ProcessLookupError):  # A thread has just ended.
        return True, 0


def wait(process: subprocess.Popen[bytes], ended: int, limits: Limits) -> tuple[bool, float]:
    """Returns whether it hung, and its CPU time. `ended` is a pipe that closes with it."""
    idle = cpu = 0.0
    while idle < limits.idle_seconds and cpu < limits.cpu_seconds:
        if select.select([ended], [], [], SAMPLE_SECONDS)[0]:
            break
        is_busy, cpu = sample(process.pid)
        idle += 0 if is_busy else SAMPLE_SECONDS
    hung = idle >= limits.idle_seconds or cpu >= limits.cpu_seconds
    if hung:
        os.killpg(process.pid, signal.SIGKILL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return hung, usage.ru_utime + usage.ru_stime


def play(player: Path, script: str, environment: dict[str, str], limits: Limits) -> Play:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "a.script").write_text(script)
        report = folder / "report.json"
        ended, held = os.pipe()
        with open(folder / "output", "wb") as output:
            process = subprocess.Popen(
                [player, "a.script"], cwd=folder, stdin=subprocess.DEVNULL, stdout=output,
                stderr=output, pass_fds=[held], start_new_session=True,
                env=environment | {"CLGUARD_REPORT": str(report)})
        os.close(held)
        hung, cpu_seconds = wait(process, ended, limits)
        os.close(ended)
        printed = (folder / "output").read_text(errors="replace")
        told = json.loads(report.read_text()) if report.exists() else {}
        findings = told.get("findings", []) + [
            it for it in told.get("notices", []) if it["kind"] == "unfinished-work"]

    said = re.findall(r"scenario: (.*)", printed)
    status = process.returncode
    if hung:
        verdict, detail = "hang", ""
    elif status < 0:
        verdict, detail = "crash", signal.Signals(-status).name
    elif status == 0 and said == ["played"]:
        verdict, detail = "clean", ""
    elif status in VERDICTS and said:
        verdict, detail = VERDICTS[status], said[-1]
    else:
        verdict, detail = "wrong result", f"exit status {status}: {printed[-200:]!r}"
    refused, lost = ([int(line) for line in re.findall(rf"account: {what} (\d+)", printed)]
                     for what in ("refused", "lost"))
    return Play(verdict, detail, refused, lost, [it["message"] for it in findings], cpu_seconds)
