# The kernels' inner loops are compiled once for each instruction set, and picked at run time.

KERNEL_LOOPS := $(BUILD)/obj/libaccel/kernels/loops

# What the compiler needs to vectorise them. Nothing here links OpenMP, or changes how NaN and
# infinity behave. Under a sanitizer nothing vectorises, which clang would warn of.
$(KERNEL_LOOPS)_%.o: ALL_CFLAGS += -fopenmp-simd -fno-math-errno -fno-trapping-math \
	-ffp-contract=fast -Wno-pass-failed

ifneq ($(filter x86_64-%,$(shell $(CC) -dumpmachine)),)
$(KERNEL_LOOPS)_avx2.o: ALL_CFLAGS += -mavx2 -mfma
$(KERNEL_LOOPS)_avx512.o: ALL_CFLAGS += -mfma -mavx512f -mavx512dq -mavx512bw -mavx512vl
endif
