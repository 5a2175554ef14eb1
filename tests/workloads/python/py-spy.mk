# py-spy is the oracle for the stacks of gpusample dump.

$(BUILD)/env/py-spy/.complete: scripts/conda-env.sh
	scripts/conda-env.sh $(@D) py-spy=0.4

full-needs: $(BUILD)/env/py-spy/.complete
