# One Check program for each tests/test_*.c, all sharing tests/support.

TEST_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/test_*.c))
TEST_SCRIPTS := $(wildcard tests/test_*.sh)
TEST_SUPPORT := $(call objects,tests/support/*.c)

.PHONY: test test-programs

test:
	@scripts/install-packages.sh build test
	@$(MAKE) --no-print-directory test-programs
	@BUILD='$(BUILD)' scripts/run-tests.sh $(TEST_PROGRAMS) $(TEST_SCRIPTS)

test-programs: all $(TEST_PROGRAMS)

$(BUILD)/obj/tests/%.o: tests/%.c
	@mkdir -p $(@D)
	$(CC) $(PUBLIC_CPPFLAGS) -I. $(shell $(PKG_CONFIG) --cflags check) $(ALL_CFLAGS) -MMD -MP \
		-c $< -o $@

$(BUILD)/tests/test_%: $(BUILD)/obj/tests/test_%.o $(TEST_SUPPORT) $(SHARED_LIBRARY) | $(PROGRAMS)
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) $(filter %.o,$^) $(LINK_LIBACCEL) \
		$(shell $(PKG_CONFIG) --libs check jansson) -lm -o $@

# The library's own objects, with two calls diverted.
$(BUILD)/tests/test_gpu_mutants: $(LIBRARY_OBJECTS)
$(BUILD)/tests/test_gpu_mutants: private LINK_LIBACCEL = $(LIBRARY_LIBS) \
	-Wl,--wrap=order_after,--wrap=hold_shed_read

include tests/coverage/rules.mk
include tests/crash/rules.mk
include tests/profile/rules.mk
include tests/sim/rules.mk

$(TEST_PROGRAMS): | $(SIMULATOR)
