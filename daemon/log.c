#include "daemon/log.h"

#include "common/system.h"
#include "common/text.h"

enum {
    BURST = 20
};
#define BURST_WINDOW MINUTE

static void PRINTF(1, 0) log_write(const char *format, va_list arguments)
{
    AUTO_STRBUF struct strbuf line = {0};
    text_vformat_clean(&line, format, arguments);
    fprintf(stderr, "cldevd: %s\n", strbuf_text(&line));
}

void log_line(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    log_write(format, arguments);
    va_end(arguments);
}

void log_limited(const char *format, ...)
{
    static int64_t window_ends;
    static unsigned lines;
    if (clock_now() >= window_ends) {
        if (lines > BURST)
            log_line("%u more such lines were left out", lines - BURST);
        window_ends = clock_now() + BURST_WINDOW;
        lines = 0;
    }
    if (++lines > BURST)
        return;
    va_list arguments;
    va_start(arguments, format);
    log_write(format, arguments);
    va_end(arguments);
}
