# make gpu-check       on a real GPU: the suites, the hardware questions and the benchmarks
# make gpu-rehearsal   the same steps on the simulator, briefly and untimed; REHEARSE=-all runs every suite
# make gpu-bundle      packs both for a machine without a network, as $(BUILD)/accel-gpu-check.tar.gz
#
# PYTHON names an interpreter that has PyTorch and pytest already.

.PHONY: gpu-check gpu-rehearsal gpu-bundle gpu-programs

GPU_SUITES = $(sort $(notdir $(basename $(wildcard tests/test_gpu_*.c) \
	$(shell grep -l 'bool suite_runs_on_gpu' tests/test_*.c))))

gpu-programs: all examples simulator $(MODELS_PROGRAM) $(BUILD)/tests/gpu-questions
	@$(MAKE) --no-print-directory $(GPU_SUITES:%=$(BUILD)/tests/%)
	@echo $(GPU_SUITES) >$(BUILD)/tests/gpu-suites

# Builds everything, and leaves in $$python an interpreter with those groups of packages.
gpu_prepare = $(if $(CUDA),,echo '$@ needs the CUDA toolkit' >&2; exit 1;) \
	scripts/install-packages.sh build test demo && python=$$(scripts/python-env.sh $(1)) && \
	$(MAKE) --no-print-directory PYTHON="$$python" gpu-programs python

gpu-check:
	@python3 tests/gpu/check.py --probe >/dev/null || { echo '$@: there is no usable GPU' >&2; exit 1; }
	@+$(call gpu_prepare,test torch) && "$$python" tests/gpu/check.py '$(BUILD)'

gpu-rehearsal:
	@+$(call gpu_prepare,test) && "$$python" tests/gpu/check.py '$(BUILD)' --rehearse$(REHEARSE)

gpu-bundle:
	@+$(call gpu_prepare,test) && tests/gpu/bundle.sh '$(BUILD)' "$$python"
