"""The target ends badly while it is recorded, or the disk fills."""

import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from losses import recorded_ticks, seconds_lost
from rig import PATIENCE, Target, expect, stats, true_total

STATUSES = {"crash": -signal.SIGSEGV, "kill": -signal.SIGKILL, "_exit": 7, "exec": 8}
DISK_KIB = 1024


def end_target(bench, random, case):
    ending, way_in = case
    is_command = way_in == "command"
    target = Target(bench, "nanosleep", recorder_options=[] if is_command else None)
    recorder = None if is_command else target.record()
    if recorder:
        recorder.await_launches()
    time.sleep(random.uniform(0.3, 2.5))
    target.expect_running()
    end = time.monotonic()
    if ending == "kill":
        target.kill()
    else:
        target.give(ending)
    status, expected = target.process.wait(PATIENCE), STATUSES[ending]
    # A shell's way to name a signal.
    expect(status == (128 - expected if is_command and expected < 0 else expected), f"{status}")
    errors = recorder.finish() if recorder else bench.target_errors()
    expect("CUPTI still held" in errors, f"no word of the end: {errors}")
    # The short run does not judge the time that is lost.
    expect(recorded_ticks(bench.folder / "run.data"), "the recording holds no launch")
    return seconds_lost(target, bench.folder / "run.data", 0, end)


def reset_device(bench, random, case):
    target = Target(bench, "poll", recorder_options=[])
    for _ in range(5):
        time.sleep(random.uniform(0, 0.4))
        target.order("reset")
    truth = target.finish()
    path = bench.folder / "run.data"
    totals = {metric: stats(path, "--metric", metric)["total"] for metric in ("time", "samples")}
    samples = sum(row["samples"] for row in truth["delivered"])
    expect(totals == {"time": true_total(truth, "time_ns"), "samples": samples}, f"{totals}")
    return True


def fill_disk(bench, random, is_early):
    """Early, there may be no room for the first commit."""
    disk = bench.folder / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={DISK_KIB}k", "full", disk], check=True)
    try:
        target = Target(bench, "nanosleep")
        if is_early:
            (disk / "filler").write_bytes(bytes((DISK_KIB - random.randrange(0, 160, 4)) * 1024))
        recorder = target.record(output="disk/run.data")
        began = time.monotonic()
        if not is_early:
            recorder.await_launches()
            time.sleep(random.uniform(0, 2))
        # Again and again, since each commit gives its journal's room back.
        full = time.monotonic()
        while recorder.process.poll() is None and time.monotonic() < full + PATIENCE:
            with suppress(OSError), open(disk / "filler", "ab", buffering=0) as filler:
                filler.write(bytes(DISK_KIB * 1024))
            time.sleep(0.01)
        errors = recorder.finish(1)
        expect("Free some space" in errors, errors)
        withdrawal = target.await_withdrawal()
        left = Path(f"{recorder.path}.partial")
        expect(left.exists() or is_early, "it left no file")
        loss = seconds_lost(target, left, began, full) if left.exists() else 0
        expect(not target.finish()["enabled"], "something was left on")
        return withdrawal, loss
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def main(run):
    count = run.size(3, 1)
    ways = [(ending, way) for ending in STATUSES for way in ("attach", "command")]
    cases = run.random("endings").sample(ways, 2) if run.is_short else ways * count
    losses = run.trials(end_target, cases)
    run.report_time("after a crash, SIGKILL, _exit or exec the recording lacked", losses, 2)
    if not run.is_short:
        resets = run.trials(reset_device, range(count))
        figure = f"{5 * len(resets)} lost no time or sample"
        run.report("device resets", figure, len(resets) == count)
    disks = run.trials(fill_disk, [False, True] * (2 * count - 1))
    run.report_time("on a full disk the agent had withdrawn after", [it for it, _ in disks], 2)
    run.report_time("what was left opened, also read-only, and lacked", [it for _, it in disks], 2)
