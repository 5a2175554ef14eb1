# The program in which the recorder reads NVML.

NVML_READER := $(BUILD)/gpusample-nvml
HELPER_PROGRAMS += $(NVML_READER)

$(NVML_READER): $(call objects,agent,$(wildcard sampler/health/nvml/*.c))
	$(CC) $(OLD_GLIBC_LDFLAGS) $(LDFLAGS) -o $@ $^ -ldl
