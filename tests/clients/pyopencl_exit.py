"""A pyopencl program that ends with a kernel in flight, or with a daemon thread at work."""

import sys
import threading
import time
import timeit

import numpy
import pyopencl as cl

SOURCE = """
kernel void add(global int* data, int amount) { data[get_global_id(0)] += amount; }
kernel void spin(global uint* data, int rounds) {
  uint value = *data;
  for (int i = 0; i < rounds; ++i) value = value * value + i;
  if (value == 1) data[1] = value;
}
"""

context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
queue = cl.CommandQueue(context)
program = cl.Program(context, SOURCE).build(cache_dir=False)
data = numpy.arange(64, dtype=numpy.int32)
buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=data)
program.add(queue, data.shape, None, buffer, numpy.int32(5))
cl.enqueue_copy(queue, data, buffer)
assert list(data) == list(range(5, 69))
print("computed", flush=True)


def spin(items: int) -> cl.Event:
    return program.spin(queue, (items,), (1,), buffer, numpy.int32(20000))


def seconds_for(items: int) -> float:
    # Load stretches the first clock, and parallel work the second.
    return min(timeit.timeit(lambda: spin(items).wait(), timer=clock, number=1)
               for clock in (time.monotonic, time.process_time) * 2)


def spin_for_ever(items: int, started: threading.Event) -> None:
    while True:
        launch = spin(items)
        started.set()
        launch.wait()


if sys.argv[1] == "kernel-in-flight":
    spin(4)
    queue.flush()
else:
    # The thread's wait must outlast Python's finalisation. If it returns during
    # that, CPython and pybind11 abort the process before its exit has begun.
    sample = 1
    while (seconds := seconds_for(sample)) < 0.03:
        sample *= 4
    running = threading.Event()
    threading.Thread(target=spin_for_ever, args=(int(sample / seconds) + 1, running),
                     daemon=True).start()
    running.wait()
    time.sleep(0.02)
