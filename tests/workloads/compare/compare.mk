# The tests of diff, trend and the exports.

$(TESTS)/scenes: $(call objects,obj,tests/workloads/compare/scenes.c tests/support/made_run.c tests/support/made_job.c $(wildcard base/*.c profile/*.c))
	@mkdir -p $(@D)
	$(CC) $(LDFLAGS) -o $@ $^ $(LIBS)

# The second build lies in another folder, with every line moved and one kernel changed.
$(TESTS)/rebuilt/server.cu: tests/workloads/compare/server.cu
	@mkdir -p $(@D)
	sed -e '1i // One\n// Two\n// Three' -e 's|// The second build.*|\n__syncthreads();\nvalues[steps] = 0;|' $< >$@

$(TESTS)/server: tests/workloads/compare/server.cu
$(TESTS)/rebuilt/server: $(TESTS)/rebuilt/server.cu
$(TESTS)/server $(TESTS)/rebuilt/server: tests/workloads/steps.h $(SIM_LIBS)
	@mkdir -p $(@D)
	$(SIM_NVCC) -std=c++17 -o $@ $(filter %.cu,$^) $(SIM_LINK_WORKLOAD)

system-needs: $(TESTS)/scenes $(TESTS)/server $(TESTS)/rebuilt/server

# Of the releases on conda-forge this is the smallest download, and its pprof comes built.
GO := $(BUILD)/env/go
$(GO)/.complete:
	scripts/conda-env.sh $(@D) go-nocgo=1.22

COMPARE_NEEDS := $(BUILD)/gpusample $(TESTS)/scenes $(GO)/.complete

full-needs: $(GO)/.complete

.PHONY: test-compare false-alarms
test-programs: $(COMPARE_NEEDS)
test-browser: test-compare
test-compare: $(COMPARE_NEEDS)
	BUILD='$(abspath $(BUILD))' node --test tests/browser/exports.test.js tests/browser/compare.test.js

false-alarms: $(TESTS)/unit $(PRODUCT) $(TESTS)/training
	COMPARE_ROUNDS=600 $< --filter 'false_alarms/*' --jobs 1
	python3 tests/workloads/compare/like_jobs.py $(BUILD)
