# Each source in kernels/isa is compiled once for each instruction set, and picked at run time.

# What the compiler needs to vectorise them. Nothing here links OpenMP, or changes how NaN and
# infinity behave. Under a sanitizer nothing vectorises, which clang would warn of.
VECTOR_FLAGS := -fopenmp-simd -fno-math-errno -fno-trapping-math -ffp-contract=fast -Wno-pass-failed \
	$(if $(SANITIZE),-DSANITIZED)

ISA_FLAGS_avx2 := -mavx2 -mfma -mf16c
ISA_FLAGS_avx512 := $(ISA_FLAGS_avx2) -mavx512f -mavx512dq -mavx512bw -mavx512vl

define isa_rule
$$(BUILD)/obj/%.$(1).o: %.c | dependencies
	@mkdir -p $$(@D)
	$$(COMPILE_LIBRARY) $$(VECTOR_FLAGS) $$(ISA_FLAGS_$(1)) -DFOR_$(1) $$< -o $$@
endef
$(foreach isa,$(ISAS),$(eval $(call isa_rule,$(isa))))
