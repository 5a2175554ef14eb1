"""The page's timeline with 100,000 events, their trace, and the page of many ranks with spikes."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import GPUSAMPLE, measure, report

BROWSER = Path(__file__).parents[1] / "browser"
RANKS = 200


def judge_timeline(recording: Path) -> None:
    page = recording.with_suffix(".html")
    subprocess.run([GPUSAMPLE, "report", recording, "-o", page], check=True, capture_output=True)
    times = json.loads(subprocess.check_output(["node", BROWSER / "speed.js", page, "timeline"]))
    opening = times["openStretch"]
    report("opening 100,000 events", f"{opening:.0f} ms", "within 500 ms", opening < 500)
    report(
        f"{times['zooms']} zooms and pans",
        f"median {times['medianZoom']:.0f} ms, slowest {times['slowestZoom']:.0f} ms",
        "under 50 ms",
        times["slowestZoom"] < 50,
    )


def judge_output(what: str, output: Path, most_megabytes: int, *words: str | Path) -> None:
    cost = measure(GPUSAMPLE, *words, "-o", output, runs=1)
    megabytes = output.stat().st_size / 1e6
    report(
        what,
        f"{megabytes:.1f} MB, in {cost.cpu_seconds:.1f} s of CPU time and {cost.megabytes:.0f} MB",
        f"under {most_megabytes} MB, within 1 GB",
        megabytes < most_megabytes and cost.megabytes < 1000,
    )


with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch, "scenes")
    subprocess.run(
        [sys.executable, "-B", BROWSER / "stretch_scene.py", folder, str(RANKS)],
        env={**os.environ, "PYTHONPATH": str(Path(__file__).parent)},
        check=True,
    )
    judge_timeline(folder / "big.data")
    ranks = folder / "ranks"
    judge_output(f"the page of {RANKS} ranks", folder / "ranks.html", 20, "report", ranks)
    export = ("export", "--format", "trace", folder / "big.data")
    judge_output("the trace of 100,000 events", folder / "big.json", 50, *export)
