# Kernels whose stalls have known causes.

$(TESTS)/causes-%.cubin: tests/workloads/blame/causes.cu
	@mkdir -p $(@D)
	$(NVCC) -cubin -arch=$(if $(filter newest,$*),$(NEWEST_SM),$*) -lineinfo -o $@ $<

$(TESTS)/causes-linked.cubin: tests/workloads/blame/causes.cu
	@mkdir -p $(@D)
	$(NVCC) -cubin -arch=sm_90 -rdc=true -lineinfo -o $@.unit.cubin $<
	$(NVCC) -dlink -cubin -arch=sm_90 -o $@ $@.unit.cubin

$(TESTS)/causes-advice-%.cubin: tests/workloads/blame/advice.cu
	@mkdir -p $(@D)
	$(NVCC) -cubin -arch=sm_$* -lineinfo -o $@ $<

CAUSES := $(patsubst %,$(TESTS)/causes-%.cubin,sm_75 sm_80 sm_90 newest linked)

system-needs: $(CAUSES) $(patsubst %,$(TESTS)/causes-advice-%.cubin,80 90a 100a)
test-unit: $(CAUSES)

TEST_ENVIRONMENT += CAUSES_SOURCE='$(abspath tests/workloads/blame/causes.cu)'
