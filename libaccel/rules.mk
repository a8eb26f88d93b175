# What the compiler needs to vectorise the inner loops. Nothing here links OpenMP, or changes how NaN
# and infinity behave. Under a sanitizer nothing vectorises, which clang would warn of.
$(BUILD)/obj/libaccel/kernels/loops_%.o: ALL_CFLAGS += -fopenmp-simd -fno-math-errno \
	-fno-trapping-math -ffp-contract=fast -Wno-pass-failed
