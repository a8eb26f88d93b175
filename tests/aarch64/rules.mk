# make test-aarch64 cross-compiles into $(BUILD)/aarch64, and runs suites there under qemu-user.
# tests/aarch64/run.sh says how the two lists differ.

AARCH64_CFLAGS ?= -O2
AARCH64_SUITES ?= tensor
AARCH64_WHOLE_SUITES ?= scalar

AARCH64_BUILD = $(BUILD)/aarch64
AARCH64_LIBRARIES = $$sysroot/usr/lib/aarch64-linux-gnu
AARCH64_SETTINGS = BUILD='$(AARCH64_BUILD)' CUDA= MPI= SANITIZE= CFLAGS='$(AARCH64_CFLAGS)' \
	CC=aarch64-linux-gnu-gcc AR=aarch64-linux-gnu-ar OBJCOPY=aarch64-linux-gnu-objcopy \
	CPPFLAGS="-isystem $$sysroot/usr/include/aarch64-linux-gnu" \
	LDFLAGS="-Wl,-rpath-link,$(AARCH64_LIBRARIES)"

.PHONY: test-aarch64

test-aarch64:
	@scripts/install-packages.sh build aarch64
	@$(MAKE) $(ON_ALL_CORES) $(BUILD)/bin/accelctl $(BUILD)/tests/acceld-small
	@sysroot=$$(scripts/fetch-sysroot.sh) && PKG_CONFIG_SYSROOT_DIR=$$sysroot PKG_CONFIG_PATH= \
		PKG_CONFIG_LIBDIR=$(AARCH64_LIBRARIES)/pkgconfig \
		$(MAKE) $(ON_ALL_CORES) $(AARCH64_SETTINGS) all $(AARCH64_BUILD)/tests/acceld-small \
		$(addprefix $(AARCH64_BUILD)/tests/test_,$(sort $(AARCH64_SUITES) $(AARCH64_WHOLE_SUITES)))
	@tests/aarch64/run.sh '$(BUILD)' '$(AARCH64_SUITES)' '$(AARCH64_WHOLE_SUITES)'

$(BUILD)/tests/acceld-small: $(DAEMON_OBJECTS) $(BUILD)/obj/tests/aarch64/small_host.o
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -Wl,--wrap=host_memory_bytes $^ $(DAEMON_LIBS) -o $@
