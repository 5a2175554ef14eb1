#include "sampler/agent/hooks/nvtx.h"

#define NVTX_NO_IMPL
#include <errno.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>

#include "base/util.h"
#include "sampler/agent/runtime/callback_refs.h"
#include "sampler/agent/runtime/channel.h"
#include "sampler/agent/runtime/range_names.h"
#include "sampler/agent/switching/record_range.h"

enum {
	/* Ranges that were started, as opposed to pushed, and have not ended. */
	STARTED_SLOTS = 4096,
	/* The lowest bit of their ids. */
	ID_IS_WANTED = 1,
	REGISTERED_BYTES = 64 << 20,
};

struct open_range {
	struct range_name *name;
	const void *domain;
	nvtxRangeId_t id; /* 0 for one that was pushed */
};

static __thread struct thread_ranges {
	struct open_range open[AGENT_MAX_RANGE_DEPTH];
	size_t count;
	/* Pushes that found no room, and which of those is the outermost wanted one, from 1. */
	size_t too_deep, wanted_too_deep;
} ranges;

/* Any thread may end a started range, so the thread that started it looks here. */
static _Atomic nvtxRangeId_t started[STARTED_SLOTS];
static atomic_bool is_injected;

static _Atomic nvtxRangeId_t *slot_of(nvtxRangeId_t id)
{
	return &started[id / 2 % STARTED_SLOTS];
}

static void forget_ended(struct thread_ranges *own)
{
	size_t kept = 0;
	for (const struct open_range *range = own->open; range < own->open + own->count; range++) {
		if (!range->id || *slot_of(range->id) == range->id)
			own->open[kept++] = *range;
	}
	own->count = kept;
}

static bool note_open(struct thread_ranges *own, struct open_range range)
{
	if (own->count == AGENT_MAX_RANGE_DEPTH)
		forget_ended(own);
	if (own->count == AGENT_MAX_RANGE_DEPTH || own->too_deep)
		return false;
	own->open[own->count++] = range;
	return true;
}

static void count_entry(struct range_name *name)
{
	if (!channel_is_open())
		return;
	unsigned lane = callback_ref();
	if (channel_is_open())
		range_name_count(name);
	callback_unref(lane);
}

/* Pushes and pops return what they would without a tool. */
static int push(nvtxDomainHandle_t domain, struct range_name *name)
{
	struct thread_ranges *own = &ranges;
	count_entry(name);
	bool counts = name->is_wanted;
	if (!note_open(own, (struct open_range){ name, domain })) {
		own->too_deep++;
		counts &= !own->wanted_too_deep;
		if (counts)
			own->wanted_too_deep = own->too_deep;
	}
	if (counts)
		record_range_enter();
	return NVTX_NO_PUSH_POP_TRACKING;
}

/* Returns whether the range was a wanted one. Each domain has a stack of its own. */
static bool remove_innermost(struct thread_ranges *own, nvtxDomainHandle_t domain)
{
	if (own->too_deep) {
		bool was_wanted = own->too_deep-- == own->wanted_too_deep;
		if (was_wanted)
			own->wanted_too_deep = 0;
		return was_wanted;
	}
	for (size_t i = own->count; i--;) {
		struct open_range *range = &own->open[i];
		if (range->id || range->domain != domain)
			continue;
		bool was_wanted = range->name->is_wanted;
		memmove(range, range + 1, (--own->count - i) * sizeof(*range));
		return was_wanted;
	}
	return false;
}

static int NVTX_API domain_pop(nvtxDomainHandle_t domain)
{
	if (remove_innermost(&ranges, domain))
		record_range_leave();
	return NVTX_NO_PUSH_POP_TRACKING;
}

static nvtxRangeId_t start(nvtxDomainHandle_t domain, struct range_name *name)
{
	static _Atomic nvtxRangeId_t last;
	count_entry(name);
	nvtxRangeId_t id = 0;
	/* If all slots are taken, by ranges that are never ended, one of those gives way. */
	for (size_t i = 0; i < STARTED_SLOTS && (!id || *slot_of(id)); i++)
		id = ++last * 2 + (name->is_wanted ? ID_IS_WANTED : 0);
	if (name->is_wanted)
		record_range_enter();
	if (atomic_exchange(slot_of(id), id) & ID_IS_WANTED)
		record_range_leave();
	(void)note_open(&ranges, (struct open_range){ name, domain, id });
	return id;
}

static void NVTX_API end(nvtxRangeId_t id)
{
	nvtxRangeId_t expected = id;
	if (atomic_compare_exchange_strong(slot_of(id), &expected, 0) && (id & ID_IS_WANTED))
		record_range_leave();
}

struct utf8 {
	char text[RANGE_NAME_SIZE];
};

/* The C library's conversion would follow the target's locale. */
static struct utf8 from_wide(const wchar_t *wide)
{
	struct utf8 result = { "" };
	for (size_t size = 0; wide && *wide && size + 4 < sizeof(result.text); wide++) {
		uint32_t code = (uint32_t)*wide <= 0x10ffff ? (uint32_t)*wide : 0xfffd;
		int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
		result.text[size++] = (char)((more ? 0xff80U >> more : 0) | code >> 6 * more);
		while (more--)
			result.text[size++] = (char)(0x80 | (code >> 6 * more & 0x3f));
	}
	return result;
}

static struct range_name *name_narrow(nvtxDomainHandle_t domain, const char *text)
{
	return range_name_of(text ? text : "", range_name_check(domain));
}

static struct range_name *name_wide(nvtxDomainHandle_t domain, const wchar_t *text)
{
	return name_narrow(domain, from_wide(text).text);
}

/* Most registered strings name no range: XLA registers three payloads for each name. */
struct registered {
	const struct range_name *domain;
	_Atomic(struct range_name *) name; /* from its first use on */
	char text[];
};

/* Gives a struct registered or, past the bound on those, a name. */
static void *NVTX_API register_narrow(nvtxDomainHandle_t domain, const char *text)
{
	static atomic_size_t used;
	size_t length = text ? strnlen(text, RANGE_NAME_SIZE - 1) : 0;
	size_t size = sizeof(struct registered) + length + 1;
	int target_errno = errno;
	struct registered *string =
		atomic_fetch_add(&used, size) < REGISTERED_BYTES ? calloc(1, size) : NULL;
	errno = target_errno;
	if (!string)
		return name_narrow(domain, text);
	string->domain = range_name_check(domain);
	memcpy(string->text, text ? text : "", length);
	return string;
}

static void *NVTX_API register_wide(nvtxDomainHandle_t domain, const wchar_t *text)
{
	return register_narrow(domain, from_wide(text).text);
}

static struct range_name *name_registered(void *handle)
{
	if (range_name_check(handle))
		return handle;
	struct registered *string = handle;
	if (!string->name)
		string->name = range_name_of(string->text, string->domain);
	return string->name;
}

static struct range_name *name_event(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event)
{
	int type =
		event && event->size >= sizeof(*event) ? event->messageType : NVTX_MESSAGE_UNKNOWN;
	if (type == NVTX_MESSAGE_TYPE_UNICODE)
		return name_wide(domain, event->message.unicode);
	if (type == NVTX_MESSAGE_TYPE_REGISTERED && event->message.registered)
		return name_registered(event->message.registered);
	return name_narrow(domain, type == NVTX_MESSAGE_TYPE_ASCII ? event->message.ascii : NULL);
}

static int NVTX_API domain_push(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event)
{
	return push(domain, name_event(domain, event));
}

static int NVTX_API push_event(const nvtxEventAttributes_t *event)
{
	return domain_push(NULL, event);
}

static int NVTX_API push_narrow(const char *text)
{
	return push(NULL, name_narrow(NULL, text));
}

static int NVTX_API push_wide(const wchar_t *text)
{
	return push(NULL, name_wide(NULL, text));
}

static int NVTX_API pop(void)
{
	return domain_pop(NULL);
}

static nvtxRangeId_t NVTX_API domain_start(nvtxDomainHandle_t domain,
					   const nvtxEventAttributes_t *event)
{
	return start(domain, name_event(domain, event));
}

static nvtxRangeId_t NVTX_API start_event(const nvtxEventAttributes_t *event)
{
	return domain_start(NULL, event);
}

static nvtxRangeId_t NVTX_API start_narrow(const char *text)
{
	return start(NULL, name_narrow(NULL, text));
}

static nvtxRangeId_t NVTX_API start_wide(const wchar_t *text)
{
	return start(NULL, name_wide(NULL, text));
}

static void NVTX_API domain_end(nvtxDomainHandle_t domain, nvtxRangeId_t id)
{
	end(id);
}

static void *NVTX_API create_domain_narrow(const char *text)
{
	return range_domain_of(text ? text : "");
}

static void *NVTX_API create_domain_wide(const wchar_t *text)
{
	return range_domain_of(from_wide(text).text);
}

static void read_environment(void)
{
	const char *wanted = secure_getenv(AGENT_NVTX_RANGE_VARIABLE);
	range_names_want(wanted ? wanted : "");
	is_injected = true;
}

/* Calls that are left out here do nothing, as without a tool. */
static const struct {
	NvtxCallbackModule module;
	unsigned id;
	NvtxFunctionPointer function;
} handlers[] = {
#define HANDLER(module, name, function)                                                            \
	{                                                                                          \
		NVTX_CB_MODULE_##module, NVTX_CBID_##module##_##name,                              \
			(NvtxFunctionPointer)(function)                                            \
	}
	HANDLER(CORE, RangePushEx, push_event),
	HANDLER(CORE, RangePushA, push_narrow),
	HANDLER(CORE, RangePushW, push_wide),
	HANDLER(CORE, RangePop, pop),
	HANDLER(CORE, RangeStartEx, start_event),
	HANDLER(CORE, RangeStartA, start_narrow),
	HANDLER(CORE, RangeStartW, start_wide),
	HANDLER(CORE, RangeEnd, end),
	HANDLER(CORE2, DomainRangePushEx, domain_push),
	HANDLER(CORE2, DomainRangePop, domain_pop),
	HANDLER(CORE2, DomainRangeStartEx, domain_start),
	HANDLER(CORE2, DomainRangeEnd, domain_end),
	HANDLER(CORE2, DomainRegisterStringA, register_narrow),
	HANDLER(CORE2, DomainRegisterStringW, register_wide),
	HANDLER(CORE2, DomainCreateA, create_domain_narrow),
	HANDLER(CORE2, DomainCreateW, create_domain_wide),
#undef HANDLER
};

/* Called by each copy of NVTX in the target. Returns 1 on success. */
__attribute__((visibility("default"))) int
InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table);
int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, read_environment);
	const NvtxExportTableCallbacks *callbacks = get_table(NVTX_ETID_CALLBACKS);
	if (!callbacks || callbacks->struct_size < sizeof(*callbacks))
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(handlers); i++) {
		NvtxFunctionTable table = NULL;
		unsigned size = 0;
		if (callbacks->GetModuleFunctionTable(handlers[i].module, &table, &size) && table &&
		    handlers[i].id < size && table[handlers[i].id])
			*table[handlers[i].id] = handlers[i].function;
	}
	return 1;
}

bool nvtx_is_followed(void)
{
	const char *tool = secure_getenv(AGENT_NVTX_TOOL_VARIABLE);
	return is_injected || (tool && ends_with(tool, AGENT_FILE_NAME));
}

void nvtx_send_ranges(uint32_t correlation)
{
	if (!atomic_load_explicit(&is_injected, memory_order_relaxed))
		return;
	struct thread_ranges *own = &ranges;
	forget_ended(own);
	if (!own->count)
		return;
	uint16_t names[AGENT_MAX_RANGE_DEPTH];
	for (size_t i = 0; i < own->count; i++)
		names[i] = range_name_announce(own->open[i].name);
	struct message_ranges message = { correlation };
	if (!channel_send_parts(MESSAGE_RANGES, &message, sizeof(message), NULL, names,
				own->count * sizeof(names[0])))
		channel_count(COUNTER_LOST_MESSAGES, 1);
}
