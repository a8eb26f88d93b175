# Programs that use the library as its users do: make bench BENCH_ARGS='--quick handoff'.

# iceoryx has no pkg-config file. Without it, the benchmark reports that peer as skipped.
ICEORYX_INCLUDE ?= $(lastword $(patsubst %/iceoryx_binding_c,%,$(wildcard \
	/usr/include/iceoryx/v2*/iceoryx_binding_c /usr/local/include/iceoryx/v2*/iceoryx_binding_c)))
ICEORYX_CPPFLAGS := $(addprefix -isystem ,$(ICEORYX_INCLUDE))
ICEORYX_LIBS := $(if $(ICEORYX_INCLUDE),-liceoryx_binding_c)

BENCH_PROGRAM := $(BUILD)/bench/accel-bench
BENCH_SOURCES := $(filter-out bench/transports/$(if $(ICEORYX_INCLUDE),no_)iceoryx.c, \
	$(wildcard bench/*.c bench/transports/*.c))

# Runs the examples' models for the Python parts, which take turns with PyTorch.
MODELS_PROGRAM := $(BUILD)/bench/accel-models
MODELS_SOURCES := bench/models/*.c bench/require.c examples/demo/model.c examples/gpt2/model.c \
	examples/gpt2/weights.c

.PHONY: bench bench-programs

bench:
	@scripts/install-packages.sh build bench
	@$(MAKE) $(ON_ALL_CORES) bench-programs
	@+BUILD='$(BUILD)' scripts/run-benchmarks.sh $(BENCH_ARGS)

bench-programs: all $(BENCH_PROGRAM) $(MODELS_PROGRAM)

$(BUILD)/obj/bench/%.o: bench/%.c
	@mkdir -p $(@D)
	$(CC) $(PUBLIC_CPPFLAGS) -I. $(ICEORYX_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c $< -o $@

$(BENCH_PROGRAM): $(call objects,$(BENCH_SOURCES))
$(BENCH_PROGRAM): BENCH_LIBS = $(ICEORYX_LIBS)
$(MODELS_PROGRAM): $(call objects,$(MODELS_SOURCES))
$(MODELS_PROGRAM): BENCH_LIBS = -lm

$(BENCH_PROGRAM) $(MODELS_PROGRAM): $(SHARED_LIBRARY) | $(PROGRAMS)
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) $(filter %.o,$^) $(LINK_LIBACCEL) $(BENCH_LIBS) -o $@
