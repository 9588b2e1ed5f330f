"""What the process can feel of the layer: forks, namespaces, and whose library ends when."""

import json
import unittest
from pathlib import Path

from tests.support.harness import BUILD, VENDORS, Test

HERE = BUILD / "tests/process"
FAKE = (VENDORS / "fake/fake.icd").read_text().strip()
PLUGIN = HERE / "libplugin.so"
LAYER = {"OPENCL_LAYERS": next(BUILD.glob("lib*/**/libclguard.so"))}
PRELOAD = {"LD_PRELOAD": next(BUILD.glob("lib*/**/libclguard_preload.so"))}
REPORTING = LAYER | {"CLGUARD_REPORT": "report.json"}


class ProcessTest(Test):
    def report(self):
        return json.loads((self.folder / "report.json").read_text())

    def free_step(self):
        return next(step for step in self.report()["shutdown"] if step["step"] == "free")

    def vendors(self, *libraries):
        for number, library in enumerate(libraries):
            (self.folder / f"{number}.icd").write_text(f"{library}\n")
        return {"OCL_ICD_VENDORS": self.folder}


class Forks(ProcessTest):
    def test_a_child_never_inherits_the_layers_walk_of_the_modules(self):
        for work in ("callback", "plugin", "build", "finding"):
            for stacks in ("0", "1"):
                with self.subTest(work, stacks=stacks):
                    self.call(HERE / "forks", work, PLUGIN, CLGUARD_STACKS=stacks, **LAYER)

    def test_nor_that_of_the_preloaded_library(self):
        self.call(HERE / "forks", "dlopen", PLUGIN, **PRELOAD)

    def test_nor_the_lock_of_the_exit_handlers(self):
        self.call(HERE / "forks", "exit-list", **LAYER)

    def test_a_fork_handler_may_wait_for_a_thread_that_is_in_a_call(self):
        self.call(HERE / "forks", "own-lock", FAKE, **LAYER)

    def test_a_child_exits_though_the_program_was_walking_the_modules(self):
        for start in ("platforms", "context"):
            with self.subTest(start):
                self.call(HERE / "forks", "stuck", start, **REPORTING)
        self.call(HERE / "forks", "stuck", "nothing", **PRELOAD)


class Threads(ProcessTest):
    def test_a_join_is_seen_whichever_word_it_sleeps_on(self):
        for word in ("native", "join-state"):
            with self.subTest(word):
                self.call(HERE / "joining", word)


class Libraries(ProcessTest):
    def test_the_limit_on_a_files_size_raises_no_signal(self):
        done = self.call("sh", "-c", 'ulimit -f 0; exec "$0"', HERE / "late_launch", **REPORTING)
        self.assertIn("too large", done.stderr)

    def test_exit_runs_no_read_into_the_heap_of_a_program_whose_frees_are_unseen(self):
        self.call(HERE / "takes_free")
        self.call(HERE / "takes_free", **LAYER)

    def test_one_that_a_thread_opens_while_the_loader_starts_is_the_programs(self):
        for layer in ({}, LAYER):
            self.assertEqual(self.call(HERE / "meanwhile", PLUGIN, **layer).stdout,
                             "plugin's global\nprogram's older global\n")

    def test_a_late_dlopen_does_not_construct_the_drivers_again(self):
        done = self.call(HERE / "late_launch", FAKECL_COMPILER=HERE / "libcompiled_kernel.so",
                         FAKECL_COMPILER_AT="launch", FAKECL_LAUNCH_MS=300,
                         CLGUARD_TIMEOUT="60s", **LAYER)
        self.assertEqual(done.stdout, "Runtime static\nRuntime finaliser\n")

    def test_in_a_second_namespace_the_layer_stands_aside_and_says_so(self):
        done = self.call(HERE / "second_namespace", FAKECL_EXIT_FILE="trace", **LAYER)
        self.assertEqual((self.folder / "trace").read_text(), "kernels run: 0\n")
        self.assertIn("dlmopen", done.stderr)


class ClientDrivers(ProcessTest):
    def run_each(self, ending):
        for client in ("linked", "looking"):
            vendors = self.vendors(FAKE, HERE / f"lib{client}_client.so")
            yield self.call(HERE / "uses_client", ending, CLGUARD_LEAKS=1,
                            FAKECL_EXIT_MESSAGE="the driver beneath", **vendors, **REPORTING)

    def test_ones_calls_work_until_it_has_ended(self):
        for done in self.run_each("releases"):
            self.assertEqual(done.stdout.splitlines(),
                             ["program's exit handler", "client's exit handler",
                              "the driver beneath", "client's destructor"])
            self.assertEqual(done.stderr, "")

    def test_also_if_the_layer_has_seen_none_before(self):
        for done in self.run_each("lists"):
            self.assertIn("client's destructor", done.stdout)

    def test_what_the_program_leaks_on_one_is_named_and_left_alone(self):
        for done in self.run_each("leaks"):
            self.assertIn("client's exit handler\nthe driver beneath\n", done.stdout)
            self.assertRegex(done.stderr, r"\Aclguard: leak: exit: 2 contexts [^\n]*\n(  .*\n)*\Z")
            self.assertIn("client", self.free_step()["detail"])


class Socl(ProcessTest):
    def test_starpus_driver_beside_pocl(self):
        pocl = Path(self.real_driver("pocl")["OCL_ICD_VENDORS"]) / "pocl.icd"
        example = next(Path("/usr/lib").glob("*/starpu/examples/socl/basic"), None)
        if example is None:
            self.skipTest("starpu-examples is not installed")
        vendors = self.vendors(pocl.read_text().strip(), "libsocl-1.3.so.0")
        done = self.call(example, STARPU_HOME=self.folder, STARPU_OPENCL_ON_CPUS=1,
                         CLGUARD_LEAKS=1, CLGUARD_TIMEOUT="60s", **vendors, **REPORTING)
        self.assertNotIn("clguard:", done.stderr)


class LateLaunchOnPocl(ProcessTest):
    def test_its_llvm_is_not_constructed_again(self):
        done = self.call(HERE / "late_launch", POCL_KERNEL_CACHE=0, CLGUARD_TIMEOUT="60s",
                         **self.real_driver("pocl7"), **REPORTING)
        self.assertEqual(done.stderr, "")
        self.assertEqual(self.free_step()["outcome"], "done")


class FailedContextOnPocl(ProcessTest):
    def test_what_comes_with_the_error_is_not_freed(self):
        done = self.call(HERE / "falls_back", **self.real_driver("pocl"), **REPORTING)
        self.assertEqual(done.stderr, "")
        self.assertEqual(self.free_step()["outcome"], "done")


if __name__ == "__main__":
    unittest.main()
