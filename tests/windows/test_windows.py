"""Tests the Windows package under Wine, mostly on the fake driver.

It unpacks CPack's zip into a folder whose name has a space and letters that the
code page lacks. Every test uses that installation.

    test_windows.py BUILD_FOLDER [unittest's arguments]
"""

import json
import re
import shutil
import subprocess
import tempfile
import unittest
import zipfile
from pathlib import Path

from harness import (ACCESS_VIOLATION, BUILD, FAKE, POCL, PREFIX, PROGRAMS, VENDORS_KEY,
                     WineCase, dos, start_wine, wine)

HOME = PREFIX / "drive_c/Мои программы é"
BIN = HOME / "clguard/bin"
LAYER = BIN / "clguard.dll"


def setUpModule():
    start_wine()
    shutil.rmtree(HOME, ignore_errors=True)
    subprocess.run(["cpack", "-B", HOME], cwd=BUILD, check=True, stdout=subprocess.DEVNULL)
    (package,) = HOME.glob("*.zip")
    with zipfile.ZipFile(package) as archive:
        archive.extractall(HOME)
    package.with_suffix("").rename(BIN.parent)


def clguard(*arguments, **variables):
    return wine(BIN / "clguard.exe", *arguments, **variables)


class Case(WineCase):
    parent_folder = HOME

    def guarded(self, name, *options, **variables):
        """Runs one of programs.cc under `clguard run`, and keeps its report."""
        self.log.write_text("")
        result = clguard("run", "--report", "отчёт 1.json", *options, "--",
                         PROGRAMS / "windows_programs.exe", name, cwd=self.folder,
                         FAKECL_LOG=self.log, **variables)
        self.read_report(self.folder / "отчёт 1.json")
        return result


class Exit(Case):
    WAYS = ["return", "exit-on-thread", "ExitProcess", "ExitProcess-by-address"]

    def test_a_dlls_destructor_crashes_without_the_layer(self):
        for way in self.WAYS:
            with self.subTest(way):
                result = self.bare(way)
                self.assertEqual(result.returncode, ACCESS_VIOLATION)
                self.assertRegex(result.stderr, "fakecl: .*clReleaseMemObject")

    def test_clguard_test_fails_what_only_the_layer_rescues(self):
        result = clguard("test", "--leaks=off", "--", PROGRAMS / "windows_programs.exe", "return")
        self.assertEqual(result.returncode, 9, result.stderr)
        self.assertRegex(result.stderr, r"(?s)test summary.*late-call: clReleaseMemObject")

    def test_the_work_finishes_and_a_dll_keeps_its_objects(self):
        for way in self.WAYS:
            with self.subTest(way):
                self.expect(self.guarded(way), ["callback ran", "release 0"])
                self.assertEqual(self.findings(), [])
                self.assertIn("a DLL's destructor", self.step("free")["detail"])
                self.assertNotIn("call", self.log.read_text().partition("exit runtime")[2])

    def test_with_no_dll_the_frees_are_in_order(self):
        for way in ("return", "ExitProcess"):
            with self.subTest(way):
                result = clguard("run", "--", PROGRAMS / "no_dll.exe", way, FAKECL_LOG=self.log)
                self.expect(result, ["callback ran"])
                before, _, after = self.log.read_text().partition("exit runtime")
                self.log.unlink()
                self.assertNotRegex(after, "call|left")
                last_work = before[before.rindex("run slow_fill"):]
                self.assertEqual(re.findall(r"free (?!event)(\S+)", last_work),
                                 ["kernel", "kernel", "program", "buffer", "queue", "context"])

    def test_a_loader_that_shuts_its_layers_down_changes_nothing(self):
        self.use_loader("imitation")
        self.expect(self.guarded("return", "--no-preload"), ["callback ran", "release 0"])

    def test_without_hooks_it_drains_and_absorbs_but_frees_nothing(self):
        self.expect(self.guarded("return", "--hooks", "off"), ["callback ran", "release 0"])
        self.assertFalse(self.report["hooks"]["active"])
        self.assertIn("left context", self.log.read_text())

    def test_observe_mode_lets_the_crash_happen(self):
        result = self.guarded("return", "--mode", "observe")
        self.assertEqual(result.returncode, ACCESS_VIOLATION)
        self.assertEqual(self.report["mode"], "observe")

    def test_a_release_needs_no_lock_that_a_killed_thread_holds(self):
        for _ in range(5):
            self.expect(self.guarded("unseen-exit"), ["release 0"])
            self.assertEqual(self.report["shutdown"], [], "a hook saw the exit")

    def test_nothing_waits_under_the_loader_lock(self):
        result = self.guarded("drain-under-loader-lock")
        self.assertEqual(result.returncode, 0)
        self.assertIn("a DLL's constructor or destructor cannot wait for OpenCL work",
                      result.said)
        self.expect(self.guarded("exit-under-loader-lock"), [], 9)
        self.assertEqual([self.step(name)["outcome"] for name in ("drain", "free")],
                         ["skipped"] * 2)

    def test_it_does_not_wait_for_a_read_into_a_returned_frame(self):
        self.expect(self.guarded("read-into-returned-frame"), [])
        self.assertIn("no longer exists", self.step("drain")["detail"])


class Layer(Case):
    def test_units(self):
        result = wine(PROGRAMS / "unit_test.exe")
        self.assertEqual(result.returncode, 0, result.stdout)
        self.assertRegex(result.stdout, r"PASSED  \] [1-9]")

    def test_a_finding_names_its_function_and_goes_to_the_log(self):
        log = self.folder / "журнал.txt"
        result = self.guarded("release-twice", "--stacks", "--log", log,
                              "--error-exitcode", "42")
        self.expect(result, ["second release 0"], 42)
        self.assertRegex(log.read_text("utf-8"),
                         r"^clguard: double-release: .*called from windows_programs.exe")
        self.assertIn("ReleaseTwice",
                      self.report["findings"][0]["stacks"]["misused"][0]["function"])

    def test_the_last_256_dead_handles_of_every_kind_spare_new_objects(self):
        program = PROGRAMS / "stale_handles.exe"
        self.assertNotEqual(wine(program).returncode, 0)
        result = clguard("run", "--log", "off", "--report", "r.json", "--", program,
                         cwd=self.folder)
        self.assertEqual(result.returncode, 0, result.stderr)
        report = json.loads((self.folder / "r.json").read_text("utf-8"))
        self.assertEqual(report["drivers"][0]["frees"], {"seen": True, "reason": ""})
        self.assertEqual({finding["kind"] for finding in report["findings"]}, {"double-release"})
        self.assertEqual(sum(finding["count"] for finding in report["findings"]),
                         int(result.stdout))

    def test_suppressions(self):
        rules = self.folder / "правила.txt"
        rules.write_text("double-release module:windows_programs.exe\r\n")
        result = self.guarded("release-twice", "--suppressions", rules)
        self.assertNotIn("clguard:", result.stderr)
        self.assertEqual(self.report["suppressed"], 1)

    def test_an_unwritable_report_is_named(self):
        result = self.guarded("return", "--report", r"C:\no such folder\r.json")
        self.assertEqual(result.returncode, 0)
        self.assertIn(r"C:\no such folder\r.json", result.stderr)

    def test_threads_leave_nothing_behind(self):
        self.expect(self.guarded("threads-come-and-go"), ["steady"])

    def test_direct3d_objects_are_counted_and_checked(self):
        for route in ("direct3d-by-slot", "direct3d-by-name"):
            with self.subTest(route):
                self.use_loader("imitation" if route.endswith("slot") else "unelevated")
                self.expect(self.guarded(route), ["dead -38"] * 7)
                self.assertEqual(self.report["objects"]["image"], {"created": 5, "live": 0})
                self.assertEqual(self.report["objects"]["buffer"], {"created": 3, "live": 1})

    def test_the_c_api_enables_a_bundled_layer(self):
        self.expect(self.bare("c-api", CLGUARDTEST_LAYER=dos(LAYER)),
                    ["option 0", "enable 0", "inherited 0", "double-release",
                     "second release -38", "findings 1", "callback ran", "drain 0",
                     "buffers 1", "shutdown 0", "objects 0"])

    def test_the_c_api_needs_no_layer_support(self):
        self.elevate(FAKE)
        result = self.bare("c-api", CLGUARDTEST_LAYER=LAYER)
        self.assertEqual((result.returncode, result.said[1], result.said[-1]),
                         (0, "enable 0", "objects 0"), result.stderr)

    def test_the_registry_gives_the_layer_to_an_elevated_process_once(self):
        self.elevate(FAKE)
        value = [r"HKLM\SOFTWARE\Khronos\OpenCL\Layers", "/v", BUILD / "bin/clguard.dll", "/f"]
        wine("reg", "add", *value, "/t", "REG_DWORD", "/d", "1").check_returncode()
        self.addCleanup(wine, "reg", "delete", *value)
        for result in (self.bare("release-twice"), self.guarded("release-twice")):
            self.expect(result, ["second release 0"])
            self.assertEqual(result.stderr.count("clguard: double-release"), 1)

    def test_lines_come_from_old_and_new_dwarf_and_from_a_pdb(self):
        source = Path(__file__).with_name("twice.c")
        line = source.read_text().splitlines().index("  clReleaseContext(context);  // Again.") + 1
        # Wine finds no PDB whose path has letters outside its code page.
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        gcc = ["x86_64-w64-mingw32-gcc-posix"]
        clang = ["clang", "--target=x86_64-w64-mingw32", "-fuse-ld=lld", "-L" + str(Path(
            subprocess.check_output([*gcc, "-print-libgcc-file-name"], text=True)).parent)]
        for compiler in ([*gcc, "-g", "-O2"], [*gcc, "-gdwarf-2"], [*clang, "-gdwarf-4"],
                         [*clang, "-g", "-gcodeview", "-s", "-Wl,--pdb=twice.pdb"]):
            with self.subTest(compiler[-1]):
                subprocess.run([*compiler, source, "-o", "twice.exe", f"-I{BUILD}/sysroot/include",
                                f"{BUILD}/sysroot/lib/libOpenCL.a"], cwd=self.folder, check=True)
                result = clguard("run", "--stacks", "--", self.folder / "twice.exe")
                self.assertRegex(result.stderr, rf"misused at:\n +#0 \S*twice.c:{line} in Twice\n")

    def test_the_stand_in_guards_the_program_beside_it_even_if_elevated(self):
        for file in (PROGRAMS / "stale_handles.exe", BIN / "clguard/OpenCL.dll", LAYER):
            shutil.copy(file, self.folder)
        self.elevate(FAKE)
        result = wine(self.folder / "stale_handles.exe")
        self.assertEqual(result.returncode, 0, result.stderr[-2000:])
        self.assertIn("clguard: double-release", result.stderr)

    def test_other_layers_stay_in_the_list(self):
        other = dos(PROGRAMS / "logging_layer.dll")
        result = self.guarded("return", OPENCL_LAYERS=f";{other};")
        self.expect(result, ["callback ran", "release 0"])
        self.assertRegex(result.stdout, "logging layer: [1-9]")


class Program(Case):
    def test_run_passes_arguments_and_the_status_on(self):
        words = ["a b", "", 'say "hi"', "back\\", 'c:\\x y\\', '\\"', "*", "%PATH%", "a&b", "жé"]
        result = clguard("run", "--", PROGRAMS / "windows_programs.exe", "echo", *words)
        self.assertEqual(result.stdout.splitlines(), words)
        self.assertEqual(result.returncode, len(words) + 2)
        self.assertIn("the layer never loaded", result.stderr)

    def test_test_fails_only_the_programs_at_fault(self):
        self.elevate(FAKE)
        dlls = BIN.parent / "libexec/clguard/clguard-scenario-dlls.exe"
        for command, status, pattern in (
                ([dlls, "loaded-dll-unmaps-and-finishes"], 0, "clguard"),
                ([dlls, "linked-dll-releases"], 9, "late-call: clRelease.*would have detached"),
                ([PROGRAMS / "no_dll.exe", "return"], 9, "leak: ")):
            with self.subTest(command[1]):
                result = clguard("test", "--", *command)
                self.assertEqual(result.returncode, status, result.stderr)
                self.assertRegex(result.stderr, pattern)

    def test_a_crash_is_explained_at_once_and_from_its_journal(self):
        self.elevate(FAKE)
        verdict = r"died inside the driver, in clGetMemObjectInfo \(programs.cc:\d+\)"
        result = self.guarded("crash-in-driver")
        self.assertEqual(result.returncode, ACCESS_VIOLATION)
        self.assertRegex(result.stderr, verdict)
        journal = self.folder / "журнал"
        self.guarded("crash-in-driver", CLGUARD_JOURNAL=journal)
        self.assertRegex(clguard("explain", journal).stdout, verdict)

    def test_run_refuses(self):
        self.assertEqual(clguard("run", "--", "no-such-program").returncode, 127)
        result = clguard("run", "--isolate", "--", "cmd")
        self.assertEqual(result.returncode, 2)
        self.assertIn("--isolate is for Linux", result.stderr)

    def test_doctor_finds_all_well(self):
        result = clguard("doctor", PROGRAMS / "windows_programs")
        self.assertEqual(result.returncode, 0, result.stdout)
        for line in ("driver .*fakecl.dll", "platform +Fake", "layer .*Мои программы é",
                     "exit hooks"):
            self.assertRegex(result.stdout, "(?m)^ok +" + line)

    def test_doctor_names_the_route_of_an_elevated_process(self):
        self.elevate(FAKE)
        result = clguard("doctor")
        self.assertEqual(result.returncode, 0, result.stdout)
        self.assertRegex(result.stdout, "ignores OPENCL_LAYERS here\nok +route +the drivers' tables")

    def test_run_guards_an_elevated_process(self):
        self.elevate(FAKE)
        self.expect(self.guarded("release-twice"), ["second release 0"])
        self.assertEqual(self.findings(), ["double-release"])
        self.assertIn("the layer never loaded",
                      self.guarded("release-twice", "--no-preload").stderr)

    def test_doctor_names_a_registered_driver_that_is_missing(self):
        value = [VENDORS_KEY, "/v", r"C:\gone.dll", "/f"]
        wine("reg", "add", *value, "/t", "REG_DWORD", "/d", "0").check_returncode()
        self.addCleanup(wine, "reg", "delete", *value)
        self.assertRegex(clguard("doctor").stdout, r"warning +driver +HKLM.*C:\\gone.dll")

    def check(self, *options, program=BIN / "clguard.exe", **variables):
        path = self.folder / "итог.json"
        result = wine(program, "check", "--json", path, *options, timeout=600, **variables)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        (device,) = json.loads(path.read_text("utf-8"))["devices"]
        return {(cell["scenario"], cell["layer"]): cell for cell in device["results"]}

    def test_every_scenario_is_clean_with_the_layer(self):
        # The other groups need more of a device than the fake one has.
        cells = self.check("--filter", "lifetime,exit,handles,host-memory,never-worse,stress",
                           "--jobs", "4", "--timeout", "12", CLGUARD_TIMEOUT="3s")
        # Nothing tells the layer that this driver needs its threads.
        self.assertEqual([(name, cell["outcome"], cells[name, False]["outcome"])
                          for (name, layer), cell in cells.items()
                          if layer and cell["outcome"] != "clean"],
                         [("loaded-dll-reads", "hang", "hang")])
        for name in ("unload-plugin", "double-release-buffer", "library-releases"):
            self.assertEqual(cells[name, False].get("detail"), "0xC0000005", name)
        self.assertEqual(cells["pending-callback", False]["outcome"], "work lost")

    def test_the_real_driver_in_an_elevated_process(self):
        self.elevate(POCL)
        path = BUILD / "pocl.json"
        clguard("check", "--json", path, "--jobs", "4", "--timeout", "12", timeout=1800,
                CLGUARD_TIMEOUT="3s")
        (device,) = json.loads(path.read_text("utf-8"))["devices"]
        outcomes = {(cell["scenario"], cell["layer"]): cell["outcome"]
                    for cell in device["results"]}
        worse = [name for (name, layer), outcome in outcomes.items()
                 if layer and outcome != "clean" and outcomes[name, False] == "clean"]
        self.assertEqual(worse, [])
        self.assertEqual([outcome for (name, layer), outcome in outcomes.items()
                          if layer and "-dll-" in name], ["clean"] * 20)
        self.assertEqual(outcomes["linked-dll-finishes-work", False], "hang")

    def test_a_crash_is_recorded_replayed_and_reduced(self):
        recorded, reduced = self.folder / "запись.script", self.folder / "small.script"
        result = clguard("run", "--record", recorded, "--",
                         BUILD / "libexec/clguard/clguard-scenario.exe", "double-release-buffer")
        self.assertEqual(result.returncode, 0, result.stderr)
        result = clguard("reduce", recorded, "--out", reduced, timeout=600)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        self.assertRegex(reduced.read_text("utf-8"), r"(?m)^buffer b2 c1\n(release b2\n){2}\Z")
        cells = self.check("--filter", "scripts", "--script", reduced)
        self.assertEqual([cell["outcome"] for cell in cells.values()], ["crash", "clean"])

    def test_generated_scripts_are_clean(self):
        cells = self.check("--generate", "10", "--timeout", "60")
        lawful = [f"generated-v2-1-{index}" for index in (1, 3, 5, 6, 8, 10)]
        self.assertEqual([cell["outcome"] for (name, layer), cell in cells.items()
                          if layer or name in lawful], ["clean"] * 16)

    def test_a_scripts_threads_never_miss_their_turn(self):
        # With a wait that can miss its notification, some runs of a script with threads hang.
        for _ in range(100):
            result = wine(BIN.parent / "libexec/clguard/clguard-player.exe", "--generated", "1", "40",
                          CLSCENARIO_SPEED="1000000")
            self.assertEqual((result.returncode, result.said), (0, ["played"]), result.stderr)

    def test_check_gives_a_command_that_repeats_a_failure(self):
        # From the build tree, because Wine's cmd.exe reads no UTF-8.
        cells = self.check("--filter", "library-releases", program=BUILD / "bin/clguard.exe")
        script = self.folder / "repeat.cmd"
        script.write_text(cells["library-releases", False]["command"])
        self.assertIn("fakecl: ", wine("cmd", "/c", script, OCL_ICD_FILENAMES="").stderr)

    def test_check_runs_a_teams_program_and_ends_one_that_hangs(self):
        driver = shutil.copy(FAKE, self.folder)
        quoted, endless = 'if "a b"=="a b" exit 3', "for /l %i in (1,1,999999999) do rem"
        cells = self.check("--icd", Path(driver), "--filter", "tidy", "--without-layer",
                           "--timeout", "5", "--program", quoted, "--program", endless,
                           OCL_ICD_FILENAMES="")
        self.assertEqual([(cell["outcome"], cell.get("detail", "")) for cell in cells.values()],
                         [("clean", ""), ("wrong result", "exit status 3"), ("hang", "")])


class Package(unittest.TestCase):
    @staticmethod
    def headers(binary):
        return subprocess.check_output(["x86_64-w64-mingw32-objdump", "-p", binary], text=True)

    def test_only_system_dlls_are_needed(self):
        for binary in (LAYER, BIN / "clguard.exe"):
            needed = set(re.findall(r"dll name: (\S+)", self.headers(binary).lower()))
            self.assertEqual(needed - {"advapi32.dll"}, {"kernel32.dll", "msvcrt.dll"})

    def test_the_dll_exports_only_its_c_interface(self):
        header = (BIN.parent / "include/clguard/clguard.h").read_text()
        table = self.headers(LAYER).partition("[Ordinal/Name Pointer] Table")[2]
        self.assertEqual(
            set(re.findall(r"\] (\S+)", table.partition("\n\n")[0])),
            {"clGetLayerInfo", "clInitLayer", "clInitLayerWithProperties", "clDeinitLayer",
             *re.findall(r"CLGUARD_API .*(clguard_\w+)\(", header)})


if __name__ == "__main__":
    unittest.main()
