"""Compares what the driver got with what the program called, in one trace.

A driver's call belongs to the program's call that its thread is in. It is that
call passed on, or else it was added and must be on the list in exceptions.py.

A release that is late is found when a call returns. Each call gathers the
objects that it names or may have set free. The last call to have gathered an
object must leave it released, or with a reason to be kept.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import exceptions
from calls import EVENT_QUEUE, KEEPING_CALLBACKS, MARKERS, OUT_OF_MEMORY, Call, handles
from model import Command, Event, Kernel, Memory, Model, Object, Queue


@dataclass(slots=True)
class ProgramFrame:
    call: Call
    started: int
    subject: Object | None  # Its first argument.
    gathered: list[Object] = field(default_factory=list)
    passed_on: Call | None = None
    command: Command | None = None
    gates_busy_queue: bool = False
    marker: Command | None = None
    needs_flush: bool = False
    flushed: bool = False
    freed_memory: bool = False  # Since the call was passed on and failed.
    repeated: bool = False
    probed: bool = False


@dataclass(slots=True)
class DriverFrame:
    call: Call
    inside: ProgramFrame | None
    command: Command | None = None
    is_last_marker: bool = False
    is_programs: bool = False


@dataclass(slots=True)
class Callback:
    """Also the frame of a callback that is running."""

    keeps: Object | None = None
    returned: bool = False


@dataclass(frozen=True)
class Fault:
    kind: str  # The same for each repeat of one habit.
    line: int
    detail: str


class Judge:
    def __init__(self, traits: exceptions.Traits) -> None:
        self.traits = traits
        self.model = Model()
        self.stacks: dict[str, list[ProgramFrame | DriverFrame | Callback]] = defaultdict(list)
        self.callbacks: dict[str, Callback] = {}
        self.for_next_call: list[Object] = []  # Set free outside any call of the program's.
        self.put_off: set[Object] = set()
        self.late: set[Object] = set()
        self.line = 0
        self.program_calls = 0
        self.reached_exit = False
        self.faults: list[Fault] = []

    def read(self, lines: Iterable[str]) -> None:
        for self.line, line in enumerate(lines, 1):
            if line.startswith("exit"):
                self.reached_exit = True
                return
            tag, thread, *words = line.split()
            stack = self.stacks[thread]
            if tag == "P+":
                stack.append(self.program_calls_in(Call(words[0], words[1], words[2:])))
            elif tag == "D+":
                inside = stack[-1] if stack and isinstance(stack[-1], ProgramFrame) else None
                stack.append(self.driver_gets(Call(words[0], words[1], words[2:]), inside))
            elif tag == "C+":
                stack.append(self.callbacks.get(words[0], Callback()))
            elif isinstance(frame := stack.pop(), Callback):
                self.callback_returns(frame)
            else:
                frame.call.status, *frame.call.results = words
                if isinstance(frame, ProgramFrame):
                    self.program_call_returns(frame)
                else:
                    self.driver_returns(frame)

    def fault(self, kind: str, detail: object) -> None:
        self.faults.append(Fault(kind, self.line, str(detail)))

    def gather(self, frame: ProgramFrame | None, objects: Iterable[Object | None]) -> None:
        for it in objects:
            if it is not None:
                it.calls += 1
                (frame.gathered if frame else self.for_next_call).append(it)

    # The program's side.

    def program_calls_in(self, call: Call) -> ProgramFrame:
        self.program_calls += 1
        subject = self.model.first(call)
        if subject and subject.count == 0 and subject.driver_count == 0 and call.is_release:
            del self.model.objects[subject.handle]  # An extension's object has its address now.
            subject = None
        frame = ProgramFrame(call, self.line, subject, self.for_next_call)
        self.for_next_call = []
        named = self.model.named(call.arguments)
        self.gather(frame, [*named, self.model.buffer_argument(call)])
        for it in named:
            if isinstance(it, Kernel):
                self.gather(frame, it.buffers.values())
        if subject and call.is_retain:
            subject.count += 1
            self.put_off.discard(subject)
            if isinstance(subject, Queue):
                subject.borrowed = False
        elif subject and call.is_release:
            subject.count = max(subject.count - 1, 0)
            frame.needs_flush = (isinstance(subject, Queue) and subject.unflushed
                                 and bool(subject.unfinished)
                                 and not (self.traits.flush_runs_work and subject.count > 0))
        elif isinstance(subject, Queue) and call.is_command:
            waited = self.model.waited_gates(call)
            new_gates = waited.intersection(named) - subject.named
            subject.named |= new_gates
            is_new_gate = bool(new_gates) or self.model.waits_for_held_queue(call)
            frame.gates_busy_queue = is_new_gate and bool(subject.unfinished)
            gates = waited | subject.gates
            tracked = bool(gates) or self.model.uses_svm(call)
            frame.command = Command(subject, gates, tracked, self.line)
        elif isinstance(subject, Event) and call.name == "clSetUserEventStatus":
            self.gather(frame, subject.holds_back)
        return frame

    def program_call_returns(self, frame: ProgramFrame) -> None:
        for command in (frame.marker, frame.command):
            if command:
                command.ended = self.line
        self.compare_outcomes(frame)
        call, subject = frame.call, frame.subject
        if call.succeeded:
            self.note_waits(frame)
            if isinstance(subject, Event) and call.name == "clSetUserEventStatus":
                subject.unset = False
                self.gather(frame, subject.holds_back)
                for queue in subject.holds_back:
                    queue.gates.discard(subject)
                    queue.named.discard(subject)
        for it in frame.gathered:
            it.calls -= 1
            if it.count == 0 and it.driver_count > 0:
                self.judge_unreleased(it, call)

    def compare_outcomes(self, frame: ProgramFrame) -> None:
        call, passed = frame.call, frame.passed_on
        if call.is_retain or call.is_release:
            if call.is_retain and frame.subject and frame.subject.driver_count == 0:
                self.fault(f"dropped {call.name} of an object that the driver had given up", call)
            if frame.needs_flush and not frame.flushed:
                self.fault("dropped the flush of a queue's release", call)
        elif passed is None:
            self.fault(f"dropped {call.name}", call)
        elif not _same_outcome(call, passed):
            self.fault(f"changed the outcome of {call.name}",
                       f"{call}: {passed.status} {passed.results} became "
                       f"{call.status} {call.results}")

    def note_waits(self, frame: ProgramFrame) -> None:
        done: list[Command] = []
        if isinstance(frame.subject, Queue) and frame.call.name == "clFinish":
            done = frame.subject.finish_before(frame.started)
            if frame.marker:
                done += frame.subject.finish_through(frame.marker)
        elif frame.call.name == "clWaitForEvents":
            for event in self.model.named(frame.call.arguments):
                if isinstance(event, Event) and event.command:
                    done += event.command.queue.finish_through(event.command)
        elif frame.command and frame.call.is_done_on_return:
            done = frame.command.queue.finish_through(frame.command)
        self.gather(frame, (command.event for command in done))

    def judge_unreleased(self, it: Object, call: Call) -> None:
        if it in self.late or exceptions.is_kept_anyway(it, self.traits):
            return
        if not exceptions.may_be_put_off(it):
            self.late.add(it)
            self.fault(f"held back the release of a {it.handle.partition('=')[0]}",
                       f"{it.handle} after {call}")
        elif it not in self.put_off:
            self.put_off.add(it)
            if excess := exceptions.too_much_put_off(self.put_off):
                self.fault(excess, call)

    # The driver's side.

    def driver_gets(self, call: Call, inside: ProgramFrame | None) -> DriverFrame:
        frame = DriverFrame(call, inside)
        subject = self.model.first(call)
        if inside and self.passes_on(call, inside):
            frame.is_programs = True
            frame.command = inside.command
            inside.passed_on = call
        if call.is_release:
            self.driver_releases(frame, subject)
        elif not frame.is_programs and not self.may_add(frame, subject):
            self.added(frame)
        elif subject and call.is_retain:
            self.model.add_reference(subject)
        if isinstance(subject, Queue) and call.name in ("clFlush", "clFinish"):
            subject.unflushed = False
        if call.callback != "0":
            self.callbacks[call.callback] = Callback()
            if call.name in KEEPING_CALLBACKS:
                self.keep_for_callback(call, subject)
        return frame

    def passes_on(self, call: Call, inside: ProgramFrame) -> bool:
        made = inside.call
        if call.name != made.name:
            return False
        if call.arguments != made.arguments:
            without_event = ["0" if word == "out" else word for word in call.arguments]
            if not call.is_command or without_event != made.arguments:
                return False
            if not exceptions.may_add_event(made, inside.command):
                self.fault(f"added an event to {call.name}", call)
        first = inside.passed_on
        if first is None:
            return True
        may_repeat = (not first.succeeded and first.status in OUT_OF_MEMORY
                      and inside.freed_memory and not inside.repeated)
        inside.repeated |= may_repeat
        return may_repeat

    def added(self, frame: DriverFrame) -> None:
        call = frame.call
        what = "a status query" if call.asks_status else call.name
        where = f"in {frame.inside.call.name}" if frame.inside else "outside any call"
        self.fault(f"added {what} {where}", call)

    def may_add(self, frame: DriverFrame, subject: Object | None) -> bool:
        call, inside = frame.call, frame.inside
        if call.is_query:
            return exceptions.may_add_query(call, inside.call if inside else None)
        if isinstance(subject, Event) and call.name == "clSetEventCallback":
            allowed, subject.may_get_callback = subject.may_get_callback, False
            return allowed and subject.command is not None and subject.command.queue.count == 0
        if isinstance(subject, Event) and call.is_retain:
            return subject.stands_for_queue
        if inside and not inside.passed_on and exceptions.is_probe(call, inside.call, self.model):
            allowed, inside.probed = not inside.probed, True
            return allowed
        if not isinstance(subject, Queue):
            return False
        is_marker = call.name in MARKERS or (self.traits.native_kernel_for_marker
                                             and call.name == "clEnqueueNativeKernel")
        if is_marker and not self.model.named(call.arguments[1:]):
            return self.may_add_marker(frame, subject)
        if call.name == "clFlush" and inside and inside.subject is subject:
            allowed = (inside.call.is_release and not inside.flushed
                       and not (self.traits.flush_runs_work and subject.count > 0))
            inside.flushed = True
            return allowed
        return False

    def may_add_marker(self, frame: DriverFrame, queue: Queue) -> bool:
        inside = frame.inside
        frame.command = Command(queue, set(queue.gates), tracked=True, started=self.line)
        if (inside and inside.subject is queue and not inside.passed_on and not inside.marker
                and exceptions.may_add_marker(inside.call, inside.gates_busy_queue, self.traits)):
            inside.marker = frame.command
            return True
        frame.is_last_marker = exceptions.may_add_last_marker(queue)
        queue.has_last_marker |= frame.is_last_marker
        return frame.is_last_marker

    def driver_releases(self, frame: DriverFrame, subject: Object | None) -> None:
        inside = frame.inside
        if subject is None:
            if not frame.is_programs:
                self.added(frame)
            return
        if subject.driver_count <= min(subject.count, 1):
            self.fault(f"added {frame.call.name} of an object that is in use or gone", frame.call)
            return
        if inside and subject is inside.subject:
            if inside.flushed and inside.call.is_release and subject.calls == 1:
                self.fault("added clFlush before a release that flushes", frame.call)
            inside.flushed = True
        if inside:
            inside.freed_memory |= inside.passed_on is not None and subject in self.put_off
        self.put_off.discard(subject)
        self.gather(inside, self.model.drop_reference(subject))

    def driver_returns(self, frame: DriverFrame) -> None:
        call = frame.call
        if not call.succeeded:
            callback = self.callbacks.get(call.callback)
            if callback and call.name == "clSetEventCallback":
                self.callback_returns(callback)
            return
        made = []
        if call.name.startswith(("clCreate", "clEnqueue", "clLink", "clClone")):
            made = [self.model.create(call, handle) for handle in handles(call.results)]
        elif call.name == "clSVMAlloc":
            self.model.allocate(call)
        for it in made:
            if not (frame.is_programs and frame.inside and
                    (not call.is_command or "out" in frame.inside.call.arguments)):
                it.count = 0
                self.gather(frame.inside, [it])
        if frame.command:
            self.note_command(frame, frame.command, made)
        elif frame.is_programs and frame.inside:
            self.note_effect(call, frame.inside, made)

    def note_command(self, frame: DriverFrame, command: Command, made: list[Object]) -> None:
        queue = command.queue
        queue.unfinished[command] = None
        queue.unflushed = not frame.call.blocks
        for gate in command.gates:
            if gate.unset:
                gate.holds_back.add(queue)
                queue.gates.add(gate)
        for event in made:
            assert isinstance(event, Event)
            event.command, command.event = command, event
            event.may_get_callback = not frame.is_programs
            event.stands_for_queue = frame.is_last_marker and queue.borrowed

    def note_effect(self, call: Call, inside: ProgramFrame, made: list[Object]) -> None:
        subject = inside.subject
        if isinstance(subject, Kernel) and call.name.startswith("clSetKernelArg"):
            subject.bind(call.number(1), self.model.buffer_argument(call))
            if call.name == "clSetKernelArgSVMPointer":
                subject.svm.add(call.number(1))
        elif isinstance(subject, Kernel) and call.name == "clSetKernelExecInfo":
            subject.svm.add(None)
        elif isinstance(subject, Memory) and call.name == "clSetMemObjectDestructorCallback":
            subject.plain_size = None
        elif call.name == "clGetEventInfo" and call.arguments[1] == EVENT_QUEUE and call.results:
            queue = self.model.objects.get(call.results[0].replace("answer=", "queue="))
            if isinstance(queue, Queue):
                queue.borrowed = True
        elif call.name == "clSVMFree":
            self.gather(inside, self.model.free(call))
        elif call.name == "clLinkProgram":
            self.keep_for_callback(call, made[0])

    def keep_for_callback(self, call: Call, it: Object | None) -> None:
        callback = self.callbacks.get(call.callback)
        if it and callback and not callback.returned:
            callback.keeps = it
            it.callbacks += 1

    def callback_returns(self, callback: Callback) -> None:
        if callback.keeps:
            callback.keeps.callbacks -= 1
            self.gather(None, [callback.keeps])
        callback.keeps, callback.returned = None, True


def _same_outcome(call: Call, passed: Call) -> bool:
    if call.status != passed.status and "?" not in (call.status, passed.status):
        return False
    # A layer answers a lookup with its own function, and keeps an event that it added.
    return "ExtensionFunction" in call.name or call.results == [
        word for word in passed.results
        if not (call.is_command and word.startswith("event=") and "out" not in call.arguments)]
