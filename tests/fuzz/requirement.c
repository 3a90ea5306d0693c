/* The requirement parser, and then matching and explaining. A NUL separates repeated texts. */
#include <string.h>

#include "daemon/core/explain.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct server server;
    if (!server.ready) {
        server_init(&server, &(struct server_options){.config = "/dev/null"}, &(struct strbuf){0});
        fuzz_server_furnish(&server);
    }
    AUTO_FREE char *input = memcpy(xcalloc(size + 1, 1), data, size);
    char *texts[4];
    size_t count = 0;
    for (char *text = input; text <= input + size && count < COUNT(texts); text += strlen(text) + 1)
        texts[count++] = text;

    CLEANUP(requirement_clear) struct requirement requirement = {0};
    AUTO_STRBUF struct strbuf words = {0};
    if (requirement_parse(&requirement, texts, count, &words) == 0) {
        struct applicant applicant;
        applicant_init(&applicant, 0);
        struct request request = {.account = &(struct account){.name = "user"},
                                  .applicant = &applicant};
        CLEANUP(explanation_clear) struct explanation explanation = {0};
        explanation_make(&explanation, &server.scheduler, &request, &requirement,
                         &(struct asker){0}, 0);
        explanation_format(&explanation, &words);
    }
    fuzz_check_clean(strbuf_text(&words));
    return 0;
}
