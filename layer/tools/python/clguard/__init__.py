"""Guards this process's OpenCL objects and its exit.

    import pyopencl
    import clguard

    clguard.enable()  # Before the first OpenCL call.

Each function is the one of that name in clguard.h, and raises Error where that
returns a failure.
"""

import ctypes
import json
from pathlib import Path
from typing import Any, NamedTuple, Optional

__all__ = ["LIBRARY", "Error", "Finding", "drain", "enable", "finding_count", "is_active",
           "live_count", "report", "scope_begin", "scope_end", "set_option", "shutdown",
           "use_test_settings"]

LIBRARY = str(Path(__file__).resolve().parent / "lib" / "libclguard.so")  # For OPENCL_LAYERS.

_library = ctypes.CDLL(LIBRARY)
_library.clguard_version.restype = _library.clguard_last_error.restype = ctypes.c_char_p
for _count in (_library.clguard_live_count, _library.clguard_finding_count, _library.clguard_report,
               _library.clguard_scope_begin, _library.clguard_scope_end):
    _count.restype = ctypes.c_int64
_library.clguard_report.argtypes = [ctypes.c_char_p, ctypes.c_size_t]
_Callback = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_void_p)
_library.clguard_scope_end.argtypes = [ctypes.c_int64, _Callback, ctypes.c_void_p]

__version__: str = _library.clguard_version().decode()


class Error(RuntimeError):
    """`result` is the CLGUARD_ constant's value."""

    result: int


class Finding(NamedTuple):
    """A finding of a scope's, or with the kind "leak" what it has left alive."""

    kind: str
    message: str


def _checked(result: int) -> int:
    if result < 0:
        error = Error(_library.clguard_last_error().decode(errors="replace"))
        error.result = result
        raise error
    return result


def _text(text: Optional[str]) -> Optional[bytes]:
    return None if text is None else text.encode(errors="surrogateescape")


def enable() -> None:
    """Starts guarding. After an Error, OpenCL works as it does without clguard."""
    _checked(_library.clguard_enable())


def is_active() -> bool:
    """Whether OpenCL calls pass through the layer."""
    return bool(_library.clguard_is_active())


def set_option(name: str, value: str) -> None:
    """Sets a setting by its name without the prefix, such as ("timeout", "5s")."""
    _checked(_library.clguard_set_option(_text(name), _text(value)))


def use_test_settings() -> None:
    """Turns on the checks of `clguard test`, but for settings that the environment gives."""
    _checked(_library.clguard_use_test_settings())


def drain() -> None:
    """Waits, for at most the time budget, until all enqueued work has finished."""
    _checked(_library.clguard_drain())


def shutdown() -> None:
    """Drains, then frees every OpenCL object in the process."""
    _checked(_library.clguard_shutdown())


def live_count(kind: Optional[str] = None) -> int:
    """Objects made and not released: of one kind, such as "buffer", or of all."""
    return _checked(_library.clguard_live_count(_text(kind)))


def finding_count(kind: Optional[str] = None) -> int:
    """Findings, repeats included: of one kind, such as "double-release", or of all."""
    return _checked(_library.clguard_finding_count(_text(kind)))


def report() -> "dict[str, Any]":
    """The JSON report as it stands."""
    buffer = ctypes.create_string_buffer(1)
    # Another thread may lengthen it between two calls.
    while (length := _checked(_library.clguard_report(buffer, len(buffer)))) >= len(buffer):
        buffer = ctypes.create_string_buffer(2 * length)
    parsed: dict[str, Any] = json.loads(buffer.value)
    return parsed


def scope_begin() -> int:
    """Opens a scope. What happens belongs to the newest one that is open."""
    return _checked(_library.clguard_scope_begin())


def scope_end(scope: int) -> "list[Finding]":
    """Ends a scope, and returns what was found or left alive in it."""
    findings = []

    def add(kind: bytes, message: bytes, _: Optional[int]) -> None:
        findings.append(Finding(kind.decode(), message.decode(errors="replace")))

    _checked(_library.clguard_scope_end(scope, _Callback(add), None))
    return findings
