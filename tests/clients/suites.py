"""The client programs: how to run each, and what counts as its result."""

import ast
import gzip
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

HERE = Path(__file__).resolve().parent


class Missing(Exception):
    """Something that a suite needs is not installed."""


@dataclass(frozen=True)
class Case:
    name: str
    command: list[str]
    # The parts of the output that match are the result. The rest holds times
    # and addresses.
    result: str = r".+"
    environment: dict[str, str] = field(default_factory=dict)
    quick: bool = False
    # Set for a program that may fail without the layer. With it, every run
    # must exit with status 0 and print these lines.
    must_print: tuple[str, ...] = ()


def program(name: str, package: str) -> str:
    path = shutil.which(name)
    if path is None:
        raise Missing(f"{name} is not installed (package {package})")
    return path


def path_from(variable: str, what: str) -> Path:
    if not os.environ.get(variable):
        raise Missing(f"{variable} does not name {what}")
    return Path(os.environ[variable])


def python_with(module: str, package: str) -> str:
    # Debian's modules are installed for Debian's interpreter only.
    python = "/usr/bin/python3"
    find = f"import importlib.util as u, sys; sys.exit(not u.find_spec('{module}'))"
    if subprocess.run([python, "-c", find], check=False).returncode != 0:
        raise Missing(f"{module} is not installed (package {package})")
    return python


def clinfo() -> Iterator[Case]:
    command = [program("clinfo", "clinfo"), "--all-props", "--raw"]
    # PoCL derives sizes from the memory that is free, and clocks vary.
    steady = r"^(?!.*(?:_SIZE|CLOCK_FREQUENCY) ).+"
    yield Case("all", command, steady, quick=True)


def clpeak() -> Iterator[Case]:
    labels = r"^ +[A-Za-z][\w ()-]*?(?= *: +\d)|.*(?:[Ee]rror|[Ss]kipped).*"
    for test in ("kernel-latency", "transfer-bandwidth", "global-bandwidth", "compute-sp"):
        command = [program("clpeak", "clpeak"), f"--{test}", "--use-event-timer"]
        yield Case(test, command, labels, quick=test == "kernel-latency")


def clblast() -> Iterator[Case]:
    folder = Path(program("clblast_test_xswap", "clblast-tests")).parent
    for test in sorted(folder.glob("clblast_test_x*")):
        name = test.name.removeprefix("clblast_test_")
        yield Case(name, [str(test)], r"\d+ test\(s\) \w+", quick=name == "xcopy")


def piglit() -> Iterator[Case]:
    root = next(Path("/usr/lib").glob("*/piglit"), None)
    if root is None:
        raise Missing("piglit is not installed (package piglit)")
    with gzip.open(root / "tests/cl.xml.gz") as profile:
        tests = ElementTree.parse(profile).getroot()
    for test in tests:
        name = test.attrib["name"]
        option = test[0].attrib
        value = ast.literal_eval(option["value"])
        if option["name"] == "command":
            command = [str(root / "bin" / value[0]), *value[1:]]
        else:
            command = [str(root / "bin/cl-program-tester"), str(root / value)]
        quick = bool(re.match(r"api@cl(retain|enqueue|get(event|mem)|setkernel)", name))
        yield Case(name, command, r"^PIGLIT: .*", quick=quick)


def pyopencl_suite() -> Iterator[Case]:
    source = path_from("CLGUARDTEST_PYOPENCL", "pyopencl's source folder")
    pytest = [python_with("pyopencl", "python3-pyopencl"), "-B", "-m", "pytest"]
    pytest += ["-rA", "-q", "-p", "no:cacheprovider"]
    verdicts = r"^(?:PASSED|FAILED|ERROR|XFAIL|XPASS) \S*::\w+|^SKIPPED \[\d+\]"
    wrapper = [*pytest, str(source / "test/test_wrapper.py")]
    lifetimes = "int_ptr or event or sub_buffers or mempool or svm or unload"
    yield Case("lifetimes", [*wrapper, "-k", lifetimes], verdicts, quick=True)
    # In reverse, the wrapper's tests come first and the slow algorithms last.
    for file in sorted(source.glob("test/test_*.py"), reverse=True):
        yield Case(file.stem, [*pytest, str(file)], verdicts)


def conformance() -> Iterator[Case]:
    build = path_from("CLGUARDTEST_CTS", "a build of the Khronos conformance suite")
    verdicts = r"^(?:PASSED|FAILED) .*|^\w+ (?:passed|FAILED|test not supported)$"
    for part in ("events", "device_partition", "SVM", "buffers", "api"):
        test = str(build / "test_conformance" / part / f"test_{part.lower()}")
        names = subprocess.run([test, "--list"], capture_output=True, text=True, check=True)
        for name in re.findall(r"^\t(\w+)$", names.stdout, re.MULTILINE):
            yield Case(f"{part}/{name}", [test, name], verdicts)


def pyopencl() -> Iterator[Case]:
    command = [python_with("pyopencl", "python3-pyopencl"), str(HERE / "pyopencl_exit.py")]
    for name in ("kernel-in-flight", "daemon-thread"):
        yield Case(name, [*command, name], quick=True, must_print=("computed",))


def numpy_ctypes() -> Iterator[Case]:
    command = [python_with("numpy", "python3-numpy"), str(HERE / "numpy_ctypes.py")]
    for name in ("upload", "download"):
        yield Case(name, [*command, name], environment={"CLGUARD_HOST_MEMORY": "guard"},
                   quick=True, must_print=("intact",))


def opencv() -> Iterator[Case]:
    command = [python_with("cv2", "python3-opencv"), str(HERE / "opencv_umat.py")]
    # OpenCV takes only a GPU unless told otherwise.
    environment = {"OPENCV_OPENCL_DEVICE": ":CPU:0", "OPENCV_OPENCL_CACHE_ENABLE": "0"}
    yield Case("pipeline", [*command, "pipeline"], r"^digest .*", environment, quick=True)
    yield Case("maps", [*command, "maps"], r"^digest .*", environment)
    yield Case("work-in-flight", [*command, "work-in-flight"], environment=environment,
               quick=True, must_print=("enqueued",))


def ffmpeg() -> Iterator[Case]:
    """Each filter has a queue of its own, and so has the frame pool, which maps images."""
    command = [program("ffmpeg", "ffmpeg"), "-v", "error", "-init_hw_device", "opencl=device:0.0",
               "-filter_hw_device", "device", "-filter_complex"]
    source = "testsrc2=size=128x96:rate=5:duration=1,format="
    for name, (pixels, filters) in {
        "chain": ("rgba", "hwupload,avgblur_opencl=2,transpose_opencl,hwdownload"),
        "map-to-read": ("yuv420p", "hwupload,sobel_opencl,hwmap=mode=read"),
        "map-to-write": ("rgba", "hwupload,transpose_opencl,hwmap=mode=read+write,format=rgba,"
                         "drawbox=8:8:32:32:red,hwmap,transpose_opencl,hwdownload"),
        "overlay": ("yuv420p", "hwupload,split[a][b];[b]erosion_opencl[c];"
                    "[a][c]overlay_opencl=16:16,unsharp_opencl,hwdownload"),
        "nlmeans": ("yuv420p", "hwupload,nlmeans_opencl=r=3:p=3,hwdownload"),
        "deshake": ("yuv420p", "hwupload,deshake_opencl,hwdownload"),
    }.items():
        graph = f"{source}{pixels},{filters},format={pixels}"
        yield Case(name, [*command, graph, "-f", "framecrc", "-"], r"^0, .*")


def gegl() -> Iterator[Case]:
    """It has one queue, and maps buffers."""
    graph = ("checkerboard x=5 y=7 crop width=32 height=32 box-blur radius=2 invert-linear "
             "brightness-contrast contrast=1.2 ppm-save path=- rawformat=false")
    command = [program("gegl", "gegl"), "-o", "unused.ppm", "--", *graph.split()]
    yield Case("filters", command, r"^[\d ]+$", {"GEGL_USE_OPENCL": "cpu", "GEGL_SWAP": "RAM"})


def starpu() -> Iterator[Case]:
    """A device has five queues, for kernels and transfers, which StarPU orders by polls."""
    folder = next(Path("/usr/lib").glob("*/starpu/examples"), None)
    if folder is None:
        raise Missing("StarPU's examples are not installed (package starpu-examples)")
    environment = {"STARPU_HOME": ".", "STARPU_OPENCL_ON_CPUS": "1", "STARPU_SILENT": "1"}
    steady = r"^(?!.*0x).+"
    # A CPU worker would take tasks from the device, so only those that need one have it.
    for name, cpus in {"vector_scal": 0, "block": 0, "fblock": 0, "matvecmult": 0,
                       "complex": 1}.items():
        yield Case(name, [str(folder / name)], steady, environment | {"STARPU_NCPU": str(cpus)})


def boost_compute() -> Iterator[Case]:
    client = path_from("CLGUARDTEST_BOOST_CLIENT", "the built client (package libboost-dev)")
    yield Case("default-queue", [str(client)], quick=True, must_print=("sum 999000",))


def jvm() -> Iterator[Case]:
    jars = path_from("CLGUARDTEST_JVM_CLIENT", "the built client (a JDK and libjna-java)")
    java = Path(program("java", "default-jdk-headless")).resolve()
    command = [str(java), "-XX:TieredStopAtLevel=1", "-cp", str(jars), "JvmClient"]
    # Drivers replace the JVM's signal handlers. This library keeps the JVM's in front.
    environment = {"LD_PRELOAD": str(java.parents[1] / "lib/libjsig.so")}
    for name, lines in {
        "return": ("computed",),
        "system-exit": ("computed",),
        "shutdown-hook": ("computed", "computed in the hook"),
        "cleaner": ("computed", "cleaned"),
        "busy-thread": ("computed", "collected"),
    }.items():
        yield Case(name, [*command, name], environment=environment, quick=True, must_print=lines)


SUITES: dict[str, Callable[[], Iterator[Case]]] = {
    suite.__name__: suite
    for suite in (clinfo, clpeak, clblast, piglit, pyopencl_suite, conformance,
                  pyopencl, numpy_ctypes, opencv, ffmpeg, gegl, starpu, boost_compute, jvm)
}

BLANK_READ = ("uninitialised-read", "clEnqueueReadBuffer")

# Findings that are true: (suite, case) -> {(kind, call)}. Each was checked
# against the client's source.
TRUE_FINDINGS: dict[tuple[str, str], set[tuple[str, str]]] = {
    # test_coarse_grain_svm ends with a `with` block, which enqueues an unmap,
    # and then frees the memory without waiting for it.
    ("pyopencl_suite", "lifetimes"): {("free-in-use", "clSVMFree")},
    # capture_call saves every buffer, the output's too, before the kernel runs.
    # test_enqueue_copy_array reads an image that it has only created.
    ("pyopencl_suite", "test_wrapper"): {
        ("free-in-use", "clSVMFree"), BLANK_READ, ("uninitialised-read", "clEnqueueReadImage")},
    # It reads CL_MEM_HOST_READ_ONLY buffers, to which it cannot write.
    ("piglit", "api@clenqueuereadbuffer and clenqueuewritebuffer"): {BLANK_READ},
    # These read a byte of a new buffer, only to get an event.
    ("piglit", "api@clgeteventinfo"): {BLANK_READ},
    ("piglit", "api@clretainevent and clreleaseevent"): {BLANK_READ},
    ("piglit", "interop@egl_khr_cl_event2"): {BLANK_READ},
    # Its first kernel stores an int2 in a buffer of one int.
    ("piglit", "program@execute@constant-load"): {("buffer-overrun", "clEnqueueNDRangeKernel")},
    ("numpy_ctypes", "upload"): {("free-in-use", "free")},
    ("numpy_ctypes", "download"): {("free-in-use", "free")},
}
