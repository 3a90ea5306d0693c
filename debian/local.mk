EXTRA_DIST += \
	debian/changelog \
	debian/cldev.install \
	debian/cldev.postinst \
	debian/cldev.postrm \
	debian/control \
	debian/copyright \
	debian/libcldev-client-dev.install \
	debian/libcldev-client0.install \
	debian/libcldev-client0.symbols \
	debian/python3-cldev.install \
	debian/rules \
	debian/source/format
