#include "symbolize/join/library_files.h"

#include <fnmatch.h>

#include "base/util.h"

static const char *const library_patterns[] = {
	/* The CUDA Toolkit, however it is installed. */
	"*/targets/*/include/*",
	"*/bin/../*include/*",
	"*/cuda/include/*",
	"*/cuda-[0-9]*/include/*",
	"*/hpc_sdk/*",
	/* Template libraries, which projects often carry along. */
	"*/include/cub/*",
	"*/cub/cub/*",
	"*/include/thrust/*",
	"*/thrust/thrust/*",
	"*/include/cuda/*",
	"*/include/cccl/*",
	"*/include/cutlass/*",
	"*/include/cute/*",
	"*/include/ATen/*",
	"*/include/c10/*",
	"*/Eigen/src/*",
	"*/Kokkos_*.hpp",
	"*/third_party/*",
	"*/_deps/*",
	/* The system's headers and those of compilers. */
	"/usr/include/*",
	"/usr/local/include/*",
	"*/include/c++/*",
	"*/lib/clang/*",
	/* Packages of Python and Julia. */
	"*/site-packages/*",
	"*/dist-packages/*",
	"*/.julia/packages/*",
	"*/share/julia/*",
	/* Julia names the files of its Base so, and all others by their whole path. */
	"./*.jl",
};

static const char *const framework_patterns[] = {
	"*-packages/torch/*",
	"*-packages/triton/*",
	"*-packages/jax/*",
	"*-packages/jaxlib/*",
	"*-packages/tensorflow/*",
	"*-packages/cupy/*",
	"*-packages/numba/*",
	"*-packages/nvidia/*",
	/* What torch.compile and torch.fx write. */
	"*/torchinductor_*/*.py",
	"*/torch_compile_cache/*.py",
	/* Wherever TORCHINDUCTOR_CACHE_DIR puts it: a hash of 52 characters names the file. */
	"*/[a-z2-7][a-z2-7]/c???????????????????????????????????????????????????.py",
	"<eval_with_key>*",
	"<frozen *",
};

static bool matches_any(const char *path, const char *const *patterns, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (fnmatch(patterns[i], path, 0) == 0)
			return true;
	}
	return false;
}

bool file_is_library(const char *file)
{
	return matches_any(file, library_patterns, ARRAY_SIZE(library_patterns));
}

enum code_owner owner_of_host_file(const char *file)
{
	if (matches_any(file, framework_patterns, ARRAY_SIZE(framework_patterns)))
		return OWNER_FRAMEWORK;
	if (file_is_library(file))
		return OWNER_PACKAGE;
	/* Python's standard library, beside which its packages lie. */
	return fnmatch("*/lib*/python3*/*", file, 0) == 0 ? OWNER_FRAMEWORK : OWNER_USER;
}

enum code_owner owner_of_module(const char *path)
{
	static const char *const frameworks[] = { "libc.so",   "libc-2.",  "libm.so",
						  "libstdc++", "libgcc_s", "libpthread",
						  "libgomp",   "ld-linux", "[vdso]",
						  "libcuda",   "libcupti", "libcublas",
						  "libcudnn",  "libnccl",  "libpython",
						  "python",    "_ctypes",  "libffi",
						  "libtorch",  "libc10",   "libtensorflow",
						  "libjax",    "xla_",	   "libgpusample-agent" };
	for (size_t i = 0; i < ARRAY_SIZE(frameworks); i++) {
		if (starts_with(path_base(path), frameworks[i]))
			return OWNER_FRAMEWORK;
	}
	/* Their debug information names the folders in which they were built. */
	if (starts_with(path, "/usr/lib") || starts_with(path, "/lib/") ||
	    starts_with(path, "/lib64/") || starts_with(path, "/usr/local/lib"))
		return OWNER_PACKAGE;
	return owner_of_host_file(path);
}

bool function_is_cudas(const char *name, const char *short_name)
{
	return fnmatch("cuda[A-Z]*", short_name + strspn(short_name, "_"), 0) == 0 ||
	       strstr(name, "__device_stub_");
}
