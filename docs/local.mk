dist_man_MANS = docs/man/cldevctl.1 docs/man/libcldev-client.3 docs/man/cldev-requirements.7

# These name the paths of this build.
nodist_man_MANS = docs/man/cldevd.8 docs/man/cldevd.conf.5
docs/man/%: docs/man/%.in Makefile
	$(substitute)
CLEANFILES += $(nodist_man_MANS)
EXTRA_DIST += docs/man/cldevd.8.in docs/man/cldevd.conf.5.in

dist_doc_DATA = \
	docs/administration.md \
	docs/architecture.md \
	docs/benchmarks.md \
	docs/calibration.md \
	docs/protocol.md \
	docs/python.md \
	docs/recipes.md \
	docs/slurm.md \
	docs/testing.md
