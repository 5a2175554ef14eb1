"""Keeps the GPU waiting for the GIL, for collections and for a lock, and prints how long, as JSON.

The arguments are the number of steps, and which of gil, gc and lock each step has. With RARE in the
environment, the stalls are long, and each follows a second of steady work.
"""

import gc
import json
import os
import sys
import threading
import time

from launcher import library

RARE = "RARE" in os.environ
STALL = 0.3 if RARE else 0.05
turn, begun = threading.Semaphore(0), threading.Semaphore(0)
spent = {"gil": 0, "gc": 0, "lock": 0}


def hog():
    until = time.thread_time() + STALL
    while time.thread_time() < until:
        pass


def hog_in_turns():
    while turn.acquire():
        begun.release()
        hog()


def site_gil():
    turn.release()
    begun.acquire()


def site_gc():
    until = time.thread_time() + (STALL if RARE else 0)
    gc.collect()
    while time.thread_time() < until:
        gc.collect()


def site_lock():
    threading.Event().wait(STALL)


# The hog keeps the GIL for its whole turn, as a call into C would.
sys.setswitchinterval(1)
gc.disable()
heap = [[] for _ in range(600_000)] if "gc" in sys.argv else []
threading.Thread(target=hog_in_turns, name="tokenizer", daemon=True).start()
# The recorder learns of this thread from its first launch.
library.launch(b"work", 300000)
library.synchronize()
for _ in range(int(sys.argv[1])):
    for name in sys.argv[2:]:
        for _ in range(120 if RARE else 0):
            library.launch(b"work", 10000)
            library.synchronize()
        start = time.monotonic_ns()
        globals()[f"site_{name}"]()
        spent[name] += time.monotonic_ns() - start
        library.launch(b"work", 2000)
        library.synchronize()
# The collections at the exit shall be short.
gc.freeze()
print(json.dumps(spent), flush=True)
