noinst_LTLIBRARIES += libcommon.la libcommoncl.la

libcommon_la_SOURCES = \
	common/alloc.c common/alloc.h \
	common/identity.c common/identity.h \
	common/macros.h \
	common/mask.c common/mask.h \
	common/paths.c common/paths.h \
	common/process.c common/process.h \
	common/property.c common/property.h \
	common/strbuf.c common/strbuf.h \
	common/system.c common/system.h \
	common/text.c common/text.h \
	common/units.c common/units.h \
	common/view.c common/view.h

libcommoncl_la_SOURCES = \
	common/cl/driver.c common/cl/driver.h \
	common/cl/find.c common/cl/find.h \
	common/cl/listing.c
