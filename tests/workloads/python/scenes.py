"""Launches from every kind of Python frame, and writes down what `traceback` saw at each launch.

compare.py holds the recording against that. With arguments, only those scenes run.
"""

import asyncio
import collections
import contextlib
import gc
import json
import os
import signal
import sys
import threading
import traceback
import types

from launcher import Callback, holding_gil, library

seen = []
qualified_names = {}


def qualified_name(code):
    if sys.version_info >= (3, 11):
        return code.co_qualname
    # Only a function knows it in 3.10. gpusample finds it for each def whose source it can read.
    if code.co_name.startswith("<") or not os.path.exists(code.co_filename):
        return code.co_name
    if code not in qualified_names:
        functions = [
            owner for owner in gc.get_referrers(code) if isinstance(owner, types.FunctionType)
        ]
        qualified_names[code] = functions[0].__qualname__
    return qualified_names[code]


def note():
    frames = []
    for frame, line in traceback.walk_stack(sys._getframe(1)):
        code = frame.f_code
        if code is through_c.__code__:
            frames.append("call_back")
        name = qualified_name(code)
        frames.append(f"{name} ({os.path.basename(code.co_filename)}:{line})")
    seen.append(";".join([*reversed(frames), "launch"]))
    return b""


def launch():
    library.launch(note(), 1)


def through_c(function):
    library.call_back(Callback(function))


class Outer:
    class Layer:
        def __init__(self):
            launch()

        def __call__(self, depth):
            return self.forward(depth)

        def forward(self, depth):
            return self(depth - 1) if depth else launch()

        @property
        def weight(self):
            return launch()

        def __del__(self):
            launch()


def methods():
    # Often enough for the interpreter to specialize the calls.
    for _ in range(40):
        layer = Outer.Layer()
        layer(3)
        assert layer.weight is None
        del layer


def lines():
    launch()
    holding_gil.launch(note(), 1)
    assert [launch() for _ in range(2)] == sorted(
        [None],
        key=lambda _: launch(),
    ) * 2
    try:
        raise KeyError
    except KeyError:
        launch()

    class Body:
        launch()


def names():
    long_body = "    x = [x, 1]\n" * 1500
    for name, file in (
        ("größe", "é.py"),
        ("模型", "模型.py"),
        ("f" * 300, "/" + "d/" * 200 + "🙂.py"),
    ):
        source = (
            f"def {name}(x):\n    launch()\n{long_body}    launch()\n" + "\n" * 400 + f"{name}(0)"
        )
        exec(compile(source, file, "exec"), {"launch": launch})


def native_frames_between():
    through_c(lambda: Outer.Layer().weight or through_c(launch))


def generators():
    def inner():
        try:
            yield launch()
            yield through_c(launch)
        except KeyError:
            yield launch()

    def outer():
        launch()
        yield from inner()

    for _ in range(20):
        for _ in outer():
            launch()
    running = outer()
    next(running)
    running.throw(KeyError)

    @contextlib.contextmanager
    def scope():
        yield launch()
        launch()

    with scope():
        launch()


def coroutines():
    async def step():
        launch()
        await asyncio.sleep(0)
        through_c(launch)

    async def steps():
        await step()
        await asyncio.gather(step(), step())

    asyncio.run(steps())


def threads():
    together = threading.Barrier(4)

    def run(depth):
        together.wait()
        for _ in range(15):
            recurse(depth, launch)

    workers = [threading.Thread(target=run, args=[depth]) for depth in (1, 2, 3)]
    for worker in workers:
        worker.start()
    run(0)
    for worker in workers:
        worker.join()
    library.call_from_native_thread(Callback(launch), 5)


def signal_handler():
    signal.signal(signal.SIGUSR2, lambda *_: launch())
    signal.raise_signal(signal.SIGUSR2)


def freed_code():
    addresses = set()
    for number in range(100, 200):
        scope = {"launch": launch}
        exec("def made_%d():%s    launch()" % (number, "\n" * (1 + number % 7)), scope)
        addresses.add(id(scope[f"made_{number}"].__code__))
        scope[f"made_{number}"]()
        scope.clear()
        # Without the GIL, only the collector frees code.
        if "t" in sys.abiflags and number % 10 == 0:
            gc.collect()
    assert len(addresses) < 100, "no code object took the place of another"


def recurse(depth, function):
    return recurse(depth - 1, function) if depth else function()


def deep():
    recurse(1024, launch)
    Outer.Layer()(100)
    scope = {"f0": launch}
    exec("".join(f"def f{i + 1}(): f{i}()\n" for i in range(1024)), scope)
    scope["f1024"]()


def too_deep():
    through_c(lambda: recurse(5000, lambda: through_c(launch)))


SCENES = "methods lines names native_frames_between generators coroutines threads signal_handler freed_code deep"

sys.setrecursionlimit(10000)
for scene in sys.argv[1:] or SCENES.split():
    globals()[scene]()
with open("expected.json", "w") as expected:
    json.dump(collections.Counter(seen), expected)
