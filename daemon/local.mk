bin_PROGRAMS += cldevd
pkglibexec_PROGRAMS += cldev-probe
noinst_LTLIBRARIES += libcore.la libserver.la

libcore_la_SOURCES = \
	daemon/core/confine.c daemon/core/confine.h \
	daemon/core/explain.c daemon/core/explain.h \
	daemon/core/inventory.c daemon/core/inventory.h \
	daemon/core/match.c daemon/core/match.h \
	daemon/core/merge.c daemon/core/merge.h \
	daemon/core/parse.c \
	daemon/core/placement.c daemon/core/placement.h \
	daemon/core/pool.c daemon/core/pool.h \
	daemon/core/queue.c daemon/core/queue.h \
	daemon/core/reason.c daemon/core/reason.h \
	daemon/core/recognise.c daemon/core/recognise.h \
	daemon/core/requirement.c daemon/core/requirement.h \
	daemon/core/scheduler.c daemon/core/scheduler.h \
	daemon/core/slurm.c daemon/core/slurm.h

libserver_la_SOURCES = \
	daemon/config.c daemon/config.h \
	daemon/log.c daemon/log.h \
	daemon/server/admission.c daemon/server/admission.h \
	daemon/server/bus.c daemon/server/bus.h \
	daemon/server/calibration.c daemon/server/calibration.h \
	daemon/server/check.c daemon/server/check.h \
	daemon/server/control.c daemon/server/control.h \
	daemon/server/credentials.c daemon/server/credentials.h \
	daemon/server/describe.c daemon/server/describe.h \
	daemon/server/dispatch.c daemon/server/dispatch.h \
	daemon/server/drain.c daemon/server/drain.h \
	daemon/server/drivers.c daemon/server/drivers.h \
	daemon/server/environment.c daemon/server/environment.h \
	daemon/server/former.c daemon/server/former.h \
	daemon/server/ghost.c daemon/server/ghost.h \
	daemon/server/history.c daemon/server/history.h \
	daemon/server/hotplug.c daemon/server/hotplug.h \
	daemon/server/job.c daemon/server/job.h \
	daemon/server/lease.c daemon/server/lease.h \
	daemon/server/lifeline.c daemon/server/lifeline.h \
	daemon/server/listener.c daemon/server/listener.h \
	daemon/server/listings.c daemon/server/listings.h \
	daemon/server/peer.c daemon/server/peer.h \
	daemon/server/record.c daemon/server/record.h \
	daemon/server/recovery.c daemon/server/recovery.h \
	daemon/server/results.c daemon/server/results.h \
	daemon/server/runtime.c daemon/server/runtime.h \
	daemon/server/scan.c daemon/server/scan.h \
	daemon/server/seal.c daemon/server/seal.h \
	daemon/server/server.c daemon/server/server.h \
	daemon/server/trial.c daemon/server/trial.h \
	daemon/server/usage.c daemon/server/usage.h \
	daemon/server/user.c daemon/server/user.h

server_libs = libserver.la libcore.la libdaemonproto.la $(proto_libs) $(DAEMON_LIBS)

cldevd_SOURCES = daemon/main.c
cldevd_LDADD = $(server_libs)

cldev_probe_SOURCES = \
	daemon/probe/calibrate.c \
	daemon/probe/channel.c daemon/probe/channel.h \
	daemon/probe/list.c \
	daemon/probe/machine.c \
	daemon/probe/main.c \
	daemon/probe/nvml.c daemon/probe/nvml.h \
	daemon/probe/probe.h \
	daemon/probe/rig.c daemon/probe/rig.h \
	daemon/probe/selftest.c \
	daemon/probe/speed.c \
	daemon/probe/usage.c
cldev_probe_LDADD = libcommoncl.la libdaemonproto.la $(proto_libs) -lm
