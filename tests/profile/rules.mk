# A program for ACCEL_PROFILE to look at, with each of the two libraries.

PLANTED := $(BUILD)/tests/planted $(BUILD)/tests/planted-static

$(BUILD)/tests/test_profile: | $(PLANTED)

# The profiler's tests look for their own lines.
$(BUILD)/obj/tests/profile/planted.o $(BUILD)/obj/tests/test_profile.o: private ALL_CFLAGS += -g

$(BUILD)/tests/planted: $(SHARED_LIBRARY)
$(BUILD)/tests/planted-static: $(STATIC_LIBRARY)
$(BUILD)/tests/planted-static: private LINK_LIBACCEL = $(STATIC_LIBRARY) $(LIBRARY_LIBS)
$(PLANTED): $(BUILD)/obj/tests/profile/planted.o
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) $(filter %.o,$^) $(LINK_LIBACCEL) -o $@
