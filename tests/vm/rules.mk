# make test-vm runs suites in a guest on each kernel, first without the driver and then with it.
# Those in tests/vm need the guest's three nodes or the driver, and run nowhere else.

VM_KERNELS ?= 6.1 6.12
VM_PROGRAMS := $(patsubst tests/%.c,$(BUILD)/%,$(wildcard tests/vm/test_*.c))
VM_SUITES ?= $(VM_PROGRAMS) $(addprefix $(BUILD)/tests/test_,context tensor handoff pool takeover)

.PHONY: test-vm vm-programs

test-vm:
	@scripts/install-packages.sh build test vm
	@$(MAKE) --no-print-directory --output-sync $(VM_KERNELS:%=test-vm-%)

test-vm-%: vm-programs vm-module-%
	@BUILD='$(BUILD)' tests/vm/boot.sh -k $* tests/vm/run-suites.sh $(VM_SUITES)

vm-programs: all examples $(VM_SUITES)

vm-module-%:
	@$(MAKE) --no-print-directory module KDIR="$$(scripts/fetch-kernel.sh $*)" \
		MODULE_BUILD='$(BUILD)/module/$*'

$(BUILD)/vm/test_%: $(BUILD)/obj/tests/vm/test_%.o $(TEST_SUPPORT) $(SHARED_LIBRARY) | $(PROGRAMS)
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) $(filter %.o,$^) $(LINK_LIBACCEL) \
		$(shell $(PKG_CONFIG) --libs check jansson numa) -lm -o $@

$(BUILD)/vm/test_dmabuf $(BUILD)/vm/test_capture $(BUILD)/vm/test_pinning \
	$(BUILD)/vm/test_export_crash: $(BUILD)/obj/tests/vm/exports.o $(call crash_objects,oversight)
$(BUILD)/vm/test_capture: | $(BUILD)/examples/capture
$(BUILD)/vm/test_export_crash: $(call crash_objects,marks tracer) | $(BUILD)/tests/acceld-marked
$(BUILD)/vm/test_export_crash: private LDFLAGS += -Wl,-z,now
