"""Whole programs for processes.py: workloads.py gemm|small-kernels|transfers

Runs one batch for each line on stdin, and answers with its time in seconds.
"""

import ctypes
import mmap
import sys
import time
from collections.abc import Callable

import numpy
import pyopencl as cl


def gemm(queue: cl.CommandQueue) -> Callable[[], None]:
    size = 128
    matrix = numpy.ones(size * size, numpy.float32)
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    a, b, c = (cl.Buffer(queue.context, flags, hostbuf=matrix) for _ in range(3))
    sgemm = ctypes.CDLL("libclblast.so.1").CLBlastSgemm
    n, zero = ctypes.c_size_t(size), ctypes.c_size_t(0)
    handle = ctypes.c_void_p(queue.int_ptr)
    row_major, no_transpose = 101, 111

    def operand(buffer: cl.Buffer) -> tuple[ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t]:
        return ctypes.c_void_p(buffer.int_ptr), zero, n

    def batch() -> None:
        for _ in range(20):
            status = sgemm(row_major, no_transpose, no_transpose, n, n, n, ctypes.c_float(1),
                           *operand(a), *operand(b), ctypes.c_float(0), *operand(c),
                           ctypes.byref(handle), None)
            if status != 0:
                raise RuntimeError(f"CLBlastSgemm returned {status}")

    return batch


def small_kernels(queue: cl.CommandQueue) -> Callable[[], None]:
    source = "kernel void add(global int* a, int b) { a[get_global_id(0)] += b; }"
    kernel = cl.Program(queue.context, source).build().add
    buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 256)
    step = numpy.int32(1)

    def batch() -> None:
        for _ in range(2000):
            kernel(queue, (64,), None, buffer, step)

    return batch


def transfers(queue: cl.CommandQueue) -> Callable[[], None]:
    source = "kernel void twice(global float* a) { a[get_global_id(0)] *= 2; }"
    kernel = cl.Program(queue.context, source).build().twice
    # Whole pages. Where the heap puts an array would otherwise decide the result: on AMD's
    # processors a copy to 16 bytes further into a page can take 18 times as long.
    data, result = (numpy.frombuffer(mmap.mmap(-1, 1 << 18), numpy.float32) for _ in range(2))
    data.fill(1)
    buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, data.nbytes)

    def batch() -> None:
        for _ in range(200):
            upload = cl.enqueue_copy(queue, buffer, data, is_blocking=False)
            kernel(queue, data.shape, None, buffer)
            cl.wait_for_events([upload, cl.enqueue_copy(queue, result, buffer, is_blocking=False)])

    return batch


def main() -> None:
    queue = cl.CommandQueue(cl.Context(cl.get_platforms()[0].get_devices()[:1]))
    batch = {"gemm": gemm, "small-kernels": small_kernels, "transfers": transfers}[
        sys.argv[1]](queue)
    for _ in sys.stdin:
        start = time.perf_counter()
        batch()
        queue.finish()
        print(time.perf_counter() - start, flush=True)


if __name__ == "__main__":
    main()
