"""Starts ranks that hang in a collective, but for one. Each prints its pid once it is about to.

The arguments are the number of ranks, the odd one, and "spin" if that one is to keep running.
All end when standard input does.
"""

import os
import subprocess
import sys
import threading
import time


def all_reduce(library):
    library.launch(b"nccl_all_reduce", 100_000_000)
    print(os.getpid(), flush=True)
    library.synchronize()


def load_checkpoint(spins):
    print(os.getpid(), flush=True)
    while spins:
        pass
    lock = threading.Lock()
    lock.acquire()
    lock.acquire()


def end_with_input():
    os.read(0, 1)
    os._exit(0)


def train(rank, odd_rank):
    from launcher import library

    threading.Thread(target=end_with_input, name="watchdog").start()
    if rank == 0:
        threading.Thread(target=time.sleep, args=(1000,), name="logger").start()
    if rank == odd_rank:
        load_checkpoint("spin" in sys.argv)
    all_reduce(library)


if "RANK" in os.environ:
    train(int(os.environ["RANK"]), int(sys.argv[2]))
ranks = [
    subprocess.Popen([sys.executable, *sys.argv], env={**os.environ, "RANK": str(rank)})
    for rank in range(int(sys.argv[1]))
]
sys.exit(max(rank.wait() for rank in ranks))
