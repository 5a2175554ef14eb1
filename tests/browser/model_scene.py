"""Writes two ranks that train a model of six layers. Usage: model_scene.py FOLDER

The MLP of layer 2 is slow on rank 0, and in the second half on rank 1 too. Layer 0 is checkpointed.
Rank 0 has every stack, and rank 1 sampled ones and a second model with the same paths.
"""

import sys
from pathlib import Path

from synthetic import Recording

NATIVE, PYTHON, THREAD, RANGE, MODULE, BACKWARD, UNLINKED, RECOMPUTED = 0, 1, 3, 4, 6, 7, 8, 9
SLICES = 8
HOSTILE = '<img src=x onerror="throw 1">'


class Rank:
    def __init__(self, folder: Path, rank: int) -> None:
        self.rank = rank
        self.recording = recording = Recording(folder / f"rank{rank}.data", SLICES)
        recording.add("process", pid=100 + rank, rank=str(rank), command="python3 train.py")
        recording.add("gpu", process_id=1, uuid=f"GPU-{rank}0ab", name="Made-up GPU", sm_count=10)
        self.labels = recording.add("module", path="")
        self.torch = recording.add("module", path="/env/site-packages/torch/lib/libtorch_cpu.so")
        self.cell = recording.cell(1, recording.add("kernel", symbol="gemm"), level=4 * rank)
        self.train = recording.stack(self.frame("python3", THREAD), self.line("train", 30))

    def frame(self, name: str, role: int, **more: int | str) -> int:
        home = self.torch if role == NATIVE else self.labels
        return self.recording.location(home, name, role=role, **more)

    def line(self, function: str, line: int) -> int:
        return self.frame(function, PYTHON, file="/job/train.py", line=line)

    def call(self, model: str, *names: str) -> list[int]:
        """The frames of modules, each called by the one before."""
        return [
            frame
            for name in names
            for frame in (
                self.frame(name, MODULE, file=model),
                self.line(f"{name.split('(')[-1].rstrip(')')}.forward", len(name.split("(")[-1])),
            )
        ]

    def launch(self, frames: list[int], each_us: int, slow_from: int = SLICES) -> None:
        stack = self.recording.stack(*frames, parent=self.train) if frames else 0
        for part in range(SLICES):
            time_ns = 20 * 1000 * each_us * (4 if part >= slow_from else 1)
            row = {"cell_id": self.cell, "stack_id": stack, "slice": part}
            self.recording.add("cell_sum", **row, launches=20, time_ns=time_ns)

    def add_layer(self, number: int) -> None:
        addmm = self.frame("at::_ops::addmm::call(at::Tensor const&)", NATIVE)
        mm = self.frame("at::_ops::mm::call(at::Tensor const&)", NATIVE)
        node = self.frame("[backward] AddmmBackward0", BACKWARD)
        for part, each_us in (("attention (Attention)", 100), ("mlp (MLP)", 200)):
            names = (f"layers.{number} (Block)", f"layers.{number}.{part}")
            forward = [self.frame("step", RANGE), *self.call("Llama", "Llama", *names)]
            slow_from = SLICES // 2 * self.rank if (number, each_us) == (2, 200) else SLICES
            self.launch([*forward, addmm], each_us + number, slow_from)
            self.launch([*forward, node, mm], 2 * each_us + number, slow_from)
            if number == 0:
                again = [self.frame("[recomputed]", RECOMPUTED), *self.call("Llama", *names)]
                self.launch([*forward, node, *again, addmm], each_us)

    def write(self) -> None:
        for number in range(6):
            self.add_layer(number)
        self.launch(self.call("Llama", "Llama", f"{HOSTILE} (Linear)"), 150)
        self.launch([self.frame("[unlinked backward] AccumulateGrad", UNLINKED)], 60)
        self.launch([self.line("Adam.step", 40)], 300)
        if self.rank:
            self.launch(self.call("Llama #2", "Llama #2", "layers.2 (Block)"), 250)
            self.launch([], 200)
            self.cell = self.recording.cell(1, self.recording.add("kernel", symbol="rare"), level=4)
            self.launch([], 200)
        self.recording.finish()


folder = Path(sys.argv[1])
folder.mkdir()
for rank in range(2):
    Rank(folder, rank).write()
