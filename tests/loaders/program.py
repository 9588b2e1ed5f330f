"""An OpenCL program that opens its loaders itself. Each argument is one step."""

import ctypes
import os
import sys
from ctypes import byref, c_size_t, c_uint, c_uint64, c_void_p


def open_loader(path):
    global cl
    cl = ctypes.CDLL(path)
    for name in ("clCreateContext", "clCreateContextFromType", "clCreateBuffer",
                 "clGetExtensionFunctionAddress"):
        if hasattr(cl, name):
            getattr(cl, name).restype = c_void_p


def platforms():
    found, count = (c_void_p * 8)(), c_uint()
    cl.clGetPlatformIDs(8, found, byref(count))
    return [c_void_p(each) for each in found[:count.value]]


def name_of(platform):
    text = ctypes.create_string_buffer(200)
    cl.clGetPlatformInfo(platform, 0x902, c_size_t(len(text)), text, None)
    return text.value.decode()


def buffer_in(context):
    return c_void_p(cl.clCreateBuffer(c_void_p(context), c_uint64(1), c_size_t(64), None, None))


def buffers():
    for platform in platforms():
        device = c_void_p()
        cl.clGetDeviceIDs(platform, c_uint64(0xFFFFFFFF), 1, byref(device), None)
        yield buffer_in(cl.clCreateContext(None, 1, byref(device), None, None, None))


def open_guard():
    guard = ctypes.CDLL(os.environ["LAYER"])
    guard.clguard_last_error.restype = ctypes.c_char_p
    return guard


for step in sys.argv[1:]:
    if step == "list":
        print([name_of(platform) for platform in platforms()])
    elif step == "make":
        list(buffers())
    elif step == "make-by-type":
        buffer_in(cl.clCreateContextFromType(None, c_uint64(0xFFFFFFFF), None, None, None))
    elif step == "release-twice":
        for buffer in buffers():
            print("released", cl.clReleaseMemObject(buffer), cl.clReleaseMemObject(buffer))
    elif step == "suggest":
        size = c_size_t()
        status = cl.clGetKernelSuggestedLocalWorkSize(None, None, 1, None, None, byref(size))
        print("suggested", status, size.value)
    elif step == "enable":
        guard = open_guard()
        print("enabled" if guard.clguard_enable() == 0 else guard.clguard_last_error().decode())
    elif step == "active":
        print("active", open_guard().clguard_is_active())
    elif step == "count":
        print("live", *(open_guard().clguard_live_count(kind) for kind in (b"context", b"buffer")))
    elif step == "loaded":
        with open("/proc/self/maps") as maps:
            text = maps.read()
        print("loaded", [name for name in ("libclguard.so", "libfakecl") if name in text])
    elif step.startswith("open:"):
        ctypes.CDLL(step.removeprefix("open:"))
    elif step.startswith("vendors:"):
        os.environ["OCL_ICD_VENDORS"] = step.removeprefix("vendors:")
    else:
        open_loader(step)
