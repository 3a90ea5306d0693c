noinst_LTLIBRARIES += libproto.la libdaemonproto.la

libproto_la_SOURCES = \
	proto/arena.c proto/arena.h \
	proto/frame.c proto/frame.h \
	proto/views.c proto/views.h
nodist_libproto_la_SOURCES = proto/cldev.pb-c.c
nodist_libdaemonproto_la_SOURCES = proto/daemon.pb-c.c

dist_pkgdata_DATA = proto/cldev.proto
EXTRA_DIST += proto/daemon.proto
generated_headers += proto/cldev.pb-c.h proto/daemon.pb-c.h
CLEANFILES += proto/cldev.pb-c.c proto/daemon.pb-c.c

# A pattern rule with two targets makes both in one run.
proto/%.pb-c.c proto/%.pb-c.h: proto/%.proto
	$(AM_V_GEN)$(PROTOC_C) --proto_path=$(srcdir) --c_out=. $(srcdir)/proto/$*.proto

proto_libs = libproto.la libcommon.la $(PROTOBUF_LIBS)
