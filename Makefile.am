# One non-recursive build. Each folder has its part in local.mk; the programs land in the top one.
ACLOCAL_AMFLAGS = -I build-aux

AM_CPPFLAGS = -include config.h $(OPENCL_CFLAGS) $(PROTOBUF_CFLAGS) $(DAEMON_CFLAGS) \
	$(JANSSON_CFLAGS) $(SMARTCOLS_CFLAGS) $(CHECK_CFLAGS) -I$(srcdir)/client/lib
AM_CFLAGS = -std=gnu11 $(WARNINGS) -Wmissing-prototypes -Wvla -Wformat-security \
	-fvisibility=hidden -ffunction-sections -fdata-sections -pthread
AM_CXXFLAGS = -std=c++17 $(WARNINGS)
AM_LDFLAGS = -Wl,--as-needed -Wl,--gc-sections

pkglibexecdir = $(libexecdir)/$(PACKAGE)
configfile = $(sysconfdir)/cldev/cldevd.conf
statedir = $(localstatedir)/lib/cldev

bin_PROGRAMS =
pkglibexec_PROGRAMS =
noinst_PROGRAMS =
check_PROGRAMS =
EXTRA_PROGRAMS =
lib_LTLIBRARIES =
pkglib_LTLIBRARIES =
noinst_LTLIBRARIES =
check_LTLIBRARIES =
EXTRA_DIST = README.md bootstrap
CLEANFILES = $(generated_headers) $(EXTRA_PROGRAMS)
generated_headers = install-dirs.h

# Paths are put in at make time, so that `make prefix=...' holds.
substitute = $(AM_V_GEN)$(MKDIR_P) $(@D) && sed \
	-e 's|@prefix[@]|$(prefix)|g' -e 's|@bindir[@]|$(bindir)|g' -e 's|@libdir[@]|$(libdir)|g' \
	-e 's|@includedir[@]|$(includedir)|g' -e 's|@pkglibdir[@]|$(pkglibdir)|g' \
	-e 's|@pkglibexecdir[@]|$(pkglibexecdir)|g' -e 's|@systemsocket[@]|$(systemsocket)|g' \
	-e 's|@configfile[@]|$(configfile)|g' -e 's|@statedir[@]|$(statedir)|g' \
	-e 's|@runtimedir[@]|$(systemsocket:/run/%=%).d|g' -e 's|@VERSION[@]|$(VERSION)|g' $< > $@.new && mv $@.new $@

EXTRA_DIST += common/install-dirs.h.in
install-dirs.h: common/install-dirs.h.in Makefile
	$(substitute)

include proto/local.mk
include common/local.mk
include kernels/local.mk
include daemon/local.mk
include client/local.mk
include client/python/local.mk
include client/completion/local.mk
include docs/local.mk
include debian/local.mk
include systemd/local.mk
include tests/local.mk
include tests/bench/local.mk

# BUILT_SOURCES would not cover `make cldevd' in a clean tree. Every object of the project is in a
# folder, whose stamp it depends on; dependency tracking takes over after the first build.
source_dirs = proto common common/cl daemon daemon/core daemon/server daemon/probe \
	client/connection client/lib client/ctl client/layer $(test_source_dirs) tests/bench
$(source_dirs:%=%/$(am__dirstamp)): | $(generated_headers)
