# The files make up one program, in this order, which the probe holds as a string.
kernel_sources = kernels/prelude.cl kernels/answers.h kernels/selftest.cl kernels/memory.cl \
	kernels/rate.cl
EXTRA_DIST += $(kernel_sources)
generated_headers += kernel-source.h

kernel-source.h: $(kernel_sources)
	$(AM_V_GEN)(cd $(srcdir) && sed -e 's/[\\"?]/\\&/g' -e 's/.*/"&\\n"/' $(kernel_sources)) \
		> $@.new && mv $@.new $@
