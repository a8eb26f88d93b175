# make fuzz    runs each fuzzer for its share of FUZZ_SECONDS, from generated seeds
#
# The fuzzers link the daemon's own code or, in files/, the readers of headers, built by clang with
# libFuzzer, ASan and UBSan whatever CC and SANITIZE say. An input that fails is kept in
# $(BUILD)/fuzz; pass it to its fuzzer to replay it.

FUZZ_CC ?= clang
FUZZ_SECONDS ?= 48
FUZZ_SEED ?= 1

FILE_FUZZERS := $(patsubst tests/%.c,$(BUILD)/%,$(wildcard tests/fuzz/files/fuzz_*.c))
FUZZERS := $(patsubst tests/%.c,$(BUILD)/%,$(wildcard tests/fuzz/fuzz_*.c)) $(FILE_FUZZERS)
FUZZ_SOURCES := $(filter-out tests/fuzz/fuzz_% %/main.c %/server.c, \
	$(wildcard tests/fuzz/*.c daemon/acceld/*.c $(DAEMON_LAYERS:%=libaccel/%/*.c)))
FILE_FUZZ_SOURCES := tests/fuzz/fuzzer.c tests/fuzz/files/sample.c $(wildcard libaccel/base/*.c) \
	libaccel/tensor/dtype.c libaccel/tensor/shape.c \
	$(addprefix libaccel/io/,input.c json.c path.c npy_header.c safetensors_header.c safetensors_index.c)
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

$(FILE_FUZZERS): $(BUILD)/%: $(BUILD)/obj/fuzz/tests/%.o $(FILE_FUZZ_SOURCES:%.c=$(BUILD)/obj/fuzz/%.o)
	@mkdir -p $(@D)
	$(FUZZ_CC) $(FUZZ_FLAGS) $(LDFLAGS) $^ $(LIBRARY_LIBS) -o $@
