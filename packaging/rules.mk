# The source tarball, and what is installed around the binaries: the CMake package, the man pages
# and the systemd unit.

MANDIR ?= $(PREFIX)/share/man
UNITDIR ?= $(PREFIX)/lib/systemd/system
CMAKEDIR = $(LIBDIR)/cmake/accel
TARBALL := $(BUILD)/accel-$(VERSION).tar.gz

.PHONY: dist install-packaging uninstall-packaging

# git takes the order, the owners and the times from the commit, and gzip -n adds none of its own.
dist:
	@test -e .git || { echo 'make dist needs a git checkout.' >&2; exit 1; }
	@git diff --quiet HEAD || echo 'The tarball leaves out the uncommitted changes.' >&2
	@mkdir -p $(BUILD)
	git -c tar.umask=022 -c core.autocrlf=false archive --prefix=accel-$(VERSION)/ \
		-o $(TARBALL:.gz=) HEAD
	GZIP= gzip -nf $(TARBALL:.gz=)

install: install-packaging
uninstall: uninstall-packaging

install-packaging: | all
	$(call install_template,packaging/accel-config.cmake.in,$(CMAKEDIR))
	$(call install_template,packaging/accel-config-version.cmake.in,$(CMAKEDIR))
	$(if $(MPI),$(call install_template,packaging/accel-mpi.cmake.in,$(CMAKEDIR)))
	$(call install_template,packaging/accelctl.1.in,$(MANDIR)/man1)
	$(call install_template,packaging/acceld.1.in,$(MANDIR)/man1)
	$(call install_template,packaging/acceld@.service.in,$(UNITDIR))

uninstall-packaging:
	$(RM) '$(DESTDIR)$(MANDIR)/man1/accelctl.1' '$(DESTDIR)$(MANDIR)/man1/acceld.1' \
		'$(DESTDIR)$(UNITDIR)/acceld@.service'
	$(RM) -r '$(DESTDIR)$(CMAKEDIR)'
