"""Has a thread that spins, one in epoll_wait, and one in state D. A line of input ends them all.

It then prints what epoll_wait gave, which a stop would have failed.
"""

import ctypes
import os
import select
import threading

ended = False


def spin():
    while not ended:
        pass


def await_input():
    global ended
    poller = select.epoll()
    poller.register(0, select.EPOLLIN)
    # Python's own would go on after EINTR.
    result = ctypes.CDLL(None).epoll_wait(poller.fileno(), ctypes.create_string_buffer(64), 1, -1)
    ended = True
    os.open("fifo", os.O_RDWR)
    print(result, flush=True)


def spawn():
    """The parent of a vfork cannot be interrupted, and this child waits for the FIFO to open."""
    libc = ctypes.CDLL(None)
    actions = ctypes.create_string_buffer(256)
    libc.posix_spawn_file_actions_init(actions)
    libc.posix_spawn_file_actions_addopen(actions, 0, b"fifo", os.O_RDONLY, 0)
    libc.posix_spawn(None, b"/bin/true", actions, None, (ctypes.c_char_p * 2)(b"true"), None)


os.mkfifo("fifo")
for work in spawn, await_input:
    threading.Thread(target=work).start()
spin()
