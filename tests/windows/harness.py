"""Runs the Windows build under Wine, for the tests beside this file.

They take the build folder as their first argument. CLGUARDTEST_REAL names the
folder that real/build.sh has filled.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

BUILD = Path(sys.argv.pop(1)).resolve()
REAL = Path(os.environ["CLGUARDTEST_REAL"])
PROGRAMS = BUILD / "tests/windows"
SCENARIOS = BUILD / "libexec/clguard"
PREFIX = BUILD / "wine"
FAKE = BUILD / "tests/fake_driver/fakecl.dll"
POCL = REAL / "pocl.dll"
LOADERS = {name: REAL / name / "OpenCL.dll" for name in ("khronos", "unelevated", "layerless")}
LOADERS["imitation"] = PROGRAMS / "loader/OpenCL.dll"
VENDORS_KEY = r"HKLM\SOFTWARE\Khronos\OpenCL\Vendors"

# The host sees only the low byte of a status.
ACCESS_VIOLATION = 0xC0000005 & 0xFF


def dos(path):
    drive = PREFIX / "drive_c"
    text = f"C:/{path.relative_to(drive)}" if path.is_relative_to(drive) else f"Z:{path}"
    return text.replace("/", "\\")


def text(word):
    return dos(word) if isinstance(word, Path) else word


ENVIRONMENT = {
    name: value for name, value in os.environ.items()
    if not name.startswith(("CLGUARD_", "OCL_ICD_", "OPENCL_", "FAKECL_", "POCL_"))
} | {
    "LC_ALL": "C.UTF-8",
    "WINEPREFIX": str(PREFIX),
    "WINEDEBUG": "-all",
    # Without opencl=n, Wine would use its own loader and the host's drivers.
    # dxgi only orders the drivers, and would start Wine's graphics.
    "WINEDLLOVERRIDES": "dxgi,mscoree,mshtml,winedbg.exe,winemenubuilder.exe=;opencl=n",
    "OCL_ICD_FILENAMES": dos(FAKE),
    # The machine may be busy. Spending the budget still shows, as a finding.
    "CLGUARD_TIMEOUT": "20s",
}


def wine(*command, cwd=None, timeout=60, until=None, **variables):
    """Runs a program to its end, or until its stderr has the text `until`."""
    # Files, because Wine's own services would keep a pipe open.
    with tempfile.NamedTemporaryFile() as out, tempfile.NamedTemporaryFile() as err:
        process = subprocess.Popen(
            ["wine", *map(text, command)], stdin=subprocess.DEVNULL, stdout=out, stderr=err,
            cwd=cwd, env=ENVIRONMENT | {name: text(value) for name, value in variables.items()})

        def read(file):
            return Path(file.name).read_text("utf-8", "replace")

        deadline = time.monotonic() + timeout
        while (status := process.poll()) is None and not (until and until in read(err)):
            if time.monotonic() > deadline:
                process.kill()
                raise AssertionError(f"{command} hangs:\n{read(out)}{read(err)}")
            time.sleep(0.01)
        process.kill()
        process.wait()
        result = subprocess.CompletedProcess(command, status, read(out), read(err))
    result.said = re.findall(r"^scenario: (.*)", result.stdout, re.MULTILINE)
    return result


def start_wine():
    PREFIX.mkdir(exist_ok=True)
    subprocess.run(["wineserver", "-p60"], env=ENVIRONMENT, check=False)
    unittest.addModuleCleanup(subprocess.run, ["wineserver", "-k"], env=ENVIRONMENT)
    wine("wineboot", timeout=600).check_returncode()
    wine("reg", "delete", VENDORS_KEY, "/f")  # An interrupted run may have left it.


class WineCase(unittest.TestCase):
    maxDiff = None
    parent_folder = None

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(dir=self.parent_folder)))
        self.log = Path(self.enterContext(tempfile.TemporaryDirectory())) / "driver.log"
        self.use_loader("unelevated")

    def use_loader(self, name):
        installed = PREFIX / "drive_c/windows/system32/opencl.dll"
        installed.unlink(missing_ok=True)
        shutil.copy(LOADERS[name], installed)

    def elevate(self, driver):
        """From now on the loader ignores its variables, and finds this driver."""
        self.use_loader("khronos")
        value = [VENDORS_KEY, "/v", driver, "/f"]
        wine("reg", "add", *value, "/t", "REG_DWORD", "/d", "0").check_returncode()
        self.addCleanup(wine, "reg", "delete", *value)

    def bare(self, name, **variables):
        self.log.write_text("")
        return wine(PROGRAMS / "windows_programs.exe", name, FAKECL_LOG=self.log, **variables)

    def read_report(self, path):
        self.report = json.loads(path.read_text("utf-8")) if path.exists() else None

    def expect(self, result, said, status=0):
        self.assertEqual((result.returncode, result.said), (status, said), result.stderr)

    def findings(self):
        return [finding["kind"] for finding in self.report["findings"]]

    def step(self, name):
        return next(step for step in self.report["shutdown"] if step["step"] == name)
