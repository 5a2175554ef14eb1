# What tests/system/targets runs.

TEST_ENVIRONMENT += TARGETS='$(abspath tests/workloads/targets)'

$(TESTS)/targets/sanitized: tests/workloads/targets/sanitized.c $(LIBLAUNCH)
	@mkdir -p $(@D)
	$(CC) -g -fsanitize=address -o $@ $(abspath $^) -Wl,-rpath-link,$(SIM_OUT)

system-needs: $(TESTS)/targets/sanitized
