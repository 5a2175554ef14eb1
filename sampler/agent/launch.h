/* The path of every launch: count it, and take a stack for a few. */
#pragma once

#include "sampler/agent/libraries.h"

/* Forgets the launches of an earlier recording, whose exits were never seen. */
void launch_reset(void);
bool launch_is_entry_point(CUpti_CallbackId id);
/* Unless the launch is sampled or of a new shape, these make no system call and take no lock. */
void launch_entered(CUpti_CallbackId id, const CUpti_CallbackData *call, uint32_t device);
void launch_returned(const CUpti_CallbackData *call);

/* What CUPTI may report between the two, on the same thread. */
void launch_saw_graph_node(void);
void launch_saw_module(void);
