#include "proto/views.h"

static Cldev__Property__ValueCase value_case(enum property property)
{
    switch (property_table[property].type) {
    case TYPE_TEXT:
    case TYPE_WORDS:
        return CLDEV__PROPERTY__VALUE_TEXT;
    case TYPE_FLAG:
        return CLDEV__PROPERTY__VALUE_FLAG;
    case TYPE_DECIMAL:
        return CLDEV__PROPERTY__VALUE_DECIMAL;
    default:
        return CLDEV__PROPERTY__VALUE_NUMBER;
    }
}

static Cldev__Property *property_encode(struct arena *arena, const struct view *view,
                                        enum property property)
{
    Cldev__Property *message = ARENA_NEW(arena, property);
    message->name = (char *)property_table[property].name;
    if (!view_has(view, property))
        return message;
    message->value_case = value_case(property);
    if (message->value_case == CLDEV__PROPERTY__VALUE_TEXT)
        message->text = (char *)view_text(view, property);
    else if (message->value_case == CLDEV__PROPERTY__VALUE_FLAG)
        message->flag = view_number(view, property) != 0;
    else if (message->value_case == CLDEV__PROPERTY__VALUE_DECIMAL)
        message->decimal = (double)view_number(view, property) / 1000;
    else
        message->number = view_number(view, property);
    return message;
}

Cldev__View *view_encode(struct arena *arena, struct view_series *series, const struct view *view)
{
    Cldev__View *message = ARENA_NEW(arena, view);
    const struct view *previous = series->previous;
    for (enum property property = 0; property < PROP_COUNT; property++) {
        if (!(series->properties & PROPERTY_BIT(property)))
            continue;
        bool had = previous && view_has(previous, property);
        if (had != view_has(view, property) || (had && view_compare(view, previous, property)))
            ARENA_APPEND(arena, message, properties, property_encode(arena, view, property));
    }
    series->previous = view;
    return message;
}

static void property_decode(struct view *view, const Cldev__Property *message)
{
    enum property property = property_find(message->name);
    if (property == PROP_COUNT)
        return;
    if (message->value_case != value_case(property))
        view_unset(view, property);
    else if (message->value_case == CLDEV__PROPERTY__VALUE_TEXT)
        view_set_text(view, property, message->text ? message->text : "");
    else if (message->value_case == CLDEV__PROPERTY__VALUE_FLAG)
        view_set_number(view, property, message->flag != 0);
    else if (message->value_case == CLDEV__PROPERTY__VALUE_NUMBER)
        view_set_number(view, property, message->number);
    else if (message->decimal >= 0 && message->decimal < 1e15)
        view_set_number(view, property, (uint64_t)(message->decimal * 2000 + 1) / 2);
}

int view_decode(struct view_list *list, const Cldev__View *message)
{
    int r = view_list_push(list, view_new(list->count ? list->at[list->count - 1] : NULL));
    for (size_t i = 0; r == 0 && message && i < message->n_properties; i++)
        property_decode(list->at[list->count - 1], message->properties[i]);
    return r;
}

int views_decode(struct view_list *list, Cldev__View *const *messages, size_t count)
{
    int r = 0;
    for (size_t i = 0; r == 0 && i < count; i++)
        r = view_decode(list, messages[i]);
    return r;
}
