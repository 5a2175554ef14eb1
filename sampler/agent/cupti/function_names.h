/*
 * The function names in PC records. cupti_pcsampling.h makes them the client's to free once all
 * records are done with, but shares them with other samplers' records and with activity records,
 * and does not say when CUPTI itself is done. A free that came too soon would corrupt the target.
 * So they are kept for good, where a target's leak checker sees that they have an owner.
 */
#pragma once

/* Accepts NULL, and a name that it already has. */
void function_names_keep(const char *name);
