# Models of PyTorch that launch on the simulated GPU.

MODEL_ENVS := pytorch-oldest pytorch-newest pytorch-newest-python
MODELS := $(TESTS)/models

$(BUILD)/env/pytorch-oldest/.complete: scripts/conda-env.sh
	scripts/conda-env.sh $(@D) python=3.10 'pytorch=2.4.0=cpu_generic*' 'libblas=*=*openblas' nomkl transformers=4.44

$(BUILD)/env/pytorch-newest/.complete: scripts/conda-env.sh
	scripts/conda-env.sh $(@D) python=3.13 'pytorch=2.14=cpu*' transformers=5.9

$(BUILD)/env/pytorch-newest-python/.complete: scripts/conda-env.sh
	scripts/conda-env.sh $(@D) python=3.14 'pytorch=2.10=cpu_generic*' 'libblas=*=*openblas' nomkl transformers=5.9

$(MODELS)/libkernels.so: tests/workloads/models/kernels.cu $(SIM_LIBS)
	@mkdir -p $(@D)
	$(SIM_NVCC) -std=c++17 -shared -Xcompiler -fPIC -o $@ $< $(SIM_LINK_WORKLOAD)

# One for each environment, by its name.
$(MODELS)/lib%.so: tests/workloads/models/operators.cpp | $(MODELS)/libkernels.so $(BUILD)/env/%/.complete
	$(CXX) -std=c++20 -O1 -DNDEBUG -shared -fPIC -isystem $(BUILD)/env/$*/include -o $@ $< $(abspath $(MODELS)/libkernels.so) \
		-L$(BUILD)/env/$*/lib -ltorch_cpu -lc10

full-needs: $(MODELS)/libpytorch.so
TEST_ENVIRONMENT += LIBMODELS='$(abspath $(MODELS)/libpytorch.so)' MODELS='$(abspath tests/workloads/models)'

.PHONY: accuracy-modules
accuracy-modules: $(PRODUCT) $(SIM_LIBS) $(MODEL_ENVS:%=$(MODELS)/lib%.so)
	$(TEST_ENVIRONMENT) python3 tests/workloads/models/accuracy.py --environments $(MODEL_ENVS) $(CASES)
