python_module = \
	client/python/cldev/__init__.py \
	client/python/cldev/_client.py \
	client/python/cldev/_environment.py \
	client/python/cldev/_errors.py \
	client/python/cldev/_lease.py \
	client/python/cldev/_library.py \
	client/python/cldev/_listings.py \
	client/python/cldev/_request.py \
	client/python/cldev/py.typed
EXTRA_DIST += pyproject.toml $(python_module)

if HAVE_PYTHON
moduledir = $(pythonsitedir)/cldev
module_DATA = $(python_module)

# An empty folder, or one with only Python's cache, would still import.
uninstall-hook:
	rm -rf $(DESTDIR)$(moduledir)
endif
