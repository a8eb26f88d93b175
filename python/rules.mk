# make python [PYTHON=python3] assembles the accel package in $(BUILD)/python, for PYTHONPATH.
# Everything in it but the extension is a link, so an edited module needs no rebuild.

PYTHON ?= python3
PYTHON_PACKAGE := $(BUILD)/python/accel

.PHONY: python

# Only this goal asks the interpreter anything, so that the C library builds without one.
ifneq ($(filter python,$(MAKECMDGOALS)),)

python_setting = $(shell '$(PYTHON)' -c 'import sysconfig; print(sysconfig.$(1))')
PYTHON_INCLUDE := $(call python_setting,get_path("include"))
PYTHON_ABI := $(call python_setting,get_config_var("SOABI"))
ifeq ($(wildcard $(PYTHON_INCLUDE)/Python.h),)
$(error accel needs $(PYTHON), 3.10 or later, with its headers (Debian: python3-dev))
endif

PYTHON_EXTENSION := $(PYTHON_PACKAGE)/_core.$(PYTHON_ABI).so
PYTHON_OBJECTS := $(patsubst python/src/%.c,$(BUILD)/obj/python/$(PYTHON_ABI)/%.o, \
	$(wildcard python/src/*.c))

MODULE_LINKS := $(patsubst %,$(BUILD)/%,$(shell find python/accel -name '*.py' -o -name '*.pyi' \
	-o -name py.typed))
LIBRARY_LINKS := $(addprefix $(PYTHON_PACKAGE)/,$(SONAME) $(if $(MPI),$(MPI_SONAME)))
PROGRAM_LINKS := $(PROGRAMS:$(BUILD)/bin/%=$(PYTHON_PACKAGE)/%)

# A link that is good stays as it is, since a running program may be about to follow it.
python: $(PYTHON_EXTENSION) $(MODULE_LINKS) $(LIBRARY_LINKS) $(PROGRAM_LINKS)
	@find $(PYTHON_PACKAGE) -xtype l -delete

$(MODULE_LINKS): $(BUILD)/%: %
	@mkdir -p $(@D) && ln -sfr $< $@

$(LIBRARY_LINKS): $(PYTHON_PACKAGE)/%: | $(SHARED_LIBRARY)
	@mkdir -p $(@D) && ln -sf ../../lib/$* $@

$(PROGRAM_LINKS): $(PYTHON_PACKAGE)/%: $(BUILD)/bin/%
	@mkdir -p $(@D) && ln -sfr $< $@

# CPython's callbacks have parameters that most of them do not use.
$(BUILD)/obj/python/$(PYTHON_ABI)/%.o: python/src/%.c | dependencies
	@mkdir -p $(@D)
	$(CC) $(PUBLIC_CPPFLAGS) -I. -isystem '$(PYTHON_INCLUDE)' $(ALL_CFLAGS) -Wno-unused-parameter \
		$(if $(SANITIZE),,-DNDEBUG) -fPIC -fno-plt -fvisibility=hidden -MMD -MP -c $< -o $@

# python/src/lines.c says why two functions are wrapped.
$(PYTHON_EXTENSION): $(PYTHON_OBJECTS) $(SHARED_LIBRARY)
	@mkdir -p $(@D)
	$(CC) -shared $(ALL_LDFLAGS) $(PYTHON_OBJECTS) -L$(BUILD)/lib -laccel -lm \
		-Wl,--wrap=PyEval_SaveThread,--wrap=PyEval_RestoreThread -Wl,-rpath,'$$ORIGIN' -o $@

# An interpreter that has the sanitizer's runtime, for the tests.
ifneq ($(SANITIZE),)
PYTHON_LIBRARY := $(wildcard $(call python_setting,get_config_var("LIBDIR"))/libpython$(call \
	python_setting,get_config_var("LDVERSION")).so)
python: $(if $(PYTHON_LIBRARY),$(BUILD)/tests/python)
$(BUILD)/tests/python: tests/python/interpreter.c
	@mkdir -p $(@D)
	$(CC) -isystem '$(PYTHON_INCLUDE)' $(ALL_CFLAGS) $(ALL_LDFLAGS) $< $(PYTHON_LIBRARY) \
		-Wl,-rpath,$(dir $(PYTHON_LIBRARY)) -o $@
endif

endif
