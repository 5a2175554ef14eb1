#include "symbolize/names/short_names.h"

#include <unistr.h>

#include "base/text.h"
#include "tests/support/child.h"

#define ITERATOR "at::TensorIteratorBase&"
#define BF16 "c10::BFloat16"
#define LAMBDA(function, number, type)                                                             \
	"at::native::" function "::{lambda()#1}::operator()() const::{lambda()#" #number           \
	"}::operator()() const::{lambda(" type ")#1}"
#define GELU(number, type)                                                                         \
	LAMBDA("GeluCUDAKernelImpl(" ITERATOR ", at::native::GeluType)", number, type)
#define BINARY(functor, type)                                                                      \
	"at::native::BinaryFunctor<" type ", " type ", " type                                      \
	", at::native::binary_internal::" functor "<float> >"
#define VECTORIZED(size, functor)                                                                  \
	"void at::native::vectorized_elementwise_kernel<" #size ", " functor                       \
	", std::array<char*, 2ul> >(int, " functor ", std::array<char*, 2ul>)"
#define STRIDED(functor)                                                                           \
	"void at::native::elementwise_kernel<128, 2, at::native::gpu_kernel_impl_nocast<" functor  \
	">(" ITERATOR ", " functor " const&)::{lambda(int)#1}>(int, " functor ")"
#define GEMM(tile, epilogue)                                                                       \
	"void cutlass::Kernel<cutlass::gemm::kernel::Gemm<cutlass::gemm::threadblock::"            \
	"MmaMultistage<cutlass::gemm::GemmShape<" tile ">, cutlass::half_t, cutlass::layout::"     \
	"RowMajor, (cutlass::arch::CacheOperation::Kind)1, 3>, cutlass::epilogue::thread::"        \
	"LinearCombinationGeneric<cutlass::epilogue::thread::" epilogue                            \
	", cutlass::half_t, 8>, false> >(cutlass::gemm::kernel::Gemm::Params)"
#define TRANSFORM(functor)                                                                         \
	"void thrust::cuda_cub::core::_kernel_agent<thrust::cuda_cub::__parallel_for::"            \
	"ParallelForAgent<thrust::cuda_cub::__transform::unary_transform_f<thrust::device_ptr<"    \
	"float>, thrust::cuda_cub::__transform::no_stencil_tag, " functor ">, long>, long>(long)"
#define FLASH(flags)                                                                               \
	"void flash::flash_fwd_kernel<Flash_fwd_kernel_traits<128, 128, 64, 4, false, false, "     \
	"cutlass::half_t>, " flags ">(flash::Flash_fwd_params)"
#define XMMA(tile, warps)                                                                          \
	"sm90_xmma_gemm_bf16bf16_bf16f32_f32_tn_n_tilesize" tile "_warpgroupsize" warps            \
	"_execute_segment_k_off_kernel__5x_cublas"

/* The name, its short form, and what a narrow column must still show. */
static const char *const cases[][3] = {
	{ VECTORIZED(4, GELU(2, "float")),
	  "vectorized_elementwise_kernel<…GeluCUDAKernelImpl…float…>", "Gelu" },
	{ VECTORIZED(8, GELU(4, BF16)),
	  "vectorized_elementwise_kernel<…GeluCUDAKernelImpl…BFloat16…>", "BFloat16" },
	{ VECTORIZED(4, LAMBDA("tanh_kernel_cuda(" ITERATOR ")", 2, "float")),
	  "vectorized_elementwise_kernel<…tanh_kernel_cuda…>", "tanh" },
	{ VECTORIZED(4, BINARY("MulFunctor", "float")),
	  "vectorized_elementwise_kernel<…4…BinaryFunctor…MulFunctor…>", "Mul" },
	{ VECTORIZED(4, BINARY("DivFunctor", "float")),
	  "vectorized_elementwise_kernel<…BinaryFunctor…DivFunctor…>", "Div" },
	{ VECTORIZED(8, BINARY("MulFunctor", BF16)),
	  "vectorized_elementwise_kernel<…BinaryFunctor…BFloat16…MulFunctor…>", "Mul" },
	{ VECTORIZED(4, "at::native::FillFunctor<float>"),
	  "vectorized_elementwise_kernel<…FillFunctor…>", "FillFunctor" },
	{ STRIDED(BINARY("MulFunctor", "float")),
	  "elementwise_kernel<…gpu_kernel_impl_nocast…BinaryFunctor…MulFunctor…>", "Mul" },
	{ GEMM("128, 128, 32", "GELU"), "cutlass::Kernel<…GemmShape<128, 128, 32>…GELU…>", "GELU" },
	{ GEMM("128, 128, 32", "Tanh"), "cutlass::Kernel<…GemmShape<128, 128, 32>…Tanh…>", "Tanh" },
	{ GEMM("128, 256, 32", "Tanh"), "cutlass::Kernel<…GemmShape<128, 256, 32>…Tanh…>", "256" },
	{ TRANSFORM("Gelu"), "thrust::cuda_cub::core::_kernel_agent<…Gelu…>", "Gelu" },
	{ TRANSFORM("Tanh"), "thrust::cuda_cub::core::_kernel_agent<…Tanh…>", "Tanh" },
	{ FLASH("false, true, false, false, true"),
	  "flash_fwd_kernel<…false, true, false, false, true…>", "flas" },
	{ FLASH("false, true, false, true, true"),
	  "flash_fwd_kernel<…false, true, false, true, true…>", "flas" },
	{ XMMA("128x128x64", "1x1x1"), XMMA("128x128x64", "1x1x1"), "128" },
	{ XMMA("128x256x64", "1x1x1"), XMMA("128x256x64", "1x1x1"), "256" },
	{ XMMA("128x256x64", "2x1x1"), XMMA("128x256x64", "2x1x1"), "2x1" },
	{ "void gemm<float, 128>(float const*, float*)", "gemm<float, 128>", "gemm<float, 128>" },
	{ "add(float*, int)", "add(…float*…)", "float" },
	{ "add(double*, int)", "add(…double*…)", "double" },
	{ "swap(long, int)", "swap #2: long", "long" },
	{ "swap(int, long)", "swap #1: int", "int" },
	{ "scale(float*) [a.cu]", "scale [a.cu]", "a.cu" },
	{ "scale(float*) [b.cu]", "scale [b.cu]", "b.cu" },
	{ "[copy host to device]", "[copy host to device]", "[copy host to device]" },
	{ "<module>", "<module>", "<module>" },
	{ "main.(*Server).Run", "main.(*Server).Run", "Run" },
	{ "<serve::Net<(u8, f32)> as serve::Run>::run",
	  "<serve::Net<(u8, f32)> as serve::Run>::run", "" },
};

static void add_cases(struct short_names *names)
{
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		cr_assert_null(short_names_add(names, cases[i][0]));
}

static void assert_distinct_at_any_width(const struct short_names *names)
{
	for (size_t width = NARROWEST_NAME; width <= WIDEST_NAME; width += 1 + width / 16) {
		CLEANUP(table_deinit) struct table seen = { 0 };
		table_each(void, entry, &names->names) {
			struct fitted_name name = name_within(names, table_key(entry), width);
			bool is_new;
			table_put(&seen, name.text, strlen(name.text), 0, &is_new);
			cr_assert(is_new, "two are %s at %zu", name.text, width);
			cr_assert_leq(u8_mbsnlen((const uint8_t *)name.text, strlen(name.text)),
				      width, "%s", name.text);
		}
	}
}

Test(short_names, keep_what_tells_instances_apart)
{
	CLEANUP(short_names_deinit) struct short_names names = { 0 };
	add_cases(&names);
	cr_assert_null(short_names_finish(&names));
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct fitted_name wide = short_name(&names, cases[i][0], 0),
				   narrow = short_name(&names, cases[i][0], 30);
		cr_assert_str_eq(wide.text, cases[i][1], "%s", wide.text);
		cr_assert(strstr(narrow.text, cases[i][2]), "%s", narrow.text);
	}
	assert_distinct_at_any_width(&names);
}

Test(short_names, stay_apart_however_many_and_long)
{
	CLEANUP(short_names_deinit) struct short_names names = { 0 };
	for (unsigned i = 0; i < 128; i++) {
		const char *side[7];
		for (size_t bit = 0; bit < ARRAY_SIZE(side); bit++)
			side[bit] = i >> bit & 1 ? "RowMajor" : "ColumnMajor";
		AUTO_FREE char *permuted =
			text_format("void k<%s, %s, %s, %s, %s, %s, %s>()", side[0], side[1],
				    side[2], side[3], side[4], side[5], side[6]);
		AUTO_FREE char *plain = text_format("triton_%s_fused_%s_and_%s_%0*u", side[0],
						    side[1], side[2], i % 16 ? 3 : 13763, i);
		cr_assert_null(short_names_add(&names, permuted));
		cr_assert_null(short_names_add(&names, plain));
	}
	static const char *const broken[] = { "",	 "(",	 ")",	  "<>()",
					      "a<>>(<)", "f<<(", "::<()", "a< >" };
	for (size_t i = 0; i < ARRAY_SIZE(broken); i++)
		cr_assert_null(short_names_add(&names, broken[i]));
	cr_assert_null(short_names_finish(&names));
	assert_distinct_at_any_width(&names);
}
