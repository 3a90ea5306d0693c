/* Numbers as people type and read them. Parsers return 0, -EINVAL or -ERANGE and ignore locale. */
#pragma once

#include "common/macros.h"

/* Returned by value, so that it can stand in an argument list. */
struct figure {
    char text[48];
};

int count_parse(const char *text, uint64_t *count);
/* "8G" and "8 GB" are 8 * 10^9 bytes; "8Gi" and "8GiB" are 8 * 2^30; a bare number is bytes. */
int size_parse(const char *text, uint64_t *bytes);
/* "1.2" gives 1200. */
int decimal_parse(const char *text, uint64_t *thousandths);
/* "90s", "1.5h", "1h30m", "2 days". Every number but 0 needs a unit. */
int duration_parse(const char *text, int64_t *duration);

/* Three digits, rounded down, so that a device has at least what is shown: "8.18G". */
struct figure size_format(uint64_t bytes);
struct figure decimal_format(uint64_t thousandths);
/* The two largest units: "2h05m". */
struct figure duration_format(int64_t duration);
