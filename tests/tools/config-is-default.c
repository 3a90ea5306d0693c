/* Succeeds if a configuration file sets nothing to other than its default. */
#include <stdio.h>
#include <string.h>

#include "daemon/config.h"

int main(int argc, char **argv)
{
    CLEANUP(config_clear) struct config given = {0};
    CLEANUP(config_clear) struct config none = {0};
    AUTO_STRBUF struct strbuf why = {0};
    if (argc != 2 || config_load(&given, argv[1], true, &why) < 0 ||
        config_load(&none, "/dev/null", true, &why) < 0) {
        puts(strbuf_text(&why));
        return 2;
    }
    /* As bytes, so that a new setting needs no line here. The struct has no padding. */
    return memcmp(&given, &none, sizeof(given)) != 0;
}
