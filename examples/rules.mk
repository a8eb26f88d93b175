# The examples use the library as any program would: public headers and the shared library.

EXAMPLES := $(BUILD)/examples/capture $(BUILD)/examples/demo $(BUILD)/examples/gpt2 $(BUILD)/examples/handoff
# For other programs that run the model.
GPT2_MODEL := $(call objects,examples/gpt2/model.c examples/gpt2/weights.c)

.PHONY: demo examples check-gpt2

demo:
	@scripts/install-packages.sh build demo
	@$(MAKE) $(ON_ALL_CORES) examples
	$(BUILD)/examples/demo $(DEMO_FLAGS)

check-gpt2: $(BUILD)/examples/gpt2 $(BUILD)/tests/gpt2_probe
	@python=$$(scripts/python-env.sh bench) && "$$python" tests/gpt2/compare.py '$(BUILD)'

examples: $(EXAMPLES)

test-programs: examples $(BUILD)/tests/gpt2_probe

$(BUILD)/obj/examples/%.o: examples/%.c
	@mkdir -p $(@D)
	$(CC) $(PUBLIC_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/examples/demo: $(call objects,examples/demo/*.c)
$(BUILD)/examples/demo: EXAMPLE_LIBS = $(shell $(PKG_CONFIG) --libs zlib) -lm
$(BUILD)/examples/gpt2: $(call objects,examples/gpt2/*.c)
$(BUILD)/tests/gpt2_probe: $(BUILD)/obj/tests/gpt2/probe.o $(GPT2_MODEL)
$(BUILD)/tests/test_gpt2: $(GPT2_MODEL) | $(BUILD)/examples/gpt2
$(BUILD)/examples/capture: $(BUILD)/obj/examples/capture.o
$(BUILD)/examples/handoff: $(BUILD)/obj/examples/handoff.o

$(EXAMPLES) $(BUILD)/tests/gpt2_probe: $(SHARED_LIBRARY) | $(PROGRAMS)
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) $(filter %.o,$^) $(LINK_LIBACCEL) $(EXAMPLE_LIBS) -o $@
