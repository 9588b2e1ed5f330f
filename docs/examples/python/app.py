"""A pyopencl program that bundles clguard: libclguard.so lies beside this file."""

import ctypes
import sys
from pathlib import Path

import pyopencl as cl

guard = ctypes.CDLL(str(Path(__file__).resolve().with_name("libclguard.so")))
guard.clguard_version.restype = ctypes.c_char_p
guard.clguard_last_error.restype = ctypes.c_char_p
guard.clguard_live_count.restype = ctypes.c_int64


# The callback must stay referenced for as long as the layer may call it.
@ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_void_p)
def log_finding(kind: bytes, message: bytes, _: int | None) -> None:
    print(f"finding [{kind.decode()}] {message.decode()}")


def work() -> None:
    context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
    buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, 64)
    # The bug: a second owner that did not retain the buffer.
    cl.Buffer.from_int_ptr(buffer.int_ptr, retain=False).release()
    buffer.release()


guard.clguard_set_option(b"log", b"off")
guard.clguard_set_finding_callback(log_finding, None)
if guard.clguard_enable() == 0:
    print("guarded by clguard", guard.clguard_version().decode())
else:
    print("running unguarded:", guard.clguard_last_error().decode(), file=sys.stderr)
work()
print("live objects:", guard.clguard_live_count(None))
# Python is torn down before the process begins to exit.
guard.clguard_set_finding_callback(None, None)
