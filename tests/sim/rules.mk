# make simulator   the simulated CUDA driver, in $(BUILD)/sim; see docs/simulator.md
#
# Like the real driver it is never sanitized, so all the builds under build/ share one copy. It
# needs GCC's fibers and instrumentation, and nvcc needs GCC anyway.

.PHONY: simulator
simulator:

ifneq ($(CUDA),)
SIM := $(if $(filter build/%,$(BUILD)),build,$(BUILD))/simulator
SIM_CC ?= gcc
SIM_CXX ?= g++
SIM_CPPFLAGS = -D_GNU_SOURCE -I. -isystem $(CUDA)/include
SIM_CXXFLAGS = $(SIM_CPPFLAGS) -std=c++17 -fno-exceptions -fno-strict-aliasing
SIM_KERNEL_FLAGS = $(SIM_CXXFLAGS) -Ilibaccel -Ilibaccel/include -O1 -ffp-contract=off \
	-fno-math-errno -fno-extern-tls-init -fno-threadsafe-statics -Wno-attributes \
	-include tests/sim/executor/device.hpp
# The executor supplies ThreadSanitizer's hooks itself, to learn which bytes a kernel touches.
SIM_KERNEL_CHECKS := -fsanitize=thread,alignment -fsanitize-undefined-trap-on-error \
	--param tsan-instrument-func-entry-exit=0

sim_objects = $(patsubst %,$(SIM)/obj/%.o,$(wildcard $(1)))
SIM_KERNELS := $(call sim_objects,tests/sim/*.cu libaccel/kernels/cuda/*.cu)
SIMULATOR := $(BUILD)/sim $(addprefix $(SIM)/,libcuda.so.1 libcublas.so.13 executor)

simulator test-programs: $(SIMULATOR)

$(BUILD)/sim:
	@mkdir -p $(@D) $(SIM)
	ln -sfnr $(SIM) $@

$(SIM)/obj/%.c.o: %.c
	@mkdir -p $(@D)
	$(SIM_CC) $(SIM_CPPFLAGS) -std=c11 $(WARNINGS) -Wno-missing-field-initializers -O2 -g -fPIC -fvisibility=hidden -MMD -MP -c $< -o $@

$(SIM)/obj/%.cpp.o: %.cpp
	@mkdir -p $(@D)
	$(SIM_CXX) $(SIM_CXXFLAGS) -Wall -Wextra -O2 -ffp-contract=fast -MMD -MP -c $< -o $@

$(SIM)/obj/%.cu.o: %.cu tests/sim/executor/list-kernels.sh
	@mkdir -p $(@D)
	tests/sim/executor/list-kernels.sh $< $(SIM_CXX) $(SIM_KERNEL_FLAGS) >$(@:.o=.cpp)
	$(SIM_CXX) $(SIM_KERNEL_FLAGS) $(SIM_KERNEL_CHECKS) -MMD -MP -c $(@:.o=.cpp) -o $@

$(SIM)/libcuda.so.1: $(call sim_objects,tests/sim/driver/*.c tests/sim/wire.c)
	$(SIM_CC) -shared -pthread -Wl,-soname,$(@F),-z,nodelete,-z,defs,-Bsymbolic $^ -ldl -o $@

$(SIM)/libcublas.so.13: $(call sim_objects,tests/sim/cublas.c) $(SIM)/libcuda.so.1
	$(SIM_CC) -shared -Wl,-soname,$(@F),-z,nodelete,-z,defs,-Bsymbolic \
		-Wl,--disable-new-dtags,-rpath,'$$ORIGIN' $^ -o $@
	ln -sf $(@F) $(@D)/libcublas.so.12

$(SIM)/executor: $(call sim_objects,tests/sim/executor/*.c tests/sim/executor/*.cpp tests/sim/wire.c) \
	$(SIM_KERNELS)
	$(SIM_CXX) -static-libstdc++ -static-libgcc $^ -o $@

$(SIM)/samples.fatbin: tests/sim/samples.cu
	@mkdir -p $(@D)
	$(NVCC) -fatbin -gencode 'arch=compute_80,code=[sm_80,sm_90,compute_80]' $< -o $@

TEST_PROGRAMS += $(BUILD)/tests/test_simulator
test-programs: $(BUILD)/tests/test_simulator

$(BUILD)/tests/test_simulator: $(call objects,tests/sim/tests/*.c tests/sim/wire.c) $(TEST_SUPPORT) \
	$(SHARED_LIBRARY) | $(PROGRAMS) $(SIMULATOR) $(SIM)/samples.fatbin
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) $(filter %.o,$^) $(LINK_LIBACCEL) $(SIM)/libcuda.so.1 $(SIM)/libcublas.so.13 \
		-Wl,--disable-new-dtags,-rpath,'$$ORIGIN/../sim' $(shell $(PKG_CONFIG) --libs check jansson) -lm -o $@

# For real hardware. Like the simulator it is never sanitized; it needs only a driver to run.
test-programs: $(BUILD)/tests/gpu-questions

$(BUILD)/tests/gpu-questions: $(call sim_objects,tests/gpu/questions/*.c tests/sim/wire.c) \
	| $(SIM)/libcuda.so.1
	@mkdir -p $(@D)
	$(SIM_CC) -pthread $^ $(SIM)/libcuda.so.1 -ldl -o $@

-include $(shell find $(SIM)/obj -name '*.d' 2>/dev/null)
endif
