"""Releases a buffer too often through ctypes, which gives up the GIL for each call."""

import ctypes
import sys
import threading

cl = ctypes.CDLL("libOpenCL.so.1")
cl.clCreateContext.restype = cl.clCreateBuffer.restype = ctypes.c_void_p
platform, device = ctypes.c_void_p(), ctypes.c_void_p()
cl.clGetPlatformIDs(1, ctypes.byref(platform), None)
cl.clGetDeviceIDs(platform, ctypes.c_uint64(0xFFFFFFFF), 1, ctypes.byref(device), None)
context = ctypes.c_void_p(cl.clCreateContext(None, 1, ctypes.byref(device), None, None, None))


def load():
    size = ctypes.c_size_t(64)
    made = cl.clCreateBuffer(context, ctypes.c_uint64(0), size, None, None)  # @load
    return ctypes.c_void_p(made)


def lösche(buffer):
    for _ in range(500):  # Long enough for the interpreter to specialise the call.

        cl.clReleaseMemObject(buffer)  # @release


class Late:
    def __init__(self):
        self.buffer, self.release = load(), cl.clReleaseMemObject

    def __del__(self):
        self.release(self.buffer)
        self.release(self.buffer)  # @finalizer


def churn():
    while True:
        cl.clReleaseMemObject(load())


if sys.argv[1] == "plain":
    lösche(load())  # @top
elif sys.argv[1] == "thread":
    threading.Thread(target=lösche, args=[load()]).start()
else:
    late = Late()
    if sys.argv[1] == "daemon":
        threading.Thread(target=churn, daemon=True).start()
