"""A pyopencl program that ends with a kernel in flight, or with a daemon thread at work."""

import sys
import threading

import numpy
import pyopencl as cl

SOURCE = """
kernel void add(global int* data, int amount) { data[get_global_id(0)] += amount; }
kernel void spin(global int* data) {
  for (int i = 0; i < 200; ++i) data[get_global_id(0)] = data[get_global_id(0)] * 3 + i;
}
"""

context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
queue = cl.CommandQueue(context)
program = cl.Program(context, SOURCE).build(cache_dir=False)


def compute() -> cl.Buffer:
    data = numpy.arange(64, dtype=numpy.int32)
    buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=data)
    program.add(queue, data.shape, None, buffer, numpy.int32(5))
    cl.enqueue_copy(queue, data, buffer)
    assert list(data) == list(range(5, 69))
    return buffer


def compute_for_ever(started: threading.Event) -> None:
    while True:
        compute()
        started.set()


output = compute()
print("computed", flush=True)
if sys.argv[1] == "kernel-in-flight":
    program.spin(queue, (64,), None, output)
    queue.flush()
else:
    running = threading.Event()
    threading.Thread(target=compute_for_ever, args=(running,), daemon=True).start()
    running.wait()
