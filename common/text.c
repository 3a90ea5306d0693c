#include "common/text.h"

#include <ctype.h>
#include <locale.h>
#include <string.h>
#include <wchar.h>

/* The length of the UTF-8 character at `text`, or 0 where the bytes are not one. */
static size_t character_decode(locale_t utf8, const char *text, wchar_t *character)
{
    if (!utf8)
        return 0;
    locale_t previous = uselocale(utf8);
    size_t length = mbrtowc(character, text, strnlen(text, 4), &(mbstate_t){0});
    uselocale(previous);
    return length > 4 || *character > 0x10ffff ? 0 : length;
}

static bool character_steers(wchar_t c)
{
    return c <= 0x9f || (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
}

void text_add_clean(struct strbuf *out, const char *text)
{
    locale_t utf8 = NULL;
    while (*text) {
        size_t length = 0;
        while (text[length] >= ' ' && text[length] <= '~')
            length++;
        wchar_t character = 0;
        if (length == 0 && (unsigned char)*text >= 0x80) {
            if (!utf8)
                utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
            length = character_decode(utf8, text, &character);
            if (character_steers(character))
                length = 0;
        }
        if (length)
            strbuf_append(out, text, length);
        else
            strbuf_add(out, "\\x%02x", (unsigned char)*text);
        text += length ? length : 1;
    }
    if (utf8)
        freelocale(utf8);
}

char *text_clean(const char *text)
{
    struct strbuf clean = {0};
    strbuf_reserve(&clean, strlen(text));
    text_add_clean(&clean, text);
    return clean.data;
}

void text_vformat_clean(struct strbuf *out, const char *format, va_list arguments)
{
    AUTO_STRBUF struct strbuf raw = {0};
    strbuf_vadd(&raw, format, arguments);
    strbuf_clear(out);
    text_add_clean(out, strbuf_text(&raw));
}

char *text_trim(char *text)
{
    if (strncmp(text, "\xef\xbb\xbf", 3) == 0)
        text += 3;
    while (isspace((unsigned char)*text))
        text++;
    size_t length = strlen(text);
    while (length && isspace((unsigned char)text[length - 1]))
        text[--length] = '\0';
    return text;
}

bool text_has_word(const char *list, const char *word)
{
    size_t wanted = strlen(word);
    while (*(list += strspn(list, " ,"))) {
        size_t length = strcspn(list, " ,");
        if (length == wanted && strncasecmp(list, word, length) == 0)
            return true;
        list += length;
    }
    return false;
}

enum {
    WORD_MAX = 48
};

/* Edit distance, where swapping two neighbours is one edit. */
static size_t word_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    uint8_t cost[WORD_MAX + 1][WORD_MAX + 1];
    for (size_t i = 0; i <= a_length; i++)
        for (size_t j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = (uint8_t)(i + j);
                continue;
            }
            int best = LESSER(cost[i - 1][j], cost[i][j - 1]) + 1;
            best = LESSER(best, cost[i - 1][j - 1] + (strncasecmp(&a[i - 1], &b[j - 1], 1) != 0));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = LESSER(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (uint8_t)best;
        }
    return cost[a_length][b_length];
}

void suggestion_offer(struct suggestion *suggestion, const char *known)
{
    size_t typed = strlen(suggestion->word), length = strlen(known);
    if (typed > WORD_MAX || length > WORD_MAX)
        return;
    size_t distance = word_distance(suggestion->word, typed, known, length);
    /* An abbreviation such as "mem" is as near as a slip of one key. */
    if (typed >= 3 && strncasecmp(suggestion->word, known, typed) == 0)
        distance = LESSER(distance, 1);
    if (distance <= (typed + 2) / 3 && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = known;
        suggestion->distance = distance;
    }
}

uint64_t hash_bytes(uint64_t hash, const void *data, size_t size)
{
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const uint8_t *)data)[i]) * UINT64_C(0x100000001b3);
    return hash;
}
