noinst_LTLIBRARIES += libconnection.la libctl.la

libconnection_la_SOURCES = \
	client/connection/connection.c client/connection/connection.h \
	client/connection/dial.c client/connection/dial.h \
	client/connection/granted.c client/connection/granted.h \
	client/connection/query.c client/connection/query.h \
	client/connection/ticket.c client/connection/ticket.h \
	client/connection/want.c client/connection/want.h \
	client/connection/wire.c client/connection/wire.h

noinst_LTLIBRARIES += libjson.la
libjson_la_SOURCES = client/connection/json.c client/connection/json.h

connection_libs = libconnection.la libcommoncl.la $(proto_libs)

# The library

lib_LTLIBRARIES += libcldev-client.la
include_HEADERS = client/lib/cldev.h
libcldev_client_la_SOURCES = \
	client/lib/client.c \
	client/lib/context.c \
	client/lib/lease.c \
	client/lib/list.c \
	client/lib/private.h
libcldev_client_la_LIBADD = libjson.la $(connection_libs) $(JANSSON_LIBS) $(OPENCL_LIBS)
libcldev_client_la_LDFLAGS = $(AM_LDFLAGS) -version-info 0:0:0 \
	-Wl,--version-script=$(srcdir)/client/lib/libcldev-client.sym
EXTRA_libcldev_client_la_DEPENDENCIES = client/lib/libcldev-client.sym

pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = cldev-client.pc
cldev-client.pc: client/lib/cldev-client.pc.in Makefile
	$(substitute)
CLEANFILES += cldev-client.pc
EXTRA_DIST += client/lib/cldev-client.pc.in client/lib/libcldev-client.sym

# cldevctl

libctl_la_SOURCES = \
	client/ctl/acquire.c client/ctl/acquire.h \
	client/ctl/arguments.c client/ctl/arguments.h \
	client/ctl/commands.h \
	client/ctl/confine.c client/ctl/confine.h

bin_PROGRAMS += cldevctl
cldevctl_SOURCES = client/ctl/main.c client/ctl/run.c client/ctl/run.h
cldevctl_LDADD = libctl.la $(connection_libs)
if STATIC_RUN
cldevctl_LDFLAGS = $(AM_LDFLAGS) -all-static
endif

pkglibexec_PROGRAMS += cldev-manage
cldev_manage_SOURCES = \
	client/ctl/check.c \
	client/ctl/devices.c \
	client/ctl/diagnosis.c client/ctl/diagnosis.h \
	client/ctl/doctor.c \
	client/ctl/drain.c \
	client/ctl/explain.c \
	client/ctl/export.c \
	client/ctl/history.c \
	client/ctl/holders.c client/ctl/holders.h \
	client/ctl/leases.c client/ctl/leases.h \
	client/ctl/manage.c \
	client/ctl/metrics.c \
	client/ctl/output.c client/ctl/output.h \
	client/ctl/release.c \
	client/ctl/reserve.c \
	client/ctl/revoke.c \
	client/ctl/status.c \
	client/ctl/timekeeper.c
cldev_manage_LDADD = libctl.la libjson.la $(connection_libs) $(JANSSON_LIBS) $(SMARTCOLS_LIBS)

# The layer, and beside it the links by which `run' puts a loader with layers first

pkglib_LTLIBRARIES += libcldev-layer.la
libcldev_layer_la_SOURCES = \
	client/layer/attachment.c client/layer/attachment.h \
	client/layer/gate.c \
	client/layer/layer.c client/layer/layer.h \
	client/layer/ledger.c client/layer/ledger.h \
	client/layer/memory.c \
	client/layer/visibility.c
libcldev_layer_la_LIBADD = $(connection_libs)
libcldev_layer_la_LDFLAGS = $(AM_LDFLAGS) -module -avoid-version -Wl,-z,nodelete \
	-Wl,--version-script=$(srcdir)/client/layer/libcldev-layer.sym
EXTRA_DIST += client/layer/libcldev-layer.sym

loader_link = $(MKDIR_P) "$$dir" && ln -sf $(LOADER) "$$dir/libOpenCL.so.1" && \
	ln -sf $(LOADER) "$$dir/libOpenCL.so"
all-local:
	@dir=.libs/loader; $(loader_link)
install-exec-local:
	dir=$(DESTDIR)$(pkglibdir)/loader; $(loader_link)
uninstall-local:
	rm -rf $(DESTDIR)$(pkglibdir)/loader

# The examples

noinst_PROGRAMS += example-square example-spread
example_square_SOURCES = client/examples/square.c
example_square_LDADD = libcldev-client.la $(OPENCL_LIBS)
example_square_LDFLAGS = -no-install
example_spread_SOURCES = client/examples/spread.c
example_spread_LDADD = $(example_square_LDADD)
example_spread_LDFLAGS = -no-install

if HAVE_CLHPP
noinst_PROGRAMS += example-bindings
example_bindings_SOURCES = client/examples/bindings.cpp
example_bindings_LDADD = $(example_square_LDADD)
# Without config.h, whose OpenCL version the bindings choose for themselves.
example_bindings_CPPFLAGS = $(OPENCL_CFLAGS) -I$(srcdir)/client/lib
example_bindings_LDFLAGS = -no-install
endif

examplesdir = $(docdir)/examples
dist_examples_DATA = client/examples/square.c client/examples/spread.c client/examples/bindings.cpp
