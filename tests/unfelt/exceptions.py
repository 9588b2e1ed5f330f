"""The list: every way in which the driver's calls may differ from the program's.

1. Retains, and releases other than the last, need not reach the driver. One
   flush takes the place of a queue's release that does not.
2. A last release may come later, while the specification keeps the object
   alive anyway: `is_kept_anyway`.
3. That of a small memory object or a sampler that a kernel's argument names, or
   of an idle queue that a query returned, may be put off, within bounds:
   `may_be_put_off`. Of a busy one, that of its last marker is. A call that
   lacked memory may be repeated once they are released.
4. Queries may be added, but not for a command's status: `may_add_query`.
5. An event or a marker may be added: `may_add_event`, `may_add_marker`.
6. Some drivers have an exception of their own: `Traits`.
7. A kernel argument that looks like a released handle may be probed: `is_probe`.

A layer may also flush and wait when a library with a pending callback is
unloaded. No program here does that, so the judge does not allow it.
"""

from dataclasses import dataclass

from calls import Call
from model import Command, Event, Memory, Model, Object, Queue

LARGEST_PUT_OFF = 4 << 20
MOST_BYTES_PUT_OFF = 12 << 20
MOST_QUEUES_PUT_OFF = 8


@dataclass(frozen=True)
class Traits:
    keeps_sub_devices: bool = False
    marker_before_finish: bool = False
    flush_runs_work: bool = False
    native_kernel_for_marker: bool = False


TRAITS = {
    "pocl": Traits(keeps_sub_devices=True),
    "pocl7": Traits(keeps_sub_devices=True),
    "intel": Traits(native_kernel_for_marker=True),
    "rusticl": Traits(marker_before_finish=True),
    "oclgrind": Traits(flush_runs_work=True),
}


def is_kept_anyway(it: Object, traits: Traits) -> bool:
    if it.children > 0 or it.callbacks > 0 or it.calls > 0:
        return True
    if isinstance(it, Queue):
        return bool(it.gates)
    if isinstance(it, Event):
        if it.command is None:
            return it.unset and bool(it.holds_back)
        return it.command.tracked and it.command in it.command.queue.unfinished
    return traits.keeps_sub_devices and it.handle.startswith("device=")


def may_be_put_off(it: Object) -> bool:
    if isinstance(it, Memory):
        size = it.base.plain_size
        return (it.arguments > 0 and it.plain_size is not None and size is not None
                and size <= LARGEST_PUT_OFF)
    if isinstance(it, Event):
        return it.stands_for_queue
    return isinstance(it, Queue) and it.borrowed


def too_much_put_off(objects: set[Object]) -> str | None:
    if sum(it.plain_size or 0 for it in objects if isinstance(it, Memory)) > MOST_BYTES_PUT_OFF:
        return f"the releases of more than {MOST_BYTES_PUT_OFF >> 20} MiB are put off"
    if sum(isinstance(it, Queue | Event) for it in objects) > MOST_QUEUES_PUT_OFF:
        return f"the releases of more than {MOST_QUEUES_PUT_OFF} queues are put off"
    return None


def may_add_query(query: Call, inside: Call | None) -> bool:
    return not query.asks_status or (inside is not None and inside.name == "clSVMFree")


def may_add_event(call: Call, command: Command | None) -> bool:
    return command is not None and command.tracked and not call.blocks


def may_add_marker(before: Call, gates_busy_queue: bool, traits: Traits) -> bool:
    """`gates_busy_queue`: the call makes a queue with work wait for a new unset user event, or for
    another queue that one holds back."""
    return gates_busy_queue or (traits.marker_before_finish and before.name == "clFinish")


def may_add_last_marker(queue: Queue) -> bool:
    """This one may have a callback."""
    return queue.count == 0 and bool(queue.unfinished) and not queue.has_last_marker


def is_probe(call: Call, before: Call, model: Model) -> bool:
    """Only a buffer parameter takes a null value, which tells it from a number."""
    return (call.name == before.name == "clSetKernelArg"
            and call.arguments == [*before.arguments[:3], "0"]
            and model.looks_released(before.arguments[3]))
