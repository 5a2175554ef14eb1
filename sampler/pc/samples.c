#include "sampler/pc/samples.h"

#include "base/hash.h"
#include "symbolize/host/demangle.h"

struct stall_reason {
	int64_t id; /* 0 for a counter that is no stall reason */
	bool not_issued;
};

struct loaded_cubin {
	uint64_t crc;
	struct stored_cubin *cubin;
	bool from_cupti;
};

struct sampled_function {
	struct function_row row; /* for the samples to come; its id is 0 until there are some */
	uint64_t symbol_hash;
	struct stored_cubin *cubin; /* the first that fitted */
	bool from_cupti;
	bool was_sampled_unknown; /* while no cubin fitted */
};

void sample_tracker_deinit(struct sample_tracker *tracker)
{
	cubin_search_deinit(&tracker->search);
	table_deinit(&tracker->reasons);
	table_deinit(&tracker->functions);
	vec_free(&tracker->loaded);
}

struct error *sample_tracker_name_stall(struct sample_tracker *tracker,
					const struct message_stall *message, const char *name)
{
	static const char prefix[] = "_stalled_", twin[] = "_not_issued";
	struct stall_reason *reason =
		table_put(&tracker->reasons, message, sizeof(*message), sizeof(*reason), NULL);
	TRY_ALLOC(reason);
	*reason = (struct stall_reason){ .not_issued = ends_with(name, twin) };
	const char *start = strstr(name, prefix);
	if (!start)
		return NULL;
	AUTO_FREE char *short_name = strdup(start + strlen(prefix));
	TRY_ALLOC(short_name);
	if (ends_with(short_name, twin))
		short_name[strlen(short_name) - strlen(twin)] = '\0';
	return session_stall(tracker->store->session, short_name, &reason->id);
}

static struct error *warn_of_twins(struct sample_tracker *tracker, const char *symbol)
{
	enum {
		MOST_NAMED = 5
	};
	if (tracker->ambiguous_functions++ >= MOST_NAMED)
		return NULL;
	AUTO_FREE char *name = demangle(symbol);
	TRY_ALLOC(name);
	return session_warn(
		tracker->store->session, ON_SAMPLES | IN_LINES,
		error_advise(
			error_new(
				"Different cubins have both the name %.100s and CUPTI's checksum in common, so their samples cannot be told apart.",
				name),
			"They are shown by offset, without lines."));
}

/* An ambiguous function gets no cubin: the lines could be another's. */
static struct error *write_function(struct sample_tracker *tracker,
				    struct sampled_function *function)
{
	function->row.cubin_id = 0;
	if (function->row.ambiguous) {
		TRY(warn_of_twins(tracker, function->row.symbol));
	} else if (function->cubin) {
		TRY(cubin_store_keep(tracker->store, function->cubin, tracker->process, NULL));
		function->row.cubin_id = function->cubin->id;
	}
	writer_put(tracker->store->session->writer, function, &function->row);
	return NULL;
}

/* What CUPTI handed over counts before what lay in a file, which may never have been loaded. */
static struct error *consider(struct sampled_function *function, const struct loaded_cubin *loaded,
			      bool *changed_ret)
{
	*changed_ret = false;
	if (loaded->crc != (uint64_t)function->row.crc ||
	    (function->from_cupti && !loaded->from_cupti) ||
	    !stored_cubin_defines(loaded->cubin, function->symbol_hash))
		return NULL;
	if (!function->cubin || loaded->from_cupti != function->from_cupti) {
		function->cubin = loaded->cubin;
		function->from_cupti = loaded->from_cupti;
		function->row.ambiguous = false;
		*changed_ret = true;
	} else if (!function->row.ambiguous) {
		bool agree;
		TRY(stored_cubins_agree(function->cubin, loaded->cubin, function->row.symbol,
					(uint32_t)function->row.symbol_index, &agree));
		function->row.ambiguous = *changed_ret = !agree;
	}
	return NULL;
}

struct error *sample_tracker_add_cubin(struct sample_tracker *tracker, uint64_t crc,
				       struct bytes *image, enum cubin_origin origin)
{
	struct loaded_cubin added = { crc, NULL, origin != CUBIN_FROM_FILE };
	TRY(cubin_store_add(tracker->store, image, &added.cubin));
	vec_each(loaded, &tracker->loaded) {
		if (loaded->cubin == added.cubin && loaded->from_cupti == added.from_cupti)
			return NULL;
	}
	if (!added.cubin)
		return NULL;
	TRY(vec_add(&tracker->loaded, added));
	table_each(struct sampled_function, function, &tracker->functions) {
		bool changed;
		TRY(consider(function, &added, &changed));
		/* Samples that came before the twin was loaded are not its own, and keep their row.
		 */
		if (changed && function->row.ambiguous && origin == CUBIN_JUST_LOADED &&
		    !function->was_sampled_unknown)
			function->row.id = 0;
		if (changed && function->row.id)
			TRY(write_function(tracker, function));
	}
	return NULL;
}

static struct error *find_function(struct sample_tracker *tracker,
				   const struct message_samples *message, const char *symbol,
				   const struct gpu_row *gpu, int64_t *id_ret)
{
	uint64_t key[] = { message->crc, (uint64_t)gpu->id, message->symbol_index,
			   XXH3_64bits(symbol, strlen(symbol)) };
	bool added, changed;
	struct sampled_function *function =
		table_put(&tracker->functions, key, sizeof(key), sizeof(*function), &added);
	TRY_ALLOC(function);
	if (added) {
		function->row = (struct function_row){ .gpu_id = gpu->id,
						       .symbol = arena_string(
							       &tracker->functions.arena, symbol),
						       .symbol_index = message->symbol_index,
						       .crc = (int64_t)message->crc };
		TRY_ALLOC(function->row.symbol);
		function->symbol_hash = function_symbol_hash(symbol);
		vec_each(loaded, &tracker->loaded)
			TRY(consider(function, loaded, &changed));
		function->was_sampled_unknown = !function->cubin;
		if (!function->cubin)
			TRY(cubin_search_want(&tracker->search, symbol, message->crc,
					      (unsigned)gpu->architecture));
	}
	if (!function->row.id)
		TRY(write_function(tracker, function));
	*id_ret = function->row.id;
	return NULL;
}

struct error *sample_tracker_add(struct sample_tracker *tracker,
				 const struct message_samples *message, const char *symbol,
				 const struct gpu_row *gpu, struct cursor *records)
{
	struct session *session = tracker->store->session;
	int64_t function_id;
	TRY(find_function(tracker, message, symbol, gpu, &function_id));
	int64_t total = 0;
	for (struct sample_record record;
	     cursor_left(records) && cursor_read(records, &record, sizeof(record));) {
		struct message_stall key = { message->device, record.stall };
		const struct stall_reason *reason =
			table_find(&tracker->reasons, &key, sizeof(key));
		if (!reason || record.offset > UINT32_MAX) {
			TRY(session_count(session, "lost_samples", record.samples));
		} else if (reason->id) {
			/* A _not_issued twin counts some of the same samples again. */
			int64_t samples = reason->not_issued ? 0 : record.samples;
			writer_add(session->writer, sample, function_id, (int64_t)record.offset,
				   reason->id, samples, record.samples - samples);
			total += samples;
		}
	}
	writer_add(session->writer, function_sum, function_id, session_slice_now(session), total);
	tracker->samples += (uint64_t)total;
	session->samples += (uint64_t)total;
	return NULL;
}
