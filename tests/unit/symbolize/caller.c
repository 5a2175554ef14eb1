/* Which frame of a host stack is its caller. */
#include "symbolize/join/own_code.h"
#include "tests/support/child.h"

#define PACKAGES "/env/lib/python3.12/site-packages/"

static struct profile profile;

static void end(void)
{
	profile_deinit(&profile);
}

TestSuite(caller, .fini = end);

static const struct frame *python(const char *name, const char *file)
{
	return profile_frame(&profile, FRAME_PYTHON, name, file, file, 1, false);
}

static const struct frame *native(const char *name, const char *module, const char *file)
{
	return profile_frame(&profile, FRAME_HOST, name, module, file, *file != 0, false);
}

/* The outermost first. */
#define assert_caller(expected, ...)                                                               \
	do {                                                                                       \
		const struct frame *frames[] = { __VA_ARGS__ };                                    \
		cr_assert_str_eq(path_caller(&(struct path){ frames, ARRAY_SIZE(frames) })->name,  \
				 expected);                                                        \
	} while (0)

#define TORCH                                                                                      \
	python("_call_impl", PACKAGES "torch/nn/modules/module.py"),                               \
		python("forward", PACKAGES "torch/nn/modules/linear.py"),                          \
		native("at::native::addmm", PACKAGES "torch/lib/libtorch_cuda.so", "")
#define VLLM python("execute_model", PACKAGES "vllm/worker.py")

Test(caller, is_the_innermost_frame_of_the_users_own_code)
{
	const struct frame *top = python("<module>", "/job/train.py"),
			   *step = python("step", "/job/train.py");
	assert_caller("step", top, step, TORCH);
	assert_caller("step", top, step, VLLM, TORCH);
	assert_caller("loss", top, VLLM, python("loss", "/job/loss.py"), TORCH);
	assert_caller("fused", top, step, native("fused", "/job/ops.so", "/job/ops.cu"));
	assert_caller("<module>", python("<module>", "<string>"), TORCH);
	assert_caller("<module>", python("<module>", "/job/bin/train.py"), VLLM, TORCH);
}

Test(caller, is_never_code_that_torch_generated)
{
	assert_caller("step", python("step", "/job/train.py"),
		      python("forward", "<eval_with_key>.3"),
		      python("call", "/tmp/torchinductor_ada/ab/cab12.py"),
		      python("run", PACKAGES "triton/runtime/jit.py"));
	assert_caller("step", python("step", "/job/train.py"),
		      python("run", PACKAGES "torch/_inductor/runtime/triton_heuristics.py"),
		      python("launcher", "<string>"));
	assert_caller("execute_model", VLLM, python("__init__", "<string>"), TORCH);
	assert_caller("step", python("<module>", "<string>"), python("step", "<string>"), TORCH);
}

Test(caller, of_installed_code_is_the_innermost_python_outside_the_tensor_library)
{
	const struct frame *command = python("<module>", "/env/bin/vllm"),
			   *serve = python("serve", PACKAGES "vllm/cli.py");
	assert_caller("execute_model", command, serve, VLLM, TORCH);
	assert_caller("execute_model", python("<module>", "<string>"),
		      python("spawn_main", "/usr/lib/python3.12/multiprocessing/spawn.py"), VLLM,
		      TORCH);
	assert_caller("execute_model", command, VLLM,
		      python("wait", "/usr/lib/python3.12/threading.py"));
	assert_caller("execute_model", command, VLLM,
		      native("rms_norm", PACKAGES "vllm/_C.abi3.so", "/workspace/csrc/norm.cu"));
	assert_caller("execute_model", native("main", "/opt/server", ""), VLLM, TORCH);
	assert_caller("forward", python("<module>", "/env/bin/torchrun"), TORCH);
}

Test(caller, of_native_code_passes_over_templates_and_libraries)
{
	const struct frame *start = native("_start", "/job/app", ""),
			   *gemm = native("cublasSgemm", "/opt/libcublas.so.12", ""),
			   *solve = native("solve", "/opt/libsolver.so", "");
	assert_caller("step", start, native("step", "/job/app", "/job/app.cu"),
		      native("thrust::sort", "/job/app", "/usr/local/cuda/include/thrust/sort.h"));
	assert_caller("main", start, native("main", "/job/app", ""), solve, gemm);
	assert_caller("solve", start, solve, gemm);
	assert_caller("cublasSgemm", start, gemm);
	assert_caller("main", start, native("main", "/job/app", "/job/app.cu"),
		      native("thread_pause", "/opt/libgpusample-agent.so", "/src/thread.c"));
	assert_caller("step", native("step", "/job/app", "/job/app.cu"),
		      native("scale", "/job/app", "/job/app.cu"),
		      native("__device_stub__Z5scalev", "/job/app", "/tmp/app.stub.c"));
}

static const struct frame *label(enum frame_kind kind, const char *name)
{
	return profile_frame(&profile, kind, name, "", "", 0, false);
}

Test(caller, is_never_a_label_and_in_backward_is_the_forward_line)
{
	const struct frame *mlp = label(FRAME_MODULE, "mlp (MLP)"),
			   *backward = label(FRAME_BACKWARD, "[backward] MmBackward0"),
			   *mm = label(FRAME_OPERATOR, "aten::mm"),
			   *call = native("at::_ops::mm::call", "/env/libtorch_cpu.so", "");
	assert_caller("MLP.forward", python("step", "/job/train.py"), mlp,
		      python("MLP.forward", "/job/model.py"), TORCH, backward, mm, call);
	assert_caller("at::_ops::mm::call", call, mm);
}

Test(caller, is_never_a_wrapper_in_a_cache_of_any_name)
{
	assert_caller(
		"step", python("step", "/job/train.py"),
		python("call",
		       "/job/cache/fs/cfs3js7bshz7a6jc2afwarj3cbu4g6jucqvlpu2zjnz4modqz5if.py"));
}
