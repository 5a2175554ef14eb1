"""Records server.py with default settings, and holds `gpusample spikes` to what it really did.

Usage: check.py [stalls] [quiet]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

BUILD = Path(os.environ["BUILD"])
TOLERANCE_NS = 20e6
ENVIRONMENT = {
    **os.environ,
    "LD_LIBRARY_PATH": str(BUILD / "sim"),
    "GUIDE_KERNELS": os.environ["SERVER_KERNELS"],
    "PYTHONPATH": os.environ["SERVER_MODULES"],
}


def anonymous_megabytes(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("RssAnon:")[2].split()[0]) * 1024 / 1e6


def record(seconds: int, options: str) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Gives the server's own account, and gpusample's."""
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch, "server.data")
        server = [sys.executable, os.environ["SERVER"], str(seconds), *options.split()]
        command = [BUILD / "gpusample", "record", "-o", data, "--", *server]
        with subprocess.Popen(command, env=ENVIRONMENT, stdout=subprocess.PIPE) as recorder:
            memory = []
            for _ in range(5):
                time.sleep(seconds / 5 - 0.2)
                memory.append(f"{anonymous_megabytes(recorder.pid):.1f}")
            truth = json.loads(recorder.communicate()[0])
        found = json.loads(subprocess.check_output([BUILD / "gpusample", "spikes", "--json", data]))
        print(f"{seconds} s: {data.stat().st_size / 1e6:.1f} MB on disk")
    print(f"the recorder's memory after each fifth: {', '.join(memory)} MB")
    print(f"spikes: {len(found['rows'])}; others: {[row['reason'] for row in found['others']]}")
    return truth, found


def stalls() -> bool:
    truth, found = record(150, "--gap 17 52 96 131 --kernel 38 110")
    rows = sorted(found["rows"][:6], key=lambda row: row["at_ns"])
    is_right = len(rows) == len(truth) == 6
    for row, true in zip(rows, truth, strict=False):
        errors = row["wall_ns"] - true["at_ns"], row["duration_ns"] - true["ns"]
        names = ["evict_blocks"] if true["kind"] == "gap" else ["softmax", "sample_tokens"]
        is_right &= row["kind"] == true["kind"] and all(name in row["cause"] for name in names)
        is_right &= max(map(abs, errors)) <= TOLERANCE_NS
        print(f"start {errors[0] / 1e6:+.1f} ms, length {errors[1] / 1e6:+.1f} ms: {row['cause']}")
    return is_right


def quiet() -> bool:
    rows = record(600, "--bursts 1")[1]["rows"]
    for row in rows:
        print(f"{row['duration_ns'] / 1e6:.0f} ms at {row['at_ns'] / 1e9:.1f} s: {row['cause']}")
    return not rows


cases = {"stalls": stalls, "quiet": quiet}
failed = [name for name in sys.argv[1:] or cases if not cases[name]()]
sys.exit(f"failed: {', '.join(failed)}" if failed else None)
