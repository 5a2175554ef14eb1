/* Loads the eBPF program for libcuda's launch functions, attaches it, and hands over what it sends.
 */
#pragma once

#include <stdbool.h>

#include "bpf/launch_event.h"
#include "bpf/python_layout.h"
#include "bpf/snapshot.h"
#include "bpf/uprobe.h"

struct launch_probe;

struct launch_probe_setup {
	uint64_t seed;
	bool takes_stacks, takes_all_stacks;
	/* What they get is valid during the call only. A snapshot's cookie is its process's number.
	 */
	struct error *(*take_event)(void *context, const struct launch_event *event);
	struct error *(*take_snapshot)(void *context, const struct snapshot *snapshot);
	void *context;
	FILE *log; /* that of loader_load */
};

struct error *launch_probe_open(const struct launch_probe_setup *setup, struct launch_probe **ret);
/* Accepts NULL. Detach every link first. */
void launch_probe_close(struct launch_probe *probe);
struct uprobe_programs launch_probe_programs(const struct launch_probe *probe);
/* No call is counted during a pause. */
void launch_probe_pause(struct launch_probe *probe, bool is_paused);

/* Calls are counted only for a process that has been added, under a number of the caller's choice.
 */
struct error *launch_probe_add_process(struct launch_probe *probe, uint32_t process);
void launch_probe_remove_process(struct launch_probe *probe, uint32_t process);
/* All its calls so far that found the ring full. */
uint64_t launch_probe_lost(const struct launch_probe *probe, uint32_t process);
/* As stack_probe_set_python and stack_probe_set_cgo. */
struct error *launch_probe_set_python(struct launch_probe *probe, uint32_t process,
				      const struct python_layout *layout);
struct error *launch_probe_set_cgo(struct launch_probe *probe, uint32_t process,
				   const struct cgo_switch *cgo);
/* NULL forgets the shape. */
void launch_probe_set_control(struct launch_probe *probe, const struct launch_shape *shape,
			      const struct launch_control *control);

/* For an edge-triggered wait: it signals when the ring is filling up, and when a program begins. */
int launch_probe_fd(const struct launch_probe *probe);
/* It takes a bounded time, and says whether that was enough. */
struct error *launch_probe_consume(struct launch_probe *probe, bool *is_drained_ret);
