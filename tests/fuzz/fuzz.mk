# make fuzz runs libFuzzer on each parser, or on those that FUZZ names, for FUZZ_SECONDS each.

FUZZ_TARGETS := table fatbin cubin sass inductor module snapshot messages recording
FUZZ ?= $(FUZZ_TARGETS)
FUZZ_SECONDS ?= 600
FUZZ_TOOLS := $(filter-out tools/main.c,$(TOOL_SOURCES))
FUZZ_SEEDS := $(CORPUS) $(CAUSES) $(addprefix $(CUBINS)/,corpus.fatbin corpus.o lines-sm_75.cubin newest-lines.cubin \
	debug-sm_90.cubin routines-sm_90.cubin linked-sm_75.cubin mixed-sm_90.cubin foreign.cubin) \
	$(addprefix $(TESTS)/fuzz/,gcc.so clang.so routines.sass)

$(TESTS)/fuzz/routines.sass: $(CUBINS)/routines-sm_90.cubin
	@mkdir -p $(@D)
	$(call find_cuda,nvdisasm) -c $< >$@

$(TESTS)/fuzz/gcc.so: SPECIMEN_CC = $(CC)
$(TESTS)/fuzz/clang.so: SPECIMEN_CC = $(CLANG) -gdwarf-4
$(TESTS)/fuzz/%.so: tests/fuzz/specimen.cpp
	@mkdir -p $(@D)
	$(SPECIMEN_CC) -O2 -g -fPIC -shared -nostdlib -Wl,--build-id,-z,noseparate-code,-z,norelro -o $@ $<

$(TESTS)/fuzz/seed.data: $(PRODUCT) $(TESTS)/workload
	LD_LIBRARY_PATH=$(SIM_OUT) $(BUILD)/gpusample record --no-bpf -o $@ -- $(TESTS)/workload alternate:3000 waves:200 stacks:3 begin-capture captured:2 end-capture graph:20 sync

# make test replays the seeds.
$(TESTS)/unit-sanitized: $(call objects,sanitized,$(patsubst %,tests/fuzz/%.c,replay support $(FUZZ_TARGETS)) $(FUZZ_TOOLS))
test-unit test-programs: $(FUZZ_SEEDS)

# Without pointer-overflow, which in clang objects to NULL + 0: the end of every empty vector.
$(eval $(call variant,fuzzing,-O1 -gline-tables-only $(SANITIZERS) -fno-sanitize=pointer-overflow -fsanitize=fuzzer-no-link))
$(BUILD)/fuzzing/%.o: CC := $(CLANG)
$(BUILD)/fuzzing/bpf/launch_probe.o: $(LAUNCH_SKELETON)

$(BUILD)/fuzzing/product.a: $(call objects,fuzzing,$(LIBRARY_SOURCES) $(FUZZ_TOOLS))
	rm -f $@
	$(AR) rcsT $@ $^

# At a fixed address, so that the snapshots in a corpus fit the program in its next run too.
$(BUILD)/fuzz/%/fuzzer: $(call objects,fuzzing,$(addprefix tests/fuzz/,%.c support.c libfuzzer.c)) $(BUILD)/fuzzing/product.a
	@mkdir -p $(@D)
	$(CLANG) $(LDFLAGS) $(SANITIZERS) -fsanitize=fuzzer -no-pie -Wl,--defsym=fuzz_chosen=fuzz_$* -o $@ $^ $(LIBS)

.PHONY: fuzz
fuzz: $(FUZZ:%=$(BUILD)/fuzz/%/fuzzer) $(FUZZ_SEEDS) $(TESTS)/fuzz/seed.data
	$(TEST_ENVIRONMENT) tests/fuzz/run.sh $(FUZZ_SECONDS) $(FUZZ)
