/* The client library is loaded when it is needed: it brings curl and some thirty libraries with it.
 */
#include "sampler/code/debuginfod.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>

#include "sampler/code/debug_files.h"

#define LIBRARY "libdebuginfod.so.1"

struct debug_download {
	void *(*begin)(void);
	int (*find)(void *client, const char *build_id, int length, char **path_ret);
	void (*end)(void *client);
	char build_id[BUILD_ID_SIZE];
	int file, supplement;
	/* The first of the two threads to let go sets this, and the second frees the download. */
	atomic_bool is_let_go;
};

static void free_download(struct debug_download *download)
{
	close_descriptor(&download->file);
	close_descriptor(&download->supplement);
	free(download);
}

static void fetch_supplement(struct debug_download *download, void *client)
{
	struct host_module file;
	char build_id[BUILD_ID_SIZE];
	if (!debug_file_accept(fcntl(download->file, F_DUPFD_CLOEXEC, 0), download->build_id,
			       &file))
		return;
	if (debug_file_supplement_name(&file, build_id))
		download->supplement = download->find(client, build_id, 0, NULL);
	host_module_deinit(&file);
}

static void *fetch(void *argument)
{
	struct debug_download *download = argument;
	void *client = download->begin();
	if (client) {
		download->file = download->find(client, download->build_id, 0, NULL);
		fetch_supplement(download, client);
		download->end(client);
	}
	if (atomic_exchange(&download->is_let_go, true))
		free_download(download);
	return NULL;
}

struct error *debug_download_start(const char *build_id, struct debug_download **ret)
{
	*ret = NULL;
	const char *servers = getenv("DEBUGINFOD_URLS");
	if (!*build_id || !servers || !servers[strspn(servers, " ")])
		return NULL;
	AUTO_FREE struct debug_download *download = malloc(sizeof(*download));
	TRY_ALLOC(download);
	*download = (struct debug_download){ .file = -1, .supplement = -1 };
	void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_NODELETE);
	if (library) {
		download->begin = dlsym(library, "debuginfod_begin");
		download->find = dlsym(library, "debuginfod_find_debuginfo");
		download->end = dlsym(library, "debuginfod_end");
		dlclose(library);
	}
	if (!download->begin || !download->find || !download->end)
		return error_advise(error_new(LIBRARY " cannot be loaded"),
				    "Install libdebuginfod1, or unset DEBUGINFOD_URLS.");
	snprintf(download->build_id, sizeof(download->build_id), "%s", build_id);
	pthread_t thread;
	int code = pthread_create(&thread, NULL, fetch, download);
	if (code)
		return error_os(code, "cannot start a thread");
	pthread_detach(thread);
	*ret = TAKE(download);
	return NULL;
}

bool debug_download_has_ended(const struct debug_download *download)
{
	return download->is_let_go;
}

void debug_download_end(struct debug_download *download, int *file_ret, int *supplement_ret)
{
	*file_ret = *supplement_ret = -1;
	if (!atomic_exchange(&download->is_let_go, true))
		return;
	*file_ret = take_descriptor(&download->file);
	*supplement_ret = take_descriptor(&download->supplement);
	free_download(download);
}
