#include "bpf/launch_probe.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>

#include "base/clock.h"
#include "bpf/kernel_flaws.h"
#include "bpf/loader.h"
#include "bpf/snapshot_parts.h"
#include "launch_probe.skel.h"

#define LONGEST_CONSUMPTION (200 * MILLISECOND)

struct launch_probe {
	struct launch_probe_setup setup;
	struct launch_probe_bpf *object;
	struct ring_buffer *ring;
	struct error *error;
	uint64_t deadline;
};

static int on_record(void *argument, void *data, size_t size)
{
	struct launch_probe *probe = argument;
	if (size == sizeof(struct launch_event))
		probe->error = probe->setup.take_event(probe->setup.context, data);
	else if (snapshot_is_sound(data, size))
		probe->error = probe->setup.take_snapshot(probe->setup.context, data);
	return probe->error || clock_coarse() > probe->deadline ? -1 : 0;
}

struct uprobe_programs launch_probe_programs(const struct launch_probe *probe)
{
	return (struct uprobe_programs){ probe->object->progs.on_launch,
					 probe->object->progs.on_launch_multi };
}

static struct error *load(struct launch_probe *probe)
{
	loader_silence_libbpf();
	struct launch_probe_bpf *object = probe->object = launch_probe_bpf__open();
	if (!object || uprobe_prepare(launch_probe_programs(probe)) != 0)
		return loader_explain(errno, "open the eBPF program");
	object->rodata->may_wake = !kernel_here(kernel_defers_wakeups);
	object->rodata->seed = probe->setup.seed;
	object->rodata->takes_stacks = probe->setup.takes_stacks;
	object->rodata->takes_all_stacks = probe->setup.takes_all_stacks;
	struct bpf_program *program;
	bpf_object__for_each_program(program, object->obj)(void) bpf_program__set_autoload(
		program,
		program == object->progs.on_launch || program == object->progs.on_launch_multi);
	TRY(loader_load(object->skeleton, probe->setup.log));
	probe->ring = ring_buffer__new(launch_probe_fd(probe), on_record, probe, NULL);
	return probe->ring ? NULL : loader_explain(errno, "map the eBPF program's ring");
}

struct error *launch_probe_open(const struct launch_probe_setup *setup, struct launch_probe **ret)
{
	struct launch_probe *probe = malloc(sizeof(*probe));
	TRY_ALLOC(probe);
	*probe = (struct launch_probe){ .setup = *setup };
	struct error *error = load(probe);
	if (error)
		launch_probe_close(probe);
	else
		*ret = probe;
	return error;
}

void launch_probe_close(struct launch_probe *probe)
{
	if (!probe)
		return;
	ring_buffer__free(probe->ring);
	launch_probe_bpf__destroy(probe->object);
	free(probe);
}

void launch_probe_pause(struct launch_probe *probe, bool is_paused)
{
	probe->object->bss->is_paused = is_paused;
}

/* A NULL value removes the key. */
static bool store(const struct bpf_map *map, const void *key, const void *value)
{
	if (value)
		return bpf_map_update_elem(bpf_map__fd(map), key, value, BPF_ANY) == 0;
	(void)bpf_map_delete_elem(bpf_map__fd(map), key);
	return true;
}

struct error *launch_probe_add_process(struct launch_probe *probe, uint32_t process)
{
	if (!store(probe->object->maps.processes, &process, &(struct launch_process){ 0 }))
		return error_os(errno, "cannot tell the eBPF program of another process");
	launch_probe_set_control(probe, &(struct launch_shape){ .process = process },
				 &(struct launch_control){ 0 });
	return NULL;
}

void launch_probe_remove_process(struct launch_probe *probe, uint32_t process)
{
	store(probe->object->maps.processes, &process, NULL);
	launch_probe_set_control(probe, &(struct launch_shape){ .process = process }, NULL);
}

uint64_t launch_probe_lost(const struct launch_probe *probe, uint32_t process)
{
	struct launch_process state = { 0 };
	(void)bpf_map_lookup_elem(bpf_map__fd(probe->object->maps.processes), &process, &state);
	return state.lost;
}

struct error *launch_probe_set_python(struct launch_probe *probe, uint32_t process,
				      const struct python_layout *layout)
{
	return store(probe->object->maps.pythons, &(uint64_t){ process }, layout)
		       ? NULL
		       : error_os(errno, "cannot tell the eBPF program of Python");
}

struct error *launch_probe_set_cgo(struct launch_probe *probe, uint32_t process,
				   const struct cgo_switch *cgo)
{
	return store(probe->object->maps.cgo_switches, &(uint64_t){ process }, cgo)
		       ? NULL
		       : error_os(errno, "cannot tell the eBPF program of Go");
}

/* If the table is full, the shape goes on without stacks, and is still counted. */
void launch_probe_set_control(struct launch_probe *probe, const struct launch_shape *shape,
			      const struct launch_control *control)
{
	store(probe->object->maps.controls, shape, control);
}

int launch_probe_fd(const struct launch_probe *probe)
{
	return bpf_map__fd(probe->object->maps.snapshots);
}

struct error *launch_probe_consume(struct launch_probe *probe, bool *is_drained_ret)
{
	probe->deadline = clock_coarse() + LONGEST_CONSUMPTION;
	*is_drained_ret = ring_buffer__consume(probe->ring) >= 0;
	return TAKE(probe->error);
}
