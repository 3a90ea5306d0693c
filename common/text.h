/* Text from users and drivers. */
#pragma once

#include "common/strbuf.h"

/*
 * Appends `text` as valid UTF-8 that cannot steer a terminal or forge a log line: invalid bytes,
 * control characters and direction overrides become visible escapes such as \x1b.
 */
void text_add_clean(struct strbuf *out, const char *text);
/* The same as a new string, or NULL when memory runs out. */
char *text_clean(const char *text);

/* Replaces `out` with formatted text, cleaned. */
void text_vformat_clean(struct strbuf *out, const char *format, va_list arguments) PRINTF(2, 0);

/* Cuts blanks and a byte order mark from both ends, in place. */
char *text_trim(char *text);
/* Whether `word` is one of the words of `list`, which blanks or commas separate. Ignores case. */
bool text_has_word(const char *list, const char *word);

/* Finds the known word that a misspelt one most likely meant. Start with {.word = typed}. */
struct suggestion {
    const char *word;
    const char *best; /* NULL while nothing is near enough */
    size_t distance;
};
void suggestion_offer(struct suggestion *suggestion, const char *known);

#define HASH_START UINT64_C(0xcbf29ce484222325)
/* FNV-1a. It finds accidents, not forgeries. */
uint64_t hash_bytes(uint64_t hash, const void *data, size_t size);
