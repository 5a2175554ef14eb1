"""Trains a transformer with PyTorch's CPU build, and launches a simulated kernel for each operator.

It accumulates over batches of varying length from a slow loader, and reads the loss in each step.
It prints the true time of a step as JSON.
"""

import ctypes
import json
import sys
import time

import torch
from torch.utils._python_dispatch import TorchDispatchMode

STEPS, PASSES, WIDTH = 24, 3, 8

library = ctypes.CDLL(sys.argv[1])


class Launching(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.numbers: dict[object, int] = {}

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator is torch.ops.aten._local_scalar_dense.default:
            # The optimizer counts its steps on the CPU.
            if args[0].dtype is torch.float64:
                library.synchronize()
        elif not operator.is_view:
            number = self.numbers.setdefault(operator, len(self.numbers))
            if library.launch(number, 200):
                raise RuntimeError("a launch failed")
        return operator(*args, **(kwargs or {}))


class Sentences(torch.utils.data.Dataset):
    def __init__(self) -> None:
        lengths = torch.randint(4, 32, (STEPS * PASSES,))
        self.sentences = [torch.randint(100, (length,)) for length in lengths]

    def __len__(self) -> int:
        return len(self.sentences)

    def __getitem__(self, index: int) -> torch.Tensor:
        time.sleep(0.04)
        return self.sentences[index]


def train() -> None:
    model = torch.nn.Sequential(
        torch.nn.Embedding(100, WIDTH),
        *(torch.nn.TransformerEncoderLayer(WIDTH, 2, WIDTH, dropout=0) for _ in range(2)),
        torch.nn.Linear(WIDTH, 100),
    )
    optimizer = torch.optim.AdamW(model.parameters())
    loader = torch.utils.data.DataLoader(Sentences(), batch_size=None)
    ends = []
    with Launching():
        for number, tokens in enumerate(loader, 1):
            loss = torch.nn.functional.cross_entropy(model(tokens), tokens)
            loss.backward()
            if number % PASSES == 0:
                torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
                optimizer.step()
                optimizer.zero_grad()
                loss.double().item()
                ends.append(time.perf_counter())
    print(json.dumps({"step_ms": 1000 * (ends[-1] - ends[0]) / (STEPS - 1)}))


torch.manual_seed(1)
torch.set_num_threads(1)
train()
