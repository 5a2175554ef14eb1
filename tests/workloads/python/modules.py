"""Calls PyTorch's modules in every way, each in a named thread, and checks what was recorded.

    gpusample record --stacks all -- python modules.py run|spin|unknown
    python modules.py check

`check` is for `run`. With stand_in/ on the path, it needs no PyTorch.
"""

import asyncio
import collections
import concurrent.futures
import contextlib
import linecache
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
    "captured": 3 * ["Captured > mlp (Leaf)"],
    "notebook_with_a_long_name": ["Cell0", "Cell1", "Cell2"],
    "made": ["", "Made"],
    "settled": ["Sequential > 0 (Caller)", "Sequential > 1 (Caller)"],
}


CELL = "class Cell(nn.Module):\n    def forward(self):\n        launch('größe', '模型')\nkeep(kind(name, Cell)())()\n"
CELL_FILES = "<ipython-input-1-0123>", "/nonexistent/ipykernel_1/2.py"


def open_recording(path: str = "gpusample.data") -> sqlite3.Connection:
    return sqlite3.connect(f"file:{path}?mode=ro", uri=True, timeout=60)


def read_stacks() -> list[tuple[list[tuple[str, str, int]], int]]:
    with contextlib.closing(open_recording()) as data:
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
    for stack, launches in read_stacks():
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
    with contextlib.closing(open_recording()) as data:
        sources = dict(data.execute("SELECT path, text FROM source WHERE NOT changed"))
        functions = data.execute(
            "SELECT function FROM frame WHERE file = ?", CELL_FILES[:1]
        ).fetchall()
    assert [sources.get(file) for file in CELL_FILES] == 2 * [CELL.encode()], list(sources)
    assert ("Cell.forward",) in functions and "<string>" not in sources, functions
    assert sum(found["rebuilt"].values()) == 6, found["rebuilt"]
    for scene, stacks in EXPECTED.items():
        assert found[scene] == collections.Counter(stacks), (scene, found[scene])


if sys.argv[1] == "check":
    check()
    sys.exit()

from launcher import Callback, library  # noqa: E402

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


def is_recorded(thread: str) -> bool:
    # The recorder takes no lock, so a read may meet one of its commits.
    with (
        contextlib.suppress(sqlite3.DatabaseError),
        contextlib.closing(open_recording("gpusample.data.partial")) as data,
    ):
        query = "SELECT count(*) FROM frame WHERE function = ? AND role = ?"
        return data.execute(query, (thread, ROLE_THREAD)).fetchone() != (0,)
    return False


def await_recorder() -> None:
    """Returns once the recorder has read every stack so far."""
    name = f"marker_{len(kept)}"
    in_thread(name, launch)
    while not is_recorded(name):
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

    def forward(self, value: Any) -> Any:
        self.encoder(value)
        self.decoder(value)
        return self.decoder.mlp(value)


def shared() -> None:
    # A cycle has no top, and PyTorch cannot save one. Reading it must end all the same.
    ring = keep(Block())
    ring.mlp.owner = ring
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


def captured() -> None:
    model = keep(kind("Captured", Block)())
    assert library.call_through_graph(Callback(lambda: model(None)), 3) == 0


def notebook_with_a_long_name() -> None:
    for number, file in enumerate([*CELL_FILES, "<string>"]):
        linecache.cache[file] = len(CELL), None, CELL.splitlines(keepends=True), file
        exec(compile(CELL, file, "exec"), {**globals(), "name": f"Cell{number}"})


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


def run() -> None:
    for scene in EXPECTED:
        name = "rebuilt" if scene == "settled" else scene
        in_thread(name, globals()[name])


class Spinner(nn.Module):
    def forward(self, value: Any) -> None:
        """Computes until a CPU sample of it has been recorded."""
        while not is_recorded("spinner"):
            until = time.thread_time() + 0.03
            while time.thread_time() < until:
                sum(range(1000))
            time.sleep(0.1)


def spin() -> None:
    unnamed = keep(threading.Thread(target=launch))
    unnamed.start()
    unnamed.join()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        pool.submit(launch).result()
    asyncio.run(asyncio.to_thread(launch))
    in_thread("spinner", keep(Block(Spinner())), 0)


def unknown() -> None:
    """A PyTorch that keeps its children elsewhere."""
    model = keep(Leaf())
    del model._modules
    for _ in range(3):
        model(0)


globals()[sys.argv[1]]()
await_recorder()
