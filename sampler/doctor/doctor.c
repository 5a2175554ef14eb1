#include "sampler/doctor/doctor.h"

#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/text.h"
#include "sampler/doctor/checks.h"
#include "sampler/doctor/libraries.h"
#include "sampler/os/child.h"
#include "sampler/os/process_tree.h"

#define END_TEXT(text) ((text)[sizeof(text) - 1] = '\0')

static void tame(struct examination_answer *answer)
{
	END_TEXT(answer->driver_path);
	END_TEXT(answer->driver_error);
	END_TEXT(answer->cupti_path);
	END_TEXT(answer->cupti_error);
	END_TEXT(answer->nvperf_detail);
	for (size_t i = 0; i < EXAMINED_GPUS; i++)
		END_TEXT(answer->gpus[i].name);
	answer->gpu_count = MIN(answer->gpu_count, EXAMINED_GPUS);
	answer->step = MIN(answer->step, STEP_DONE);
	answer->cupti_origin = MIN(answer->cupti_origin, CUPTI_SEARCHED);
}

static struct error *write_request(int fd, const struct subject *subject,
				   const struct doctor_options *options)
{
	AUTO_FREE struct examination *examination = calloc(1, sizeof(*examination));
	TRY_ALLOC(examination);
	examination->request =
		(struct examination_request){ .is_process = subject->kind == SUBJECT_PROCESS,
					      .has_other_root = subject->has_other_root,
					      .may_load = !subject->confinement,
					      .tries_sampling = options->tries_sampling,
					      .rights = subject->rights };
	snprintf(examination->request.cupti_path, PATH_MAX, "%s", options->cupti_path ?: "");
	TRY(file_write_fd(fd, examination, sizeof(*examination)));
	return file_write_fd(fd, subject->process.groups.items,
			     subject->process.groups.count * sizeof(gid_t));
}

static struct error *list_arguments(const struct subject *subject, const char *examiner,
				    string_list *arguments)
{
	TRY(vec_add(arguments, examiner));
	vec_each(variable, &subject->variables)
		TRY(vec_add(arguments, *variable));
	TRY(vec_add(arguments, "--"));
	vec_each(library, &subject->libraries)
		TRY(vec_add(arguments, *library));
	return vec_add(arguments, NULL);
}

static struct error *run_examiner(const struct subject *subject,
				  const struct doctor_options *options, struct examined *ret)
{
	AUTO_CLOSE int shared = memfd_create("examination", MFD_CLOEXEC);
	if (shared < 0)
		return error_os(errno, "cannot make a file in memory");
	TRY(write_request(shared, subject, options));
	AUTO_VEC string_list arguments = { 0 };
	TRY(list_arguments(subject, options->examiner_path, &arguments));
	AUTO_CLOSE int folder = openat(subject->process.folder_fd, "cwd", O_PATH | O_CLOEXEC);
	int fds[EXAMINER_FDS] = { -1, -1, -1, shared, subject->process.root_fd, folder }, status;
	/* A command would inherit all of our environment, and a process has none of it. */
	char *const *environment = subject->kind == SUBJECT_PROCESS ? (char *[]){ NULL } : environ;
	TRY(child_run(&(struct child_program){ (char *const *)arguments.items, environment, fds,
					       EXAMINER_FDS, options->patience_ns },
		      &status));

	struct examination_answer *answer = &ret->answer;
	if (pread(shared, answer, sizeof(*answer), offsetof(struct examination, answer)) !=
	    sizeof(*answer))
		return error_new("the answer of " EXAMINER_NAME " was cut short");
	tame(answer);
	ret->loaded = !subject->confinement && !answer->rights_errno;
	if (answer->step == STEP_DONE)
		return NULL;
	if (status == CHILD_TIMED_OUT)
		snprintf(ret->mishap, sizeof(ret->mishap), "gave no answer within %s",
			 text_duration((double)options->patience_ns).text);
	else if (WIFSIGNALED(status))
		snprintf(ret->mishap, sizeof(ret->mishap), "crashed (%s)",
			 strsignal(WTERMSIG(status)));
	else
		snprintf(ret->mishap, sizeof(ret->mishap), "ended its process with status %d",
			 WEXITSTATUS(status));
	return NULL;
}

/* As record -p does, takes a launcher for its CUDA descendants: the first stands for them all. */
static struct error *choose_process(pid_t named, pid_t *ret)
{
	CLEANUP(process_tree_deinit)
	struct process_tree process_tree = { .ignores_idle_drivers = true };
	struct member *root = NULL;
	*ret = named;
	if (named)
		TRY(process_tree_add(&process_tree, named, &root));
	if (!root)
		return NULL;
	TRY(process_tree_look(&process_tree));
	vec_each(member, &process_tree.members) {
		if (member->started_cuda_at) {
			*ret = member->pid;
			break;
		}
	}
	return NULL;
}

struct error *doctor_examine(const struct doctor_options *options, struct finding findings[CHECKS])
{
	findings_init(findings);
	if (!check_platform(findings))
		return NULL;
	pid_t pid;
	TRY(choose_process(options->pid, &pid));
	CLEANUP(subject_deinit) struct subject subject;
	TRY(subject_init(&subject, pid, options->command));
	TRY(list_libraries(&subject, options->patience_ns));
	AUTO_FREE struct examined *examined = calloc(1, sizeof(*examined));
	TRY_ALLOC(examined);
	TRY(run_examiner(&subject, options, examined));
	check_nvidia(&subject, examined, findings);
	if (pid != options->pid) {
		struct finding *driver = &findings[CHECK_DRIVER];
		size_t used = strlen(driver->detail);
		snprintf(driver->detail + used, sizeof(driver->detail) - used,
			 "; the target is the descendant %d", pid);
	}
	check_counters(&subject, examined, findings);
	check_host(&subject, options->agent_path, findings);
	return check_line_info(&subject, examined, &findings[CHECK_LINEINFO]);
}
