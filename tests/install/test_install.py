"""Installs clguard in each way outside the checkout, and rescues a program with it."""

import platform
import re
import shlex
import shutil
import unittest
from pathlib import Path

from tests.support.harness import BUILD, CC, CLIENT, SOURCE, Test

EXAMPLES = SOURCE / "docs/examples"
JNA = Path("/usr/share/java/jna.jar")


def version(text):
    return tuple(int(part) for part in text.split("."))


class InstallTest(Test):
    def library_in(self, prefix):
        return next(prefix.glob("lib*/**/libclguard.so"))

    def assert_need_only_libc(self, folder):
        libraries = [file for file in folder.glob("lib*/**/*.so*") if "libexec" not in file.parts]
        self.assertIn(self.library_in(folder), libraries)
        for library in libraries:
            needed = re.findall(r"NEEDED +(\S+)", self.call("objdump", "-p", library).stdout)
            for name in needed:
                self.assertRegex(name, r"^((lib[cm]|ld-linux.*)\.so\.\d|libclguard\.so)$", library)

    def assert_example_output(self, done):
        self.assertRegex(done.stdout, r"\Aguarded by clguard \d.*\n"
                                      r"finding \[double-release\] .*clReleaseMemObject.*\n"
                                      r"live objects: 0\n\Z")

    def assert_complete_and_working(self, prefix):
        library = self.library_in(prefix)
        for file in (prefix / "include/clguard/clguard.h", prefix / "share/man/man1/clguard.1",
                     prefix / "share/clguard/clguard.lay", library.parent / "pkgconfig/clguard.pc",
                     library.parent / "cmake/clguard/clguardConfig.cmake"):
            self.assertNotIn(str(SOURCE), file.read_text())
        notices = (prefix / "share/doc/clguard/third-party-notices.txt").read_text()
        for name in ("Abseil", "libstdc++", "nlohmann", "CLI11", "Khronos", "Apache License"):
            self.assertIn(name, notices)
        self.assertEqual(list(self.folder.glob("**/OpenCL/layers")), [])

        self.assert_crashes(CLIENT, "double-release")
        self.call(CLIENT, "double-release", OPENCL_LAYERS=library)
        self.call(CLIENT, "double-release", LD_PRELOAD=library.with_name("libclguard_preload.so"))
        self.call(CLIENT, "double-release", LD_LIBRARY_PATH=library.with_name("clguard"))
        done = self.call(prefix / "bin/clguard", "run", "--isolate", CLIENT, "double-release")
        self.assertRegex(done.stderr, r"\Aclguard: double-release.*\n\Z")
        self.assertIn(str(library), self.call(prefix / "bin/clguard", "doctor").stdout)
        self.call(prefix / "bin/clguard", "check", "--filter", "kernel-keeps-program")
        self.call(prefix / "bin/clguard", "run", "--record=app.script", CLIENT, "double-release")
        done = self.call(prefix / "bin/clguard", "check", "--filter=scripts", "--script=app.script",
                         "--no-backtraces")
        self.assertRegex(done.stdout, r"app.script +program-is-wrong +crash.* clean")
        for file in (prefix / "bin/clguard", *(prefix / "libexec/clguard").iterdir()):
            self.assertNotIn(str(BUILD), self.call("ldd", file).stdout)

    def assert_cmake_example_works_when_moved(self, *options, sources=()):
        """Builds and installs the example, then removes all that it came from."""
        self.call("cmake", "-S", EXAMPLES / "cmake", "-B", "app-build", "-G", "Ninja", *options)
        self.call("cmake", "--build", "app-build", "-j2")
        self.call("cmake", "--install", "app-build", "--prefix", "app")
        (self.folder / "app").rename(self.folder / "moved app")
        for folder in (self.folder / "app-build", *sources):
            shutil.rmtree(folder)
        self.assert_example_output(self.call("moved app/bin/app"))
        self.assert_need_only_libc(self.folder / "moved app")

    def glibc_needed_by(self, library):
        listing = self.call("objdump", "-p", library).stdout
        return max(map(version, re.findall(r"\bGLIBC_([\d.]+)", listing)))

    def package(self, generator, pattern):
        self.call("cpack", "--config", BUILD / "CPackConfig.cmake", "-G", generator,
                  "-B", self.folder / "packages")
        return next((self.folder / "packages").glob(pattern))


class Installed(InstallTest):
    def setUp(self):
        super().setUp()
        self.call("cmake", "--install", BUILD, "--prefix", "first")
        self.prefix = (self.folder / "first").rename(self.folder / "moved")
        self.library = self.library_in(self.prefix)

    def test_works_after_a_move(self):
        self.assert_complete_and_working(self.prefix)

    def test_lay_file_names_the_library_where_it_was_installed(self):
        first = self.prefix.rename(self.folder / "first")
        self.assertEqual((first / "share/clguard/clguard.lay").read_text(),
                         f"{self.library_in(first)}\n")

    def test_cmake_example(self):
        self.assert_cmake_example_works_when_moved(f"-DCMAKE_PREFIX_PATH={self.prefix}",
                                                   sources=[self.prefix])

    def test_gtest_example_configures(self):
        # tests/testing compiles and runs its source.
        self.call("cmake", "-S", EXAMPLES / "gtest", "-B", "b", f"-DCMAKE_PREFIX_PATH={self.prefix}")
        self.assertTrue((self.prefix / "include/clguard/gtest.h").is_file())

    def build_with_pkg_config(self, *more):
        flags = self.call("pkg-config", "--cflags", "--libs", "clguard",
                          PKG_CONFIG_PATH=self.library.parent / "pkgconfig").stdout
        self.call(CC, "-std=c99", "-Wall", "-Wpedantic", "-Werror", EXAMPLES / "cmake/app.c",
                  *shlex.split(flags), "-lOpenCL", "-o", "app", *more)

    def test_pkg_config(self):
        self.build_with_pkg_config()
        self.assert_example_output(self.call("./app", LD_LIBRARY_PATH=self.library.parent))

    def test_app_learns_of_a_loader_without_layers(self):
        self.build_with_pkg_config()
        done = self.call("./app", status=1,
                         LD_LIBRARY_PATH=f"{self.library.parent}:{CLIENT.parent}/old_loader")
        self.assertRegex(done.stderr, r"running unguarded: .*loader")

    def test_loader_shipped_beside_the_app(self):
        # The old loader stands for the system's: it is next in the search.
        self.build_with_pkg_config(f"-Wl,-rpath,$ORIGIN/lib:{CLIENT.parent}/old_loader")
        loader = re.search(r"libOpenCL.so.1 => (\S+)", self.call("ldd", CLIENT).stdout)[1]
        (self.folder / "lib").mkdir()
        shutil.copy(self.library, self.folder / "lib")
        self.assertIn("unguarded", self.call("./app", status=1, LD_LIBRARY_PATH="").stderr)
        shutil.copy(loader, self.folder / "lib")
        self.assert_example_output(self.call("./app", LD_LIBRARY_PATH=""))

    def test_python_example(self):
        if self.call("/usr/bin/python3", "-c", "import pyopencl", status=None).returncode != 0:
            self.skipTest("python3-pyopencl is not installed")
        for file in (EXAMPLES / "python/app.py", self.library):
            shutil.copy(file, self.folder)
        self.assert_example_output(self.call("/usr/bin/python3", "app.py"))

    def test_java_example(self):
        if not JNA.exists() or not shutil.which("javac"):
            self.skipTest("a JDK and libjna-java are not installed")
        self.assert_example_output(self.call(
            "java", "-cp", JNA, f"-Djna.library.path={self.library.parent}",
            EXAMPLES / "java/App.java"))


class Tarball(InstallTest):
    def test_unpacks_anywhere_and_needs_only_libc(self):
        self.call("tar", "xf", self.package("TGZ", "clguard-*.tar.gz"))
        prefix = next(self.folder.glob("clguard-*"))
        self.assert_complete_and_working(prefix)
        self.assertEqual((prefix / "share/clguard/clguard.lay").read_text(), "libclguard.so\n")
        self.assert_need_only_libc(prefix)

        with self.subTest("the oldest glibc"):
            manual = (SOURCE / "docs/bundling.md").read_text()
            built_on, stated = re.search(
                r"Built on glibc ([\d.]+).*?needs glibc ([\d.]+) or later", manual, re.S).groups()
            if platform.libc_ver()[1] != built_on:
                self.skipTest(f"the manual states the oldest glibc for a build on {built_on}")
            self.assertEqual(self.glibc_needed_by(self.library_in(prefix)), version(stated))


class Deb(InstallTest):
    def test_works_and_declares_its_libc(self):
        if not shutil.which("dpkg-shlibdeps"):
            self.skipTest("dpkg-dev is not installed")
        package = self.package("DEB", "clguard_*.deb")
        self.call("dpkg-deb", "--extract", package, "root")
        prefix = self.folder / "root/usr"
        self.assert_complete_and_working(prefix)
        depends = self.call("dpkg-deb", "--field", package, "Depends").stdout
        self.assertGreaterEqual(version(re.search(r"libc6 \(>= ([\d.]+)\)", depends)[1]),
                                self.glibc_needed_by(self.library_in(prefix)))


class Wheel(InstallTest):
    def test_guards_pyopencl_with_a_renamed_loader(self):
        if self.call("/usr/bin/python3", "-c", "import pyopencl, ensurepip", status=None).returncode:
            self.skipTest("python3-pyopencl and python3-venv are not installed")
        self.call("cmake", "--install", BUILD, "--prefix", "prefix")
        wheel = self.call("python3", "-B", SOURCE / "layer/tools/python/make_wheel.py", "prefix", ".",
                          "--version=0.1", f"--platform=linux_{platform.machine()}", "--summary=test")
        self.call("/usr/bin/python3", "-m", "venv", "--system-site-packages", "venv")
        self.call("venv/bin/pip", "install", "--no-index", wheel.stdout.strip())
        self.call("venv/bin/python", SOURCE / "tests/distros/wheel_user.py")


class FromSource(InstallTest):
    def snapshot(self):
        """A git repository of the files as they are now, committed or not."""
        repository = self.folder / "repository"
        for part in ("include", "layer"):
            shutil.copytree(SOURCE / part, repository / part)
        shutil.copy(SOURCE / "CMakeLists.txt", repository)
        git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@invalid",
               "-c", "commit.gpgsign=false"]
        self.call(*git, "init", "--initial-branch=main")
        self.call(*git, "add", ".")
        self.call(*git, "commit", "--message=Snapshot")
        return repository


class Configure(FromSource):
    def targets(self, source, *options):
        self.call("cmake", "-S", source, "-B", "build", "-G", "Ninja", *options)
        return re.findall(r"^(\w+):", self.call("ninja", "-C", "build", "-t", "targets", "all").stdout,
                          re.MULTILINE)

    def test_fetch_content_brings_only_the_library(self):
        targets = self.targets(EXAMPLES / "cmake", f"-DCLGUARD_GIT_URL={self.snapshot().as_uri()}")
        self.assertIn("clguard", targets)
        commands = self.call("ninja", "-C", "build", "-t", "commands", "clguard").stdout
        compiles = [line for line in commands.splitlines() if " -c " in line]
        self.assertTrue(compiles and all(" -O2 " in line for line in compiles), commands)
        scripts = "".join(file.read_text() for file in
                          (self.folder / "build/_deps").glob("*-build/**/cmake_install.cmake"))
        self.assertEqual(re.findall(r"file\(INSTALL .* TYPE (\w+)", scripts), ["SHARED_LIBRARY"])
        self.assertFalse({"clguard_program", "fakecl", "package"} & set(targets))

    def test_plain_build_needs_no_test_library(self):
        targets = self.targets(SOURCE, "-DBUILD_TESTING=OFF", "-DCMAKE_DISABLE_FIND_PACKAGE_GTest=ON")
        self.assertLessEqual({"clguard", "clguard_program", "install"}, set(targets))


class FetchContent(FromSource):
    def test_cmake_example_from_a_git_url(self):
        repository = self.snapshot()
        self.assert_cmake_example_works_when_moved(f"-DCLGUARD_GIT_URL={repository.as_uri()}",
                                                   sources=[repository])


if __name__ == "__main__":
    unittest.main()
