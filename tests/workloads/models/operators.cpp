// Makes PyTorch's CPU build launch a simulated kernel from inside each operator that would launch one on
// a GPU, and run backward on a thread without Python frames, as it does for a GPU.
#include <ATen/record_function.h>
#include <torch/csrc/autograd/autograd.h>

#include <condition_variable>
#include <pthread.h>
#include <thread>

extern "C" void launch_kernel(const char *site, bool is_product, int variant, int nanoseconds);

namespace
{
// The models are tiny. These make a product of Llama's take 0.2 to 0.5 ms, and two thirds of its time.
constexpr double LEAST_NS = 4000, NS_PER_MULTIPLICATION = 50, NS_PER_ELEMENT = 120;

struct Site {
	const char *label = "forward outside";
	double slowness = 1;
};

struct Kernel : at::ObserverContext {
	bool is_product;
	int variant;
	double nanoseconds;
};

thread_local Site site;
// The CPU's operators call each other where a GPU's would be one kernel.
thread_local bool in_kernel;

// 0 for an operator that makes a view, allocates, or only calls others.
int number_of(const char *name)
{
	static const std::unordered_map<std::string_view, int> numbers = [] {
		std::unordered_map<std::string_view, int> known;
		for (const char *known_name :
		     { "mm", "addmm", "bmm", "baddbmm", "_scaled_dot_product_flash_attention_for_cpu",
		       "_scaled_dot_product_flash_attention_for_cpu_backward", "add", "add_", "sub", "mul", "mul_",
		       "div", "div_", "neg", "pow", "rsqrt", "tanh", "tanh_backward", "gelu", "gelu_backward", "silu",
		       "silu_backward", "cos", "sin", "mean", "sum", "cat", "copy_", "fill_", "zero_", "index_select",
		       "embedding_dense_backward", "native_layer_norm", "native_layer_norm_backward", "_softmax",
		       "_softmax_backward_data", "_log_softmax", "_log_softmax_backward_data", "nll_loss_forward",
		       "nll_loss_backward" })
			known.emplace(known_name, known.size() + 1);
		return known;
	}();
	auto found = strncmp(name, "aten::", 6) ? numbers.end() : numbers.find(name + 6);
	return found == numbers.end() ? 0 : found->second;
}

std::unique_ptr<at::ObserverContext> enter_operator(const at::RecordFunction &call)
{
	constexpr int LAST_MATRIX_PRODUCT = 4, LAST_PRODUCT = 6, SIZE_CLASSES = 16;
	int number = in_kernel ? 0 : number_of(call.name());
	if (!number)
		return nullptr;
	double elements = 1, columns = 1, work = 0;
	for (const c10::IValue &input : call.inputs()) {
		if (!input.isTensor() || !input.toTensor().defined() || !input.toTensor().dim())
			continue;
		columns = input.toTensor().size(-1);
		// The last two tensors of a product are its factors.
		work = number <= LAST_MATRIX_PRODUCT ? elements * columns
						     : std::max<double>(work, input.toTensor().numel());
		elements = input.toTensor().numel();
	}
	auto kernel = std::make_unique<Kernel>();
	kernel->is_product = number <= LAST_PRODUCT;
	kernel->variant = number * SIZE_CLASSES + std::ilogb(work + 1) % SIZE_CLASSES;
	kernel->nanoseconds = LEAST_NS + work * (number <= LAST_MATRIX_PRODUCT ? NS_PER_MULTIPLICATION
					       : kernel->is_product	       ? 8 * NS_PER_ELEMENT
									       : NS_PER_ELEMENT);
	in_kernel = true;
	return kernel;
}

// Not on entry: a real kernel is launched after autograd has made the operator's node.
void leave_operator(const at::RecordFunction &, at::ObserverContext *context)
{
	if (auto *kernel = static_cast<Kernel *>(context)) {
		in_kernel = false;
		launch_kernel(site.label, kernel->is_product, kernel->variant, kernel->nanoseconds * site.slowness);
	}
}

struct BackwardThread {
	std::mutex lock;
	std::condition_variable changed;
	at::Tensor loss;

	void serve()
	{
		pthread_setname_np(pthread_self(), "pt_autograd_0");
		for (std::unique_lock<std::mutex> guard(lock);; changed.notify_all()) {
			changed.wait(guard, [this] { return loss.defined(); });
			site = {};
			torch::autograd::backward({ loss });
			loss.reset();
		}
	}
} &backward_thread = *new BackwardThread;
}

extern "C" void start_launching()
{
	at::addGlobalCallback(at::RecordFunctionCallback(enter_operator, leave_operator)
				      .needsInputs(true)
				      .scopes({ at::RecordScope::FUNCTION }));
	std::thread([] { backward_thread.serve(); }).detach();
}

// Labels the calling thread's later launches in the simulated driver's truth. `label` must stay.
extern "C" void set_site(const char *label, double slowness)
{
	site = { label, slowness };
}

// The caller has released the GIL.
extern "C" void run_backward(c10::TensorImpl *loss)
{
	std::unique_lock<std::mutex> guard(backward_thread.lock);
	backward_thread.loss = at::Tensor(c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>::reclaim_copy(loss));
	backward_thread.changed.notify_all();
	backward_thread.changed.wait(guard, [] { return !backward_thread.loss.defined(); });
}
