"""The step and the first finding of simulated jobs of eight ranks, against the truth."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

from measuring import BUILD, GPUSAMPLE, report

# The workload's knobs, and the kind, rank and words of the first finding.
CASES: dict[str, tuple[str, tuple[str, int | None, str] | None]] = {
    "healthy": ("", None),
    "accumulation": ("accumulate=4 steps=50 log=10", None),
    "graph replay": ("graph=1 warm_up=1000000", None),
    "varying lengths": ("vary=50", None),
    "accumulation over a graph": ("accumulate=4 steps=50 graph=1", None),
    "one slow loader": ("late=2 late_loader=29800", ("late-rank", 2, "load_batch (training.cu:")),
    "all loaders slow": ("loader=29600", ("host", None, "load_batch (training.cu:")),
    "a slow all-reduce": ("reduce=10000", ("communication", None, "AllReduce")),
    "one slow GPU": ("late=5 slower=28", ("late-rank", 5, "kernels are slower")),
    "a throttled GPU": ("late=5 slower=28", ("throttled", 5, "780 MHz: thermal")),
}


def run_case(path: Path, name: str, knobs: str, cause: tuple[str, int | None, str] | None) -> None:
    job = [BUILD / "tests/training", "ranks=8", "steps=150", *knobs.split()]
    nvml = "throttled=5,mhz=780" if cause and cause[0] == "throttled" else ""
    recorded = subprocess.run(
        [GPUSAMPLE, "record", "--pc-sampling", "off", "-o", path, "--", *job],
        env={**os.environ, "LD_LIBRARY_PATH": str(BUILD / "sim"), "SIM_NVML": nvml},
        check=True,
        capture_output=True,
    )
    summary = json.loads(subprocess.check_output([GPUSAMPLE, "summary", path, "--json"]))
    error = summary["step"]["ms"] / json.loads(recorded.stdout)["step_ms"] - 1
    first = next(iter(summary["findings"]), None)
    is_right = first is None and cause is None
    if first and cause:
        is_right = (first["kind"], first.get("rank")) == cause[:2] and cause[2] in first["text"]
    report(
        name,
        f"{summary['step']['ms']:.2f} ms, {error:+.2%}; {first['text'] if first else 'no finding'}",
        f"within 2%, and {cause[0] if cause else 'no finding'}",
        abs(error) <= 0.02 and is_right,
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for name, (knobs, cause) in CASES.items():
            run_case(Path(scratch, "job.data"), name, knobs, cause)


main()
