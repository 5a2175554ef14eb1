"""Calls PyTorch's modules in every way, and checks the module frames that were recorded.

    gpusample record --stacks all -- python modules.py run
    python modules.py check

With stand_in/ on the path, it needs no PyTorch.
"""

import collections
import contextlib
import sqlite3
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

ROLE_THREAD, ROLE_MODULE = 3, 6
# By the name of the thread: its launches, as the module frames above them. "ROOT: " leads those of another root than the first's.
EXPECTED = {
    "recomputed_first": ["Late: layers.1 (Block) > Late: layers.1.mlp (Leaf)"],
    "nested": [
        "Net > embed (Leaf)",
        "Net > layers.0 (Block) > layers.0.mlp (Leaf)",
        "Net > layers.1 (Block) > layers.1.mlp (Leaf)",
        "Net > heads.größe (Sequential) > heads.größe.0 (Leaf)",
    ],
    "direct": [
        "Talker > module (Leaf)",
        "Talker > module (Leaf)",
        "Talker",
        "Talker: module (Leaf)",
    ],
    "wrapped": [
        "Wrapped > embed (Leaf)",
        "Wrapped > layers.0 (Block) > layers.0.mlp (Leaf)",
        "Wrapped > layers.1 (Block) > layers.1.mlp (Leaf)",
        "Wrapped > heads.größe (Sequential) > heads.größe.0 (Leaf)",
    ],
    "shared": [
        "Tied > encoder (Block) > encoder.mlp (Leaf)",
        "Tied > decoder (Block) > decoder.mlp (Leaf)",
        "Tied > encoder.mlp (Leaf)",
    ],
    "strangers": [
        "Host > borrower (Borrower) > rotary (Leaf)",
        "Host > [Leaf] (Leaf)",
        "Host > [Leaf] (Leaf)",
        "Host > Guest: Guest > Guest: mlp (Leaf)",
        "Host > [Sequential] (Sequential) > features.1 (Leaf)",
    ],
    "two_models": [
        "teacher (Twin) > mlp (Leaf)",
        "student (Twin) > mlp (Leaf)",
        "critics[0] (Twin) > mlp (Leaf)",
        "Twin #4 > mlp (Leaf)",
    ],
    "hooked": ["Hooked > mlp (Leaf)", "Hooked > mlp (Leaf)", "Hooked"],
    "made": ["", "Made"],
    "settled": ["Sequential > 0 (Caller)", "Sequential > 1 (Caller)"],
}


def read_stacks(path: str) -> list[tuple[list[tuple[str, str, int]], int]]:
    with contextlib.closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True, timeout=60)) as data:
        frames = {
            row[0]: row[1:]
            for row in data.execute("SELECT location_id, function, file, role FROM frame")
        }
        nodes = {
            row[0]: row[1:] for row in data.execute("SELECT id, parent_id, location_id FROM stack")
        }
        sums = data.execute("SELECT stack_id, sum(launches) FROM cell_sum GROUP BY 1").fetchall()
    stacks = []
    for node, launches in sums:
        stack = []
        while node in nodes:
            node, location = nodes[node]
            stack.insert(0, frames.get(location, ("", "", 0)))
        stacks.append((stack, launches))
    return stacks


def spell(stack: list[tuple[str, str, int]]) -> str:
    modules = [frame for frame in stack if frame[2] == ROLE_MODULE]
    root = modules[0][0] if modules else ""
    return " > ".join(name if file == root else f"{file}: {name}" for name, file, _ in modules)


def check() -> None:
    found = collections.defaultdict(collections.Counter)
    for stack, launches in read_stacks("gpusample.data"):
        names = [frame[0] for frame in stack]
        assert not any("_call_impl" in name for name in names), names
        if stack and stack[0][2] == ROLE_THREAD:
            found[names[0]][spell(stack)] += launches
        if names[:1] in (["rebuilt"], ["settled"]):
            # A path may be missing, but never wrong.
            (site,) = (name[-1] for name in names if name.startswith("site_"))
            assert spell(stack).endswith((f" > {site} (Caller)", "[Caller] (Caller)")), (
                site,
                spell(stack),
            )
    assert sum(found["rebuilt"].values()) == 6, found["rebuilt"]
    for scene, stacks in EXPECTED.items():
        assert found[scene] == collections.Counter(stacks), (scene, found[scene])


if sys.argv[1] == "check":
    check()
    sys.exit()

from launcher import library  # noqa: E402

if any("stand_in" in folder for folder in sys.path):
    from torch.nn.modules import module as nn

    checkpoint_wrapper = nn.ActivationWrapper
else:
    from torch import nn
    from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper

kept = []


def launch(*_: Any) -> None:
    library.launch(b"", 1)


def keep(thing: Any) -> Any:
    kept.append(thing)
    return thing


def in_thread(name: str, function: Callable, *arguments: Any) -> None:
    thread = keep(threading.Thread(target=function, args=arguments, name=name))
    thread.start()
    thread.join()


def await_recorder() -> None:
    """Returns once the recorder has read every stack so far."""
    name = f"marker_{len(kept)}"
    in_thread(name, launch)
    while not any(
        stack[:1] == [(name, "", ROLE_THREAD)] and count
        for stack, count in read_stacks("gpusample.data.partial")
    ):
        time.sleep(0.1)


def kind(name: str, base: type) -> type:
    return type(name, (base,), {})


class Leaf(nn.Module):
    def forward(self, value: Any) -> Any:
        launch()
        return value


class Block(nn.Module):
    def __init__(self, mlp: nn.Module | None = None) -> None:
        super().__init__()
        self.mlp = mlp or Leaf()

    def forward(self, value: Any) -> Any:
        return self.mlp(value)


class Net(nn.Module):
    def __init__(self, wrap: Callable = lambda block: block) -> None:
        super().__init__()
        self.embed = Leaf()
        self.layers = nn.ModuleList([wrap(Block()), wrap(Block())])
        self.heads = nn.ModuleDict({"größe": nn.Sequential(Leaf())})
        # Each way in which Python keeps attributes: as bare values, beside a dict, and in one.
        vars(self.embed)
        for number in range(40):
            setattr(self.layers, f"setting_{number}", number)

    def forward(self, value: Any) -> Any:
        self.embed(value)
        for layer in self.layers:
            layer(value)
        return self.heads["größe"](value)


def recomputed_first() -> None:
    """No variable leads to the model, and its root is called only later."""
    hidden = keep([[[kind("Late", Net)()]]])
    hidden[0][0][0].layers[1](0)
    await_recorder()
    in_thread("later", hidden[0][0][0], 0)


def nested() -> None:
    keep(Net())(0)


class Talker(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.module = Leaf()

    def forward(self, value: Any) -> Any:
        return self.module(value)

    def generate(self) -> None:
        self(0)
        launch()


def direct() -> None:
    model = keep(Talker())
    model.forward(0)
    model.generate()
    model.module.forward(0)


def wrapped() -> None:
    keep(nn.DataParallel(kind("Wrapped", Net)(checkpoint_wrapper)))(0)


class Tied(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = Block()
        self.decoder = Block(self.encoder.mlp)
        self.decoder.owner = self

    def forward(self, value: Any) -> Any:
        self.encoder(value)
        self.decoder(value)
        return self.decoder.mlp(value)


def shared() -> None:
    keep(Tied())(0)


class Borrower(nn.Module):
    def forward(self, other: nn.Module) -> Any:
        return other(0)


class Host(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.rotary, self.borrower = Leaf(), Borrower()
        self.features = nn.Sequential(Leaf(), Leaf())
        self.unregistered = [Leaf(), kind("Guest", Block)()]

    def forward(self, value: Any) -> Any:
        self.borrower(self.rotary)
        Leaf()(value)
        for stranger in self.unregistered:
            stranger(value)
        return self.features[1:](value)


def strangers() -> None:
    keep(Host())(0)


Twin = kind("Twin", Block)
teacher, student, critics, _nameless = Twin(), Twin(), [Twin()], Twin()


def two_models() -> None:
    for call in teacher.__call__, student.__call__, critics[0].__call__, _nameless.__call__:
        call(0)


def hooked() -> None:
    model = keep(kind("Hooked", Block)())
    model.register_forward_hook(launch)
    model.mlp.register_forward_hook(launch)
    model(0)


class Made(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.reset()

    def reset(self) -> None:
        launch()


def made() -> None:
    keep(Made()).reset()


class Caller(nn.Module):
    def __init__(self, site: Callable) -> None:
        super().__init__()
        self.site = site

    def forward(self, value: Any) -> Any:
        return self.site()


def site_0() -> None:
    launch()


def site_1() -> None:
    launch()


def rebuilt() -> None:
    """A model is freed, and each layer of the next one lies where the other layer was."""
    first, second = Caller(site_0), Caller(site_1)
    model = nn.Sequential(first, second)
    model(0)
    await_recorder()
    model(0)
    del model
    # From outside this is the same as a reuse of the addresses, which no allocator promises.
    first.__init__(site_1)
    second.__init__(site_0)
    model = keep(nn.Sequential(second, first))
    model(0)
    await_recorder()
    time.sleep(0.25)
    in_thread("settled", model, 0)


for scene in EXPECTED:
    if scene == "settled":
        scene = "rebuilt"
    in_thread(scene, globals()[scene])
await_recorder()
