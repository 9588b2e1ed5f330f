"""Tests of each route into the path of calls, under each kind of loader."""

import json
import os
import re
import shutil
import sys
import unittest
from pathlib import Path

from tests.support.harness import BUILD, CC, CLIENT, SOURCE, VENDORS, Test

CLGUARD = BUILD / "bin/clguard"
LAYER = next(BUILD.glob("lib*/**/libclguard.so"))
PRELOAD = LAYER.with_name("libclguard_preload.so")
STAND_IN = LAYER.with_name("clguard")
HERE = BUILD / "tests/loaders"
ICD2_DRIVER = HERE / "libicd2_driver.so"
OCLGRIND = Path("/usr/lib/oclgrind/liboclgrind-rt.so")
ONE_FINDING = r"\Aclguard: double-release: [^\n]*\n\Z"
# NVIDIA's loader needs the last slash.
FAKE, SECOND, BOTH = (f"{VENDORS}/{name}/" for name in ("fake", "second", "both"))


class LoaderTest(Test):
    def system_loader(self):
        return Path(re.search(r"libOpenCL.so.1 => (\S+)", self.call("ldd", CLIENT).stdout)[1])

    def renamed(self, loader, name="libprivate.so.1"):
        """A copy that the dynamic linker takes for another library, as in a wheel."""
        soname = name.encode().ljust(len("libOpenCL.so.1"), b"\0")[:len("libOpenCL.so.1")]
        copy = self.folder / name
        copy.write_bytes(loader.read_bytes().replace(b"libOpenCL.so.1\0", soname + b"\0"))
        return copy

    def blinded(self, loader):
        """A copy that reads another variable in place of OPENCL_LAYERS."""
        copy = self.folder / "blind/libOpenCL.so.1"
        copy.parent.mkdir()
        copy.write_bytes(loader.read_bytes().replace(b"_LAYERS", b"_LAYERZ"))
        return copy

    def icd2_vendors(self):
        (self.folder / "icd2.icd").write_text(f"{ICD2_DRIVER}\n")
        return f"{self.folder}/"

    def assert_start_blocks_nobody(self, **changes):
        for library in ([HERE / "libstart_race_library.so"], []):
            with self.subTest(library):
                done = self.call(HERE / "start_race", *library, **changes)
                self.assertEqual(done.stdout, "released 0\n")
                self.assertRegex(done.stderr, ONE_FINDING)

    def real_loader(self, name):
        loader = Path(os.environ.get("CLGUARDTEST_LOADERS", "/nonexistent"), name, "libOpenCL.so.1")
        if not loader.exists():
            self.skipTest(f"CLGUARDTEST_LOADERS has no {name}")
        return loader

    def steps(self, *steps, status=0, **changes):
        return self.call(sys.executable, "-I", "-S", SOURCE / "tests/loaders/program.py", *steps,
                         status=status, **{"LAYER": LAYER, "OCL_ICD_VENDORS": FAKE} | changes)

    def assert_scenarios_are_clean(self, filters, **changes):
        self.call(CLGUARD, "check", "--filter", filters, "--runs", 1, "--timeout", 60,
                  "--no-backtraces", "--json", "results.json", status=None, **changes)
        results = json.loads((self.folder / "results.json").read_text())["devices"][0]["results"]
        guarded = {it["scenario"]: it["outcome"] for it in results if it["layer"]}
        self.assertIn("clean", guarded.values())
        self.assertEqual({name: verdict for name, verdict in guarded.items()
                          if verdict not in ("clean", "unsupported")}, {})


class WithoutLayers:
    """For the loader that the subclass's find_loader returns."""

    def setUp(self):
        super().setUp()
        self.loader = self.find_loader()
        self.linked = {"LD_LIBRARY_PATH": self.loader.parent, "OCL_ICD_VENDORS": FAKE}

    def test_linked(self):
        self.assert_crashes(CLIENT, "double-release", OPENCL_LAYERS=LAYER, **self.linked)
        self.assert_crashes(CLGUARD, "run", "--no-preload", CLIENT, "double-release", **self.linked)
        for command, changes in [
            ([CLGUARD, "run"], {}),
            ([CLGUARD, "run", "--isolate"], {}),
            ([], {"LD_PRELOAD": PRELOAD}),
            ([], {"LD_PRELOAD": PRELOAD, "CLGUARD_HOOKS": "off", "FAKECL_REUSE": "never"}),
        ]:
            with self.subTest((command, changes)):
                done = self.call(*command, CLIENT, "double-release", **self.linked, **changes)
                self.assertEqual(done.stdout, "second release 0\ndone\n")
                self.assertRegex(done.stderr, ONE_FINDING)

    def test_modes(self):
        run = [CLGUARD, "run", "--mode"]
        done = self.call(*run, "strict", CLIENT, "double-release", **self.linked)
        self.assertEqual(done.stdout, "second release -38\ndone\n")
        self.assert_crashes(*run, "off", CLIENT, "double-release", **self.linked)
        self.assertEqual(self.call(*run, "off", CLIENT, **self.linked).stderr, "")
        done = self.call(*run, "observe", "--leaks", CLIENT, "leak", **self.linked)
        self.assertIn("clguard: leak", done.stderr)

    def test_opened_by_name_by_path_and_renamed(self):
        for loader in ("libOpenCL.so.1", self.loader, self.renamed(self.loader)):
            done = self.steps(loader, "release-twice", LD_PRELOAD=PRELOAD, **self.linked)
            self.assertRegex(done.stderr, ONE_FINDING)

    def test_several_vendors_keep_their_order(self):
        bare = self.steps(self.loader, "list", OCL_ICD_VENDORS=BOTH).stdout
        self.assertIn("Second", bare)
        done = self.steps(self.loader, "list", "release-twice", "make", "make-by-type", "count",
                          OCL_ICD_VENDORS=BOTH, LD_PRELOAD=PRELOAD)
        self.assertEqual(done.stdout, bare + 2 * "released 0 0\n" + "live 5 3\n")

    def test_short_table_is_not_overrun(self):
        for version in ("1.1", "1.2", "2.0"):
            done = self.call(CLGUARD, "run", CLIENT, "double-release", FAKECL_VERSION=version,
                             FAKECL_TABLE="short", **self.linked)
            self.assertRegex(done.stderr, ONE_FINDING)

    def test_two_loaders_count_each_call_once(self):
        layered = self.renamed(self.system_loader())
        for first, second in ((layered, self.loader), (self.loader, layered)):
            for layers in ("", LAYER):
                done = self.steps(first, "make", second, "make", "make-by-type", first, "make",
                                  "make-by-type", "count", "active", LD_PRELOAD=PRELOAD,
                                  OPENCL_LAYERS=layers)
                self.assertEqual((done.stdout, done.stderr), ("live 5 5\nactive 1\n", ""))

    def test_second_loader_keeps_its_own_drivers(self):
        # The fake driver aborts if exit frees an object after its teardown.
        layered = self.renamed(self.system_loader())
        done = self.steps(layered, "make", f"vendors:{SECOND}", self.loader, "list", "make",
                          "release-twice", layered, "list", "count", LD_PRELOAD=PRELOAD)
        self.assertEqual(done.stdout, "['Second fake']\nreleased 0 0\n['Fake']\nlive 3 2\n")
        self.assertRegex(done.stderr, ONE_FINDING)

    def test_enable_before_or_after_the_loader_is_opened(self):
        private = self.renamed(self.loader)
        for steps in ((private, "enable"), ("enable", private)):
            done = self.steps(*steps, "release-twice", "active")
            self.assertEqual(done.stdout, "enabled\nreleased 0 0\nactive 1\n")
            self.assertRegex(done.stderr, ONE_FINDING)

    def test_enable_comes_too_late(self):
        for other in ([], [self.renamed(self.system_loader())]):
            done = self.steps(*other, self.loader, "make", "enable", "active")
            self.assertRegex(done.stdout, "used before clguard_enable.*\nactive 0\n")

    def test_layers_alone_do_not_claim_this_loader(self):
        done = self.steps(self.renamed(self.system_loader()), "make", "active", self.loader,
                          "active", OPENCL_LAYERS=LAYER)
        self.assertEqual(done.stdout, "active 1\nactive 0\n")

    def test_doctor_names_the_route(self):
        listing = self.call(CLGUARD, "doctor", CLIENT, **self.linked).stdout
        self.assertRegex(listing, "ok +loader .* does not support layers\nok +route +the drivers'")

    def test_some_scenarios(self):
        self.assert_scenarios_are_clean("static-releases,pending-callback,double-release-buffer,unload-plugin*", **self.linked)


class Blinded(WithoutLayers, LoaderTest):
    def find_loader(self):
        return self.blinded(self.system_loader())


class Nvidia(WithoutLayers, LoaderTest):
    def find_loader(self):
        return self.real_loader("nvidia")

    def test_start_blocks_no_constructor_and_no_child(self):
        # ocl-icd lists devices as it starts, which starts the layer under the loader's own lock.
        self.assert_start_blocks_nobody(LD_PRELOAD=PRELOAD, LD_LIBRARY_PATH=self.loader.parent,
                                        OCL_ICD_VENDORS=self.icd2_vendors())


class OldOclIcd(WithoutLayers, LoaderTest):
    def find_loader(self):
        return self.real_loader("ocl-icd-2.2")


class Icd2(LoaderTest):
    """A loader that makes its own tables for drivers of cl_khr_icd 2.0."""

    def setUp(self):
        super().setUp()
        self.layered = self.real_loader("ocl-icd-2.3")
        self.loader = self.blinded(self.layered)

    def assert_guarded(self, **driver):
        for start, changes in (([], {"LD_PRELOAD": PRELOAD}), (["enable"], {})):
            done = self.steps(self.loader, *start, "make", "release-twice", "count", "active",
                              **driver, **changes)
            self.assertRegex(done.stdout, r"released 0 0\nlive 2 1\nactive 1\n\Z")
            self.assertRegex(done.stderr, ONE_FINDING)

    def test_pocl(self):
        self.assert_guarded(**self.real_driver("pocl7"))

    def test_driver_with_and_without_a_table_for_older_loaders(self):
        for table in ("full", "tags"):
            with self.subTest(table):
                self.assert_guarded(OCL_ICD_VENDORS=self.icd2_vendors(), ICD2_TABLE=table)

    def test_two_loaders_count_each_call_once(self):
        others = (self.renamed(self.layered), self.renamed(self.system_loader(), "libolder.so.1"))
        for other in others:
            for first, second in ((other, self.loader), (self.loader, other)):
                done = self.steps(first, "make", second, "make", first, "make", "count", "active",
                                  LD_PRELOAD=PRELOAD, OCL_ICD_VENDORS=self.icd2_vendors())
                self.assertEqual((done.stdout, done.stderr), ("live 3 3\nactive 1\n", ""))


class Proof(LoaderTest):
    def enable(self, **changes):
        return self.steps(HERE / "libaloof_loader.so", "enable", "active",
                          OCL_ICD_VENDORS=ICD2_DRIVER, **changes)

    def test_a_loader_whose_calls_do_not_arrive_is_named(self):
        self.assertRegex(self.enable().stdout,
                         r"\Aa call through .*libaloof_loader.so did not reach the layer\nactive 0\n")

    def test_data_of_an_unknown_form_is_left_alone(self):
        done = self.enable(ALOOF_DATA=1)
        self.assertIn("active 0", done.stdout)
        self.assertIn("table of an unknown form", done.stderr)


class Preload(LoaderTest):
    def test_loads_nothing_until_opencl_is_used(self):
        done = self.steps("loaded", "libOpenCL.so.1", "open:libm.so.6", "loaded", "list", "loaded",
                          LD_PRELOAD=PRELOAD)
        self.assertEqual(done.stdout, "loaded []\nloaded []\n['Fake']\n"
                                      "loaded ['libclguard.so', 'libfakecl']\n")

    def test_leaves_the_choice_of_libstdcxx_to_the_driver(self):
        # Intel's needs a newer one than Debian 12 has, and finds it by its own run path.
        intel = {"OCL_ICD_VENDORS": self.real_driver("intel")["OCL_ICD_VENDORS"]}
        for changes in ({}, {"LD_PRELOAD": PRELOAD}):
            self.assertEqual(self.call(CLIENT, **intel, **changes).stdout, "done\n")

    def test_uses_layers_and_keeps_the_others(self):
        done = self.call(CLIENT, "double-release", LD_PRELOAD=PRELOAD,
                         OPENCL_LAYERS=BUILD / "tests/support/liblogging_layer.so")
        self.assertIn("logging layer:", done.stdout)
        self.assertRegex(done.stderr, ONE_FINDING)

    def test_address_sanitizer_runs(self):
        self.call(CC, "-w", "-fsanitize=address", SOURCE / "tests/cli/client.c", "-o", "client",
                  "-lOpenCL")
        for command, changes in (([CLGUARD, "run"], {}), ([], {"LD_PRELOAD": PRELOAD})):
            done = self.call(*command, "./client", "double-release",
                             ASAN_OPTIONS="detect_leaks=0", **changes)
            self.assertRegex(done.stderr, ONE_FINDING)

    def test_says_when_the_layer_is_missing(self):
        done = self.call(CLIENT, LD_PRELOAD=shutil.copy(PRELOAD, self.folder))
        self.assertRegex(done.stderr, r"\Aclguard: warning: running unguarded: .*libclguard.so.*\n\Z")

    def test_driver_opened_past_the_layer(self):
        driver = (VENDORS / "second/second.icd").read_text().strip()
        done = self.steps("enable", "active", f"open:{driver}", "active")
        self.assertEqual(done.stdout, "enabled\nactive 1\nactive 0\n")
        self.assertRegex(done.stderr, "warning: the driver .*second.* was opened past the layer")


class StandIn(LoaderTest):
    def oclgrind(self):
        if not OCLGRIND.exists():
            self.skipTest("oclgrind is not installed")
        return OCLGRIND

    def test_exports_what_a_loader_does(self):
        def functions(library):
            listing = self.call("nm", "-D", "--defined-only", library).stdout
            return set(re.findall(r" (cl[A-Z]\w+)", listing))

        slots = (SOURCE / "layer/api/entry_points.def").read_text()
        missing = functions(self.system_loader()) - functions(STAND_IN / "libOpenCL.so.1")
        self.assertEqual([name for name in missing if f"({name}," in slots], [])

    def test_has_the_call_of_opencl_3_1(self):
        done = self.steps("libOpenCL.so.1", "suggest", LD_LIBRARY_PATH=STAND_IN,
                          CLGUARD_OPENCL=ICD2_DRIVER)
        self.assertEqual(done.stdout, "suggested 0 31\n")
        self.assertIn("OPENCL_3.1", self.call("objdump", "-p", STAND_IN / "libOpenCL.so.1").stdout)

    def test_start_blocks_no_constructor_and_no_child(self):
        self.assert_start_blocks_nobody(LD_LIBRARY_PATH=STAND_IN, CLGUARD_OPENCL=ICD2_DRIVER)

    def test_guards_a_driver_that_is_no_icd(self):
        run = [CLGUARD, "run", "--leaks", "--opencl", self.oclgrind(), CLIENT]
        done = self.call(*run, "compute")
        self.assertEqual((done.stdout, done.stderr), ("result 42\ndone\n", ""))
        self.assertRegex(self.call(*run, "double-release").stderr, ONE_FINDING)

    def test_finds_the_next_library_on_the_search_path(self):
        (self.folder / "libOpenCL.so").symlink_to(self.oclgrind())
        done = self.steps("libOpenCL.so.1", "list", "make", "count", "enable",
                          LD_LIBRARY_PATH=f"{STAND_IN}:{self.folder}")
        self.assertEqual((done.stdout, done.stderr), ("['Oclgrind']\nlive 1 1\nenabled\n", ""))

    def test_without_it_nothing_is_claimed(self):
        (self.folder / "libOpenCL.so.1").symlink_to(self.oclgrind())
        self.assertRegex(self.steps(OCLGRIND, "enable", "active").stdout, "stand-in.*\nactive 0")
        listing = self.call(CLGUARD, "doctor", status=1, LD_LIBRARY_PATH=self.folder).stdout
        self.assertRegex(listing, "PROBLEM +loader .*\n +remedy .*--opencl")

    def test_loader_behind_it_counts_once(self):
        done = self.steps("libOpenCL.so.1", "make", "count", "active", LD_LIBRARY_PATH=STAND_IN,
                          OPENCL_LAYERS=LAYER, LD_PRELOAD=PRELOAD)
        self.assertEqual((done.stdout, done.stderr), ("live 1 1\nactive 1\n", ""))
        self.assertRegex(self.call(CLGUARD, "doctor", LD_LIBRARY_PATH=STAND_IN).stdout,
                         "ok +route +the stand-in")

    def test_bad_library_is_named(self):
        for library, cause in (("missing.so", "missing.so"), (LAYER, "no .*clGetPlatformIDs"),
                               (STAND_IN / "libOpenCL.so.1", "stand-in")):
            done = self.call(CLGUARD, "run", "--opencl", library, CLIENT, status=2)
            self.assertRegex(done.stderr, cause)
            done = self.call(CLIENT, LD_LIBRARY_PATH=STAND_IN, CLGUARD_OPENCL=library)
            self.assertEqual(done.stdout, "no platform\n")
            self.assertRegex(done.stderr, f"CLGUARD_OPENCL: .*{cause}")


class AllScenarios(LoaderTest):
    def test_under_each_loader(self):
        for name in ("nvidia", "ocl-icd-2.2"):
            pocl = self.real_driver("pocl")["OCL_ICD_VENDORS"]
            with self.subTest(name):
                self.assert_scenarios_are_clean("*", OCL_ICD_VENDORS=f"{pocl}/",
                                                LD_LIBRARY_PATH=self.real_loader(name).parent)


if __name__ == "__main__":
    unittest.main()
