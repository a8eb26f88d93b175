# make coverage   runs `make test` on an instrumented build in $(BUILD)/coverage, and fails if under
#                 90% of the lines of libaccel/ or of daemon/ ran. docs/contributing.md has the method.

.PHONY: coverage

# Unoptimised, so that every line has code of its own. The two suites that are left out link programs
# as a user does, without gcov's runtime.
coverage: COVERED = $(ON_ALL_CORES) BUILD='$(BUILD)/coverage' CC=gcc CFLAGS='-O0 -g' COVERAGE=1
coverage:
	@scripts/install-packages.sh build test coverage
	@$(MAKE) $(COVERED) test-programs
	@+tests/coverage/measure.sh '$(BUILD)/coverage' $(MAKE) $(COVERED) test \
		TEST_SCRIPTS='$(filter-out %/test_install.sh %/test_python_package.sh,$(TEST_SCRIPTS))'

ifdef COVERAGE
ALL_LDFLAGS += --coverage
# gcov works most counts out from others, so one that a race had spoilt could credit a line.
$(BUILD)/obj/libaccel/%.o $(BUILD)/obj/daemon/%.o: \
	private ALL_CFLAGS += --coverage -fprofile-update=atomic -fprofile-abs-path

COVERAGE_HOOK := $(BUILD)/obj/tests/coverage/quick_exit.o
$(COVERAGE_HOOK): private ALL_CFLAGS += -fPIC
$(SHARED_LIBRARY).$(VERSION): $(COVERAGE_HOOK)
$(SHARED_LIBRARY).$(VERSION): private LIBRARY_OBJECTS += $(COVERAGE_HOOK)
endif
