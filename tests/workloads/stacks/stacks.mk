# What the tests of host stacks run, beside the workload.

STACK_TESTS := $(TESTS)/stacks
LIBLAUNCH := $(TESTS)/python/liblaunch.so

$(STACK_TESTS)/forbid: tests/workloads/stacks/forbid.c tests/workloads/stacks/filter.h
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(CFLAGS) -o $@ $<

$(STACK_TESTS)/host: tests/workloads/stacks/host.c tests/workloads/stacks/filter.h $(LIBLAUNCH)
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) -O2 -g -fomit-frame-pointer -fno-ipa-cp -fno-ipa-sra -fno-ipa-icf -o $@ $< $(abspath $(LIBLAUNCH)) -Wl,-rpath-link,$(SIM_OUT) -ldl -pthread

$(STACK_TESTS)/slow_inflation.so: tests/workloads/stacks/slow_inflation.c
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) -shared -fPIC -o $@ $< -ldl

system-needs: $(addprefix $(STACK_TESTS)/,forbid host slow_inflation.so)
TEST_ENVIRONMENT += PLUGIN_SOURCE='$(abspath tests/workloads/stacks/plugin.c)'


# No test may ask a debuginfod server of the machine's.
TEST_ENVIRONMENT += DEBUGINFOD_URLS=

$(TESTS)/unit: $(call objects,obj,sampler/agent/runtime/snapshot_copy.c)
$(TESTS)/unit-sanitized: $(call objects,sanitized,sampler/agent/runtime/snapshot_copy.c)
