AC_PREREQ([2.70])
AC_INIT([cldev], [0.1.0])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([build-aux])
AC_CONFIG_HEADERS([config.h])
AC_CONFIG_SRCDIR([proto/cldev.proto])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-pax dist-xz -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_USE_SYSTEM_EXTENSIONS
AC_SYS_LARGEFILE
AC_PROG_CC
AC_PROG_CXX
AC_PROG_LN_S
AM_PROG_AR
LT_INIT([disable-static])

AC_DEFINE([CL_TARGET_OPENCL_VERSION], [300], [The OpenCL headers' version.])
PKG_CHECK_MODULES([OPENCL], [OpenCL])
PKG_CHECK_MODULES([PROTOBUF], [libprotobuf-c >= 1.3])
PKG_CHECK_MODULES([DAEMON], [libevent_core >= 2.1 libsystemd inih])
PKG_CHECK_MODULES([JANSSON], [jansson >= 2.13])
PKG_CHECK_MODULES([SMARTCOLS], [smartcols >= 2.31])
AC_PATH_PROG([PROTOC_C], [protoc-c])
AS_IF([test -z "$PROTOC_C"], [AC_MSG_ERROR([protoc-c is missing (Debian: protobuf-c-compiler)])])

dnl Only the tests need these.
PKG_CHECK_MODULES([CHECK], [check], [have_check=yes], [have_check=no])
AM_CONDITIONAL([HAVE_CHECK], [test "$have_check" = yes])
AC_LANG_PUSH([C++])
AC_CHECK_HEADER([CL/opencl.hpp], [have_clhpp=yes], [have_clhpp=no], [#define CL_HPP_TARGET_OPENCL_VERSION 300])
AC_LANG_POP([C++])
AM_CONDITIONAL([HAVE_CLHPP], [test "$have_clhpp" = yes])

dnl The system's Python comes first, since it is the one that has the distribution's modules.
AC_PATH_PROG([PYTHON], [python3], [], [/usr/bin:$PATH])
AM_PATH_PYTHON([3.9], [], [PYTHON=:])
AM_CONDITIONAL([HAVE_PYTHON], [test "$PYTHON" != :])

dnl Automake's answer is a folder that Debian's Python does not search, so prefer one that it does.
AC_ARG_VAR([pythonsitedir], [where the Python module goes])
AS_IF([test -z "$pythonsitedir"], [
    AS_IF([test "$prefix" = NONE], [site_prefix=$ac_default_prefix], [site_prefix=${prefix%/}])
    pythonsitedir=$($PYTHON -c 'import site; print(*site.getsitepackages(), sep="\n")' |
        sed -n "s|^$site_prefix/lib|\${prefix}/lib|p" | sed 1q)
    : "${pythonsitedir:=\${prefix\}/lib/python$PYTHON_VERSION/site-packages}"])

AC_ARG_WITH([loader],
    [AS_HELP_STRING([--with-loader=FILE],
        [the libOpenCL.so.1 with layer support that `cldevctl run' puts first @<:@found@:>@])])
AC_MSG_CHECKING([for an OpenCL loader that supports layers])
for file in $with_loader "$($PKG_CONFIG --variable=libdir OpenCL)/libOpenCL.so.1" \
            "$($CC -print-file-name=libOpenCL.so.1)"; do
    AS_IF([test -z "$LOADER" && grep -q OPENCL_LAYERS "$file" 2>/dev/null],
        [LOADER=$(cd "$(dirname "$file")" && pwd -P)/$(basename "$file")])
done
AC_MSG_RESULT([${LOADER:-none}])
AS_IF([test -z "$LOADER"], [AC_MSG_ERROR([install ocl-icd 2.3 or later, or name one with --with-loader])])
AC_SUBST([LOADER])

dnl Not under the prefix: programs from any prefix must find the machine's one daemon.
AC_ARG_WITH([socket],
    [AS_HELP_STRING([--with-socket=PATH], [the system's socket @<:@/run/cldev/socket@:>@])],
    [], [with_socket=/run/cldev/socket])
AC_SUBST([systemsocket], [$with_socket])

dnl Under the prefix: pkg-config's answer would let `make distcheck' write into the real system.
AC_ARG_WITH([systemddir],
    [AS_HELP_STRING([--with-systemddir=DIR], [where system/ and user/ units go @<:@PREFIX/lib/systemd@:>@])],
    [], [with_systemddir='${prefix}/lib/systemd'])
AC_SUBST([systemddir], [$with_systemddir])

dnl The dynamic linker's work is half of what `cldevctl run' would add to a job.
AC_ARG_ENABLE([static-run],
    [AS_HELP_STRING([--disable-static-run], [link cldevctl dynamically, which makes `run' slower])])
AC_MSG_CHECKING([whether to link cldevctl statically])
static_run=no
AS_IF([test "$enable_static_run" != no], [
    saved_LIBS=$LIBS
    LIBS="-static $PROTOBUF_LIBS"
    AC_RUN_IFELSE([AC_LANG_PROGRAM([const char *protobuf_c_version(void);], [return !protobuf_c_version();])],
        [static_run=yes], [], [:])
    LIBS=$saved_LIBS])
AC_MSG_RESULT([$static_run])
AM_CONDITIONAL([STATIC_RUN], [test "$static_run" = yes])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make warnings errors])])
WARNINGS="-Wall -Wextra -Wshadow -Wno-unused-parameter -Wno-missing-field-initializers"
AS_IF([test "$enable_werror" = yes], [WARNINGS="$WARNINGS -Werror"])
AC_SUBST([WARNINGS])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
