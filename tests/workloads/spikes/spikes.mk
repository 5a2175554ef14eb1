# make spikes: whether the flight recorder finds a server's six spikes in 150 s, and none in ten
# quiet minutes. The system tests have a short case. SPIKES=stalls or SPIKES=quiet runs one of them.

SPIKE_KERNELS := $(TESTS)/guide/libkernels.so

system-needs: $(SPIKE_KERNELS)
TEST_ENVIRONMENT += SERVER='$(abspath tests/workloads/spikes/server.py)' \
	SERVER_KERNELS='$(abspath $(SPIKE_KERNELS))' SERVER_MODULES='$(abspath tests/guide/programs/site-packages)'

.PHONY: spikes
spikes: $(PRODUCT) $(SPIKE_KERNELS)
	$(TEST_ENVIRONMENT) python3 -B tests/workloads/spikes/check.py $(SPIKES)
