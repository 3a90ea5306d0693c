test_source_dirs = tests/sim tests/tools tests/unit tests/fuzz

# -rpath makes libtool build a shared object of what is never installed.
test_module = -module -avoid-version -rpath $(abs_builddir)/never

check_LTLIBRARIES += sim-driver.la sim-nvml.la sim-loader.la sim-layer.la
sim_driver_la_SOURCES = tests/sim/sim.h tests/sim/compute.c tests/sim/driver.c \
	tests/sim/masks.c tests/sim/objects.c tests/sim/queries.c
sim_driver_la_LIBADD = $(JANSSON_LIBS)
sim_driver_la_LDFLAGS = $(test_module)
sim_nvml_la_SOURCES = tests/sim/nvml.c
sim_nvml_la_LIBADD = $(JANSSON_LIBS)
sim_nvml_la_LDFLAGS = $(test_module)
sim_loader_la_SOURCES = tests/sim/loader.c
sim_loader_la_LDFLAGS = $(test_module)
sim_layer_la_SOURCES = tests/sim/layer.c
sim_layer_la_LDFLAGS = $(test_module)

check_PROGRAMS += client-puppet opencl-puppet fault-run
fault_run_SOURCES = tests/tools/fault-run.c
fault_run_LDADD = libcldev-client.la
fault_run_LDFLAGS = -no-install
client_puppet_SOURCES = tests/tools/puppet.h tests/tools/puppet.c tests/tools/client-puppet.c
client_puppet_LDADD = libcldev-client.la $(JANSSON_LIBS) $(OPENCL_LIBS)
client_puppet_LDFLAGS = -no-install
opencl_puppet_SOURCES = tests/tools/puppet.h tests/tools/puppet.c tests/tools/opencl-puppet.c
opencl_puppet_LDADD = $(JANSSON_LIBS) $(OPENCL_LIBS)

check_PROGRAMS += config-is-default
config_is_default_SOURCES = tests/tools/config-is-default.c
config_is_default_LDADD = $(server_libs)

if HAVE_CHECK
check_PROGRAMS += unit-tests
unit_tests_SOURCES = tests/unit/unit.h tests/unit/main.c tests/unit/inventory.c tests/unit/match.c \
	tests/unit/requirement.c tests/unit/scheduler.c tests/unit/simulation.c tests/unit/text.c
unit_tests_LDADD = libcore.la libcommon.la $(CHECK_LIBS)
endif

# These need clang; tests/fuzz/run builds and runs them.
fuzz_targets = fuzz-dispatch fuzz-requirement fuzz-record fuzz-answer
EXTRA_PROGRAMS += $(fuzz_targets)
fuzzers: $(fuzz_targets)
fuzz_sources = tests/fuzz/fuzz.h tests/fuzz/fuzz.c
fuzz_dispatch_SOURCES = tests/fuzz/dispatch.c $(fuzz_sources)
fuzz_dispatch_LDADD = $(server_libs)
fuzz_dispatch_LDFLAGS = -fsanitize=fuzzer
fuzz_requirement_SOURCES = tests/fuzz/requirement.c $(fuzz_sources)
fuzz_requirement_LDADD = $(server_libs)
fuzz_requirement_LDFLAGS = -fsanitize=fuzzer
fuzz_record_SOURCES = tests/fuzz/record.c $(fuzz_sources)
fuzz_record_LDADD = $(server_libs)
fuzz_record_LDFLAGS = -fsanitize=fuzzer
fuzz_answer_SOURCES = tests/fuzz/answer.c $(fuzz_sources)
fuzz_answer_LDADD = $(server_libs)
fuzz_answer_LDFLAGS = -fsanitize=fuzzer
EXTRA_DIST += tests/fuzz/run $(fuzz_targets:fuzz-%=tests/fuzz/%.seeds)

# pytest runs everything, the check suites too. PYTEST_FLAGS picks tests: PYTEST_FLAGS='-k drain'.
EXTRA_DIST += tests/e2e
check-local: $(check_PROGRAMS) $(check_LTLIBRARIES)
	CLDEV_BUILD='$(abs_builddir)' PYTHONDONTWRITEBYTECODE=1 \
		$(PYTHON) -m pytest $(srcdir)/tests/e2e $(PYTEST_FLAGS)

# For the tests: `make -s print-bindir'.
print-%:
	@echo '$($*)'
