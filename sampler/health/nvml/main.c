/* NVML's calls go into the driver, and may hang or crash. So they have a process of their own. */
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/util.h"
#include "sampler/health/nvml/gpu.h"

/* GPM needs more than 100 ms between two samples. */
#define READING_INTERVAL SECOND

static struct nvml_gpu gpus[HEALTH_MOST_GPUS];
static uint64_t due_at[HEALTH_MOST_GPUS];
static uint32_t gpu_count;

/* Returns false once the recorder has gone. */
static bool send_readings(void)
{
	for (uint32_t i = 0; i < gpu_count; i++) {
		if (clock_now() < due_at[i])
			continue;
		struct health_reading reading = { .gpu = i, .at_ns = clock_now() };
		nvml_gpu_read(&gpus[i], &reading);
		due_at[i] = clock_now() + READING_INTERVAL;
		if (send(STDIN_FILENO, &reading, sizeof(reading), MSG_NOSIGNAL) < 0)
			return false;
	}
	return true;
}

static bool await_request(void)
{
	uint64_t now = clock_now(), until = now + READING_INTERVAL;
	for (uint32_t i = 0; i < gpu_count; i++)
		until = MIN(until, MAX(due_at[i], now));
	struct pollfd input = { .fd = STDIN_FILENO, .events = POLLIN };
	if (poll(&input, 1, (int)((until - now) / MILLISECOND) + 1) <= 0)
		return true;
	struct health_request request;
	if (recv(STDIN_FILENO, &request, sizeof(request), 0) != sizeof(request) ||
	    gpu_count == HEALTH_MOST_GPUS)
		return false;
	request.uuid[sizeof(request.uuid) - 1] = '\0';
	gpus[gpu_count++].request = request;
	return true;
}

int main(void)
{
	if (getsockopt(STDIN_FILENO, SOL_SOCKET, SO_TYPE, &(int){ 0 },
		       &(socklen_t){ sizeof(int) })) {
		fputs(NVML_READER_NAME " is a part of gpusample record. Run that.\n", stderr);
		return 2;
	}
	/* While NVML hangs, the end of a recorder that was killed would go unseen. */
	(void)prctl(PR_SET_PDEATHSIG, SIGKILL);
	(void)setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
	if (!nvml_load())
		return NVML_READER_NO_LIBRARY;
	while (await_request() && send_readings())
		continue;
	/* The library's destructors could only crash or hang. */
	_exit(0);
}
