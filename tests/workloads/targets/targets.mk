# What tests/system/targets runs.

TEST_ENVIRONMENT += TARGETS='$(abspath tests/workloads/targets)'

$(TESTS)/targets/sanitized: tests/workloads/targets/sanitized.c $(LIBLAUNCH)
	@mkdir -p $(@D)
	$(CC) -g -fsanitize=address -o $@ $(abspath $^) -Wl,-rpath-link,$(SIM_OUT)

system-needs: $(TESTS)/targets/sanitized

# As a reproducible build makes them. nvcc's own paths are absolute, so those in the PTX are changed.
RELATIVE := tests/workloads/targets/relative.cu

$(TESTS)/targets/relative: $(RELATIVE) $(SIM_LIBS)
	@mkdir -p $(@D)
	$(SIM_NVCC) -Xcompiler '-fdebug-prefix-map=$(CURDIR)=.' -o $@ $< $(SIM_LINK_WORKLOAD)

$(TESTS)/targets/relative.cubin: $(RELATIVE)
	@mkdir -p $(@D)
	$(NVCC) -I. -ptx -arch=sm_90 -lineinfo -o $@.absolute.ptx $<
	sed -E 's|^(\s*\.file\s+[0-9]+ ").*/($(RELATIVE)").*|\1/proc/self/cwd/\2|' $@.absolute.ptx >$@.ptx
	cd $(@D) && $(NVCC) -cubin -arch=sm_90 -lineinfo -o $(@F) $(@F).ptx

$(TESTS)/targets/relative.csv: tests/workloads/targets/helper_samples.py $(TESTS)/targets/relative.cubin | $(BUILD)/gpusample
	$(BUILD)/gpusample cubin lines $(@:.csv=.cubin) --json | python3 $< >$@

system-needs: $(TESTS)/targets/relative $(TESTS)/targets/relative.csv
test-browser: $(TESTS)/targets/relative.csv
