"""
Labels each launch with its phase and its innermost module, for the simulated driver's truth. It uses hooks and walks
autograd's graph, and knows nothing of stacks or sequence numbers.

A label is `PHASE ROOT/PATH`, `PHASE ROOT/` or `PHASE outside`. The phases are forward, recomputed and backward.
"""

import ctypes
import functools
import os
import threading
from collections.abc import Callable, Iterator

import torch

library = ctypes.CDLL(os.environ["LIBMODELS"])
library.run_backward.argtypes = [ctypes.c_void_p]
_set_site = ctypes.PyDLL(os.environ["LIBMODELS"]).set_site
_set_site.argtypes = [ctypes.c_char_p, ctypes.c_double]

OUTSIDE = "outside"
# By the start of a module's name: how many times as long its kernels take.
slowness: dict[str, float] = {}
# A thread that Python did not start loses its threading.local between calls.
_sites: dict[int, list[tuple[str, str]]] = {}
_owners: dict[int, str] = {}


@functools.cache
def _site(phase: str, name: str) -> tuple[bytes, float]:
    factors = (factor for start, factor in slowness.items() if f"{name}.".startswith(f"{start}."))
    return f"{phase} {name}".encode(), next(factors, 1)


def _open_sites() -> list[tuple[str, str]]:
    return _sites.setdefault(threading.get_ident(), [("forward", OUTSIDE)])


@functools.cache
def _node_hook(name: str) -> Callable:
    def enter_node(_gradients: object) -> None:
        _open_sites()[:] = [("backward", name)]
        _set_site(*_site("backward", name))

    return enter_node


def _tensors(value: object) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, (tuple, list, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tensors(item)


def _claim_nodes(values: object, name: str) -> None:
    """All that leads to the values and has no module yet was made by this one."""
    nodes = [tensor.grad_fn for tensor in _tensors(values)]
    while nodes:
        node = nodes.pop()
        if node is None or "module" in node.metadata:
            continue
        owner = _owners.get(id(node.variable), name) if hasattr(node, "variable") else name
        node.metadata["module"] = owner
        node.register_prehook(_node_hook(owner))
        nodes.extend(following for following, _ in node.next_functions)


def _watch_module(module: torch.nn.Module, name: str) -> None:
    def enter(_module: object, *inputs: object) -> None:
        sites = _open_sites()
        _claim_nodes(inputs, sites[-1][1])
        sites.append(("forward" if sites[-1][0] == "forward" else "recomputed", name))
        _set_site(*_site(*sites[-1]))

    def leave(_module: object, _inputs: object, outputs: object) -> None:
        sites = _open_sites()
        _claim_nodes(outputs, sites.pop()[1])
        _set_site(*_site(*sites[-1]))

    module.register_forward_pre_hook(enter, with_kwargs=True)
    # Recomputation ends with an exception once it has what it needs.
    module.register_forward_hook(leave, always_call=True)


def watch(model: torch.nn.Module, root: str) -> None:
    for path, module in model.named_modules():
        _watch_module(module, f"{root}/{path}")
        for parameter in module.parameters(recurse=False):
            _owners.setdefault(id(parameter), f"{root}/{path}")


def backward(loss: torch.Tensor) -> None:
    _claim_nodes(loss, OUTSIDE)
    library.run_backward(loss._cdata)
