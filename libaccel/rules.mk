.PHONY: abi-tools abi-check abi-record

abi-tools:
	@scripts/install-packages.sh abi

abi-check abi-record: abi-%: $(SHARED_LIBRARY) | abi-tools
	@scripts/abi.sh $* libaccel $(SONAME) $<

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

# The GPU's kernels, which gpu/launch.c embeds. They depend on no C compiler or sanitizer, so all the
# builds under build/ share one copy.
ifneq ($(CUDA),)
KERNELS := $(if $(filter build/%,$(BUILD)),build,$(BUILD))/kernels
GPU_ARCHITECTURES := 80 90

# Nothing is fused, so that seeded values are the host's. The PTX claims the version of the oldest
# driver that accel takes, which lacks only one hint. ptxas checks that claim when it makes the cubins.
$(KERNELS)/kernels.ptx: libaccel/kernels/cuda/kernels.cu
	@mkdir -p $(@D)
	$(NVCC) -ptx -arch=compute_80 -std=c++17 -fmad=false $(if $(WERROR),-Werror all-warnings) \
		-Ilibaccel -Ilibaccel/include -MMD -MP -MF $(@:.ptx=.d) $< -o $@
	sed -i -e 's/^\.version .*/.version 8.0/' -e '/\.pragma "used_bytes_mask/d' $@

# A kernel that spills registers fails the build.
$(KERNELS)/sm_%.cubin: $(KERNELS)/kernels.ptx
	$(CUDA)/bin/ptxas -arch=sm_$* --warn-on-spills --warning-as-error $< -o $@

# Older drivers cannot read the toolkit's compression.
$(KERNELS)/kernels.fatbin: $(GPU_ARCHITECTURES:%=$(KERNELS)/sm_%.cubin)
	$(CUDA)/bin/fatbinary --64 --compress=false --create=$@ \
		$(foreach sm,$(GPU_ARCHITECTURES),--image3=kind=elf,sm=$(sm),file=$(@D)/sm_$(sm).cubin)

$(BUILD)/obj/libaccel/gpu/launch.o: $(KERNELS)/kernels.fatbin $(KERNELS)/kernels.ptx
$(BUILD)/obj/libaccel/gpu/launch.o: COMPILE_LIBRARY += -Wa,-I$(KERNELS)

-include $(KERNELS)/kernels.d
endif
