/* Small samples in the form of the files that PyTorch 2.4 and 2.13 write. */
#pragma once

static const char SAMPLE_WRAPPER[] =
	"# Source Nodes: [x], Original ATen: [aten.add]\n"
	"fused = async_compile.triton()\n"
	"def call(args):\n"
	"    # Source Nodes: [x], Original ATen: [aten.add, prims.convert_element_type]\n"
	"    stream0 = get_raw_stream(0)\n"
	"    fused.run(buf0, stream=stream0)\n"
	"    cpp_fused_gelu_1(buf0)\n"
	"    # Topologically Sorted Source Nodes: [x, y], Original ATen: [aten.view, aten.mm]\n"
	"    extern_kernels.mm(buf0, buf1)\n"
	"    # Topologically Sorted Source Nodes: [], Original ATen: []\n"
	"    buf2 = torch.ops.vllm.attention.default(buf1)\n"
	"    # Source Nodes: [z], Original ATen: [aten.mul]\n"
	"    cutlass_fused_mul(buf2)\n";

/*
 * pickle.dumps({"cache_key": "cabc", "time": (1.5, 1 << 40, b"K"), "cache_linemap": [(4,
 * TRACEBACK), (7, None), (10, TRACEBACK)], "next": 12, "more": TRACEBACK}, 4)
 */
static const char SAMPLE_ENTRY[] =
	"\200\004\225\312\000\000\000\000\000\000\000}\224(\214\011cache_key\224\214\004cabc"
	"\224\214\004time\224G\077\370\000\000\000\000\000\000\212\006\000\000\000\000\000"
	"\001C\001K\224\207\224\214\015cache_linemap\224]\224(K\004\214\134  File \"/job/m.py"
	"\", line 9, in forward\n    f(x)\n  File \"/job/m.py\", line 20, in f\n    x + 1\n"
	"\224\206\224K\007N\206\224K\nh\010\206\224e\214\004next\224K\014\214\004more\224h"
	"\010u.";
