# make            the library and both programs, in $(BUILD); installs nothing
# make demo       train and serve on Fashion-MNIST      } these first install
# make test       the test suites                       } the packages that
# make bench      the benchmarks, beside their peers    } they lack
# make coverage   which lines of the library and the daemon `make test` runs
# make test-vm    the driver and NUMA suites, in QEMU guests
# make test-aarch64  the single-process suites, cross-compiled and under qemu-user
# make abi-check  that the API has only grown since it was recorded; abi-record renews the record
# make check-gpt2 compares examples/gpt2 with PyTorch, on weights that it downloads
# make gpu-check  the suites and benchmarks on a real GPU; gpu-bundle packs them for another machine
# make module     the kernel driver, for the headers in KDIR; install-dkms hands it to DKMS
# make install    honours PREFIX and DESTDIR, as does uninstall
# make dist       the last commit as a tarball, in $(BUILD)
#
# WERROR=1 makes warnings errors. SANITIZE=address,undefined (or thread) wants a BUILD of its own.

BUILD ?= build
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
CFLAGS ?= -O2 -g
OBJCOPY ?= objcopy
PKG_CONFIG ?= pkg-config
# The CUDA toolkit's folder. Without one, or with `make CUDA=`, there is no GPU support.
CUDA ?= $(patsubst %/bin/nvcc,%,$(firstword $(wildcard $(CUDA_HOME:%=%/bin/nvcc) \
	/usr/local/cuda/bin/nvcc $(shell command -v nvcc))))
CUDA := $(CUDA)
NVCC = $(CUDA)/bin/nvcc
CUDA_CPPFLAGS = $(if $(CUDA),-DACCEL_HAVE_CUDA -isystem $(CUDA)/include)

VERSION := $(shell sed -n 's/.*define ACCEL_VERSION "\(.*\)"/\1/p' libaccel/include/accel/status.h)
SONAME := libaccel.so.0

# Each layer may use only those before it. The daemon stops at memory.
DAEMON_LAYERS := base topology shm memory
LAYERS := $(DAEMON_LAYERS) cuda domain gpu tensor kernels tape variable ops channel call \
	place collective io profile

WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -Wundef \
	-Wformat=2 -Wwrite-strings $(if $(WERROR),-Werror)
SANITIZER_FLAGS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all \
	-fno-omit-frame-pointer)
PUBLIC_CPPFLAGS = -D_GNU_SOURCE -Ilibaccel/include $(CUDA_CPPFLAGS) $(CPPFLAGS)
PRIVATE_CPPFLAGS = $(PUBLIC_CPPFLAGS) -Ilibaccel -I. $(shell $(PKG_CONFIG) --cflags hwloc numa jansson)
ALL_CFLAGS = -std=c11 -pthread $(WARNINGS) $(SANITIZER_FLAGS) $(CFLAGS)
ALL_LDFLAGS = -pthread $(SANITIZER_FLAGS) $(LDFLAGS)
DAEMON_LIBS = $(shell $(PKG_CONFIG) --libs hwloc numa) -ldl -lm
LIBRARY_LIBS = $(DAEMON_LIBS) $(shell $(PKG_CONFIG) --libs jansson)
COMPILE_LIBRARY = $(CC) $(PRIVATE_CPPFLAGS) $(ALL_CFLAGS) -fPIC -fvisibility=hidden \
	-fno-semantic-interposition -MMD -MP -c
# For programs one folder below $(BUILD) that use the library as its users do.
LINK_LIBACCEL = -L$(BUILD)/lib -laccel -Wl,-rpath,'$$ORIGIN/../lib'

# For targets that install packages and then build: on every core, unless the caller gave a -j.
ON_ALL_CORES = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $(1)))
# The kernels' inner loops are compiled once for each instruction set; see libaccel/rules.mk.
ISAS := baseline $(if $(filter x86_64-%,$(shell $(CC) -dumpmachine 2>/dev/null)),avx2 avx512)
ISA_OBJECTS := $(foreach isa,$(ISAS),$(patsubst %.o,%.$(isa).o,$(call objects,libaccel/kernels/isa/*.c)))
LIBRARY_OBJECTS := $(call objects,$(LAYERS:%=libaccel/%/*.c) libaccel/kernels/cuda/*.c) \
	$(ISA_OBJECTS)
DAEMON_OBJECTS := $(call objects,daemon/acceld/*.c $(DAEMON_LAYERS:%=libaccel/%/*.c))
# accelctl has the library built in, since it uses its internals, and must run wherever it is copied.
CONTROL_OBJECTS := $(call objects,daemon/accelctl/*.c) $(LIBRARY_OBJECTS)

SHARED_LIBRARY := $(BUILD)/lib/libaccel.so
STATIC_LIBRARY := $(BUILD)/lib/libaccel.a
PROGRAMS := $(BUILD)/bin/acceld $(BUILD)/bin/accelctl

.PHONY: all dependencies install uninstall clean
.DELETE_ON_ERROR:
.SECONDARY:

all: $(SHARED_LIBRARY) $(STATIC_LIBRARY) $(PROGRAMS)

dependencies:
	@$(PKG_CONFIG) --exists 'hwloc >= 2.5' numa jansson || { echo 'accel needs pkg-config, hwloc,' \
		'libnuma and Jansson; scripts/install-packages.sh build installs or lists them.' >&2; exit 1; }

$(BUILD)/obj/libaccel/%.o: libaccel/%.c | dependencies
	@mkdir -p $(@D)
	$(COMPILE_LIBRARY) $< -o $@

$(BUILD)/obj/daemon/%.o: daemon/%.c | dependencies
	@mkdir -p $(@D)
	$(CC) $(PRIVATE_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c $< -o $@

# nodelete: thread destructors and fork handlers point into the library for good.
$(SHARED_LIBRARY).$(VERSION): $(LIBRARY_OBJECTS) libaccel/libaccel.map
	@mkdir -p $(@D)
	$(CC) -shared $(ALL_LDFLAGS) -Wl,-soname,$(SONAME),--version-script=libaccel/libaccel.map \
		-Wl,-z,nodelete,-z,now,-Bsymbolic-functions $(LIBRARY_OBJECTS) $(LIBRARY_LIBS) -o $@

$(SHARED_LIBRARY): $(SHARED_LIBRARY).$(VERSION)
	ln -sf $(<F) $(@D)/$(SONAME)
	ln -sf $(SONAME) $@

# One object with its internal and private names made local, so that none clashes with a program's.
$(STATIC_LIBRARY): $(LIBRARY_OBJECTS) libaccel/static.ld libaccel/libaccel.map
	@mkdir -p $(@D)
	$(CC) -r -nostdlib -Wl,-T,libaccel/static.ld $(LIBRARY_OBJECTS) -o $(BUILD)/obj/libaccel.o
	$(OBJCOPY) --localize-hidden $(BUILD)/obj/libaccel.o \
		$$(sed -n '/^ACCEL_PRIVATE/,$$ s/\(accel_.*\);/-L \1/p' libaccel/libaccel.map)
	$(RM) $@
	$(AR) rcs $@ $(BUILD)/obj/libaccel.o

$(BUILD)/bin/acceld: $(DAEMON_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) $^ $(DAEMON_LIBS) -o $@

$(BUILD)/bin/accelctl: $(CONTROL_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) $^ $(LIBRARY_LIBS) -o $@

# $(call install_template,FILE.in,FOLDER) installs FILE, with each @NAME@ filled in.
install_template = install -D -m 644 $(1) $(installed_template) && \
	sed -i $(foreach name,$(TEMPLATE_NAMES),-e 's|@$(name)@|$($(name))|g') $(installed_template)
installed_template = '$(DESTDIR)$(2)/$(basename $(notdir $(1)))'
TEMPLATE_NAMES := PREFIX BINDIR LIBDIR INCLUDEDIR LIB_TO_INCLUDE VERSION SONAME MPI MPI_SONAME
LIB_TO_INCLUDE = $(shell realpath -ms --relative-to='$(LIBDIR)' '$(INCLUDEDIR)')

install: all
	install -d '$(DESTDIR)$(BINDIR)' '$(DESTDIR)$(LIBDIR)' '$(DESTDIR)$(INCLUDEDIR)/accel'
	install -m 755 $(PROGRAMS) '$(DESTDIR)$(BINDIR)'
	install -m 644 libaccel/include/accel/*.h '$(DESTDIR)$(INCLUDEDIR)/accel'
	install -m 644 $(STATIC_LIBRARY) '$(DESTDIR)$(LIBDIR)'
	install -m 755 $(SHARED_LIBRARY).$(VERSION) '$(DESTDIR)$(LIBDIR)'
	ln -sf libaccel.so.$(VERSION) '$(DESTDIR)$(LIBDIR)/$(SONAME)'
	ln -sf $(SONAME) '$(DESTDIR)$(LIBDIR)/libaccel.so'
	$(call install_template,libaccel/accel.pc.in,$(LIBDIR)/pkgconfig)

uninstall:
	$(RM) '$(DESTDIR)$(BINDIR)/acceld' '$(DESTDIR)$(BINDIR)/accelctl' \
		'$(DESTDIR)$(LIBDIR)'/libaccel.* '$(DESTDIR)$(LIBDIR)/pkgconfig/accel.pc'
	$(RM) -r '$(DESTDIR)$(INCLUDEDIR)/accel'

clean:
	$(RM) -r $(BUILD)

include $(wildcard */rules.mk)
include tests/aarch64/rules.mk tests/fuzz/rules.mk tests/gpu/rules.mk tests/vm/rules.mk
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
