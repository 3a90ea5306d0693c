#include "common/view.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "common/text.h"
#include "common/units.h"

_Static_assert(PROP_COUNT <= 64, "struct view has one bit for each property");

struct shared_text {
    unsigned references;
    char text[];
};

struct view *view_new(const struct view *model)
{
    struct view *view = calloc(1, sizeof(*view));
    if (!view)
        return NULL;
    view->references = 1;
    for (enum property property = 0; model && property < PROP_COUNT; property++)
        view_copy(view, model, property);
    return view;
}

struct view *view_ref(struct view *view)
{
    view->references++;
    return view;
}

void view_unref(struct view *view)
{
    if (!view || --view->references)
        return;
    for (enum property property = 0; property < PROP_COUNT; property++)
        view_unset(view, property);
    free(view);
}

const char *view_text(const struct view *view, enum property property)
{
    return view_has(view, property) ? view->values[property].text->text : "";
}

void view_unset(struct view *view, enum property property)
{
    if (view_has(view, property) && property_is_text(property) &&
        --view->values[property].text->references == 0)
        free(view->values[property].text);
    view->values[property].number = 0;
    view->known &= ~(UINT64_C(1) << property);
}

void view_set_number(struct view *view, enum property property, uint64_t number)
{
    view->values[property].number = property_table[property].type == TYPE_FLAG ? !!number : number;
    view->known |= UINT64_C(1) << property;
}

void view_set_text(struct view *view, enum property property, const char *text)
{
    if (view_is(view, property, text))
        return;
    AUTO_FREE char *clean = text_clean(text);
    view_unset(view, property);
    size_t size = clean ? strlen(clean) + 1 : 0;
    struct shared_text *shared = size > 1 ? malloc(sizeof(*shared) + size) : NULL;
    if (!shared)
        return;
    shared->references = 1;
    memcpy(shared->text, clean, size);
    view->values[property].text = shared;
    view->known |= UINT64_C(1) << property;
}

void view_copy(struct view *to, const struct view *from, enum property property)
{
    if (to == from)
        return;
    view_unset(to, property);
    if (!view_has(from, property))
        return;
    to->values[property] = from->values[property];
    to->known |= UINT64_C(1) << property;
    if (property_is_text(property))
        to->values[property].text->references++;
}

bool view_is(const struct view *view, enum property property, const char *text)
{
    return strcmp(view_text(view, property), text) == 0;
}

int view_compare(const struct view *a, const struct view *b, enum property property)
{
    if (!property_is_text(property))
        return ORDER(view_number(a, property), view_number(b, property));
    const char *left = view_text(a, property), *right = view_text(b, property);
    return left == right ? 0 : strcmp(left, right);
}

int view_compare_platform(const struct view *a, const struct view *b)
{
    int order = view_compare(a, b, PROP_DRIVER);
    return order ? order : view_compare(a, b, PROP_PLATFORM_INDEX);
}

const char *view_title(const struct view *view)
{
    return view_text(view, view_has(view, PROP_BOARD) ? PROP_BOARD : PROP_NAME);
}

void view_format(const struct view *view, enum property property, struct strbuf *out)
{
    uint64_t number = view_number(view, property);
    enum property_type type = property_table[property].type;
    if (type == TYPE_FLAG)
        strbuf_add(out, "%s", number ? "yes" : "no");
    else if (!view_has(view, property))
        strbuf_add(out, "unknown");
    else if (type == TYPE_SIZE)
        strbuf_add(out, "%s (%" PRIu64 " bytes)", size_format(number).text, number);
    else if (type == TYPE_DECIMAL)
        strbuf_add(out, "%s", decimal_format(number).text);
    else if (type == TYPE_NUMBER)
        strbuf_add(out, "%" PRIu64, number);
    else
        strbuf_add(out, "%s", view_text(view, property));
}

int view_list_push(struct view_list *list, struct view *view)
{
    if (view && list->count == list->room) {
        struct view **grown = reallocarray(list->at, list->room * 2 + 1, sizeof(*list->at));
        if (grown) {
            list->at = grown;
            list->room = list->room * 2 + 1;
        }
    }
    if (!view || list->count == list->room) {
        view_unref(view);
        return -ENOMEM;
    }
    list->at[list->count++] = view;
    return 0;
}

const char *views_identifier(const struct view_list *views, enum property property)
{
    const char *best = "";
    for (size_t i = 0; i < views->count; i++)
        if (strlen(view_text(views->at[i], property)) > strlen(best))
            best = view_text(views->at[i], property);
    return best;
}

void view_list_clear(struct view_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        view_unref(list->at[i]);
    free(list->at);
    *list = (struct view_list){0};
}
