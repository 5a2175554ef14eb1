#include "cubin/sm/pipes.h"

#include "base/util.h"

const struct pipe_name pipe_names[PIPE_COUNT] = {
	[PIPE_UNKNOWN] = { "unknown", "unknown" },
	[PIPE_FMA] = { "fma", "FMA" },
	[PIPE_ALU] = { "alu", "ALU" },
	[PIPE_FP16] = { "fp16", "FP16" },
	[PIPE_FP64] = { "fp64", "FP64" },
	[PIPE_TENSOR] = { "tensor", "tensor" },
	[PIPE_SPECIAL] = { "special", "special-function" },
	[PIPE_MEMORY] = { "memory", "load/store" },
	[PIPE_UNIFORM] = { "uniform", "uniform" },
	[PIPE_CONTROL] = { "control", "control" },
};

/* After the description of the pipelines in Nsight Compute's Profiling Guide. */
static const char *const opcodes[PIPE_COUNT] = {
	[PIPE_FMA] = " FADD FMUL FFMA FADD2 FMUL2 FFMA2 FSWZADD IMAD IMUL IDP VIADD ",
	[PIPE_ALU] = (" MOV SEL FSEL FMNMX FMNMX3 FSET FSETP ISETP IADD IADD3 LEA LOP3 PLOP3 IABS"
		      " VABSDIFF VABSDIFF4 PRMT IMNMX VIMNMX VIMNMX3 VIADDMNMX SHF SGXT BMSK F2FP"
		      " F2IP I2FP I2I I2IP P2R R2P CS2R VOTE HMNMX2 VHMNMX "),
	[PIPE_FP16] = " HADD2 HMUL2 HFMA2 HSET2 HSETP2 ",
	[PIPE_FP64] = " DADD DMUL DFMA DSETP ",
	[PIPE_SPECIAL] = " MUFU F2F F2I I2F FRND POPC FLO BREV FCHK ",
	[PIPE_MEMORY] = (" LD ST LDG STG LDL STL LDS STS LDSM STSM MOVM LDC LDGMC LDGSTS LDTM STTM"
			 " STAS REDAS ATOM ATOMG ATOMS RED REDG SHFL TEX TLD TLD4 TXD SULD SUST"
			 " UBLKCP UBLKPF UBLKRED UTMALDG UTMASTG UTMAPF UTMAREDG UTCCP "),
	[PIPE_UNIFORM] = " LDCU R2UR S2UR CS2UR VOTEU REDUX CREDUX ",
	[PIPE_CONTROL] = " UCGABAR_ARV UCGABAR_WAIT USETMAXREG UTCBAR ",
};

enum sass_pipe pipe_of(const char *opcode)
{
	if (!*opcode)
		return PIPE_UNKNOWN;
	if (ends_with(opcode, "MMA"))
		return PIPE_TENSOR;
	char word[32];
	snprintf(word, sizeof(word), " %s ", opcode);
	for (enum sass_pipe pipe = 0; pipe < PIPE_COUNT; pipe++) {
		if (opcodes[pipe] && strstr(opcodes[pipe], word))
			return pipe;
	}
	return *opcode == 'U' ? PIPE_UNIFORM : PIPE_CONTROL;
}

static double fp64_cycles(unsigned architecture)
{
	switch (architecture) {
	case 70:
	case 80:
		return 4;
	case 90:
	case 100:
		return 2;
	case 75:
	case 86:
	case 89:
	case 120:
		return 64;
	default:
		return 0;
	}
}

/* 128 divided by an SM's results in a cycle, from the CUDA Programming Guide's table of throughput.
 */
double pipe_cycles(enum sass_pipe pipe, unsigned architecture)
{
	if (!architecture)
		return 0;
	switch (pipe) {
	case PIPE_FMA:
		return architecture <= 80 ? 2 : 1;
	case PIPE_ALU:
		return architecture < 100 ? 2 : 1;
	case PIPE_FP16:
		return architecture == 80 || architecture >= 90 ? 1 : 2;
	case PIPE_FP64:
		return fp64_cycles(architecture);
	case PIPE_SPECIAL:
		return architecture <= 100 ? 8 : 4;
	default:
		return 0;
	}
}

bool sass_is_asynchronous(const char *opcode)
{
	return ends_with(opcode, "GMMA") || starts_with(opcode, "UTC") ||
	       starts_with(opcode, "UTMA") || starts_with(opcode, "UBLK");
}
