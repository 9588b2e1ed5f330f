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
from typing import Any, Optional

__all__ = ["Error", "drain", "enable", "finding_count", "is_active", "live_count", "report",
           "set_option", "shutdown"]

_library = ctypes.CDLL(str(Path(__file__).resolve().parent / "lib" / "libclguard.so"))
_library.clguard_version.restype = _library.clguard_last_error.restype = ctypes.c_char_p
for _count in (_library.clguard_live_count, _library.clguard_finding_count, _library.clguard_report):
    _count.restype = ctypes.c_int64
_library.clguard_report.argtypes = [ctypes.c_char_p, ctypes.c_size_t]

__version__: str = _library.clguard_version().decode()


class Error(RuntimeError):
    """`result` is the CLGUARD_ constant's value."""

    result: int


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
