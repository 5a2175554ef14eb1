# The simulated driver. The including Makefile defines BUILD, CC, CFLAGS and CUDA_INCLUDE.

SIM_OUT := $(BUILD)/sim
SIM_LIBS := $(addprefix $(SIM_OUT)/,libcuda.so.1 libcuda.so libcupti.so.13 libsimrt.a \
	libnvperf_host.so libnvperf_target.so libnvidia-ml.so.1)

sim_objects = $(patsubst tests/sim/%.c,$(SIM_OUT)/obj/%.o,$(1))
SIM_DRIVER := $(call sim_objects,$(wildcard tests/sim/driver/*.c))
SIM_CUPTI := $(call sim_objects,$(wildcard tests/sim/cupti/*.c))
SIM_RUNTIME := $(call sim_objects,$(wildcard tests/sim/runtime/*.c))

# Built like a vendor's library, whatever the product is built with: optimised, without frame
# pointers, and fit to link into a workload that has no sanitizer runtime.
SIM_CFLAGS = $(filter-out -fsanitize% -flto% -fprofile% --coverage -fvisibility%,$(CFLAGS)) \
	-D_GNU_SOURCE -I. -I$(SIM_OUT)/obj $(CUDA_INCLUDE) \
	-O2 -fPIC -fomit-frame-pointer -fasynchronous-unwind-tables
SIM_LINK = $(CC) -shared -pthread -o $@ -Wl,-soname,$(@F) -Wl,-z,defs,-z,nodelete \
	-Wl,-Bsymbolic-functions,--version-script=tests/sim/exports.map $(filter-out %.map,$^)

$(SIM_OUT)/libcuda.so.1: $(SIM_DRIVER) tests/sim/exports.map
	$(SIM_LINK) -lelf -lzstd -llz4 -ljansson -ldl

$(SIM_OUT)/libcuda.so: $(SIM_OUT)/libcuda.so.1
	ln -sf $(<F) $@

$(SIM_OUT)/libcupti.so.13: $(SIM_CUPTI) $(SIM_OUT)/libcuda.so.1 tests/sim/exports.map
	$(SIM_LINK) -ldl

# The real CUPTI cannot sample without these beside it.
$(SIM_OUT)/libnvperf_host.so: $(call sim_objects,tests/sim/nvperf.c) $(SIM_OUT)/libcuda.so.1 tests/sim/exports.map
	$(SIM_LINK)

$(SIM_OUT)/libnvperf_target.so:
	@mkdir -p $(@D)
	$(CC) -shared -nostdlib -Wl,-soname,$(@F) -o $@ -x c /dev/null

$(SIM_OUT)/libnvidia-ml.so.1: $(call sim_objects,tests/sim/nvml.c) tests/sim/exports.map
	$(SIM_LINK)

$(SIM_OUT)/libsimrt.a: $(SIM_RUNTIME)
	rm -f $@
	$(AR) rcs $@ $^

# Only what lies in this folder can become a part of it.
$(SIM_OUT)/obj/%.o: tests/sim/%.c
	@mkdir -p $(@D)
	$(CC) $(SIM_CFLAGS) -MMD -MP -c -o $@ $<

# CUPTI can name every driver call and result, so both lists come from NVIDIA's headers.
$(SIM_OUT)/obj/cupti/names.o: $(SIM_OUT)/obj/driver_names.inc $(SIM_OUT)/obj/result_names.inc

$(SIM_OUT)/obj/driver_names.inc:
	@mkdir -p $(@D)
	echo '#include <cupti_driver_cbid.h>' | $(CC) $(CUDA_INCLUDE) -E -P - | \
		sed -n 's/^ *CUPTI_DRIVER_TRACE_CBID_\(cu[A-Za-z0-9_]*\) *= *\([0-9]*\),.*/[\2] = "\1",/p' >$@

$(SIM_OUT)/obj/result_names.inc:
	@mkdir -p $(@D)
	echo '#include <cupti_result.h>' | $(CC) $(CUDA_INCLUDE) -E -P - | \
		sed -n 's/^ *\(CUPTI_[A-Z0-9_]*\) *= *\([0-9]*\),.*/[\2] = "\1",/p' >$@

-include $(patsubst %.o,%.d,$(SIM_BASE) $(SIM_DRIVER) $(SIM_CUPTI) $(SIM_RUNTIME) $(call sim_objects,$(wildcard tests/sim/*.c)))
