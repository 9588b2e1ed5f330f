"""What a trace has shown so far of each object and each queue's commands."""

from __future__ import annotations

from collections import OrderedDict
from dataclasses import dataclass, field

from calls import KINDS, LAUNCHES, Call, handles

USE_HOST_PTR = 1 << 3
OUT_OF_ORDER = 1 << 0
NEVER = float("inf")


@dataclass(eq=False)
class Object:
    handle: str
    count: int = 1  # The program's references.
    driver_count: int = 1  # Those that the driver has been told of.
    parents: list[Object] = field(default_factory=list)
    children: int = 0  # That the driver still has.
    callbacks: int = 0  # That have not returned.
    calls: int = 0  # In progress, that may still release it.


@dataclass(eq=False)
class Memory(Object):
    """Also a sampler."""

    plain_size: int | None = None  # None if its end can be seen. 0 if the trace does not say.
    on_svm: bool = False
    arguments: int = 0  # Of live kernels, that name it.

    @property
    def base(self) -> Memory:
        return next((it.base for it in self.parents if isinstance(it, Memory)), self)


@dataclass(eq=False)
class Kernel(Object):
    buffers: dict[int, Memory] = field(default_factory=dict)
    svm: set[int | None] = field(default_factory=set)  # Indices; None for indirect use.

    def bind(self, index: int, memory: Memory | None) -> None:
        self.svm.discard(index)
        if old := self.buffers.pop(index, None):
            old.arguments -= 1
        if memory:
            self.buffers[index] = memory
            memory.arguments += 1


@dataclass(eq=False)
class Event(Object):
    command: Command | None = None
    unset: bool = False  # Of a user event.
    holds_back: set[Queue] = field(default_factory=set)
    may_get_callback: bool = False  # Of a layer's marker, from a queue's last release on.
    stands_for_queue: bool = False  # Of the last marker of one that a query returned.


@dataclass(eq=False)
class Command:
    queue: Queue
    gates: set[Event]  # The unset user events that held it back.
    tracked: bool  # It is held back or uses SVM, so a layer may keep its event.
    started: int  # When its call did, as a line of the trace.
    ended: float = NEVER
    event: Event | None = None


@dataclass(eq=False)
class Queue(Object):
    in_order: bool = True
    # Commands that no wait has covered. A layer need not know more than that.
    unfinished: OrderedDict[Command, None] = field(default_factory=OrderedDict)
    unflushed: bool = False
    gates: set[Event] = field(default_factory=set)
    named: set[Event] = field(default_factory=set)  # The gates in its own wait lists.
    borrowed: bool = False  # A query returned it, and nobody has retained it since.
    has_last_marker: bool = False

    def finish_before(self, time: int) -> list[Command]:
        """Removes and returns the commands whose calls had returned by then."""
        done = []
        while self.unfinished and next(iter(self.unfinished)).ended < time:
            done.append(self.unfinished.popitem(last=False)[0])
        return done

    def finish_through(self, last: Command) -> list[Command]:
        """Removes and returns a command, and those that must have finished before it."""
        done = self.finish_before(last.started) if self.in_order else []
        self.unfinished.pop(last, None)
        return [*done, last]


class Model:
    """A handle is unknown if it is a root device, or was made by an extension or before a fork."""

    def __init__(self) -> None:
        self.objects: dict[str, Object] = {}
        self.svm: dict[str, range] = {}  # The addresses of each live allocation.

    def named(self, words: list[str]) -> list[Object]:
        return [self.objects[it] for it in handles(words) if it in self.objects]

    def first(self, call: Call) -> Object | None:
        return self.objects.get(call.arguments[0]) if call.arguments else None

    def buffer_argument(self, call: Call) -> Memory | None:
        if call.name != "clSetKernelArg":
            return None
        found = (self.objects.get(call.arguments[3].replace("value=", f"{kind}="))
                 for kind in ("mem", "sampler"))
        return next((it for it in found if isinstance(it, Memory) and it.driver_count > 0), None)

    def looks_released(self, value: str) -> bool:
        """Whether a kernel argument's bytes equal a handle that the program has released."""
        found = (self.objects.get(value.replace("value=", f"{kind}=")) for kind in KINDS)
        return any(it.count == 0 for it in found if it)

    def waited_gates(self, call: Call) -> set[Event]:
        """The unset user events that a command's wait list leads to."""
        gates = set()
        for event in self.named(call.arguments):
            if isinstance(event, Event):
                gates |= event.command.gates if event.command else {event}
        return {gate for gate in gates if gate.unset}

    def waits_for_held_queue(self, call: Call) -> bool:
        """Whether a command waits for one of another queue that a user event holds back."""
        commands = (it.command for it in self.named(call.arguments) if isinstance(it, Event))
        return any(it and it.queue is not self.first(call) and any(gate.unset for gate in it.gates)
                   for it in commands)

    def uses_svm(self, call: Call) -> bool:
        used = self.named(call.arguments)
        kernel = self.objects.get(call.arguments[1]) if call.name in LAUNCHES else None
        if isinstance(kernel, Kernel):
            if kernel.svm:
                return True
            used += kernel.buffers.values()
        return call.name.startswith("clEnqueueSVM") or self._reaches_svm(call, used)

    def _reaches_svm(self, call: Call, used: list[Object]) -> bool:
        return any(isinstance(it, Memory) and it.on_svm for it in used) or any(
            number in addresses for addresses in self.svm.values() for number in call.numbers())

    def allocate(self, call: Call) -> None:
        start = int(call.results[0].removeprefix("pointer="), 16)
        self.svm[call.results[0]] = range(start, start + call.number(2))
        self.create(call, call.results[0])

    def free(self, call: Call) -> list[Object]:
        """Returns the objects that it may have freed."""
        handle = f"pointer={call.arguments[1]}"
        return self.drop_reference(self.objects.pop(handle)) if self.svm.pop(handle, None) else []

    def create(self, call: Call, handle: str) -> Object:
        """Notes an object that the driver has made."""
        known = self.objects.get(handle)
        if known and known.driver_count > 0 and handle.startswith("device="):
            known.count += 1  # Some drivers give the same sub-devices each time.
            known.driver_count += 1
            return known
        made = self.objects[handle] = self._new(call, handle)
        if call.name == "clCloneKernel":
            made.parents = [p for source in self.named(call.arguments) for p in source.parents]
        elif not call.is_command:
            made.parents = [it for it in self.named(call.arguments) if _keeps(made, it)]
        for parent in made.parents:
            parent.children += 1
        return made

    def _new(self, call: Call, handle: str) -> Object:
        kind = handle.partition("=")[0]
        source = self.first(call)
        if kind == "queue":
            flags = call.number(2 if call.name == "clCreateCommandQueue" else -1)
            return Queue(handle, in_order=not flags & OUT_OF_ORDER)
        if kind == "event":
            return Event(handle, unset=call.name == "clCreateUserEvent")
        if kind == "kernel":
            kernel = Kernel(handle)
            if isinstance(source, Kernel):
                for index, memory in source.buffers.items():
                    kernel.bind(index, memory)
                kernel.svm = set(source.svm)
            return kernel
        if kind == "sampler":
            return Memory(handle, plain_size=0)
        if kind != "mem":
            return Object(handle)
        flags_at = 2 if call.name.endswith("WithProperties") else 1
        plain = not call.number(flags_at) & USE_HOST_PTR and (
            flags_at == 1 or "property=0" in call.arguments or call.arguments[1] == "0")
        size = call.number(flags_at + 1) if call.name.startswith("clCreateBuffer") else 0
        return Memory(handle, on_svm=self._reaches_svm(call, self.named(call.arguments)),
                      plain_size=size if plain else None)

    def add_reference(self, it: Object) -> None:
        """Notes a retain that reached the driver."""
        it.driver_count += 1
        if it.driver_count == 1:
            for parent in it.parents:
                parent.children += 1

    def drop_reference(self, it: Object) -> list[Object]:
        """Notes a release that reached the driver. Returns the objects that it may have freed."""
        it.driver_count -= 1
        if it.driver_count > 0:
            return []
        for parent in it.parents:
            parent.children -= 1
        freed = list(it.parents)
        if isinstance(it, Kernel):
            freed += it.buffers.values()
            for index in list(it.buffers):
                it.bind(index, None)
        return freed


def _keeps(child: Object, parent: Object) -> bool:
    """Whether an object keeps one that was an argument of the call that made it."""
    kinds = child.handle.partition("=")[0], parent.handle.partition("=")[0]
    return kinds[1] == "context" or kinds in {
        ("kernel", "program"), ("mem", "mem"), ("context", "device"), ("device", "device")}
