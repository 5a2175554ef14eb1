"""Writes recordings with kept stretches. Usage: stretch_scene.py FOLDER [RANKS]

job/     two ranks with the same pid on two hosts. Rank 1 began 1.5 s and 123 ns later. Rank 0 has
         a gap while a scheduler runs, and then a long kernel; those two stretches overlap.
big      five spikes of 100,000 events each
crowded  250 small spikes
ranks/   if RANKS is given: so many copies of a rank with five spikes of 8,000 events
"""

import shutil
import struct
import sys
from pathlib import Path
from typing import NamedTuple

from synthetic import Recording, stored_zstd

US, MS, SECOND = 10**3, 10**6, 10**9
WALL_NS = 1_767_225_600 * SECOND + 1
LAUNCH, KERNEL, TRANSFER, WAIT, SAMPLE, THREAD = range(6)
ORDINARY, GAP, LONG_KERNEL = 1, 2, 3
RUNNING, AWAITING = 1, 5
PYTHON, THREAD_NAME = 1, 3
WORKER, SCHEDULER = 100, 200
HOSTILE = b'</script><img src=x onerror="throw 1">\\\xff'
SOURCE = b"def decode():\n    graph.replay()\ndef evict():\n    blocks.sort()\n"


class Event(NamedTuple):
    """As in profile/stretch_events.h."""

    start: int
    duration: int
    kind: int
    lane: int = WORKER
    subject: int = 0
    stack: int = 0
    correlation: int = 0
    process: int = 1
    state: int = 0
    size: int = 0


def packed(events: list[Event]) -> bytes:
    record = struct.Struct("<QQQIIIIIHH").pack
    return stored_zstd(
        b"".join(
            record(start, duration, size, process, lane, subject, stack, correlation, kind, state)
            for start, duration, kind, lane, subject, stack, correlation, process, state, size in events
        )
    )


class Rank:
    def __init__(self, path: Path, rank: int = 0) -> None:
        self.wall_ns = WALL_NS + rank * (1500 * MS + 123)
        self.recording = recording = Recording(path, 40)
        recording.db.execute("UPDATE meta SET value = ? WHERE key = 'host'", (f"node{rank}",))
        recording.db.execute("INSERT INTO meta VALUES ('flight_recorder', 1)")
        recording.add("process", pid=WORKER, rank=str(rank), command="python3 serve.py")
        recording.add("process", pid=SCHEDULER, command=HOSTILE)
        recording.add("gpu", process_id=1, uuid=f"GPU-{rank}0ab", name="Made-up GPU", sm_count=10)
        recording.add("source", path="/job/serve.py", text=SOURCE)
        self.python = recording.add("module", path="")
        self.decode = self.stack("worker", "decode", 2)
        self.evict = self.stack(HOSTILE, "evict", 4)
        self.gemm, self.norm = (self.kernel(name) for name in ("gemm", "norm"))
        self.copy = recording.add(
            "host_cell", process_id=1, gpu_id=1, metric="time", activity="[copy host to device]"
        )
        function = recording.add("function", gpu_id=1, symbol="gemm")
        stall = recording.add("stall", name="selected")
        recording.add("sample", function_id=function, stall_id=stall, samples=500)
        recording.add("function_sum", function_id=function, samples=500)

    def stack(self, thread: str | bytes, function: str, line: int) -> int:
        location = self.recording.location
        return self.recording.stack(
            location(self.python, thread, role=THREAD_NAME),
            location(self.python, function, role=PYTHON, file="/job/serve.py", line=line),
        )

    def kernel(self, name: str) -> int:
        cell = self.recording.cell(1, self.recording.add("kernel", symbol=name))
        self.recording.add("cell_sum", cell_id=cell, stack_id=self.decode, launches=9, time_ns=MS)
        return cell

    def step(self, at: int, gemm_ns: int = 4 * MS) -> list[Event]:
        """A graph of two kernels that overlap, three launches in one tick, and a wait."""
        first, done = at // MS * 10, at + MS + gemm_ns
        return [
            Event(at, 0, LAUNCH, subject=self.gemm, stack=self.decode, correlation=first),
            Event(at + MS, gemm_ns, KERNEL, 7, self.gemm, correlation=first),
            Event(at + 2 * MS, gemm_ns - MS + 1, KERNEL, 7, self.norm, correlation=first),
            Event(at + 20 * US, 4 * MS, LAUNCH, subject=self.norm, correlation=first + 1),
            Event(at + 20 * US, 4 * MS, LAUNCH, subject=self.norm, correlation=first + 2),
            Event(at + 20 * US, 4 * MS, LAUNCH, correlation=first + 3),
            Event(done + 1, MS, KERNEL, 7, self.norm, correlation=first + 1),
            Event(done + MS + 1, MS, KERNEL, 7, self.norm, correlation=first + 2),
            Event(done + 2 * MS + 1, MS, TRANSFER, 0, self.copy, 0, first + 3, size=2 * 10**6),
            Event(at + 50 * US, gemm_ns + 4 * MS, WAIT, stack=self.decode),
        ]

    def stall(self, at: int, duration: int) -> list[Event]:
        scheduler = {"lane": SCHEDULER, "stack": self.evict, "process": 2, "state": RUNNING}
        return [
            Event(at, duration, THREAD, **scheduler, size=duration),
            Event(at, duration, THREAD, stack=self.decode, state=AWAITING),
            *(Event(at + duration * part // 4, 0, SAMPLE, **scheduler) for part in (1, 2, 3)),
        ]

    def dense(self, count: int) -> bytes:
        """So many events: kernels on four streams in the first second, and a stall after it."""
        events = self.stall(SECOND, 500 * MS) + self.stall(1500 * MS, 1 * MS)
        pairs = (count - len(events)) // 2
        for i in range(pairs):
            at, kernel = i * (SECOND // pairs), (self.gemm, self.norm)[i % 3 // 2]
            stack = self.decode if i % 100 == 0 else 0
            events.append(Event(at, 0, LAUNCH, subject=kernel, stack=stack, correlation=i))
            events.append(Event(at + 5 * US, 15 * US + i % 977, KERNEL, 7 + i % 4, kernel, 0, i))
        return packed(events)

    def keep(self, kind: int, span: range, spike: range, events: bytes) -> None:
        cause = {
            GAP: {"process_id": 2, "thread": SCHEDULER, "state": RUNNING, "stack_id": self.evict},
            LONG_KERNEL: {"shape_id": self.gemm, "usual_ns": 4 * MS, "stack_id": self.decode},
        }.get(kind, {})
        times = {"from_ns": span.start, "to_ns": span.stop, "wall_start_ns": self.wall_ns}
        times |= {"at_ns": spike.start, "duration_ns": len(spike)}
        self.recording.add(
            "stretch", kind=kind, gpu_id=1, is_timed=1, events=events, **times, **cause
        )

    def keep_ordinary(self) -> None:
        span = range(8 * SECOND, 8020 * MS)
        self.keep(ORDINARY, span, span, packed(self.step(span.start) + self.step(8010 * MS)))


def job(folder: Path) -> None:
    folder.mkdir()
    first, second = (Rank(folder / f"rank{rank}.data", rank) for rank in range(2))
    shared = first.step(2500 * MS)
    before = first.step(1990 * MS) + first.stall(2 * SECOND, 500 * MS)
    # They cut one state of a thread, and the launches of one tick, at different places.
    early, late = (Event(at * MS, 10 * MS, THREAD, state=RUNNING) for at in (2500, 2505))
    stalled = packed([*before, *shared[:5], early])
    first.keep(GAP, range(1990 * MS, 2510 * MS), range(2 * SECOND, 2500 * MS), stalled)
    slow = packed([*shared, *first.step(2510 * MS, 400 * MS), late])
    first.keep(LONG_KERNEL, range(2500 * MS, 2920 * MS), range(2511 * MS, 2911 * MS), slow)
    slow = packed(second.step(5 * SECOND, 300 * MS))
    second.keep(LONG_KERNEL, range(5 * SECOND, 5310 * MS), range(5001 * MS, 5301 * MS), slow)
    for rank in (first, second):
        rank.keep_ordinary()
        rank.recording.finish()


def gaps(rank: Rank, count: int, events: bytes) -> None:
    """Each is a millisecond longer than the one before, and the last has 500."""
    for i in range(count):
        end = 1500 * MS - (count - 1 - i) * MS
        rank.keep(GAP, range(1600 * MS), range(SECOND, end), events)
    rank.keep_ordinary()
    rank.recording.finish()


def main(folder: Path, ranks: int) -> None:
    folder.mkdir()
    job(folder / "job")
    big = Rank(folder / "big.data")
    gaps(big, 5, big.dense(100_000))
    crowded = Rank(folder / "crowded.data")
    gaps(crowded, 250, crowded.dense(12))
    if ranks:
        (folder / "ranks").mkdir()
        first = Rank(folder / "ranks/0.data")
        gaps(first, 5, first.dense(8000))
    for number in range(1, ranks):
        shutil.copy(folder / "ranks/0.data", folder / f"ranks/{number}.data")


main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0)
