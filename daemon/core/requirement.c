#include "daemon/core/requirement.h"

#include <inttypes.h>
#include <string.h>

#include "common/identity.h"
#include "common/text.h"

static bool text_test(const struct test *test, const struct view *view, enum property property)
{
    const char *text = view_text(view, property);
    if (test->relation == CONTAINS)
        return strcasestr(text, test->text);
    if (property == PROP_PCI)
        return pci_matches(text, test->text);
    if (property_table[property].type == TYPE_WORDS)
        return text_has_word(text, test->text);
    return strcasecmp(text, test->text) == 0;
}

static bool number_test(const struct test *test, const struct view *view)
{
    if (!view_has(view, test->property) && property_table[test->property].type != TYPE_FLAG)
        return false;
    int order = ORDER(view_number(view, test->property), test->number);
    switch (test->relation) {
    case IS_NOT:
        return order != 0;
    case BELOW:
        return order < 0;
    case AT_MOST:
        return order <= 0;
    case ABOVE:
        return order > 0;
    case AT_LEAST:
        return order >= 0;
    default:
        return order == 0;
    }
}

bool test_holds(const struct test *test, const struct view *view, const struct view_list *siblings)
{
    enum property property = test->property;
    if (!property_is_text(property))
        return number_test(test, view) != test->negated;

    bool found = text_test(test, view, property);
    if (property == PROP_NAME)
        found |= text_test(test, view, PROP_BOARD);
    if (property == PROP_PCI)
        found |= view_has(view, PROP_PCI_SHARED) && test->relation != CONTAINS &&
                 strcmp(view_text(view, PROP_PCI_SHARED), test->text) == 0;
    for (size_t i = 0; property_table[property].physical && siblings && i < siblings->count; i++)
        found |= text_test(test, siblings->at[i], property);
    return (found != (test->relation == IS_NOT)) != test->negated;
}

bool term_holds(const struct term *term, const struct view *view, const struct view_list *siblings)
{
    for (size_t i = 0; i < term->tests.count; i++)
        if (test_holds(&term->tests.at[i], view, siblings) != term->needs_all)
            return !term->needs_all;
    return term->needs_all;
}

bool clause_has_role(const struct clause *clause, enum property_role role)
{
    for (size_t i = 0; i < clause->terms.count; i++)
        if (clause->terms.at[i]->role == role)
            return true;
    return false;
}

bool clause_spans_kinds(const struct clause *clause)
{
    for (size_t i = 0; i < clause->terms.count; i++) {
        const struct term *term = clause->terms.at[i];
        enum property property = term->tests.at[0].property;
        if (term->tests.count > 1 && !term->needs_all &&
            (property == PROP_TYPE || property == PROP_INTEGRATED || property == PROP_DEVICE ||
             property_table[property].physical))
            return true;
    }
    return clause->any;
}

bool clause_names(const struct clause *clause, const struct view *view,
                  const struct view_list *siblings)
{
    for (size_t i = 0; i < clause->terms.count; i++)
        for (size_t j = 0; j < clause->terms.at[i]->tests.count; j++) {
            const struct test *test = &clause->terms.at[i]->tests.at[j];
            if ((property_table[test->property].naming || test->property == PROP_TYPE) &&
                !test->negated && test->relation != IS_NOT && test_holds(test, view, siblings))
                return true;
        }
    return false;
}

void clause_format(const struct clause *clause, struct strbuf *out)
{
    AUTO_STRBUF struct strbuf text = {0};
    for (size_t i = 0; i < clause->terms.count; i++)
        strbuf_join(&text, " ", "%s", clause->terms.at[i]->source);
    if (clause->count == COUNT_ALL)
        strbuf_join(&text, " ", "count=all");
    else if (clause->count)
        strbuf_join(&text, " ", "count=%" PRIu64, clause->count);
    if (clause->share)
        strbuf_join(&text, " ", "share=%s", size_format(clause->share).text);
    if (clause->any)
        strbuf_join(&text, " ", "any");
    if (clause->mixed)
        strbuf_join(&text, " ", "mixed");
    strbuf_add(out, "%s", strbuf_text(&text));
}

void requirement_clear(struct requirement *requirement)
{
    for (size_t i = 0; i < requirement->terms.count; i++) {
        struct term *term = requirement->terms.at[i];
        for (size_t j = 0; j < term->tests.count; j++)
            free(term->tests.at[j].text);
        free(term->tests.at);
        free(term->source);
        free(term);
    }
    for (size_t i = 0; i < requirement->clauses.count; i++)
        free(requirement->clauses.at[i].terms.at);
    free(requirement->terms.at);
    free(requirement->clauses.at);
    *requirement = (struct requirement){0};
}
