/* Writes the recordings that the tests of the pages and the exports read. Usage: scenes FIXTURE */
#include <sqlite3.h>

#include "base/file.h"
#include "base/log.h"
#include "tests/support/made_job.h"
#include "tests/support/made_run.h"

#define HOSTILE                                                                                    \
	"\"'</script><img src=x onerror=alert(1)><!--&amp;\n\x1b[2J\xc2\x9b\xe2\x80\xae\xef\xbf\xbe\xff;%s%n\\ 12"

static uint64_t seed = 1;

static struct error *write_training(struct made_run run, const char *path, double gemm_factor,
				    bool is_fused)
{
	static const char gemm[] = "_Z4gemmIfLi128EEvPKT_S2_PS0_";
	double pace = run.gpu ? 0.7 : 1;
	run.host_amount = (int64_t)(5e7 * gemm_factor);
	run.kernels = (const struct made_kernel[]){
		{ gemm,
		  { "main", "step", "forward", "linear" },
		  512,
		  256,
		  900,
		  gemm_factor > 1 ? 128 : 96,
		  400e3 * gemm_factor * pace,
		  0.05,
		  0.005,
		  0,
		  90000,
		  gemm_factor > 1 ? 24000 : 9000 },
		{ gemm,
		  { "main", "step", "backward", "linear_grad" },
		  64,
		  256,
		  900,
		  96,
		  150e3 * pace,
		  0.05 },
		{ "_Z7softmaxPfi",
		  { "main", "step", "forward", "attention" },
		  128,
		  128,
		  900,
		  32,
		  (is_fused ? 90e3 : 140e3) * pace,
		  0.1 },
		{ is_fused ? "_Z10fused_adamPf" : "_Z4adamPf",
		  { "main", "step", "update" },
		  256,
		  256,
		  300,
		  40,
		  200e3 * pace,
		  0.1 },
		{ "_Z6gatherPKiPf", { "main", "load_batch" }, 32, 128, 300, 16, 100e3 * pace, 0.6 },
		{ "_Z4initPf", { "main", "set_up" }, 1024, 128, 2, 16, 4e6 * pace, 0.05 },
		{ NULL },
	};
	return made_run_write(&run, path, &seed);
}

/* The gemm slows down in the ninth night, on one of two models. */
static struct error *write_nights(void)
{
	for (int night = 1; night <= 12; night++) {
		for (int model = 0; model < 2; model++) {
			char path[32], started[32];
			snprintf(path, sizeof(path), "night-%d-%d.data", night, model);
			snprintf(started, sizeof(started), "2025-03-%02dT0%d:00:00Z", night, model);
			TRY(write_training((struct made_run){ model ? "Newer made-up GPU" : NULL,
							      .started = started,
							      .driver = night < 9 ? 12040 : 12080,
							      .spread = 0.01 },
					   path, night >= 9 && !model ? 1.2 : 1, night >= 6));
		}
	}
	return NULL;
}

static struct error *write_hostile(const char *path, double mean_ns, const char *started)
{
	static const char *const names[] = {
		HOSTILE, "__proto__", "constructor", "=1+1", " @x", ""
	};
	struct made_kernel kernels[ARRAY_SIZE(names) + 1] = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		kernels[i] = (struct made_kernel){ *names[i] ? names[i] : "line 42",
						   { "toString", names[i] },
						   .launches = 20,
						   .mean_ns = mean_ns,
						   .samples = 9000,
						   .barrier_samples = (int64_t)mean_ns / 4 };
	bool is_later = mean_ns > 1e4;
	return made_run_write(&(struct made_run){ HOSTILE, HOSTILE, started,
						  is_later ? HOSTILE : "__proto__",
						  is_later ? "lib.so\x1b<b>" : "lib.so", HOSTILE,
						  .kernels = kernels },
			      path, &seed);
}

/* Only a real recording has lines. In the copy they all read alike, and some have more samples. */
static struct error *write_hostile_source(const char *fixture, const char *path, int factor)
{
	TRY(file_copy(fixture, path));
	char *sql = sqlite3_mprintf(
		"UPDATE source SET text = CAST(replace(hex(zeroblob(999)), '00', replace(%Q, char(10), '') || char(10)) AS BLOB);"
		"UPDATE sample SET samples = samples * %d WHERE pc_offset %% 64 = 0",
		HOSTILE, factor);
	sqlite3 *db;
	struct error *error = sqlite3_open(path, &db) || sqlite3_exec(db, sql, NULL, NULL, NULL)
				      ? error_new("%s: %s", path, sqlite3_errmsg(db))
				      : NULL;
	sqlite3_close(db);
	sqlite3_free(sql);
	return error;
}

/* In the last of four runs one rank's loader is slow, and so is every layer. */
static struct error *write_jobs(void)
{
	static const char *const names[] = { "job-1", "job-2", "job-3", "job-4" };
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		TRY(made_job_write(&(struct made_job){ 6, .label = names[i],
						       .idle_caller = "load_batch " HOSTILE,
						       .one_loader_ns = i == 3 ? 4e6 : 0,
						       .layers_ns = i == 3 ? 1e6 : 0 },
				   names[i], &seed));
	return NULL;
}

static struct error *write_all(const char *fixture)
{
	TRY(write_training(
		(struct made_run){ NULL, "main", "2025-03-01T10:00:00Z", .driver = 12040 },
		"before.data", 1, false));
	TRY(write_training((struct made_run){ NULL, "branch", "2025-03-01T11:00:00Z",
					      .library = "libblas.so.2", .driver = 12080 },
			   "after.data", 1.2, true));
	TRY(write_nights());
	TRY(write_jobs());
	static const char *const early[] = { "hostile-1.data", "hostile-2.data", "hostile-3.data" };
	for (size_t i = 0; i < ARRAY_SIZE(early); i++)
		TRY(write_hostile(early[i], 1e4, ""));
	TRY(write_hostile("hostile.data", 2e4, HOSTILE));
	TRY(write_hostile_source(fixture, "source-before.data", 1));
	return write_hostile_source(fixture, "source-after.data", 9);
}

int main(int argc, char **argv)
{
	struct error *error = argc == 2 ? write_all(argv[1]) : error_new("usage: scenes FIXTURE");
	if (!error)
		return EXIT_SUCCESS;
	log_error(error);
	return EXIT_FAILURE;
}
