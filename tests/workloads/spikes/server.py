"""A scheduler without CUDA feeds a worker that replays a graph. Prints the spikes that it made.

The scheduler's stalls run and sleep by turns. With --bursts it waits for a client in between.
"""

import argparse
import json
import multiprocessing
import random
import time
from multiprocessing.connection import Connection

STEP_US = 4000
STALL_S = 0.5
LONG_KERNEL_US = 400_000


def work(scheduler: Connection) -> None:
    import gpu  # noqa: PLC0415: only this process may start CUDA

    def decode_layer() -> None:
        gpu.launch("attention", STEP_US // 4)
        gpu.launch("gemm", STEP_US * 3 // 4)

    def sample_tokens(microseconds: int) -> None:
        gpu.launch("softmax", microseconds)

    gpu.call("begin_capture")
    decode_layer()
    gpu.call("end_capture")
    while microseconds := scheduler.recv():
        gpu.call("replay")
        sample_tokens(microseconds)
        gpu.synchronize()
        scheduler.send(None)


def send_requests(scheduler: Connection, mean_pause: float) -> None:
    chance = random.Random(1)
    while True:
        scheduler.send(chance.randint(3, 40))
        scheduler.recv()
        time.sleep(chance.expovariate(1 / mean_pause))


def evict_blocks(sleeps: bool) -> None:
    end = time.monotonic() + STALL_S
    if sleeps:
        time.sleep(STALL_S)
    while time.monotonic() < end:
        sum(range(200))


def save_checkpoint() -> None:
    time.sleep(0.2)


def start(function: object, *arguments: object) -> tuple[multiprocessing.Process, Connection]:
    near, far = multiprocessing.Pipe()
    process = multiprocessing.Process(target=function, args=(far, *arguments), daemon=True)
    process.start()
    return process, near


def schedule(options: argparse.Namespace) -> list[dict[str, object]]:
    process, worker = start(work)
    client = start(send_requests, options.bursts)[1] if options.bursts else None

    def step(microseconds: int = 100) -> None:
        worker.send(microseconds)
        worker.recv()

    step()
    began, truth = time.monotonic(), []
    plan = sorted((at, kind) for kind in ("gap", "kernel", "save") for at in vars(options)[kind])
    while plan or time.monotonic() < began + options.seconds:
        for _ in range(client.recv() if client else 1):
            step()
        if plan and time.monotonic() >= began + plan[0][0]:
            kind, at_ns = plan.pop(0)[1], time.time_ns()
            if kind == "save":
                save_checkpoint()
            elif kind == "gap":
                evict_blocks(sleeps=sum(spike["kind"] == "gap" for spike in truth) % 2 == 1)
                truth.append({"kind": kind, "at_ns": at_ns, "ns": time.time_ns() - at_ns})
            else:
                step(LONG_KERNEL_US)
                at_ns += STEP_US * 1000
                truth.append({"kind": kind, "at_ns": at_ns, "ns": LONG_KERNEL_US * 1000})
            step()
        if client:
            client.send(None)
    worker.send(0)
    process.join()
    return truth


if __name__ == "__main__":
    multiprocessing.set_start_method("spawn")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", type=float)
    for name in ("--gap", "--kernel", "--save"):
        parser.add_argument(name, type=float, nargs="*", default=[], metavar="AT")
    parser.add_argument("--bursts", type=float, metavar="MEAN_PAUSE")
    print(json.dumps(schedule(parser.parse_args())))
