"""Runs with_modules.py, shrunk, with a PyTorch for the CPU whose operators launch on the simulated driver."""

import torch
import with_modules
from truth import library

torch.set_num_threads(1)
if library.start_cuda() != 0:
    raise SystemExit("CUDA did not start")
library.start_launching()
with_modules.train("cpu", 32, 8)
library.synchronize()
