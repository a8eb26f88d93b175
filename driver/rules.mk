# make module builds $(MODULE_BUILD)/accelmem.ko against the headers in KDIR, and loads nothing.
# make install-dkms installs its sources for DKMS, and the udev rule.

KDIR ?= /lib/modules/$(shell uname -r)/build
MODULE_BUILD ?= $(BUILD)/module
MODULE_SOURCES := Kbuild uapi/accelmem.h $(wildcard driver/*.[ch])
DKMS_SOURCE = $(DESTDIR)/usr/src/accelmem-$(VERSION)
UDEVDIR ?= /etc/udev/rules.d

.PHONY: module install-dkms

# Before 6.13 the kernel builds beside the sources, so it gets links to them. It chooses its own
# compiler and flags. Type information would need pahole and the kernel's own image.
module: MAKEOVERRIDES =
module:
	@test -f '$(KDIR)/Makefile' || { echo 'There are no kernel headers in $(KDIR);' \
		'install them, or say where they are with KDIR=.' >&2; exit 1; }
	@mkdir -p '$(MODULE_BUILD)'
	@for file in $(MODULE_SOURCES); do mkdir -p '$(MODULE_BUILD)'/$$(dirname $$file) && \
		ln -sfr $$file '$(MODULE_BUILD)'/$$file || exit; done
	$(MAKE) -C '$(KDIR)' M='$(abspath $(MODULE_BUILD))' CONFIG_DEBUG_INFO_BTF_MODULES= \
		$(if $(WERROR),KCFLAGS=-Werror) $(MODULE_FLAGS) modules

install-dkms:
	for file in $(MODULE_SOURCES); do install -D -m 644 $$file '$(DKMS_SOURCE)'/$$file || exit; done
	sed 's|@VERSION@|$(VERSION)|' driver/dkms.conf > '$(DKMS_SOURCE)/dkms.conf'
	install -D -m 644 -t '$(DESTDIR)$(UDEVDIR)' driver/70-accelmem.rules
