"""Trains a module whose method is a gradient's hook, at last on a new thread while the loader's lock is held."""

import contextlib
import ctypes
import sqlite3
import threading
import time

import torch
import truth

WIDTH, STEPS, PATIENCE_SECONDS = 8, 3, 30


class Hooked(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear = torch.nn.Linear(WIDTH, WIDTH)

    def keep(self, gradient: torch.Tensor) -> None:
        self.kept = gradient * gradient

    def forward(self, tensor: torch.Tensor) -> torch.Tensor:
        result = self.linear(tensor)
        result.register_hook(self.keep)
        return result


def step() -> None:
    truth.backward(model(torch.ones(WIDTH, WIDTH)).sum())


def await_recorder() -> None:
    """Modules are read from the living process."""
    uri, query = (
        "file:gpusample.data.partial?mode=ro",
        "SELECT 1 FROM frame WHERE function = 'Hooked'",
    )
    while True:
        # The recorder takes no lock, so a read may meet one of its commits.
        with (
            contextlib.suppress(sqlite3.DatabaseError),
            contextlib.closing(sqlite3.connect(uri, uri=True)) as data,
        ):
            if data.execute(query).fetchall():
                return
        time.sleep(0.1)


def step_beside_loader() -> None:
    step()


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p)
def visit_library(*_: object) -> int:
    thread = threading.Thread(target=step_beside_loader)
    thread.start()
    thread.join(PATIENCE_SECONDS)
    return 1 if thread.is_alive() else 2


torch.set_num_threads(1)
model = Hooked()
if truth.library.start_cuda() != 0:
    raise SystemExit("CUDA did not start")
truth.library.start_launching()
for _ in range(STEPS):
    step()
if ctypes.CDLL(None).dl_iterate_phdr(visit_library, None) != 2:
    raise SystemExit("A launch waited for the loader's lock")
truth.library.synchronize()
await_recorder()
