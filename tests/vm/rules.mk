# make test-vm runs suites in a guest on each kernel, first without the driver and then with it.
# Those in tests/vm need the guest's three nodes or the driver, and run nowhere else.

VM_KERNELS ?= 6.1 6.12
VM_PROGRAMS := $(patsubst tests/%.c,$(BUILD)/%,$(wildcard tests/vm/test_*.c))
# A test takes half a second under emulation. So the ordinary suites that run both ways are those to
# which pins make a difference, and each kernel takes one more with the driver.
VM_SUITES ?= $(BUILD)/tests/test_pool $(BUILD)/tests/test_takeover
VM_EXTRA_6.1 := $(BUILD)/tests/test_context
VM_EXTRA_6.12 := $(BUILD)/tests/test_handoff
# Without the driver, the other guest suites would only skip.
VM_WITHOUT_DRIVER = $(BUILD)/vm/test_numa $(BUILD)/vm/test_pinning $(VM_SUITES)
VM_BOOT = BUILD='$(BUILD)' tests/vm/boot.sh -k $* tests/vm/run-suites.sh '$(VM_WITHOUT_DRIVER)' \
	'$(VM_PROGRAMS) $(VM_SUITES) $(VM_EXTRA_$*)'

.PHONY: test-vm vm-programs

test-vm:
	@scripts/install-packages.sh build test vm
	@$(MAKE) --no-print-directory --output-sync $(VM_KERNELS:%=test-vm-%)

# For the status 75, see tests/vm/judge.sh.
test-vm-%: vm-programs vm-module-%
	@$(VM_BOOT) || { test $$? = 75 && echo 'Booting Linux $* once more, for a clean run.' && $(VM_BOOT); }

vm-programs: all examples $(VM_PROGRAMS) $(VM_SUITES) $(VM_EXTRA_6.1) $(VM_EXTRA_6.12)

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
