"""The size of an hour's recording, and its memory. overhead/hour.c says what is in it."""

import json
import subprocess
import tempfile
from pathlib import Path

from measuring import BUILD, GPUSAMPLE, report

with tempfile.TemporaryDirectory() as scratch:
    data = Path(scratch, "hour.data")
    output = subprocess.check_output([BUILD / "tests/overhead/hour", data])
    memory = [int(line) / 1e6 for line in output.split()]
    spikes = json.loads(subprocess.check_output([GPUSAMPLE, "spikes", "--json", data]))["rows"]
    info = json.loads(subprocess.check_output([GPUSAMPLE, "info", "--json", data]))
    megabytes = data.stat().st_size / 1e6
    report(
        f"an hour with {len(spikes)} spikes and 2,000 stacks, taken for {info['recordings'][0]['counters']['sampled_launches']:,} "
        f"of {info['totals']['launches']:,} launches",
        f"{megabytes:.1f} MB",
        "under 50 MB",
        megabytes < 50,
    )
    report(
        "the recorder's heap after each quarter of it",
        ", ".join(f"{megabytes:.1f}" for megabytes in memory) + " MB",
        "within 10% from the second on",
        max(memory[1:]) < 1.1 * min(memory[1:]),
    )
