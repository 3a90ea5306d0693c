/* Reads the requirement language. */
#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "common/identity.h"
#include "common/text.h"
#include "daemon/core/requirement.h"

#define BLANKS " \t\r\n\v\f"
#define WORD_ENDS BLANKS ",|=<>~!\"'"

static const char *const types[] = {"gpu", "cpu", "accelerator", "emulator"};
static const char *const keywords[] = {"count", "share", "any", "mixed", "else"};

struct parser {
    const char *text, *at;
    struct requirement *requirement;
    struct strbuf *why;
};

static int PRINTF(3, 4) parser_fail(struct parser *parser, const char *at, const char *format, ...)
{
    AUTO_FREE char *before = must(strndup(parser->text, (size_t)(at - parser->text)));
    AUTO_FREE char *shown = must(text_clean(before));
    int column = 1;
    for (const char *c = shown; *c; c++)
        column += (*c & 0xc0) != 0x80;

    AUTO_STRBUF struct strbuf cause = {0};
    va_list arguments;
    va_start(arguments, format);
    strbuf_vadd(&cause, format, arguments);
    va_end(arguments);

    strbuf_set(parser->why, "bad requirement at column %d: ", column);
    text_add_clean(parser->why, strbuf_text(&cause));
    strbuf_add(parser->why, "\n  ");
    text_add_clean(parser->why, parser->text);
    strbuf_add(parser->why, "\n  %*s", column, "^");
    return -EINVAL;
}

static const char *after_blanks(const char *at)
{
    return at + strspn(at, BLANKS);
}

static char *word_at(const char *at)
{
    return must(strndup(at, strcspn(at, WORD_ENDS)));
}

/* Returns where the operator ends, or NULL if none stands at `at`. */
static const char *relation_at(const char *at, enum relation *relation)
{
    static const struct {
        const char *sign;
        enum relation relation;
    } signs[] = {{"==", IS}, {"!=", IS_NOT}, {"<=", AT_MOST}, {">=", AT_LEAST},
                 {"=", IS},  {"<", BELOW},   {">", ABOVE},    {"~", CONTAINS}};
    at = after_blanks(at);
    for (size_t i = 0; i < COUNT(signs); i++)
        if (strncmp(at, signs[i].sign, strlen(signs[i].sign)) == 0) {
            *relation = signs[i].relation;
            return after_blanks(at + strlen(signs[i].sign));
        }
    return NULL;
}

static int value_read(struct parser *parser, bool is_size, char **value)
{
    const char *start = parser->at;
    if (*start == '"' || *start == '\'') {
        const char *end = strchr(start + 1, *start);
        if (!end)
            return parser_fail(parser, start, "this quote is not closed");
        *value = must(strndup(start + 1, (size_t)(end - start - 1)));
        parser->at = end + 1;
    } else {
        *value = word_at(start);
        parser->at += strlen(*value);
    }
    if (!**value)
        return parser_fail(parser, start, "a value is missing here%s",
                           *start == '>' || *start == '<' ? "; the operators are >= and <=" : "");

    if (is_size) { /* "8 GB" */
        const char *next = after_blanks(parser->at);
        AUTO_FREE char *unit = word_at(next);
        AUTO_FREE char *joined = xformat("%s %s", *value, unit);
        if (*unit && size_parse(joined, &(uint64_t){0}) == 0) {
            free(*value);
            *value = TAKE(joined);
            parser->at = next + strlen(unit);
        }
    }
    return 0;
}

static int number_parse(struct parser *parser, const char *at, enum property_type type,
                        const char *value, uint64_t *number)
{
    if (type == TYPE_FLAG) {
        *number = text_has_word("yes true 1", value);
        if (*number || text_has_word("no false 0", value))
            return 0;
        return parser_fail(parser, at, "\"%s\" is neither yes nor no", value);
    }
    int r = (type == TYPE_SIZE      ? size_parse
             : type == TYPE_DECIMAL ? decimal_parse
                                    : count_parse)(value, number);
    /* Nobody means 8 bytes by memory>=8. */
    if (r == 0 && type == TYPE_SIZE && *number > 1 && *number < 1024 &&
        count_parse(value, &(uint64_t){0}) == 0)
        return parser_fail(parser, at, "\"%s\" would be bytes; did you mean %sG?", value, value);
    if (r == 0)
        return 0;
    return parser_fail(parser, at, "\"%s\" is %s", value,
                       r == -ERANGE           ? "too large"
                       : type == TYPE_SIZE    ? "not a size such as 512M, 8G or 8Gi"
                       : type == TYPE_DECIMAL ? "not a number"
                                              : "not a whole number");
}

static const char *type_find(const char *word)
{
    for (size_t i = 0; i < COUNT(types); i++)
        if (strcasecmp(types[i], word) == 0)
            return types[i];
    return NULL;
}

/* Brings a text value into the spelling that views have. */
static int text_parse(struct parser *parser, const char *at, const char *value, struct test *test)
{
    struct figure spelled;
    if (test->relation == CONTAINS) {
        /* A part of a value has no spelling of its own. */
    } else if (test->property == PROP_TYPE && !type_find(value)) {
        return parser_fail(parser, at, "\"%s\" is not a type: gpu, cpu, accelerator or emulator",
                           value);
    } else if (test->property == PROP_PCI) {
        if (pci_parse(value, &spelled) < 0)
            return parser_fail(parser, at, "\"%s\" is not a PCI address such as 0000:01:00.0",
                               value);
        value = spelled.text;
    } else if (test->property == PROP_UUID) {
        if (uuid_parse(value, &spelled) < 0)
            return parser_fail(parser, at, "\"%s\" is not a UUID of 32 hexadecimal digits", value);
        value = spelled.text;
    } else if (test->property == PROP_VENDOR && vendor_by_name(value)) {
        value = vendor_by_name(value);
    }
    test->text = must(text_clean(value));
    return 0;
}

static int operand_parse(struct parser *parser, struct test *test)
{
    const char *at = parser->at;
    enum property_type type = property_table[test->property].type;
    AUTO_FREE char *value = NULL;
    int r = value_read(parser, type == TYPE_SIZE, &value);
    if (r < 0)
        return r;
    if (property_is_text(test->property))
        return text_parse(parser, at, value, test);
    return number_parse(parser, at, type, value, &test->number);
}

static int unknown_word(struct parser *parser, const char *at, const char *word)
{
    if (!*word)
        return parser_fail(parser, at, "a term is missing here");
    if (text_has_word("and & && or", word))
        return parser_fail(parser, at,
                           "there is no \"%s\": terms that all hold stand side by side, and a|b or "
                           "`else` gives a choice",
                           word);
    const char *key = NULL;
    if (strncasecmp(word, "cl_", 3) == 0)
        key = "ext";
    else if (vendor_by_name(word) && strcasecmp(vendor_by_name(word), word) == 0)
        key = "vendor";
    else if (strlen(word) > 3 && isdigit((unsigned char)word[3]) &&
             text_has_word("gpu cpu acc emu", (char[]){word[0], word[1], word[2], '\0'}))
        key = "device";
    if (key)
        return parser_fail(parser, at, "unknown term \"%s\"; did you mean \"%s=%s\"?", word, key,
                           word);

    struct suggestion suggestion = {.word = word};
    for (size_t i = 0; i < COUNT(types); i++)
        suggestion_offer(&suggestion, types[i]);
    for (enum property property = 0; property < PROP_COUNT; property++)
        if (property_table[property].role != ROLE_NONE)
            suggestion_offer(&suggestion, property_table[property].name);
    for (size_t i = 0; i < COUNT(keywords); i++)
        suggestion_offer(&suggestion, keywords[i]);
    if (text_has_word("vram ram", word))
        suggestion.best = "memory";
    if (text_has_word("double doubles", word))
        suggestion.best = "fp64";
    if (suggestion.best)
        return parser_fail(parser, at, "unknown term \"%s\"; did you mean \"%s\"?", word,
                           suggestion.best);
    return parser_fail(parser, at, "unknown term \"%s\"; cldev-requirements(7) lists them", word);
}

/* A test that starts with its own word: `gpu`, `!display`, `memory>=8G`. */
static int test_parse(struct parser *parser, struct test *test, bool *compares)
{
    *test = (struct test){.negated = *parser->at == '!'};
    const char *at = after_blanks(parser->at + test->negated);
    AUTO_FREE char *word = word_at(at);
    parser->at = at + strlen(word);
    const char *operand = relation_at(parser->at, &test->relation);
    *compares = operand;

    if (type_find(word)) {
        if (operand)
            return parser_fail(parser, at,
                               "\"%s\" takes no value; for several write \"%s count=2\", and for a "
                               "certain one device=ID",
                               word, word);
        test->property = PROP_TYPE;
        test->text = xstrdup(type_find(word));
        return 0;
    }
    test->property = property_find(word);
    if (test->property == PROP_COUNT || property_table[test->property].role == ROLE_NONE)
        return unknown_word(parser, at, word);

    enum property_type type = property_table[test->property].type;
    bool is_text = property_is_text(test->property);
    if (!operand && type == TYPE_FLAG) {
        test->number = 1;
        return 0;
    }
    if (!operand)
        return parser_fail(parser, at, "\"%s\" needs a value, as in %s%s", word, word,
                           is_text ? "=VALUE or with ~ for a part"
                                   : ">=NUMBER (in a shell, put quotes around > and <)");
    bool orders = test->relation != IS && test->relation != IS_NOT && test->relation != CONTAINS;
    if ((orders && (is_text || type == TYPE_FLAG)) || (test->relation == CONTAINS && !is_text))
        return parser_fail(parser, after_blanks(parser->at), "\"%s\" takes only %s", word,
                           is_text             ? "=, != and ~"
                           : type == TYPE_FLAG ? "= and !="
                                               : "=, !=, <, <=, > and >=");
    parser->at = operand;
    return operand_parse(parser, test);
}

static int term_parse(struct parser *parser, struct term *term)
{
    const char *start = parser->at;
    for (bool compares = false;; parser->at = after_blanks(after_blanks(parser->at) + 1)) {
        const char *at = parser->at;
        struct test test;
        int r;
        /* After `key=a|` comes another value, unless an operator shows that it is a new test. */
        if (compares && !relation_at(at + strcspn(at, WORD_ENDS), &(enum relation){0})) {
            test = term->tests.at[term->tests.count - 1];
            test.text = NULL;
            term->needs_all = test.negated != (test.relation == IS_NOT);
            r = operand_parse(parser, &test);
        } else {
            r = test_parse(parser, &test, &compares);
        }
        if (r < 0)
            return r;
        VECTOR_PUSH(term->tests, test);
        if (term->role && term->role != property_table[test.property].role)
            return parser_fail(parser, at,
                               "| cannot join which device it is with what it can do; use `else`");
        term->role = property_table[test.property].role;
        if (*after_blanks(parser->at) != '|')
            break;
    }
    AUTO_FREE char *source = must(strndup(start, (size_t)(parser->at - start)));
    term->source = must(text_clean(source));
    return 0;
}

static int amount_parse(struct parser *parser, const char *word, uint64_t *amount)
{
    const char *start = parser->at;
    bool is_count = strcasecmp(word, "count") == 0;
    enum relation relation = IS;
    const char *at = relation_at(start + strlen(word), &relation);
    if (!at || relation != IS)
        return parser_fail(parser, start, "write it as %s",
                           is_count ? "count=2 or count=all" : "share=8G");
    parser->at = at;

    AUTO_FREE char *value = NULL;
    uint64_t number = COUNT_ALL;
    int r = value_read(parser, !is_count, &value);
    if (value && r == 0 && !(is_count && strcasecmp(value, "all") == 0))
        r = number_parse(parser, at, is_count ? TYPE_NUMBER : TYPE_SIZE, value, &number);
    if (r < 0)
        return r;
    if (number == 0)
        return parser_fail(parser, at, "%s must be above 0", word);
    if (*amount && *amount != number)
        return parser_fail(parser, start, "%s is given twice, with different values", word);
    *amount = number;
    return 0;
}

/* Adds to `clause` up to an `else` (returns 1) or the end (returns 0). */
static int clause_parse(struct parser *parser, struct clause *clause, bool after_else)
{
    for (bool empty = true;; empty = false) {
        parser->at += strspn(parser->at, BLANKS ",");
        AUTO_FREE char *word = word_at(parser->at);
        bool is_else = strcasecmp(word, "else") == 0;
        if (empty && (is_else || (after_else && !*parser->at)))
            return parser_fail(parser, parser->at, "`else` needs terms on both sides");
        if (is_else || !*parser->at) {
            parser->at += strlen(word);
            return is_else;
        }

        int r = 0;
        if (text_has_word("any mixed", word)) {
            *(strcasecmp(word, "any") == 0 ? &clause->any : &clause->mixed) = true;
            parser->at += strlen(word);
        } else if (text_has_word("count share", word)) {
            r = amount_parse(parser, word,
                             strcasecmp(word, "count") == 0 ? &clause->count : &clause->share);
        } else {
            struct term *term = xcalloc(1, sizeof(*term));
            VECTOR_PUSH(parser->requirement->terms, term);
            VECTOR_PUSH(clause->terms, term);
            r = term_parse(parser, term);
        }
        if (r < 0)
            return r;
        if (*parser->at && !strchr(BLANKS ",", *parser->at))
            return parser_fail(parser, parser->at, "a space or a comma is missing here");
    }
}

/* Replaces each clause so far by its combinations with the alternatives of one more text. */
static int text_combine(struct requirement *requirement, const char *text, struct strbuf *why)
{
    AUTO_FREE char *copy = xstrdup(text);
    for (char *c = copy; *c; c++) /* so that a pasted line breaks no message */
        if (strchr(BLANKS, *c))
            *c = ' ';
    for (char *space; (space = strstr(copy, "\xc2\xa0"));) { /* no-break spaces, from web pages */
        *space = ' ';
        memmove(space + 1, space + 2, strlen(space + 2) + 1);
    }
    const char *start = strncmp(copy, "\xef\xbb\xbf", 3) == 0 ? copy + 3 : copy;

    CLEANUP(requirement_clear)
    struct requirement before = {.clauses.at = requirement->clauses.at,
                                 .clauses.count = requirement->clauses.count};
    memset(&requirement->clauses, 0, sizeof(requirement->clauses));
    for (size_t i = 0; i < before.clauses.count; i++) {
        const struct clause *base = &before.clauses.at[i];
        struct parser parser = {start, start, requirement, why};
        for (int more = 1; more;) {
            if (requirement->clauses.count == CLAUSES_MAX)
                return strbuf_fail(why, -EDQUOT, "the requirement has over %d alternatives",
                                   CLAUSES_MAX);
            struct clause clause = {{0}, base->count, base->share, base->any, base->mixed};
            for (size_t j = 0; j < base->terms.count; j++)
                VECTOR_PUSH(clause.terms, base->terms.at[j]);
            more = clause_parse(&parser, &clause, parser.at != start);
            VECTOR_PUSH(requirement->clauses, clause);
            if (more < 0)
                return more;
        }
    }
    return 0;
}

int requirement_parse(struct requirement *requirement, char *const *texts, size_t count,
                      struct strbuf *why)
{
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += strlen(texts[i]) + (i > 0);
    if (size > REQUIREMENT_MAX)
        return strbuf_fail(why, -EDQUOT, "the requirement has %zu bytes; the limit is %d", size,
                           REQUIREMENT_MAX);

    VECTOR_PUSH(requirement->clauses, (struct clause){0});
    int r = 0;
    for (size_t i = 0; r == 0 && i < count; i++)
        r = text_combine(requirement, texts[i], why);
    return r;
}
