#include "report/analysis/advice/remedies.h"

#define IN(language) LANGUAGE_FACT(LANGUAGE_##language)
#define DIRECTIVES (IN(OPENACC) | IN(OPENMP))
/* Where the user writes the code of one thread. */
#define PER_THREAD (IN(CUDA) | IN(JULIA) | IN(UNKNOWN))
#define EDITABLE (PER_THREAD | DIRECTIVES | IN(TRITON))
#define CLOSED (IN(INDUCTOR) | IN(LIBRARY))

enum {
	MOST_SENTENCES = 3
};

/*
 * A sentence is given for its languages, if all of `needs` hold and none of `unless`. The first
 * that fit are taken. What samples cannot show, such as addresses, is worded as a thing to check.
 */
static const struct remedy {
	enum topic topic;
	uint64_t languages, needs, unless;
	const char *text;
} remedies[] = {
	/* clang-format off */
	{ TOPIC_MEMORY_LATENCY, PER_THREAD, FACT(PLAIN_ACCESS), 0,
	  "Check that neighbouring threads read neighbouring addresses, which samples cannot show." },
	{ TOPIC_MEMORY_LATENCY, IN(OPENACC), FACT(PLAIN_ACCESS), 0,
	  "Check that the vector loop runs over the contiguous index, the first in Fortran and the last in C; -Minfo=accel shows which loop that is." },
	{ TOPIC_MEMORY_LATENCY, IN(OPENMP), FACT(PLAIN_ACCESS), 0,
	  "Check that the innermost parallel loop runs over the contiguous index, the first in Fortran and the last in C." },
	{ TOPIC_MEMORY_LATENCY, IN(TRITON), FACT(NARROW), 0,
	  "Each thread loads at most 4 bytes at a time: if the addresses are contiguous and aligned, say so with tl.max_contiguous and tl.multiple_of, or use larger blocks." },
	{ TOPIC_MEMORY_LATENCY, IN(TRITON), FACT(IN_LOOP) | FACT(PLAIN_ACCESS), 0,
	  "The loop's loads are not pipelined: try tl.range(..., num_stages=3)." },
	{ TOPIC_MEMORY_LATENCY, IN(TRITON), FACT(ASYNC_COPY), 0,
	  "The copies are awaited too soon: try a larger num_stages." },
	{ TOPIC_MEMORY_LATENCY, PER_THREAD, FACT(ASYNC_COPY), 0,
	  "The copies are awaited too soon: start them earlier, or add a stage to the pipeline." },
	{ TOPIC_MEMORY_LATENCY, PER_THREAD | DIRECTIVES, FACT(SHORT_LOOP) | FACT(PLAIN_ACCESS), 0,
	  "The loop is short, so few loads are in flight: load for several rounds before using the first." },
	{ TOPIC_MEMORY_LATENCY, IN(CUDA), FACT(FEW_WARPS_FOR_REGISTERS), 0,
	  "Registers keep out warps that could hide the wait: try __launch_bounds__." },
	{ TOPIC_MEMORY_LATENCY, IN(JULIA), FACT(FEW_WARPS_FOR_REGISTERS), 0,
	  "Registers keep out warps that could hide the wait: try @cuda maxregs=N." },
	{ TOPIC_MEMORY_LATENCY, DIRECTIVES, FACT(FEW_WARPS_FOR_REGISTERS), 0,
	  "Registers keep out warps that could hide the wait: try -gpu=maxregcount:N with NVIDIA's compilers." },
	{ TOPIC_MEMORY_LATENCY, IN(TRITON), FACT(FEW_WARPS_FOR_REGISTERS), 0,
	  "Registers keep out warps that could hide the wait: try smaller blocks or a larger num_warps." },
	{ TOPIC_MEMORY_LATENCY, EDITABLE, FACT(FEW_WARPS_FOR_SHARED_MEMORY), FACT(ASYNC_COPY),
	  "Shared memory keeps out warps that could hide the wait: try smaller tiles." },
	{ TOPIC_MEMORY_LATENCY, PER_THREAD | DIRECTIVES, FACT(FEW_WARPS_FOR_BLOCK_SIZE), 0,
	  "The size of its blocks keeps out warps that could hide the wait: try 128 or 256 threads." },
	{ TOPIC_MEMORY_LATENCY, IN(CUDA), FACT(NARROW), 0,
	  "Each thread loads at most 4 bytes at a time: where it reads consecutive elements, load 16, as with float4." },
	{ TOPIC_MEMORY_LATENCY, IN(LIBRARY), 0, 0,
	  "This is a library's kernel: check that its inputs are contiguous and aligned, and whether a narrower type or fusing it with its neighbours would move less data." },
	{ TOPIC_MEMORY_LATENCY, IN(INDUCTOR), 0, 0,
	  "torch.compile wrote this kernel: check that its inputs are contiguous, and whether a narrower type would move less data." },

	{ TOPIC_SPILLS, IN(CUDA), FACT(SPILL), FACT(ALL_REGISTERS),
	  "The addresses are fixed, as those of spilled registers are: keep fewer values live, or allow more registers with __launch_bounds__ or -maxrregcount." },
	{ TOPIC_SPILLS, IN(JULIA), FACT(SPILL), FACT(ALL_REGISTERS),
	  "The addresses are fixed, as those of spilled registers are: keep fewer values live, or allow more registers through @cuda's maxregs, minthreads and blocks_per_sm." },
	{ TOPIC_SPILLS, DIRECTIVES, FACT(SPILL), 0,
	  "The addresses are fixed, as those of spilled registers are: split the loop's body, or raise -gpu=maxregcount if it is set." },
	{ TOPIC_SPILLS, IN(UNKNOWN), FACT(SPILL), FACT(ALL_REGISTERS),
	  "The addresses are fixed, as those of spilled registers are: keep fewer values live, or allow more registers." },
	{ TOPIC_SPILLS, PER_THREAD, FACT(SPILL) | FACT(ALL_REGISTERS), 0,
	  "It has all the registers that a thread can have, and spills: keep fewer values live, with smaller tiles or less unrolling." },
	{ TOPIC_SPILLS, IN(TRITON), FACT(SPILL), 0,
	  "Registers are spilled: use smaller blocks, or a larger num_warps." },
	{ TOPIC_SPILLS, PER_THREAD, FACT(LOCAL_ARRAY), 0,
	  "The addresses are computed, as those of an array are: unroll the loops that index it, or move it to shared memory." },
	{ TOPIC_SPILLS, DIRECTIVES, FACT(LOCAL_ARRAY), 0,
	  "The addresses are computed, as those of a private array are: give it a small constant size, or use scalars." },
	{ TOPIC_SPILLS, IN(INDUCTOR), FACT(SPILL), 0,
	  "torch.compile wrote this kernel: mode=\"max-autotune\" tries other block sizes." },

	{ TOPIC_ATOMICS, PER_THREAD | IN(TRITON), 0, 0,
	  "Check whether many threads update one address; if so, sum within a warp or a block first." },
	{ TOPIC_ATOMICS, DIRECTIVES, 0, 0,
	  "Check whether a reduction clause can replace the atomic update." },
	{ TOPIC_ATOMICS, CLOSED, 0, 0,
	  "Check whether the indices that you pass repeat often; if so, sort or merge them first." },

	{ TOPIC_ASYNC_BARRIER, PER_THREAD, 0, 0,
	  "Check which side waits; if it is the consumers, start copies earlier or add a stage to the pipeline." },
	{ TOPIC_ASYNC_BARRIER, IN(TRITON), 0, 0,
	  "Check whether a larger num_stages shortens the wait." },

	{ TOPIC_MEMORY_THROTTLE, IN(CUDA), FACT(NARROW), 0,
	  "Each thread moves at most 4 bytes at a time: make fewer and wider accesses, as with float4." },
	{ TOPIC_MEMORY_THROTTLE, IN(JULIA) | IN(UNKNOWN), FACT(NARROW), 0,
	  "Each thread moves at most 4 bytes at a time: make fewer and wider accesses." },
	{ TOPIC_MEMORY_THROTTLE, IN(TRITON), FACT(NARROW), 0,
	  "Each thread moves at most 4 bytes at a time: if the addresses are contiguous and aligned, say so with tl.max_contiguous and tl.multiple_of." },
	{ TOPIC_MEMORY_THROTTLE, PER_THREAD, FACT(PLAIN_ACCESS), 0,
	  "Check that neighbouring threads use neighbouring addresses, which samples cannot show." },
	{ TOPIC_MEMORY_THROTTLE, DIRECTIVES, FACT(PLAIN_ACCESS), 0,
	  "Check that the innermost parallel loop runs over the contiguous index, the first in Fortran and the last in C." },
	{ TOPIC_MEMORY_THROTTLE, CLOSED, FACT(NARROW), 0,
	  "It moves at most 4 bytes at a time: check that the inputs are contiguous, and their rows multiples of 16 bytes." },

	{ TOPIC_SHARED_MEMORY, PER_THREAD, FACT(PLAIN_ACCESS), 0,
	  "Check for bank conflicts, which samples cannot show; padding a row often ends them." },
	{ TOPIC_SHARED_MEMORY, PER_THREAD, FACT(NARROW), 0,
	  "Each thread moves at most 4 bytes at a time: make wider accesses, and keep reused values in registers." },
	{ TOPIC_SHARED_MEMORY, PER_THREAD, FACT(SHUFFLE), 0,
	  "Most of it is shuffles: sum within each thread first, and across the warp once." },
	{ TOPIC_SHARED_MEMORY, IN(TRITON), FACT(SHUFFLE) | FACT(IN_LOOP), 0,
	  "Most of it is shuffles in a loop: check whether the reduction can follow the loop." },
	{ TOPIC_SHARED_MEMORY, DIRECTIVES, FACT(SHUFFLE), 0,
	  "Most of it is shuffles: check whether a short inner reduction would do better as a sequential loop." },

	{ TOPIC_SPECIAL_MATH, EDITABLE, FACT(CONVERSION), 0,
	  "Most of it is conversions: keep values in one type." },
	{ TOPIC_SPECIAL_MATH, EDITABLE, FACT(TRANSCENDENTAL) | FACT(IN_LOOP), 0,
	  "Check whether some of these functions give the same value in every round of the loop." },

	{ TOPIC_DIVISION, EDITABLE, FACT(FLOAT_DIVISION), 0,
	  "Multiply by a reciprocal that is computed once, if its rounding will do." },
	{ TOPIC_DIVISION, EDITABLE, FACT(SLOW_PATH), 0,
	  "The slow path runs often: check for operands that are zero, tiny or huge." },
	{ TOPIC_DIVISION, IN(TRITON), FACT(INTEGER_DIVISION), 0,
	  "These divide integers: make the divisor a tl.constexpr." },
	{ TOPIC_DIVISION, EDITABLE & ~IN(TRITON), FACT(INTEGER_DIVISION), 0,
	  "These divide integers: a divisor that is known at compile time is quick." },
	{ TOPIC_DIVISION, IN(JULIA), FACT(WIDE_INTEGERS), 0,
	  "They have 64 bits, as Int has: use Int32 where it will do." },
	{ TOPIC_DIVISION, EDITABLE & ~IN(JULIA), FACT(WIDE_INTEGERS), 0,
	  "They have 64 bits: use 32 where those will do." },
	{ TOPIC_DIVISION, IN(INDUCTOR), FACT(INTEGER_DIVISION), 0,
	  "torch.compile divides to find indices: check whether the sizes can be static, with dynamic=False." },
	{ TOPIC_DIVISION, IN(LIBRARY), FACT(INTEGER_DIVISION), 0,
	  "This library's kernel divides integers: check whether contiguous inputs avoid it." },

	{ TOPIC_MATH_ROUTINES, EDITABLE, FACT(POWER), 0,
	  "Write small whole powers as products, and compute once a power that does not change." },
	{ TOPIC_MATH_ROUTINES, IN(CUDA), FACT(POWER), 0,
	  "This is the double-precision pow: use powf where its precision will do." },
	{ TOPIC_MATH_ROUTINES, EDITABLE, FACT(TRIGONOMETRY), 0,
	  "Large arguments take this path: keep angles small." },
	{ TOPIC_MATH_ROUTINES, EDITABLE, FACT(ROOT), 0,
	  "Check for roots of zero or of extreme values, which take this path, and whether squares can be compared instead." },

	{ TOPIC_DOUBLE_PRECISION, IN(CUDA), FACT(MIXES_PRECISIONS), 0,
	  "The code converts between float and double: check for literals without f, such as 0.5." },
	{ TOPIC_DOUBLE_PRECISION, IN(JULIA), FACT(MIXES_PRECISIONS), 0,
	  "The code converts between Float32 and Float64: check for literals such as 0.5 in place of 0.5f0." },
	{ TOPIC_DOUBLE_PRECISION, EDITABLE & ~(IN(CUDA) | IN(JULIA)), FACT(MIXES_PRECISIONS), 0,
	  "The code converts between single and double precision: check for constants or arguments in double precision." },
	{ TOPIC_DOUBLE_PRECISION, EDITABLE | CLOSED, FACT(SLOW_DOUBLES), 0,
	  "This GPU does double precision at 1/32 of the rate of single or less: use single where it will do." },

	{ TOPIC_TENSOR_THROTTLE, IN(CUDA), FACT(WARP_MMA) | FACT(HAS_ASYNC_MMA), 0,
	  "It uses mma.sync, but this GPU's full rate takes wgmma (Hopper) or tcgen05.mma (Blackwell)." },
	{ TOPIC_TENSOR_THROTTLE, IN(TRITON), FACT(WARP_MMA) | FACT(HAS_ASYNC_MMA), 0,
	  "It uses mma.sync, which is below this GPU's full rate: check that tl.dot has at least 64 rows, and num_warps is a multiple of 4." },
	{ TOPIC_TENSOR_THROTTLE, CLOSED, FACT(WARP_MMA) | FACT(HAS_ASYNC_MMA), 0,
	  "It uses the matrix instructions of older GPUs: check that the dimensions are multiples of 16, and whether a newer release has a kernel for this GPU." },

	{ TOPIC_MATH_THROTTLE, EDITABLE, FACT(INTEGER_MATH), 0,
	  "Most of it is integer arithmetic: check whether indices can be computed once, or in 32 bits." },
	{ TOPIC_MATH_THROTTLE, EDITABLE, FACT(CONVERSION), 0,
	  "Most of it is conversions: keep values in one type." },
	{ TOPIC_MATH_THROTTLE, EDITABLE, FACT(HALF_MATH), 0,
	  "Most of it is half-precision arithmetic: check whether sums and products can be fused, or left to a matrix multiply's accumulator." },
	{ TOPIC_MATH_THROTTLE, IN(TRITON), FACT(SINGLE_MATH) | FACT(NO_TENSOR_CODE), 0,
	  "It uses no tensor cores: if this is a matrix product, check that it is a tl.dot with input_precision=\"tf32\" or a narrower type." },
	{ TOPIC_MATH_THROTTLE, PER_THREAD | DIRECTIVES, FACT(SINGLE_MATH) | FACT(NO_TENSOR_CODE), 0,
	  "It uses no tensor cores: if this is a matrix product, check whether a library's would do." },
	{ TOPIC_MATH_THROTTLE, CLOSED, FACT(SINGLE_MATH) | FACT(NO_TENSOR_CODE), 0,
	  "It uses no tensor cores: if this is a matrix product or a convolution, check whether TF32 or a narrower type is allowed." },

	{ TOPIC_BARRIER, PER_THREAD | DIRECTIVES, 0, 0,
	  "Check whether the warps of a block have unequal work or waits before the barrier; with smaller blocks, fewer wait." },
	{ TOPIC_BARRIER, IN(TRITON), 0, 0,
	  "Triton puts barriers around reductions and changes of layout: check whether a smaller num_warps helps." },

	{ TOPIC_FENCES, IN(CUDA), 0, 0,
	  "Check whether fewer fences would do, or __threadfence_block." },
	{ TOPIC_FENCES, IN(JULIA), 0, 0,
	  "Check whether fewer fences would do, or threadfence_block()." },
	{ TOPIC_FENCES, IN(TRITON), 0, 0,
	  "Check whether its atomics can have sem=\"relaxed\"." },

	{ TOPIC_CONTROL_FLOW, EDITABLE, FACT(FETCH) | FACT(LONG_LOOP), 0,
	  "The loop is too long for the instruction cache: unroll and inline less." },
	{ TOPIC_CONTROL_FLOW, IN(CUDA), FACT(SHORT_LOOP), 0,
	  "The loop is short, so its branches weigh much: try #pragma unroll, and test for an early exit less often." },
	{ TOPIC_CONTROL_FLOW, EDITABLE & ~IN(CUDA), FACT(SHORT_LOOP), 0,
	  "The loop is short, so its branches weigh much: do more in each round." },
	{ TOPIC_CONTROL_FLOW, EDITABLE, FACT(IN_LOOP), FACT(SHORT_LOOP) | FACT(FETCH),
	  "Check whether branches or calls can move out of the loop." },

	{ TOPIC_CONSTANTS, EDITABLE | CLOSED, 0, FACT(IN_LOOP),
	  "Check whether each launch can have more work." },

	{ TOPIC_SMALL_GRID, PER_THREAD, 0, 0,
	  "Split the work into more blocks, batch several problems into one launch, or run such kernels side by side in streams." },
	{ TOPIC_SMALL_GRID, IN(TRITON), 0, 0,
	  "Use smaller blocks or split the reduction, so that the grid has more programs." },
	{ TOPIC_SMALL_GRID, DIRECTIVES, 0, 0,
	  "Give it more iterations with collapse, and check that no clause limits its gangs or teams." },
	{ TOPIC_SMALL_GRID, CLOSED, 0, 0,
	  "Give each call more work, as with a larger batch, or run such calls side by side in streams." },
	/* clang-format on */
};

const char *remedy_of(struct arena *arena, enum topic topic, uint64_t facts)
{
	const char *text = "";
	size_t count = 0;
	for (const struct remedy *remedy = remedies;
	     text && count < MOST_SENTENCES && remedy < remedies + ARRAY_SIZE(remedies); remedy++) {
		if (remedy->topic == topic && facts & remedy->languages &&
		    (facts & remedy->needs) == remedy->needs && !(facts & remedy->unless))
			text = arena_format(arena, "%s%s%s", text, count++ ? " " : "",
					    remedy->text);
	}
	return text;
}
