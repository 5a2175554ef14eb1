/* Loads the eBPF program, attaches it, and hands its snapshots over. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"
#include "bpf/snapshot.h"

struct stack_probe;
struct bpf_link;

/* The snapshot is valid during the call only, and its page count has been checked. */
typedef struct error *snapshot_handler(void *context, const struct snapshot *snapshot);

struct error *stack_probe_open(snapshot_handler *handler, void *context, struct stack_probe **ret);
/* Accepts NULL. Detach every link first. */
void stack_probe_close(struct stack_probe *probe);

/* Probes `offset` in the open file `fd`, for all threads of `pid` and for no other process. */
struct error *stack_probe_attach(struct stack_probe *probe, pid_t pid, int fd, uint64_t offset,
				 uint64_t cookie, struct bpf_link **ret);
/* Accepts NULL. */
void stack_probe_detach(struct bpf_link *link);

/* For an edge-triggered wait: it signals when the ring is filling up. */
int stack_probe_fd(const struct stack_probe *probe);
struct error *stack_probe_consume(struct stack_probe *probe);

/* Reads 8 bytes of the thread's stack; false if they were not copied. */
bool snapshot_read(const void *snapshot, uint64_t address, uint64_t *ret);
