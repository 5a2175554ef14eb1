/* Paths as a process with another root sees them. No link and no ".." leads out of that root. */
#pragma once

/* An O_PATH descriptor, or -1. The links of /proc, which can jump anywhere, are refused. */
int path_open_in_root(int root_fd, const char *path);
/* The same for kernels without openat2, such as gVisor. path_open_in_root turns to it by itself. */
int path_walk_in_root(int root_fd, const char *path);
