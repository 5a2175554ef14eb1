"""The guide's inference server. Prefill's grid follows the prompt, and decoding replays a graph."""

import random
import signal
import sys
import time

import gpu


def decode_layer():
    gpu.launch("attention", 400)
    gpu.launch("gemm", 600)


def prefill(tokens):
    gpu.launch("attention", tokens, blocks=tokens)


def evict_blocks():
    time.sleep(0.3)


def serve():
    gpu.call("begin_capture")
    decode_layer()
    gpu.call("end_capture")
    print("ready", flush=True)
    evicted_at = time.monotonic()
    while True:
        prefill(random.randint(256, 2047))
        gpu.call("replay")
        gpu.synchronize()
        time.sleep(0.003)
        if time.monotonic() > evicted_at + 1.7:
            evict_blocks()
            evicted_at = time.monotonic()


signal.signal(signal.SIGTERM, lambda *_: sys.exit())
serve()
