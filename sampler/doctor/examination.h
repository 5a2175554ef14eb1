/*
 * What doctor and the examiner share. The examiner is a program of its own, since NVIDIA's
 * libraries may crash or hang, and a target may have chosen them. Its arguments are the subject's
 * variables, "--", and the subject's libraries.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#define EXAMINER_NAME "gpusample-examiner"

enum examiner_descriptor {
	EXAMINATION_FD = 3, /* a struct examination, and then the subject's groups */
	SUBJECT_ROOT_FD,
	SUBJECT_FOLDER_FD,
	EXAMINER_FDS
};

enum {
	EXAMINED_GPUS = 64,
	EXAMINER_TEXT = 512
};

struct rights {
	uint32_t user, group, group_count;
	uint64_t capabilities;
};

struct examination_request {
	bool is_process; /* whose rights and folders the examiner takes on */
	bool has_other_root, may_load, tries_sampling;
	struct rights rights;
	char cupti_path[PATH_MAX]; /* may be empty */
};

/* Each is noted before it begins, so that a crash or a hang can be placed. */
enum examination_step {
	STEP_START,
	STEP_DRIVER,
	STEP_GPUS,
	STEP_CUPTI,
	STEP_NVPERF,
	STEP_SUBSCRIBE,
	STEP_SAMPLING,
	STEP_DONE
};

enum cupti_origin {
	CUPTI_NOT_FOUND,
	CUPTI_LOADED,
	CUPTI_NAMED,
	CUPTI_SEARCHED
};

enum nvperf_state {
	NVPERF_BESIDE,
	NVPERF_ELSEWHERE,
	NVPERF_MISSING,
	/* With these the agent does not sample. */
	NVPERF_NO_HOST,
	NVPERF_UNUSABLE_HOST,
	NVPERF_MISMATCH
};

/* Numbers are 0 and texts empty where they were not learnt. The libraries can write anything here.
 */
struct examination_answer {
	uint32_t step;
	int32_t rights_errno; /* if not 0, nothing was loaded */

	char driver_path[PATH_MAX], driver_error[EXAMINER_TEXT];
	uint32_t driver_version, init_result, gpu_count;
	struct examined_gpu {
		char name[128];
		uint32_t architecture;
	} gpus[EXAMINED_GPUS];

	char cupti_path[PATH_MAX], cupti_error[EXAMINER_TEXT];
	uint32_t cupti_origin, cupti_version, cupti_flaws, subscribe_result;

	char nvperf_detail[PATH_MAX];
	uint32_t nvperf_state;

	uint32_t tried_sampling, context_result, sampling_result;
	uint64_t stall_reasons, free_bytes;
};

struct examination {
	struct examination_request request;

	struct examination_answer answer;
};
