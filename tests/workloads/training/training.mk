# A job of several ranks, for the tests of steps, summary and diff.

$(TESTS)/training: tests/workloads/training/training.cu $(SIM_LIBS)
	@mkdir -p $(@D)
	$(SIM_NVCC) $(CUDA_INCLUDE) -std=c++17 -o $@ $< $(SIM_LINK_WORKLOAD)

system-needs: $(TESTS)/training
