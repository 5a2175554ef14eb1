"""Real PyTorch launches from an operator, a CUDA graph, and the wrappers that Inductor writes for Triton.

Inductor generates, caches and calls all as for a GPU. Only Triton is left out: each of its kernels
is one launch.
"""

import sys
import types

import torch
import torch._inductor.async_compile
import torch._inductor.codecache
import torch._inductor.config
import torch._inductor.runtime.triton_heuristics
import torch._inductor.select_algorithm
import torch.utils._triton
from launcher import Callback, library


class Kernel:
    def run(self, *arguments: object, **options: object) -> None:
        library.launch(b"triton", 100)


def launch_addmm(*arguments: object, **options: object) -> None:
    library.launch_heavy(b"library", 100)


def launch_softmax(values: torch.Tensor, *options: object) -> torch.Tensor:
    library.launch_heavy(b"softmax", 100)
    return values.clone()


def load_wrapper(*arguments: object, **options: object) -> types.ModuleType:
    """A wrapper imports Triton, but the rest of PyTorch must not find it."""
    triton = sys.modules["triton"] = types.ModuleType("triton")
    triton.language = sys.modules["triton.language"] = types.ModuleType("triton.language")
    try:
        return load_module(*arguments, **options)
    finally:
        del sys.modules["triton"], sys.modules["triton.language"]


class Captured(torch.nn.Module):
    def __init__(self, microseconds: int) -> None:
        super().__init__()
        self.microseconds = microseconds

    def forward(self, _: None) -> None:
        library.launch(b"captured", self.microseconds)


class Block(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.up = torch.nn.Linear(8, 8)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        hidden = self.up(tokens)  # the library's kernel
        return torch.sin(hidden) * tokens  # the fused kernel


torch._inductor.config.cpu_backend = "triton"
torch._inductor.config.cpp.vec_isa_ok = False
torch._inductor.config.compile_threads = 1
torch.utils._triton.triton_hash_with_backend = lambda: "none"
torch._inductor.async_compile.AsyncCompile.triton = lambda *arguments, **options: Kernel()
torch._inductor.select_algorithm.extern_kernels.addmm = launch_addmm
load_module = torch._inductor.codecache._reload_python_module
torch._inductor.codecache._reload_python_module = load_wrapper
operators = torch.library.Library("aten", "IMPL")
operators.impl("_softmax", launch_softmax, "CPU")

graphed = torch.nn.Sequential(Captured(100), Captured(300))
library.call_through_graph(Callback(lambda: graphed(None)), 3)

model = torch.compile(Block())
for _ in range(3):
    model(torch.ones(4, 8)).softmax(-1).sum().backward()
