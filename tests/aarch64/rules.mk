# make test-aarch64 cross-compiles into $(BUILD)/aarch64, and runs suites there under qemu-user.
# QUICK=1 optimises less, and leaves out the slow suites and the cases that are tagged "heavy".
# tests/aarch64/run.sh says how AARCH64_SUITES and AARCH64_WHOLE_SUITES differ.

AARCH64_CFLAGS ?= $(if $(QUICK),-O1,-O2)
AARCH64_QUICK_SUITES := device_names device_scopes dlpack files_npy files_safetensors hook \
	host_functions ops ops_casts ops_edges ops_errors ops_sources products scalar scope tape \
	tape_custom tensor variant weak
AARCH64_SLOW_SUITES := channel gradients optimizer padded tape_lifetime tape_random tape_sources \
	threads variable variable_model
AARCH64_SUITES ?= $(if $(QUICK),,$(AARCH64_SLOW_SUITES)) $(AARCH64_QUICK_SUITES)
AARCH64_WHOLE_SUITES ?= debug_info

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
	@$(if $(QUICK),CK_EXCLUDE_TAGS=heavy) \
		tests/aarch64/run.sh '$(BUILD)' '$(AARCH64_SUITES)' '$(AARCH64_WHOLE_SUITES)'

$(BUILD)/tests/acceld-small: $(DAEMON_OBJECTS) $(BUILD)/obj/tests/aarch64/small_host.o
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -Wl,--wrap=host_memory_bytes $^ $(DAEMON_LIBS) -o $@
