# libaccel-mpi, with its example, tests and benchmark. MPI is the pkg-config name of the MPI to use.
# Without one, or with `make MPI=`, none of them is built.

MPI ?= $(shell $(PKG_CONFIG) --exists ompi-c 2>/dev/null && echo ompi-c)
MPI := $(MPI)
MPI_SONAME := libaccel-mpi.so.0
MPI_LIBRARY := $(BUILD)/lib/libaccel-mpi.so

.PHONY: install-mpi uninstall-mpi abi-check-mpi abi-record-mpi

# Its header is checked even where the library is not built.
abi-check: abi-check-mpi
abi-record: abi-record-mpi
abi-check-mpi abi-record-mpi: abi-%-mpi: $(if $(MPI),$(MPI_LIBRARY)) | abi-tools
	@scripts/abi.sh $* mpi $(MPI_SONAME) $^

uninstall: uninstall-mpi

uninstall-mpi:
	$(RM) '$(DESTDIR)$(LIBDIR)'/libaccel-mpi.* '$(DESTDIR)$(LIBDIR)/pkgconfig/accel-mpi.pc'

ifneq ($(MPI),)

MPI_CPPFLAGS := -Impi/include $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(MPI)))
MPI_LIBS := $(shell $(PKG_CONFIG) --libs $(MPI))
MPI_OBJECTS := $(call objects,mpi/*.c)

all python: $(MPI_LIBRARY)
install: install-mpi

$(BUILD)/obj/mpi/%.o: mpi/%.c
	@mkdir -p $(@D)
	$(CC) $(PUBLIC_CPPFLAGS) -I. $(MPI_CPPFLAGS) $(ALL_CFLAGS) -fPIC -fvisibility=hidden -MMD -MP \
		-c $< -o $@

# nodelete: MPI keeps pointers to its callbacks.
$(MPI_LIBRARY).$(VERSION): $(MPI_OBJECTS) mpi/libaccel-mpi.map | $(SHARED_LIBRARY)
	$(CC) -shared $(ALL_LDFLAGS) -Wl,-soname,$(MPI_SONAME),-z,nodelete,-rpath,'$$ORIGIN' \
		-Wl,--version-script=mpi/libaccel-mpi.map $(MPI_OBJECTS) -L$(BUILD)/lib -laccel \
		$(MPI_LIBS) -o $@

$(MPI_LIBRARY): $(MPI_LIBRARY).$(VERSION)
	ln -sf $(<F) $(@D)/$(MPI_SONAME)
	ln -sf $(MPI_SONAME) $@

install-mpi: $(MPI_LIBRARY)
	install -d '$(DESTDIR)$(LIBDIR)/pkgconfig' '$(DESTDIR)$(INCLUDEDIR)/accel'
	install -m 644 mpi/include/accel/mpi.h '$(DESTDIR)$(INCLUDEDIR)/accel'
	install -m 755 $(MPI_LIBRARY).$(VERSION) '$(DESTDIR)$(LIBDIR)'
	ln -sf libaccel-mpi.so.$(VERSION) '$(DESTDIR)$(LIBDIR)/$(MPI_SONAME)'
	ln -sf $(MPI_SONAME) '$(DESTDIR)$(LIBDIR)/libaccel-mpi.so'
	$(call install_template,mpi/accel-mpi.pc.in,$(LIBDIR)/pkgconfig)

MPI_PROGRAMS := $(BUILD)/examples/data_parallel $(BUILD)/tests/mpi_ranks
MPI_USERS := $(call objects,examples/data_parallel/*.c tests/mpi/*.c)

examples: $(BUILD)/examples/data_parallel
test-programs: $(MPI_PROGRAMS)

$(MPI_USERS): PUBLIC_CPPFLAGS += -I. $(MPI_CPPFLAGS)
$(BUILD)/examples/data_parallel: $(call objects,examples/data_parallel/*.c \
	$(addprefix examples/demo/,idx.c model.c process.c))
$(BUILD)/examples/data_parallel: MPI_PROGRAM_LIBS = $(shell $(PKG_CONFIG) --libs zlib)
$(BUILD)/tests/mpi_ranks: $(call objects,tests/mpi/*.c)

$(MPI_PROGRAMS): | $(MPI_LIBRARY) $(SHARED_LIBRARY) $(PROGRAMS)
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) $^ -L$(BUILD)/lib -laccel-mpi $(LINK_LIBACCEL) $(MPI_LIBS) \
		$(MPI_PROGRAM_LIBS) -lm -o $@

endif
