# The demo workload, for a GPU and for the simulated driver.

NVCC_FLAGS := -O2 -g -lineinfo -Xcompiler -fomit-frame-pointer
SIM_NVCC = $(NVCC) $(NVCC_FLAGS) -cudart none -arch=sm_90 -I.
SIM_LINK_WORKLOAD = $(SIM_OUT)/libsimrt.a -Xlinker $(SIM_OUT)/libcuda.so.1 -lpthread
# Any GPU of sm_75 or later, without asking the machine which it has.
GPU_ARCHITECTURES ?= all-major

$(BUILD)/demo-gpu: demo/demo.cu
	@mkdir -p $(@D)
	$(NVCC) $(NVCC_FLAGS) -arch=$(GPU_ARCHITECTURES) -o $@ $<

$(BUILD)/demo-simulated: demo/demo.cu $(SIM_LIBS)
	$(SIM_NVCC) -o $@ $< $(SIM_LINK_WORKLOAD)

DEMO_KIND = $(if $(shell nvidia-smi -L 2>/dev/null | grep '^GPU '),gpu,simulated)

demo: $(PRODUCT)
	@$(MAKE) --no-print-directory $(BUILD)/demo-$(DEMO_KIND)
	@demo/run.sh $(BUILD) $(DEMO_KIND)
