# `make bench'; BENCH='overhead calls' picks sections.
bench_programs = bench-commands bench-floor bench-library bench-opencl
EXTRA_PROGRAMS += $(bench_programs)
bench_commands_SOURCES = tests/bench/timing.h tests/bench/commands.c
bench_floor_SOURCES = tests/bench/floor.c
bench_floor_LDFLAGS = $(cldevctl_LDFLAGS)
bench_library_SOURCES = tests/bench/timing.h tests/bench/library.c
bench_library_LDADD = libcldev-client.la
bench_library_LDFLAGS = -no-install
bench_opencl_SOURCES = tests/bench/timing.h tests/bench/opencl.c
bench_opencl_LDADD = $(OPENCL_LIBS)
EXTRA_DIST += tests/bench/bench.py tests/bench/gpu.py

.PHONY: bench
bench: all $(bench_programs) $(check_PROGRAMS) $(check_LTLIBRARIES)
	@CLDEV_BUILD='$(abs_builddir)' $(PYTHON) -B $(srcdir)/tests/bench/bench.py $(BENCH)
