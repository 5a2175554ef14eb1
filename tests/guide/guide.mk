# The docs: test-docs checks their text, and test-guide runs their commands, for which it needs
# PyTorch. `make test-guide GUIDE='--show pytorch'` prints a page's output, to paste into it.

GUIDE_KERNELS := $(TESTS)/guide/libkernels.so
GUIDE_NEEDS := $(PRODUCT) $(HELPER_PROGRAMS) $(BUILD)/demo-simulated $(GUIDE_KERNELS) \
	$(BUILD)/env/pytorch/.complete

$(GUIDE_KERNELS): tests/guide/programs/site-packages/kernels.cu $(SIM_LIBS)
	@mkdir -p $(@D)
	$(SIM_NVCC) -std=c++17 -shared -Xcompiler -fPIC -o $@ $< $(SIM_LINK_WORKLOAD)

.PHONY: test-docs test-guide

test-docs: $(BUILD)/gpusample
	python3 -B tests/guide/check_text.py $(BUILD)/gpusample

test-guide: $(GUIDE_NEEDS)
	$(TEST_ENVIRONMENT) GUIDE_KERNELS='$(abspath $(GUIDE_KERNELS))' python3 -B tests/guide/run_commands.py $(GUIDE)

full-needs: $(GUIDE_NEEDS)
lint: test-docs
