#include "report/analysis/advice/language.h"

#include <fnmatch.h>

#include "symbolize/join/own_code.h"

const char *const language_keys[LANGUAGE_COUNT] = {
	[LANGUAGE_UNKNOWN] = "unknown",	  [LANGUAGE_CUDA] = "cuda",
	[LANGUAGE_TRITON] = "triton",	  [LANGUAGE_JULIA] = "julia",
	[LANGUAGE_OPENACC] = "openacc",	  [LANGUAGE_OPENMP] = "openmp",
	[LANGUAGE_INDUCTOR] = "inductor", [LANGUAGE_LIBRARY] = "library",
};

struct pattern {
	const char *glob;
	enum language language;
};

/* What these compilers call their kernels. */
static const struct pattern generated_names[] = {
	{ "triton_???_fused*", LANGUAGE_INDUCTOR }, { "*julia_*", LANGUAGE_JULIA },
	{ "*_[0-9]*_gpu", LANGUAGE_OPENACC },	    { "*_[0-9]*_gpu__red", LANGUAGE_OPENACC },
	{ "nvkernel_*", LANGUAGE_OPENMP },	    { "__omp_offloading_*", LANGUAGE_OPENMP },
};

/* For a kernel without a line of the user's, by its demangled name. */
static const char *const library_names[] = {
	"*at::native::*",
	"*at_cuda_detail::*",
	"*cub::*",
	"*thrust::*",
	"*cutlass::*",
	"*cublas*",
	"*cudnn*",
	"*cusparse*",
	"*cusolver*",
	"*_fft<*",
	"*xmma*",
	"nvjet_*",
	"volta_*",
	"turing_*",
	"ampere_*",
	"cutlass*",
	"*gemv*_kernel*<*",
	"*gemmk1_kernel*",
	"*splitKreduce_kernel*",
	"*flash::*",
	"*flashinfer::*",
	"*fmha_*",
	"*vllm::*",
	"*Eigen::*",
};

static const struct pattern source_files[] = {
	{ "*.cu", LANGUAGE_CUDA },     { "*.cuh", LANGUAGE_CUDA }, { "*.h", LANGUAGE_CUDA },
	{ "*.[ch]pp", LANGUAGE_CUDA }, { "*.cc", LANGUAGE_CUDA },  { "*.py", LANGUAGE_TRITON },
	{ "*.jl", LANGUAGE_JULIA },
};

static enum language match(const struct pattern *patterns, size_t count, const char *text)
{
	for (size_t i = 0; i < count; i++) {
		if (fnmatch(patterns[i].glob, text, 0) == 0)
			return patterns[i].language;
	}
	return LANGUAGE_UNKNOWN;
}

static bool has_library_name(const struct kernel *kernel)
{
	/* A library's type among the parameters says nothing about whose the kernel is. */
	for (size_t i = 0; i < ARRAY_SIZE(library_names); i++) {
		if (fnmatch(library_names[i], kernel->short_name, 0) == 0)
			return true;
	}
	return false;
}

/* One of the user's lines, or else any, or else NULL. */
static const struct frame *telling_line(const struct blame *blame)
{
	const struct frame *any = NULL;
	table_each(struct site, site, &blame->sites) {
		const struct frame *frame = path_own_frame(site->waited.path);
		if (frame->line && frame->owner == OWNER_USER)
			return frame;
		any = any ?: frame->line ? frame : NULL;
	}
	return any;
}

enum language language_of(const struct blame *blame)
{
	const struct kernel *kernel = blame->kernel;
	enum language language =
		match(generated_names, ARRAY_SIZE(generated_names), kernel->short_name);
	if (language)
		return language;
	bool is_mangled = starts_with(kernel->symbol, "_Z");
	const struct frame *line = telling_line(blame);
	if (!line)
		return has_library_name(kernel) ? LANGUAGE_LIBRARY
		       : is_mangled		? LANGUAGE_CUDA
						: LANGUAGE_UNKNOWN;
	language = match(source_files, ARRAY_SIZE(source_files), line->file);
	/* Without -g2, a user's Julia shows mostly as the lines of what it calls. */
	if (line->owner != OWNER_USER && language != LANGUAGE_JULIA)
		return LANGUAGE_LIBRARY;
	/* Numba and CuTe have lines of Python too. */
	return language == LANGUAGE_TRITON &&
			       (is_mangled || starts_with(kernel->symbol, "kernel_cutlass"))
		       ? LANGUAGE_UNKNOWN
		       : language;
}
