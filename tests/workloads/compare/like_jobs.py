"""Counts how diff --fail-above 10 ends on all pairs of like recordings of an eight-rank job.

Usage: like_jobs.py BUILD [KIND...]

The GPU is simulated, but the ranks are processes that wait for each other, and the host's noise is
this machine's.
"""

import collections
import itertools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

RUNS = 21
MOST_ALARMS = 1 / 200
KINDS = {
    "gpu-bound": "",
    "host-bound": "loader=25000",
    "varying": "vary=20",
}
# Of the kind gpu-bound. Each is recorded once, and set against all of its runs.
REGRESSIONS = {
    "one slow loader": "late=5 late_loader=29800",
    "all loaders slow": "loader=29600",
    "slow all-reduce": "reduce=10000",
    "one slow GPU": "late=5 slower=28",
}


def record(build: Path, path: Path, knobs: str) -> Path:
    job = [build / "tests/training", "ranks=8", "steps=150", *knobs.split()]
    subprocess.run(
        [build / "gpusample", "record", "--pc-sampling", "off", "-o", path, "--", *job],
        env={**os.environ, "LD_LIBRARY_PATH": str(build / "sim")},
        capture_output=True,
        check=True,
    )
    return path


def compare(build: Path, name: str, pairs: list[tuple[Path, Path]]) -> collections.Counter[int]:
    """Prints the exit statuses and the verdicts on the step, and gives the former."""
    statuses: collections.Counter[int] = collections.Counter()
    verdicts: collections.Counter[str] = collections.Counter()
    changes = []
    for pair in pairs:
        command = [build / "gpusample", "diff", *pair, "--json", "--fail-above", "10"]
        result = subprocess.run(command, capture_output=True, check=False)
        step = json.loads(result.stdout)["step"] or {"verdict": "not steady", "change": 0}
        statuses[result.returncode] += 1
        verdicts[step["verdict"]] += 1
        changes.append(step["change"])
    print(
        f"{name}: of {len(pairs)} pairs, {statuses[3]} trip, {statuses[1]} undecided; "
        f"the step is {dict(verdicts)}, by {min(changes):+.1%} to {max(changes):+.1%}",
        flush=True,
    )
    return statuses


def check_kind(build: Path, folder: Path, kind: str) -> bool:
    runs = [record(build, folder / f"{i}.data", f"{KINDS[kind]} seed={i}") for i in range(RUNS)]
    pairs = list(itertools.combinations(runs, 2))
    holds = compare(build, kind, pairs)[3] <= MOST_ALARMS * len(pairs)
    for name, knobs in REGRESSIONS.items() if kind == "gpu-bound" else []:
        slower = record(build, folder / f"{name}.data", knobs)
        holds &= compare(build, name, [(run, slower) for run in runs])[3] == RUNS
    return holds


def main() -> int:
    holds = True
    for kind in sys.argv[2:] or KINDS:
        with tempfile.TemporaryDirectory() as folder:
            holds &= check_kind(Path(sys.argv[1]).resolve(), Path(folder), kind)
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())
