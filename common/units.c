#include "common/units.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/text.h"

struct unit {
    const char *names;
    uint64_t scale;
};

static const struct unit size_units[] = {
    {"b byte bytes", 1},
    {"k kb", UINT64_C(1000)},
    {"m mb", UINT64_C(1000000)},
    {"g gb", UINT64_C(1000000000)},
    {"t tb", UINT64_C(1000000000000)},
    {"ki kib", UINT64_C(1) << 10},
    {"mi mib", UINT64_C(1) << 20},
    {"gi gib", UINT64_C(1) << 30},
    {"ti tib", UINT64_C(1) << 40},
    {0},
};

static const struct unit time_units[] = {
    {"ms msec", 1},
    {"s sec secs second seconds", SECOND},
    {"m min mins minute minutes", MINUTE},
    {"h hr hrs hour hours", HOUR},
    {"d day days", DAY},
    {"w week weeks", 7 * DAY},
    {0},
};

static const struct unit no_units[] = {{0}};

/* Reads one number and its unit. `bare` is the scale without a unit, or 0 where one is needed. */
static int quantity_read(const char **cursor, const struct unit *units, uint64_t bare,
                         uint64_t *value)
{
    const char *at = *cursor;
    long double number = 0, divisor = 1;
    size_t digits = 0;
    for (bool fraction = false; isdigit((unsigned char)*at) || (*at == '.' && !fraction); at++) {
        if (*at == '.') {
            fraction = true;
            continue;
        }
        if (++digits > 30)
            return -ERANGE;
        number = number * 10 + (*at - '0');
        divisor *= fraction ? 10 : 1;
    }
    if (digits == 0)
        return -EINVAL;

    at += strspn(at, " \t");
    char name[16] = "";
    for (size_t i = 0; isalpha((unsigned char)*at) && i < sizeof(name) - 1; i++)
        name[i] = *at++;
    uint64_t scale = *name ? 0 : bare;
    for (; *name && units->names; units++)
        if (text_has_word(units->names, name))
            scale = units->scale;
    if (scale == 0 && (*name || number != 0))
        return -EINVAL;

    number = number * scale / divisor;
    if (number >= 0x1p62L)
        return -ERANGE;
    *value = (uint64_t)(number + 0.5L);
    *cursor = at + strspn(at, " \t");
    return 0;
}

static int quantity_parse(const char *text, const struct unit *units, uint64_t bare,
                          uint64_t *value)
{
    uint64_t number;
    int r = quantity_read(&text, units, bare, &number);
    if (r < 0 || *text)
        return r < 0 ? r : -EINVAL;
    *value = number;
    return 0;
}

int count_parse(const char *text, uint64_t *count)
{
    return strchr(text, '.') ? -EINVAL : quantity_parse(text, no_units, 1, count);
}

int size_parse(const char *text, uint64_t *bytes)
{
    return quantity_parse(text, size_units, 1, bytes);
}

int decimal_parse(const char *text, uint64_t *thousandths)
{
    return quantity_parse(text, no_units, 1000, thousandths);
}

int duration_parse(const char *text, int64_t *duration)
{
    uint64_t total = 0;
    do {
        uint64_t part;
        int r = quantity_read(&text, time_units, 0, &part);
        if (r < 0)
            return r;
        total += part;
        if (total > 36500 * DAY)
            return -ERANGE;
    } while (*text);
    *duration = (int64_t)total;
    return 0;
}

struct figure decimal_format(uint64_t thousandths)
{
    struct figure figure;
    int end = snprintf(figure.text, sizeof(figure.text), "%" PRIu64 ".%03" PRIu64,
                       thousandths / 1000, thousandths % 1000);
    while (figure.text[end - 1] == '0' && figure.text[end - 2] != '.')
        figure.text[--end] = '\0';
    return figure;
}

struct figure size_format(uint64_t bytes)
{
    const char *unit = "BKMGTPE";
    uint64_t scale = 1;
    for (; bytes / scale >= 1000; scale *= 1000)
        unit++;
    uint64_t thousandths = scale == 1 ? bytes * 1000 : bytes / (scale / 1000);
    uint64_t step = thousandths >= 100000 ? 1000 : thousandths >= 10000 ? 100 : 10;
    thousandths -= thousandths % step;

    struct figure figure = decimal_format(thousandths);
    size_t end = thousandths % 1000 ? strlen(figure.text) : strcspn(figure.text, ".");
    figure.text[end] = *unit;
    figure.text[end + 1] = '\0';
    return figure;
}

struct figure duration_format(int64_t duration)
{
    static const struct {
        int64_t scale;
        char name;
    } units[] = {{DAY, 'd'}, {HOUR, 'h'}, {MINUTE, 'm'}, {SECOND, 's'}};
    struct figure figure = {"0s"};
    if (duration > 0 && duration < SECOND)
        snprintf(figure.text, sizeof(figure.text), "%" PRId64 "ms", duration);
    for (size_t i = 0; i < COUNT(units); i++) {
        if (duration < units[i].scale)
            continue;
        int64_t rest = i + 1 < COUNT(units) ? duration % units[i].scale / units[i + 1].scale : 0;
        int end =
            snprintf(figure.text, 24, "%" PRId64 "%c", duration / units[i].scale, units[i].name);
        if (rest)
            snprintf(figure.text + end, 24, "%02" PRId64 "%c", rest, units[i + 1].name);
        break;
    }
    return figure;
}
