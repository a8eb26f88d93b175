# One Check program for each tests/test_*.c, all sharing tests/support.

TEST_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/test_*.c))
TEST_SCRIPTS := $(wildcard tests/test_*.sh)
TEST_SUPPORT := $(call objects,tests/support/*.c)

# So that the lanes end together.
LONG_SUITES := test_crash test_python.sh test_limits test_manual.sh
longest_first = $(foreach suite,$(LONG_SUITES),$(filter %/$(suite),$(1))) \
	$(filter-out $(addprefix %/,$(LONG_SUITES)),$(1))

# Once, before the suites that need it run side by side. If it fails, they fail, and the others run.
build_python = python=$$(scripts/python-env.sh test) && \
	$(MAKE) $(ON_ALL_CORES) PYTHON="$$python" python

.PHONY: test test-programs

test:
	@scripts/install-packages.sh build test
	@$(MAKE) $(ON_ALL_CORES) test-programs
	-+@$(if $(filter thread,$(SANITIZE)),:,$(build_python))
	@BUILD='$(BUILD)' scripts/run-tests.sh $(call longest_first,$(TEST_SCRIPTS) $(TEST_PROGRAMS))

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
