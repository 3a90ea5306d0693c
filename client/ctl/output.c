#include "client/ctl/output.h"

#include <unistd.h>

#include "common/alloc.h"
#include "common/text.h"

void table_init(struct table *table, const struct column *columns, size_t count)
{
    *table = (struct table){.table = must(scols_new_table()), .columns = columns, .count = count};
    const char *plain = getenv("NO_COLOR"), *terminal = getenv("TERM");
    scols_table_enable_colors(table->table, isatty(STDOUT_FILENO) && !(plain && *plain) &&
                                                terminal && !text_has_word("dumb", terminal));
    scols_table_enable_noencoding(table->table, true); /* every cell is clean already */
    scols_table_enable_nowrap(table->table, true);
    for (size_t i = 0; i < count; i++)
        must(scols_table_new_column(table->table, columns[i].name, columns[i].weight,
                                    columns[i].flags));
}

void table_add(struct table *table, const char *format, ...)
{
    AUTO_STRBUF struct strbuf text = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vformat_clean(&text, format, arguments);
    va_end(arguments);

    size_t column = table->next++ % table->count;
    if (column == 0)
        table->line = must(scols_table_new_line(table->table, NULL));
    if (text.length) {
        table->filled |= UINT64_C(1) << column;
        scols_line_refer_data(table->line, column, TAKE(text.data));
    }
}

void table_add_clipped(struct table *table, const char *text, int most)
{
    int kept = 0, characters = 0;
    for (int at = 0; text[at]; at++)
        if ((text[at] & 0xc0) != 0x80 && ++characters == most)
            kept = at;
    if (most && characters > most)
        table_add(table, "%.*s\u2026", kept, text);
    else
        table_add(table, "%s", text);
}

void table_add_state(struct table *table, const char *state)
{
    table_add(table, "%s", state);
    const char *colour = text_has_word("free ok yes passed", state)   ? "green"
                         : text_has_word("leased shared held", state) ? "cyan"
                         : text_has_word("waiting drained note no untested skipped", state)
                             ? "brown"
                             : "red";
    scols_cell_set_color(scols_line_get_cell(table->line, (table->next - 1) % table->count),
                         colour);
}

void table_print(struct table *table)
{
    for (size_t i = 0; i < table->count; i++)
        if (table->columns[i].optional && !(table->filled >> i & 1))
            scols_column_set_flags(scols_table_get_column(table->table, i), SCOLS_FL_HIDDEN);
    if (table->line)
        scols_print_table(table->table);
    scols_unref_table(table->table);
}

void line_print(const char *format, ...)
{
    AUTO_STRBUF struct strbuf clean = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vformat_clean(&clean, format, arguments);
    va_end(arguments);
    puts(strbuf_text(&clean));
}

int json_print(json_t *value)
{
    json_auto_t *owned = must(value);
    AUTO_FREE char *text = must(json_dumps(owned, JSON_INDENT(2) | JSON_REAL_PRECISION(15)));
    puts(text);
    return 0;
}

const char *row_text(const json_t *row, const char *key)
{
    const char *text = json_string_value(json_object_get(row, key));
    return text ? text : "";
}

struct figure span_format(uint64_t since, uint64_t until)
{
    if (!since || !until)
        return (struct figure){""};
    return duration_format(until > since ? (int64_t)(until - since) / SECOND * SECOND : 0);
}
