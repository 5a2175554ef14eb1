# Kernels with loops of every form.

$(TESTS)/loops-%.cubin: tests/workloads/limits/loops.cu
	@mkdir -p $(@D)
	$(NVCC) -cubin -arch=$(if $(filter newest,$*),$(NEWEST_SM),$*) -lineinfo -o $@ $<

system-needs: $(patsubst %,$(TESTS)/loops-%.cubin,sm_75 sm_80 sm_90 newest)
test-unit: $(TESTS)/loops-sm_90.cubin

$(foreach variant,obj sanitized,$(call objects,$(variant),tests/unit/cubin/occupancy.c)): CPPFLAGS += $(CUDA_INCLUDE)

COMPARE_LOOPS := $(abspath tests/workloads/limits/compare_loops.py)
TEST_ENVIRONMENT += COMPARE_LOOPS='$(COMPARE_LOOPS)' LOOPS_SOURCE='$(abspath tests/workloads/limits/loops.cu)'

# For every architecture that the tests compile, and sm_100.
LOOP_CORPUS = $(patsubst %,$(TESTS)/loops-%.cubin,sm_75 sm_80 sm_90 sm_100 newest) $(CAUSES) \
	$(addprefix $(CUBINS)/,lines-sm_75.cubin lines-sm_90.cubin newest-lines.cubin debug-sm_90.cubin \
	routines-sm_90.cubin linked-sm_75.cubin linked-sm_90.cubin newest-linked.cubin mixed-sm_90.cubin foreign.cubin \
	thrust-sm_90.cubin)
OLD_LOOP_CORPUS = $(addprefix $(CUBINS)/old/,loops-sm_70.cubin loops-sm_86.cubin routines-sm_70.cubin linked-sm_70.cubin)

$(CUBINS)/old/loops-%.cubin: tests/workloads/limits/loops.cu $(OLD_CUDA)/.complete
	@mkdir -p $(@D)
	$(OLD_CUDA)/bin/nvcc -cubin -arch=$* -lineinfo -o $@ $<

.PHONY: compare-loops
compare-loops: $(BUILD)/gpusample $(LOOP_CORPUS) $(OLD_LOOP_CORPUS)
	$(TEST_ENVIRONMENT) GPUSAMPLE=$< python3 $(COMPARE_LOOPS) $(LOOP_CORPUS)
	NVDISASM=$(OLD_CUDA)/bin/nvdisasm GPUSAMPLE=$< python3 $(COMPARE_LOOPS) $(OLD_LOOP_CORPUS)
