/* The stacks of blocked threads, read from outside. The test reads a thread of its own. */
#include <pthread.h>

#include "base/clock.h"
#include "profile/reader.h"
#include "sampler/stacks/stacks.h"
#include "sampler/threads/thread_copy.h"
#include "tests/support/child.h"

static _Atomic pid_t thread_id;
static int pipe_fds[2];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

TestSuite(thread_stacks, .init = enter_scratch_folder, .fini = leave_scratch_folder);

/* Asking for the frame's address makes it depend on the frame pointer, which /proc does not give.
 */
OUT_OF_LINE static void wait_in_frame(void)
{
	char byte;
	__asm__ volatile("" : : "r"(__builtin_frame_address(0)));
	cr_assert(read(pipe_fds[0], &byte, 1) == 1);
}

static void *wait_twice(void *unused)
{
	__asm__ volatile("" : : "r"(__builtin_frame_address(0)));
	thread_id = gettid();
	wait_in_frame();
	pthread_mutex_lock(&mutex);
	pthread_mutex_unlock(&mutex);
	return NULL;
}

static struct thread_view await_state(const struct process *process, enum host_state state)
{
	struct thread_view view;
	while (!thread_id || !thread_view_read(process, thread_id, &view) || view.state != state ||
	       !view.sp)
		clock_sleep(MILLISECOND);
	return view;
}

static void assert_frames(const char *inner, const char *outer)
{
	CLEANUP(recording_deinit) struct recording recording;
	assert_ok(recording_load(&recording, "threads.data"));
	size_t found = 0;
	vec_each(frame, &recording.frame)
		found += starts_with(frame->function, inner) || starts_with(frame->function, outer);
	assert_equal(found, 2);
}

Test(thread_stacks, a_blocked_thread_is_unwound_without_its_frame_pointer, .timeout = 60)
{
	pthread_t thread;
	cr_assert(pipe(pipe_fds) == 0 && pthread_mutex_lock(&mutex) == 0 &&
		  pthread_create(&thread, NULL, wait_twice, NULL) == 0);
	CLEANUP(process_deinit) struct process process;
	assert_ok(process_init(&process, getpid()));
	struct thread_view view = await_state(&process, HOST_AWAITING);
	struct thread_identity identity;
	cr_assert(thread_identity_read(&process, thread_id, &identity));
	assert_equal(identity.own_id, thread_id);

	CLEANUP(session_deinit) struct session session = { 0 };
	assert_ok(writer_open("threads.data", &session.writer));
	CLEANUP(stack_tree_deinit) struct stack_tree tree = { &session };
	CLEANUP(stack_store_deinit) struct stack_store store;
	stack_store_init(&store, &tree);
	CLEANUP(stack_reader_deinit) struct stack_reader reader;
	assert_ok(stack_reader_init(&reader, &store, &process));
	AUTO_FREE struct thread_copier *copier = thread_copier_new();
	int64_t stack_id;
	assert_ok(stack_reader_add(
		&reader, thread_copy(copier, (struct thread_to_copy){ &process, &view, &identity }),
		&stack_id));
	assert_equal(reader.truncated, 0);

	cr_assert(write(pipe_fds[1], "", 1) == 1);
	struct thread_view later = await_state(&process, HOST_BLOCKED);
	cr_assert(!thread_view_is_unchanged(&view, &later));
	cr_assert(pthread_mutex_unlock(&mutex) == 0 && pthread_join(thread, NULL) == 0);

	assert_ok(code_names_finish(&store.names));
	assert_ok(writer_finish(session.writer, SECOND));
	assert_frames("wait_in_frame", "wait_twice");
}
