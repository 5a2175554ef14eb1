"""Attaches to train.py, and compares each module's shares of GPU time with the simulated driver's truth."""

import argparse
import collections
import json
import os
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

BUILD = Path(os.environ["BUILD"])
MOST_POINTS, LEAST_LINKED = 2, 95
# The arguments of train.py after the model's name, and those of record.
CASES = {
    "plain": ([], []),
    "slow": (["--slow"], []),
    "checkpoint": (["--checkpoint", "plain", "--slow"], []),
    "reentrant": (["--checkpoint", "reentrant", "--slow"], []),
    "accumulate": (["--accumulate", "4", "--slow"], []),
    "vary": (["--vary", "--slow"], []),
    "two": (["OTHER", "--slow"], []),
    "no-bpf": (["--slow"], ["--no-bpf"]),
}

# In points of all GPU time, by module and by forward or backward. A module is ROOT/PATH.
Shares = dict[tuple[str, str], float]


@dataclass
class Result:
    points: float
    worst: str
    linked: float
    is_slow_first: bool
    stacks: int
    stack_percent: float

    def passes(self) -> bool:
        return self.points <= MOST_POINTS and self.linked >= LEAST_LINKED and self.is_slow_first


def gpusample(*arguments: str, folder: str) -> str:
    done = subprocess.run(
        [BUILD / "gpusample", *arguments], cwd=folder, capture_output=True, text=True, check=False
    )
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def record(environment: str, training: list[str], options: list[str], folder: str) -> None:
    variables = {
        "LD_LIBRARY_PATH": str(BUILD / "sim"),
        "LIBMODELS": str(BUILD / f"tests/models/lib{environment}.so"),
        "SIM_TRUTH": f"{folder}/truth.json",
    }
    command = [
        BUILD / "env" / environment / "bin/python",
        Path(__file__).with_name("train.py"),
        *training,
    ]
    with subprocess.Popen(command, env=os.environ | variables, stdout=subprocess.PIPE) as job:
        try:
            if job.stdout.readline() != b"ready\n":
                sys.exit("The job did not start.")
            gpusample("record", "-p", str(job.pid), *options, folder=folder)
        finally:
            job.send_signal(signal.SIGUSR1)
    if job.returncode:
        sys.exit(f"The job ended with {job.returncode}.")


def in_points(times: Shares) -> Shares:
    whole = sum(times.values())
    return {key: 100 * time / whole for key, time in times.items()}


def true_shares(folder: str) -> Shares:
    times = collections.Counter()
    for row in json.loads(Path(folder, "truth.json").read_text())["sites"]:
        phase, module = row["site"].split()
        times[module, "forward" if phase == "forward" else "backward"] += row["time_ns"]
    return in_points(times)


def measured_shares(folder: str) -> Shares:
    times = collections.Counter()
    for row in json.loads(gpusample("stats", "--by", "module", "--json", folder=folder))["rows"]:
        if row["name"].startswith("["):
            module = "outside" if row["name"] == "[outside modules]" else row["name"]
        else:
            module = f"{row['model']}/{'' if row['parent'] is None else row['name']}"
        times[module, "forward"] += row["forward"] or 0
        times[module, "backward"] += row["backward"] or 0
        times[module, "neither"] += row["value"] - (row["forward"] or 0) - (row["backward"] or 0)
    return in_points(times)


def with_children(shares: Shares) -> Shares:
    totals = collections.Counter()
    for (module, phase), share in shares.items():
        root, is_module, path = module.partition("/")
        parts = path.split(".") if path else []
        for depth in range(len(parts) + 1):
            totals[root + is_module + ".".join(parts[:depth]), phase] += share
    return totals


def slowest_layer(shares: Shares) -> str:
    layers = collections.Counter()
    for (module, _), share in shares.items():
        if module.rpartition(".")[2].isdigit():
            layers[module] += share
    return layers.most_common(1)[0][0]


def linked_percent(folder: str) -> float:
    """Time without any stack may be backward's, and so counts against it."""
    linked = missed = 0
    for line in gpusample(
        "export", "--format", "folded", "--depth", "kernel", folder=folder
    ).splitlines():
        time = int(line.rpartition(" ")[2])
        if "[unlinked backward]" in line or "[unattributed]" in line:
            missed += time
        elif "[backward]" in line:
            linked += time
    return 100 * linked / (linked + missed)


def judge(folder: str, has_slow_layer: bool) -> Result:
    truth, measured = true_shares(folder), measured_shares(folder)
    errors = [
        (abs(true.get(key, 0) - found.get(key, 0)), " ".join(key))
        for true, found in ((truth, measured), (with_children(truth), with_children(measured)))
        for key in true.keys() | found.keys()
        if not key[0].startswith("[")
    ]
    info = json.loads(gpusample("info", "--json", folder=folder))
    counters = info["recordings"][0]["counters"]
    return Result(
        *max(errors),
        linked=linked_percent(folder),
        is_slow_first=not has_slow_layer or slowest_layer(with_children(measured)).endswith(".2"),
        stacks=counters["sampled_launches"],
        stack_percent=counters["stack_time_ns"] / 1e8,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--environments", nargs="+", required=True, help="in build/env")
    parser.add_argument("--models", nargs="+", default=["gpt2", "llama"])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--overhead", help="for record")
    parser.add_argument("--keep", help="a folder for the last recording and its truth")
    options = parser.parse_args()
    overhead = ["--overhead", options.overhead] if options.overhead else []
    failures = 0
    for environment in options.environments:
        for model in options.models:
            for case in options.cases:
                training, recording = CASES[case]
                other = "llama" if model == "gpt2" else "gpt2"
                training = [model, *(other if word == "OTHER" else word for word in training)]
                with tempfile.TemporaryDirectory() as temporary:
                    folder = options.keep or temporary
                    record(environment, training, ["-d", "10s", *overhead, *recording], folder)
                    result = judge(folder, "--slow" in training)
                failures += not result.passes()
                print(
                    f"{'ok    ' if result.passes() else 'FAILED'} {environment} {model} {case}:",
                    f"{result.linked:.1f}% linked,{'' if result.is_slow_first else ' the slow layer is not first,'}",
                    f"{result.stacks} stacks in {result.stack_percent:.2f}% of the time,",
                    f"worst {result.points:.2f} points ({result.worst})",
                    flush=True,
                )
    sys.exit(bool(failures))


main()
