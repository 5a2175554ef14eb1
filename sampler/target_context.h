/* What the targets of a recording have in common. */
#pragma once

#include "sampler/cpu/host_sampler.h"
#include "sampler/flight/flight_recorder.h"
#include "sampler/health/monitor.h"
#include "sampler/ipc/agent_link.h"
#include "sampler/pc/cubin_store.h"

struct target_context {
	struct session session;
	struct stack_tree tree;
	struct cubin_store cubins;
	struct stack_service *stacks; /* NULL without stacks */
	struct host_sampler host;
	struct flight_recorder flight;
	struct health_monitor health;
	struct agent_settings settings;
	double overhead;	  /* the part of a thread's time that stacks may take */
	bool insists_on_sampling; /* also where the target seems to lack the rights */
	bool is_delayed;	  /* agents stay out of range while this is set */
};
