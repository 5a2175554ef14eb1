#include "report/compare/diff/step_costs.h"

#include "base/communication.h"
#include "symbolize/join/own_code.h"

const char *const step_part_names[] = { "compute", "communication", "transfer", "idle" };

static const char unattributed[] = "[unattributed]", idle_time[] = "[idle]";

/* In the steady slices of one GPU. `scale` turns that time into its part of a step. */
struct kernel_time {
	double ns, scale;
};

struct stack_time {
	size_t gpu;
	const struct kernel *kernel;
	const struct path *stack;
	const struct kernel_time *whole;
	struct amount amount;
};

double step_part_ns(const struct step_parts *parts, enum step_part part)
{
	return (const double[]){ parts->compute_ns, parts->communication_ns, parts->transfer_ns,
				 parts->idle_ns }[part];
}

static enum step_part part_of(const struct kernel *kernel)
{
	if (kernel->kind == WORK_TRANSFER)
		return PART_TRANSFER;
	return kernel_is_communication(kernel->symbol) ? PART_COMMUNICATION : PART_COMPUTE;
}

/* `ret` may be NULL. */
static struct error *add(struct step_costs *costs, size_t gpu, struct step_item_key key, double ns,
			 struct step_item **ret)
{
	TRY_ALLOC(key.name = table_intern(costs->names, key.name));
	TRY_ALLOC(key.file = table_intern(costs->names, key.file ?: ""));
	struct step_item *item = table_put(&costs->items, &key, sizeof(key), sizeof(*item), NULL);
	TRY_ALLOC(item);
	item->key = key;
	step_amounts *amounts = &costs->gpus[costs->side].items[gpu];
	while (amounts->count <= table_index(item))
		TRY(vec_add(amounts, 0));
	amounts->items[table_index(item)] += ns;
	if (ret)
		*ret = item;
	return NULL;
}

/* `site` may be NULL. */
static struct error *add_caller(struct step_costs *costs, size_t gpu, const struct frame *site,
				enum step_part part, double ns, bool is_estimate)
{
	struct step_item *item;
	TRY(add(costs, gpu,
		(struct step_item_key){ site ? site->short_name : unattributed,
					site && site->line ? path_base(site->file) : NULL, NULL,
					BREAKDOWN_CALLERS, part },
		ns, &item));
	item->is_estimate |= is_estimate;
	if (site && ns > item->line_ns[costs->side]) {
		item->line_ns[costs->side] = ns;
		item->line[costs->side] = site->line;
	}
	return NULL;
}

static struct error *add_named(struct step_costs *costs, size_t gpu, enum breakdown breakdown,
			       const char *name, enum step_part part, double ns)
{
	return add(costs, gpu, (struct step_item_key){ name, NULL, NULL, breakdown, part }, ns,
		   NULL);
}

static struct error *add_without_stack(struct step_costs *costs, size_t gpu, enum step_part part,
				       double ns)
{
	TRY(add_caller(costs, gpu, NULL, part, ns, true));
	return add_named(costs, gpu, BREAKDOWN_MODULES, unattributed, STEP_PARTS, ns);
}

static struct error *add_stack(struct step_costs *costs, const struct stack_time *time)
{
	double ns = (double)time->amount.value * time->whole->scale;
	if (ns <= 0)
		return NULL;
	TRY(add_caller(costs, time->gpu, path_caller(time->stack), part_of(time->kernel), ns,
		       time->amount.estimated));
	struct label_node *node;
	enum pass pass;
	TRY(label_tree_node(&costs->modules, time->stack, &node, &pass));
	struct step_item *item;
	TRY(add(costs, time->gpu,
		(struct step_item_key){ node->name, NULL, node->is_rest ? NULL : node,
					BREAKDOWN_MODULES, STEP_PARTS },
		ns, &item));
	item->is_estimate |= time->amount.estimated;
	return NULL;
}

static struct error *add_part(struct step_costs *costs, size_t gpu, enum step_part part)
{
	const struct gpu_steps *steps = &costs->run->steps.gpus.items[gpu];
	double whole = step_part_ns(&steps->mean, part), sum = 0;
	if (whole <= 0)
		return NULL;
	vec_each(work, &steps->work)
		sum += part_of(work->kernel) == part ? work->ns : 0;
	if (sum <= 0) {
		TRY(add_named(costs, gpu, BREAKDOWN_KERNELS, unattributed, part, whole));
		return add_without_stack(costs, gpu, part, whole);
	}
	vec_each(work, &steps->work) {
		if (part_of(work->kernel) != part)
			continue;
		double ns = whole * work->ns / sum;
		TRY(add_named(costs, gpu, BREAKDOWN_KERNELS, work->kernel->name, part, ns));
		const void *key[] = { work->kernel, (void *)(uintptr_t)steps->gpu_id };
		struct kernel_time *time = table_find(&costs->kernels, key, sizeof(key));
		if (time)
			time->scale += ns / time->ns;
		else
			TRY(add_without_stack(costs, gpu, part, ns));
	}
	return NULL;
}

static struct error *add_gpu(struct step_costs *costs, size_t gpu)
{
	const struct gpu_steps *steps = &costs->run->steps.gpus.items[gpu];
	TRY(vec_add(&costs->gpus[costs->side], (step_amounts){ 0 }));
	if (!steps->count || !steps->has_parts)
		return NULL;
	for (enum step_part part = 0; part < PART_IDLE; part++) {
		if (part != PART_COMMUNICATION || !costs->without_communication)
			TRY(add_part(costs, gpu, part));
	}
	double idle_ns = steps->mean.idle_ns;
	TRY(add_named(costs, gpu, BREAKDOWN_KERNELS, idle_time, PART_IDLE, idle_ns));
	TRY(add_named(costs, gpu, BREAKDOWN_MODULES, idle_time, STEP_PARTS, idle_ns));
	/* Samples say where in the code an idle time went. */
	vec_each(idle, &steps->idle)
		TRY(add_caller(costs, gpu, idle->site, PART_IDLE, idle->ns, true));
	return steps->idle.count ? NULL : add_caller(costs, gpu, NULL, PART_IDLE, idle_ns, false);
}

/* Of the recording that was joined last, whose GPUs end before `end`. */
static struct error *add_recording(struct step_costs *costs, size_t end)
{
	while (costs->gpus[costs->side].count < end)
		TRY(add_gpu(costs, costs->gpus[costs->side].count));
	table_each(struct stack_time, time, &costs->stacks)
		TRY(add_stack(costs, time));
	table_deinit(&costs->kernels);
	table_deinit(&costs->stacks);
	return NULL;
}

static struct error *begin_recording(void *context, const struct recording *recording)
{
	struct step_costs *costs = context;
	return add_recording(costs, costs->run->steps.first_of_recording);
}

static struct error *observe_slice(void *context, const struct charge *charge)
{
	struct step_costs *costs = context;
	const struct run_steps *steps = &costs->run->steps;
	if (charge->metric != METRIC_TIME || !charge->gpu || !charge->amount.value)
		return NULL;
	size_t gpu = steps->first_of_recording;
	while (gpu < steps->gpus.count && steps->gpus.items[gpu].gpu_id != charge->gpu->id)
		gpu++;
	if (gpu == steps->gpus.count || !gpu_steps_cover(&steps->gpus.items[gpu], charge->slice))
		return NULL;
	const void *key[] = { charge->kernel, (void *)(uintptr_t)charge->gpu->id, charge->stack };
	struct kernel_time *whole =
		table_put(&costs->kernels, key, 2 * sizeof(*key), sizeof(*whole), NULL);
	struct stack_time *time = table_put(&costs->stacks, key, sizeof(key), sizeof(*time), NULL);
	TRY_ALLOC(whole && time);
	whole->ns += (double)charge->amount.value;
	*time = (struct stack_time){ gpu, charge->kernel, charge->stack, whole, time->amount };
	amount_add(&time->amount, charge->amount);
	return NULL;
}

const struct charge_observer *step_costs_begin(struct step_costs *costs, enum side side,
					       const struct run *run, bool without_communication,
					       struct table *names)
{
	costs->modules.kind = FRAME_MODULE;
	costs->run = run;
	costs->side = side;
	costs->without_communication = without_communication;
	costs->names = names;
	costs->observer = (struct charge_observer){ NULL, costs, observe_slice, begin_recording };
	return &costs->observer;
}

struct error *step_costs_end(struct step_costs *costs)
{
	return add_recording(costs, costs->run->steps.gpus.count);
}

void step_costs_deinit(struct step_costs *costs)
{
	for (enum side side = 0; side < SIDES; side++) {
		vec_each(amounts, &costs->gpus[side])
			vec_free(amounts);
		vec_free(&costs->gpus[side]);
	}
	label_tree_deinit(&costs->modules);
	table_deinit(&costs->items);
	table_deinit(&costs->kernels);
	table_deinit(&costs->stacks);
}
