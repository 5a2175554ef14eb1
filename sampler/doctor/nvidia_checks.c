/* The driver, the GPUs, CUPTI and nvperf, from what the examiner learnt. */
#include "base/cuda_release.h"
#include "sampler/agent/cupti/flaws.h"
#include "sampler/doctor/checks.h"
#include "sampler/ipc/notices.h"
#include "sampler/ipc/requirements.h"

#define INSTALL_DRIVER                                                                             \
	"Install NVIDIA's driver, release 550 or later. A container needs the GPU passed in, as with docker run --gpus all."
#define NEW_DRIVER (NEEDS_ADMINISTRATOR | NEEDS_REBOOT)

enum {
	OLDEST_DRIVER = 12000,
	OLDEST_DRIVER_FOR_CUPTI = 12040,
	VOLTA = 70,
	TURING = 75,
};

/* By the values of CUresult. */
static const struct start_failure {
	uint32_t result;
	const char *meaning;
	unsigned needs;
	const char *remedy;
} start_failures[] = {
	{ 34, "this libcuda is the toolkit's stub", NEEDS_RESTART,
	  "Take the stubs folder out of LD_LIBRARY_PATH." },
	{ 100, "the driver finds no GPU", 0,
	  "Use a machine where nvidia-smi lists one. Ask a batch system for it (srun --gpus 1), or pass it into the container (docker run --gpus all)." },
	{ 802, "the system is not ready", NEEDS_ADMINISTRATOR,
	  "Start the fabric manager: systemctl start nvidia-fabricmanager" },
	{ 803, "libcuda and the kernel module are of different releases", NEW_DRIVER,
	  "Reboot after a driver upgrade, or take a cuda-compat folder out of LD_LIBRARY_PATH." },
	{ 804, "this GPU cannot use a libcuda that is newer than the kernel module", NEEDS_RESTART,
	  "Take the cuda-compat folder out of LD_LIBRARY_PATH." },
	{ 0, "the driver does not start", NEEDS_ADMINISTRATOR,
	  "See what nvidia-smi and dmesg say, and that /dev/nvidiactl and /dev/nvidia-uvm may be opened." },
};

void conclude_from_notice(struct finding *finding, uint32_t notice, uint32_t cupti_result,
			  const char *detail)
{
	/* By the values of CUptiResult: what only the machine's owner can change. */
	bool is_machines = cupti_result == 26 || cupti_result == 33 ||
			   (cupti_result >= 40 && cupti_result <= 45);
	unsigned needs = is_machines				    ? NEEDS_ADMINISTRATOR
			 : cupti_result == 35 || cupti_result == 39 ? NEEDS_RESTART
								    : 0;
	conclude_from_error(
		finding, VERDICT_FAIL, needs,
		notice_explain(&(struct message_notice){ notice, cupti_result }, detail));
}

/* Concludes, and gives true, unless the examiner got beyond `step`. */
static bool is_cut_short(const struct examined *examined, enum examination_step step,
			 const char *what, struct finding *finding)
{
	if (examined->answer.step > step)
		return false;
	if (examined->answer.step < step)
		conclude(finding, VERDICT_UNKNOWN, "not checked, because of the failure above");
	else
		conclude(finding, VERDICT_FAIL, "%s %s", what, examined->mishap);
	return true;
}

static void explain_not_loaded(const struct subject *subject,
			       const struct examination_answer *answer, struct finding *finding)
{
	const char *path = answer->driver_path[0] ? answer->driver_path : "libcuda";
	if (subject->confinement)
		prescribe(
			conclude(
				finding, VERDICT_UNKNOWN,
				"%s was not tried: the target %s, so its libraries would have more rights in doctor",
				path, subject->confinement),
			0,
			"For all checks, run doctor where the target runs, as with docker exec or nsenter --all --target %d.",
			subject->process.pid);
	else
		prescribe(
			conclude(finding, VERDICT_UNKNOWN,
				 "%s was not tried: doctor cannot take on the target's rights (%s)",
				 path, strerror(answer->rights_errno)),
			NEEDS_ADMINISTRATOR, "Run gpusample doctor with sudo.");
}

static void check_driver(const struct subject *subject, const struct examined *examined,
			 struct finding *finding)
{
	const struct examination_answer *answer = &examined->answer;
	struct short_text release = driver_release(answer->driver_version);
	if (subject->kind == SUBJECT_PROCESS && !subject_library(subject, "libcuda.so"))
		prescribe(
			conclude(finding, VERDICT_FAIL, "process %d has not loaded libcuda",
				 subject->process.pid),
			0,
			"nvidia-smi lists the processes that use CUDA. If it or a descendant will later, record -p waits for that.");
	else if (answer->step <= STEP_DRIVER)
		prescribe(conclude(finding, VERDICT_FAIL, "%s %s",
				   answer->step ? answer->driver_path : EXAMINER_NAME,
				   examined->mishap),
			  NEEDS_ADMINISTRATOR,
			  "Check that nvidia-smi works, and install the driver again if not.");
	else if (!examined->loaded)
		explain_not_loaded(subject, answer, finding);
	else if (answer->init_result == start_failures[0].result)
		prescribe(conclude(finding, VERDICT_FAIL, "%s is the toolkit's stub",
				   answer->driver_path),
			  start_failures[0].needs, "%s", start_failures[0].remedy);
	else if (strstr(answer->driver_error, "cannot open shared object") &&
		 access("/proc/driver/nvidia/version", F_OK) == 0)
		prescribe(
			conclude(finding, VERDICT_FAIL, "the kernel module is loaded, but %s",
				 answer->driver_error),
			0,
			"Put libcuda's folder, often /usr/local/nvidia/lib64, on LD_LIBRARY_PATH, which sudo drops. A container needs docker run --gpus all, and compute among its NVIDIA_DRIVER_CAPABILITIES.");
	else if (!answer->driver_version)
		prescribe(conclude(finding, VERDICT_FAIL, "%s", answer->driver_error), NEW_DRIVER,
			  INSTALL_DRIVER);
	else if (answer->driver_version < OLDEST_DRIVER)
		prescribe(conclude(finding, VERDICT_FAIL, "%s is for CUDA %s, which is too old",
				   answer->driver_path, release.text),
			  NEW_DRIVER, INSTALL_DRIVER);
	else if (answer->driver_version < OLDEST_DRIVER_FOR_CUPTI)
		prescribe(
			conclude(finding, VERDICT_NOTE,
				 "for CUDA %s, older than any CUPTI that gpusample can use, in %s",
				 release.text, answer->driver_path),
			NEW_DRIVER, INSTALL_DRIVER);
	else
		conclude(finding, VERDICT_OK, "for CUDA %s, in %s", release.text,
			 answer->driver_path);
}

static void explain_no_gpu(const struct subject *subject, uint32_t result, struct finding *finding)
{
	const struct start_failure *failure = start_failures;
	while (failure->result && failure->result != (result ?: 100))
		failure++;
	conclude(finding, VERDICT_FAIL, "%s (CUDA error %u)", failure->meaning, result ?: 100);
	const char *visible = subject_variable(subject, "CUDA_VISIBLE_DEVICES");
	if (visible && failure->result == 100)
		prescribe(
			finding, NEEDS_RESTART,
			"CUDA_VISIBLE_DEVICES is \"%s\": unset it, or name a GPU that nvidia-smi -L lists.",
			visible);
	else
		prescribe(finding, failure->needs, "%s", failure->remedy);
}

static void describe_gpus(const struct examination_answer *answer, struct finding *finding)
{
	char text[sizeof(finding->detail)] = "";
	for (size_t first = 0, end = 0, used = 0; first < answer->gpu_count;
	     first = end, used = strlen(text)) {
		const struct examined_gpu *gpu = &answer->gpus[first];
		while (end < answer->gpu_count && strcmp(answer->gpus[end].name, gpu->name) == 0)
			end++;
		snprintf(text + used, sizeof(text) - used, "%s%zu x %s (sm_%u)", used ? ", " : "",
			 end - first, gpu->name, gpu->architecture);
	}
	conclude(finding, VERDICT_OK, "%s", text);
}

static uint32_t newest_architecture(const struct examination_answer *answer)
{
	uint32_t newest = 0;
	for (size_t i = 0; i < answer->gpu_count; i++)
		newest = MAX(newest, answer->gpus[i].architecture);
	return newest;
}

static void check_gpus(const struct subject *subject, const struct examined *examined,
		       struct finding *finding)
{
	const struct examination_answer *answer = &examined->answer;
	if (is_cut_short(examined, STEP_GPUS, "cuInit", finding)) {
		if (finding->verdict == VERDICT_FAIL)
			prescribe(
				finding, NEEDS_ADMINISTRATOR,
				"Check that nvidia-smi works. A driver that is only slow needs a longer --timeout, or nvidia-smi -pm 1.");
	} else if (!answer->driver_version) {
		conclude(finding, VERDICT_UNKNOWN, "not checked without the driver");
	} else if (!answer->gpu_count) {
		explain_no_gpu(subject, answer->init_result, finding);
	} else {
		describe_gpus(answer, finding);
	}
	uint32_t architecture = newest_architecture(answer);
	if (architecture && architecture < VOLTA) {
		finding->stake = STAKE_SAMPLES;
		finding->verdict = VERDICT_FAIL;
		prescribe(finding, 0, "PC sampling needs a Volta GPU (sm_70) or a later one.");
	}
}

static void judge_cupti_release(const struct examination_answer *answer, const char *origin,
				struct finding *finding)
{
	uint32_t version = answer->cupti_version,
		 major = version >= CUPTI_13_0 ? version / 10000 : 12;
	uint32_t architecture = newest_architecture(answer);
	conclude(finding, VERDICT_OK, "%s in %s, %s; %s", cupti_release(version).text,
		 answer->cupti_path, origin,
		 answer->gpu_count && !answer->subscribe_result
			 ? "it starts with this driver"
			 : "it has every function that is needed");
	if (major > answer->driver_version / 1000)
		prescribe(
			conclude(finding, VERDICT_FAIL,
				 "%s in %s does not fit a driver for CUDA %s",
				 cupti_release(version).text, answer->cupti_path,
				 driver_release(answer->driver_version).text),
			0,
			"Name a CUPTI 12 with --cupti; pip install nvidia-cuda-cupti-cu12 brings one.");
	else if (major > 12 && architecture && architecture < TURING)
		conclude_from_notice(finding, NOTICE_SUBSCRIBE_FAILED, 27, answer->cupti_path);
	else if (answer->subscribe_result)
		conclude_from_notice(finding, NOTICE_SUBSCRIBE_FAILED, answer->subscribe_result,
				     answer->cupti_path);
	else if (answer->cupti_flaws & FLAW_ONE_AT_A_TIME) {
		finding->verdict = VERDICT_NOTE;
		prescribe(
			finding, 0,
			"With it, sampling and kernel times take turns%s. Use CUPTI 12.8 Update 1 or later.",
			answer->cupti_flaws & FLAW_FINALIZE
				? ", and the target may stay slower after a recording"
				: "");
	}
}

static void check_cupti(const struct subject *subject, const struct examined *examined,
			struct finding *finding)
{
	const char *const origins[] = { [CUPTI_LOADED] = "which the target brings",
					[CUPTI_NAMED] = "named by --cupti",
					[CUPTI_SEARCHED] =
						subject->kind == SUBJECT_PROCESS
							? "the nearest to the target"
							: "unless the program loads another" };
	const struct examination_answer *answer = &examined->answer;
	const char *path = answer->cupti_path[0] ? answer->cupti_path : "the search for libcupti";
	if (is_cut_short(examined, answer->step == STEP_SUBSCRIBE ? STEP_SUBSCRIBE : STEP_CUPTI,
			 path, finding)) {
		if (finding->verdict == VERDICT_FAIL)
			prescribe(
				finding, 0,
				"Do not record with it: it may do the same in the target. Name another with --cupti, from the driver's CUDA release.");
	} else if (!answer->cupti_origin && !examined->loaded) {
		conclude(finding, VERDICT_UNKNOWN,
			 "none in the usual places; the loader's own path was not tried");
	} else if (!answer->cupti_origin) {
		conclude_from_notice(finding, NOTICE_NO_CUPTI, 0, "");
	} else if (answer->cupti_error[0]) {
		conclude_from_notice(finding, NOTICE_CUPTI_UNUSABLE, 0, answer->cupti_error);
	} else if (!answer->driver_version) {
		conclude(finding, VERDICT_UNKNOWN, "%s, %s; not tried without the driver", path,
			 origins[answer->cupti_origin]);
	} else if (answer->cupti_version < CUPTI_12_4) {
		conclude_from_notice(finding, NOTICE_CUPTI_TOO_OLD, 0, path);
	} else {
		judge_cupti_release(answer, origins[answer->cupti_origin], finding);
	}
	if (finding->remedy[0] && answer->cupti_origin == CUPTI_LOADED &&
	    subject->kind == SUBJECT_PROCESS)
		finding->needs |= NEEDS_RESTART;
}

static void check_nvperf(const struct examined *examined, struct finding *finding)
{
	const struct examination_answer *answer = &examined->answer;
	if (is_cut_short(examined, STEP_NVPERF, "libnvperf", finding))
		finding->stake = STAKE_AGENT; /* the agent would load it too */
	else if (!answer->cupti_origin || answer->cupti_error[0])
		conclude(finding, VERDICT_UNKNOWN, "not checked without CUPTI");
	else if (answer->nvperf_state == NVPERF_BESIDE)
		conclude(finding, VERDICT_OK,
			 "libnvperf_host.so and libnvperf_target.so lie beside CUPTI");
	else if (answer->nvperf_state == NVPERF_MISMATCH)
		conclude_from_notice(finding, NOTICE_NVPERF_MISMATCH, 0, answer->nvperf_detail);
	else if (answer->nvperf_state == NVPERF_NO_HOST)
		conclude_from_notice(finding, NOTICE_NO_NVPERF, 0, answer->nvperf_detail);
	else if (answer->nvperf_state == NVPERF_UNUSABLE_HOST)
		conclude_from_notice(finding, NOTICE_NVPERF_UNUSABLE, 0, answer->nvperf_detail);
	else if (answer->nvperf_state == NVPERF_ELSEWHERE)
		conclude(finding, VERDICT_DOUBT,
			 "%s does not lie beside CUPTI, and one from another release crashes it",
			 answer->nvperf_detail);
	else
		conclude(finding, answer->stall_reasons ? VERDICT_NOTE : VERDICT_DOUBT,
			 "no %s that can be loaded lies beside CUPTI", answer->nvperf_detail);
	if (finding->verdict != VERDICT_OK && finding->verdict != VERDICT_UNKNOWN &&
	    !finding->remedy[0])
		prescribe(
			finding, 0,
			"Install the rest of CUPTI (conda has it in cuda-cupti-dev), or name a complete one with --cupti.");
}

void check_nvidia(const struct subject *subject, const struct examined *examined,
		  struct finding findings[CHECKS])
{
	check_driver(subject, examined, &findings[CHECK_DRIVER]);
	check_gpus(subject, examined, &findings[CHECK_GPU]);
	/* The examiner has then looked among our files. */
	if (subject->has_other_root && examined->answer.rights_errno) {
		prescribe(conclude(&findings[CHECK_CUPTI], VERDICT_UNKNOWN,
				   "not sought: doctor cannot enter the target's root"),
			  0, "Run gpusample doctor with sudo, or where the target runs.");
		conclude(&findings[CHECK_NVPERF], VERDICT_UNKNOWN, "not checked without CUPTI");
		return;
	}
	check_cupti(subject, examined, &findings[CHECK_CUPTI]);
	check_nvperf(examined, &findings[CHECK_NVPERF]);
}
