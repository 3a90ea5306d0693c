systemunitdir = $(systemddir)/system
userunitdir = $(systemddir)/user
sysusersdir = $(prefix)/lib/sysusers.d

systemunit_DATA = systemd/cldevd.socket systemd/cldevd.service
userunit_DATA = systemd/user/cldevd.socket systemd/user/cldevd.service
dist_sysusers_DATA = systemd/cldev.conf

systemd/%: systemd/%.in Makefile
	$(substitute)

CLEANFILES += $(systemunit_DATA) $(userunit_DATA)
EXTRA_DIST += systemd/cldevd.socket.in systemd/cldevd.service.in \
	systemd/user/cldevd.socket.in systemd/user/cldevd.service.in
