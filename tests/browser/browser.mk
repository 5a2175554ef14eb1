$(TESTS)/report_kernel.cubin: tests/bench/report_kernel.cu
	@mkdir -p $(@D)
	$(NVCC) -cubin -arch=sm_90 -lineinfo -o $@ $<

.PHONY: bench-needs-report
bench-needs-report: $(TESTS)/report_kernel.cubin

.PHONY: bench-needs-timeline

test-browser: $(TESTS)/causes-sm_90.cubin
