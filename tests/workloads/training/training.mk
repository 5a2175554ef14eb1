# A job of several ranks, for the tests of steps, summary and diff.

$(TESTS)/training: tests/workloads/training/training.cu $(SIM_LIBS)
	@mkdir -p $(@D)
	$(SIM_NVCC) $(CUDA_INCLUDE) -std=c++17 -o $@ $< $(SIM_LINK_WORKLOAD)

system-needs: $(TESTS)/training

$(TESTS)/liboperators.so: tests/workloads/training/operators.cu $(SIM_LIBS)
	@mkdir -p $(@D)
	$(SIM_NVCC) -std=c++17 -shared -Xcompiler -fPIC -o $@ $< $(SIM_LINK_WORKLOAD)

full-needs: $(TESTS)/liboperators.so
TEST_ENVIRONMENT += TRAINING='$(abspath tests/workloads/training)'

.PHONY: bench-needs-steps
bench-needs-steps: $(TESTS)/training
