# make fuzz    runs each fuzzer for its share of FUZZ_SECONDS, from generated seeds
#
# The fuzzers link the daemon's own code, built by clang with libFuzzer, ASan and UBSan whatever CC
# and SANITIZE say. An input that fails is kept in $(BUILD)/fuzz; pass it to its fuzzer to replay it.

FUZZ_CC ?= clang
FUZZ_SECONDS ?= 30
FUZZ_SEED ?= 1

FUZZERS := $(patsubst tests/%.c,$(BUILD)/%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_SOURCES := $(filter-out tests/fuzz/fuzz_% %/main.c %/server.c, \
	$(wildcard tests/fuzz/*.c daemon/acceld/*.c $(DAEMON_LAYERS:%=libaccel/%/*.c)))
FUZZ_FLAGS = -std=c11 -pthread $(WARNINGS) -O1 -g -fno-omit-frame-pointer \
	-fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all

.PHONY: fuzz fuzz-programs

fuzz:
	@scripts/install-packages.sh build ci
	@$(MAKE) --no-print-directory fuzz-programs
	@tests/fuzz/run.sh $(FUZZ_SECONDS) $(FUZZ_SEED) $(FUZZERS)

fuzz-programs: $(FUZZERS)

$(BUILD)/obj/fuzz/%.o: %.c
	@mkdir -p $(@D)
	$(FUZZ_CC) $(PRIVATE_CPPFLAGS) $(FUZZ_FLAGS) -MMD -MP -c $< -o $@

$(BUILD)/fuzz/fuzz_%: $(BUILD)/obj/fuzz/tests/fuzz/fuzz_%.o $(FUZZ_SOURCES:%.c=$(BUILD)/obj/fuzz/%.o)
	@mkdir -p $(@D)
	$(FUZZ_CC) $(FUZZ_FLAGS) $(LDFLAGS) -Wl,--wrap=calloc,--wrap=free $^ $(LIBRARY_LIBS) -o $@
