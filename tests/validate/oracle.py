"""Finds a script's races and unwritten reads by brute force, from the specification's rules."""

from collections import defaultdict
from dataclasses import dataclass, field

COMMANDS = {"launch", "write", "read", "fill", "copy", "map", "unmap", "run", "marker", "barrier"}
PIXEL = 4
FROM_HOST = 0x28


@dataclass
class Memory:
    root: str
    start: int
    size: int
    pitch: int = 0  # Of an image.


@dataclass
class Point:
    queue: str | None  # None for a user event.
    before: set[int]  # Directly.
    accesses: list[tuple[str, int, bool]] = field(default_factory=list)  # A bit for each byte.


def mask(start: int, size: int, rows: int = 1, pitch: int = 0) -> int:
    bits = 0
    for row in range(rows):
        bits |= ((1 << size) - 1) << (start + row * (pitch or size))
    return bits


class Oracle:
    def __init__(self, script: str, trusting: bool = False) -> None:
        """If `trusting`, a step that might have told the host something has told it all."""
        self.queues: set[str] = set()
        has_callbacks = False
        self.points: list[Point] = []
        self.known: set[int] = set()  # The host has seen these complete.
        self.events: dict[str, int] = {}
        self.memory: dict[str, Memory] = {}
        self.arguments: dict[str, dict[int, str]] = {}
        self.maps: dict[tuple[str, int], list[tuple[str, int, bool]]] = {}
        self.unordered: set[str] = set()
        self.barriers: dict[str, int] = {}
        self.written: dict[str, int] = defaultdict(int)
        self.reads_unwritten = False
        for line in script.splitlines()[1:]:
            words = [it for it in line.partition("#")[0].split() if it[0] not in "@&"]
            names = [it for it in words[1:] if "=" not in it and it != "blocking"]
            options = dict(it.partition("=")[::2] for it in words[1:] if it not in names)
            if not words:
                continue
            (self.enqueue if words[0] in COMMANDS else self.other)(words[0], names, options)
            has_callbacks |= words[0] in ("callback", "destructor")
            if trusting and (has_callbacks or words[0] == "status"
                             or (words[0] == "release" and names[0] in self.queues)):
                self.known = set(range(len(self.points)))

    def on(self, queue: str) -> set[int]:
        return {index for index, point in enumerate(self.points) if point.queue == queue}

    def other(self, verb: str, names: list[str], options: dict[str, str]) -> None:
        def number(name: str, default: int = 0) -> int:
            return int(options.get(name, "0"), 0) or default

        parent = self.memory.get(names[-1]) if names else None
        if verb == "svm" or (verb in ("buffer", "image") and number("flags") & FROM_HOST):
            self.written[names[0]] = -1
        if verb == "queue":
            self.queues.add(names[0])
            if number("flags") & 1:
                self.unordered.add(names[0])
        elif verb in ("buffer", "svm"):
            self.memory[names[0]] = Memory(names[0], 0, number("size", 4096))
        elif verb == "sub-buffer" and parent:
            self.memory[names[0]] = Memory(
                parent.root, number("offset"), number("size", parent.size - number("offset")))
        elif verb == "image":
            pitch = number("width", 16) * PIXEL
            self.memory[names[0]] = (Memory(parent.root, parent.start, pitch, pitch) if parent else
                                     Memory(names[0], 0, pitch * number("height", 16), pitch))
        elif verb == "kernel":
            self.arguments[names[0]] = dict(self.arguments.get(names[1], {}))
        elif verb == "arg":
            self.arguments[names[0]][number("index")] = names[-1]
        elif verb == "user-event":
            self.events[names[0]] = len(self.points)
            self.points.append(Point(None, set()))
        elif verb == "set":
            self.points[self.events[names[0]]].before |= self.known
        elif verb == "finish":
            self.known |= self.on(names[0])
        elif verb in ("wait", "poll", "await"):
            self.known |= {self.events[name] for name in names if name in self.events}

    def access(self, name: str, options: dict[str, str], writes: bool, offset: str = "offset",
               pitch: str = "pitch") -> tuple[str, int, bool]:
        def number(key: str, default: int = 0) -> int:
            return int(options.get(key, "0"), 0) or default

        memory = self.memory[name]
        if memory.pitch:
            x, y = number("x"), number("y")
            bits = mask(y * memory.pitch + x * PIXEL, number("width", memory.pitch // PIXEL - x) * PIXEL,
                        number("height", memory.size // memory.pitch - y), memory.pitch)
        else:
            bits = mask(number(offset), number("size", memory.size - number(offset)),
                        number("rows", 1), number(pitch))
        return memory.root, bits << memory.start, writes

    def enqueue(self, verb: str, names: list[str], options: dict[str, str]) -> None:
        queue, index = names[0], len(self.points)
        after = {self.events[it] for it in options.get("after", "").split(",") if it}
        point = Point(queue, after | self.known)
        if queue not in self.unordered or (verb in ("marker", "barrier") and not after):
            point.before |= self.on(queue)
        if queue in self.barriers:
            point.before.add(self.barriers[queue])
        mapping = (names[-1], int(options.get("offset", "0"), 0))
        if verb == "barrier":
            self.barriers[queue] = index
        elif verb == "launch":
            point.accesses = [self.access(it, {}, True)
                              for it in self.arguments[names[1]].values() if it in self.memory]
        elif verb == "copy":
            source = self.memory[names[1]]
            options.setdefault("size", str(source.size - mapping[1]))
            point.accesses = [self.access(names[1], options, False),
                              self.access(names[2], options, True, "to", "to-pitch")]
        elif verb == "map":
            point.accesses = [self.access(names[1], options, int(options.get("flags", "1"), 0) > 1)]
            self.maps.setdefault(mapping, []).append(point.accesses[0])
        elif verb == "unmap":
            point.accesses = [it for it in [self.maps[mapping].pop()] if it[2]]
        elif verb in ("read", "write", "fill"):
            point.accesses = [self.access(names[1], options, verb != "read")]
        unwritten = any(bits & ~self.written[root] for root, bits, writes in point.accesses
                        if not writes)
        self.reads_unwritten |= unwritten and verb != "copy"
        for root, bits, writes in point.accesses:
            if writes and not unwritten:
                self.written[root] |= bits
        self.points.append(point)
        if "event" in options:
            self.events[options["event"]] = index
        if "blocking" in options:
            self.known.add(index)

    def ancestors(self, index: int) -> set[int]:
        found: set[int] = set()
        due = {index}
        while due:
            due = set().union(*(self.points[it].before for it in due)) - found
            found |= due
        return found

    def races(self) -> list[tuple[int, int]]:
        """The pairs of points, the earlier first."""
        users = [index for index, point in enumerate(self.points) if point.accesses]
        before = {index: self.ancestors(index) for index in users}
        return [(a, b) for b in users for a in users
                if a < b and a not in before[b] and b not in before[a] and any(
                    x[0] == y[0] and x[1] & y[1] and (x[2] or y[2])
                    for x in self.points[a].accesses for y in self.points[b].accesses)]
