"""Workers that say who they are only once they run. The first argument names the scene."""

import contextlib
import ctypes
import multiprocessing
import os
import resource
import select
import signal
import sys
import time


def set_title(title: str) -> None:
    """As setproctitle does: moves the environment, and writes over it and the arguments."""
    for name, value in os.environ.items():
        os.putenv(name, value)
    with open("/proc/self/stat") as stat:
        start, _, _, end = map(int, stat.read().rpartition(")")[2].split()[45:49])
    ctypes.memset(start, 0, end - start)
    ctypes.memmove(start, title.encode(), len(title))


def start_cuda() -> ctypes.CDLL:
    library = ctypes.CDLL(os.environ["LIBLAUNCH"])
    assert library.start_cuda() == 0
    return library


def work(library: ctypes.CDLL, launches: int) -> None:
    for _ in range(launches):
        library.launch(b"step", 2000)
        library.synchronize()


def worker(rank: int) -> None:
    """Rank 0 says so before it starts CUDA, and rank 1 after its first launches."""
    if rank == 0:
        os.environ["RANK"] = "0"
    library = start_cuda()
    work(library, 10)
    os.environ["RANK"] = str(rank)
    set_title(f"VLLM::Worker_TP{rank} --api-key {os.environ['HF_TOKEN']}")
    work(library, 200)


def start_workers(method: str) -> None:
    time.sleep(0.3)
    workers = [
        multiprocessing.get_context(method).Process(target=worker, args=(rank,))
        for rank in range(2)
    ]
    for process in workers:
        process.start()
    for process in workers:
        process.join()
        assert process.exitcode == 0


def serve() -> None:
    """Works until its input ends."""
    set_title("ray::Worker")
    os.environ["CUDA_HOME"] = os.path.abspath("toolkit")
    library = start_cuda()
    print("ready", flush=True)
    while not select.select([sys.stdin], [], [], 0.005)[0]:
        work(library, 1)


def starve(free: int) -> None:
    """Starts CUDA with only so many descriptors left."""
    library = ctypes.CDLL(os.environ["LIBLAUNCH"])
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
    taken = []
    with contextlib.suppress(OSError):
        while True:
            taken.append(os.dup(0))
    for descriptor in taken[:free]:
        os.close(descriptor)
    assert library.start_cuda() == 0
    for descriptor in taken[free:]:
        os.close(descriptor)
    work(library, 5)


def end(how: str) -> None:
    work(start_cuda(), 5)
    if how == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    if how == "exec":
        os.execv("/bin/sleep", ["sleep", "2"])


def end_workers() -> None:
    """Waits late, so that any kernel can tell how they ended."""
    context = multiprocessing.get_context("fork")
    workers = {how: context.Process(target=end, args=(how,)) for how in ("return", "kill", "exec")}
    for how, process in workers.items():
        process.start()
        print(how, process.pid, flush=True)
    time.sleep(1)


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        serve()
    elif sys.argv[1] == "starve":
        starve(int(sys.argv[2]))
    elif sys.argv[1] == "end":
        end_workers()
    else:
        start_workers(sys.argv[1])
