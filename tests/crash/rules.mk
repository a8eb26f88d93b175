# make test-crash   a kill and a freeze at every instruction; SCENARIO=words picks some operations
# make soak         random work under KILLS random kills
#
# Both take SEED. `make test` runs a little of each. docs/reliability.md has the method.

crash_objects = $(patsubst %,$(BUILD)/obj/tests/crash/%.o,$(1))
CRASH_DAEMONS := $(BUILD)/tests/acceld-marked $(BUILD)/tests/acceld-unrepaired

SOAK := $(BUILD)/tests/test_soak
TEST_PROGRAMS += $(SOAK)

.PHONY: test-crash soak

test-programs: $(SOAK)

soak:
	@scripts/install-packages.sh build test
	@$(MAKE) --no-print-directory $(SOAK)
	KILLS=$(or $(KILLS),10000) $(SOAK)

test-crash: SHARDS ?= $(shell nproc)
test-crash: export TEST_DEVICE ?= cpu
test-crash:
	@scripts/install-packages.sh build test
	@$(MAKE) --no-print-directory $(BUILD)/tests/test_crash
	seq 0 $$(($(SHARDS) - 1)) | \
		xargs -P 0 -I % env EVERY_STEP=1 SHARDS=$(SHARDS) SHARD=% $(BUILD)/tests/test_crash

$(BUILD)/tests/test_crash: $(call crash_objects,audience calls disturbed_recount listener marks nursery \
	operations oversight payload stage stale_reader tracer trial) | $(CRASH_DAEMONS)

$(BUILD)/tests/test_group_deaths: $(call crash_objects,marks oversight tracer)

$(SOAK): $(call crash_objects,oversight payload soak worker) $(TEST_SUPPORT) $(SHARED_LIBRARY) \
	| $(PROGRAMS)
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) $(filter %.o,$^) $(LINK_LIBACCEL) \
		$(shell $(PKG_CONFIG) --libs check jansson) -lm -o $@

# So that no traced path runs through the dynamic linker.
$(BUILD)/tests/test_crash $(BUILD)/tests/test_group_deaths: private LDFLAGS += -Wl,-z,now

# The real daemon's objects, with a few calls diverted, so that it needs no switches for tests.
$(BUILD)/tests/acceld-marked: WRAPPED := domain_disconnect service_answer exports_collect
$(BUILD)/tests/acceld-marked: $(call crash_objects,daemon_marked marks)
$(BUILD)/tests/acceld-unrepaired: WRAPPED := repair_suspects
$(BUILD)/tests/acceld-unrepaired: $(call crash_objects,daemon_unrepaired)

$(CRASH_DAEMONS): $(DAEMON_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -Wl,-z,now $(WRAPPED:%=-Wl,--wrap=%) $^ $(LIBRARY_LIBS) -o $@
