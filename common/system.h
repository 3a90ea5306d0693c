/* The thin layer over the system that every part but the core uses: descriptors, files, clocks. */
#pragma once

#include <dirent.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/macros.h"

static inline void closep(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}

static inline void fclosep(FILE **file)
{
    if (*file)
        fclose(*file);
}

static inline void closedirp(DIR **dir)
{
    if (*dir)
        closedir(*dir);
}

#define AUTO_CLOSE CLEANUP(closep)
#define AUTO_FCLOSE CLEANUP(fclosep)
#define AUTO_CLOSEDIR CLEANUP(closedirp)

/* Moves a descriptor out of a variable, so that its clean-up leaves it open. */
static inline int fd_take(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

static inline void fd_close(int *fd)
{
    closep(fd);
    *fd = -1;
}

/* Moves a new descriptor off 0, 1 and 2, where a stray print would land in it. Takes -1. */
int fd_off_stdio(int fd);

/* Milliseconds since boot. It counts through a suspend and means the same to every process. */
int64_t clock_now(void);
/* Milliseconds since 1970. */
int64_t clock_wall(void);
/* clock_wall() at boot. Unlike the difference of the two above, it does not flicker by one. */
int64_t clock_boot_time(void);
/* What poll() should wait for a deadline on clock_now(); NEVER gives -1. */
int clock_timeout(int64_t deadline);

/* Reads a whole file of at most `limit` bytes, with a NUL after it. `size` may be NULL. */
int file_read(int dir, const char *path, size_t limit, char **data, size_t *size);
/* The first line of a small file, such as a sysfs attribute, without its trailing blanks. */
int file_read_line(char *line, size_t size, const char *format, ...) PRINTF(3, 4);
int file_write_all(int fd, const void *data, size_t size);
/* Replaces a file so that a reader sees the old or the new whole. `durable` outlasts power loss. */
int file_replace(int dir, const char *path, const void *data, size_t size, bool durable);
/* mkdir -p. */
int directory_make(const char *path, mode_t mode);
