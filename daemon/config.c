#include "daemon/config.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <ini.h>
#include <string.h>

#include "common/system.h"
#include "common/text.h"
#include "common/units.h"

enum {
    CONFIG_MAX = 1 << 20
};

struct reader {
    struct config config;
    char *rest; /* of the file */
    int line, failed_line;
    struct strbuf cause;
};

static int count_set(void *field, char *value, struct strbuf *why)
{
    if (count_parse(value, field) < 0)
        return strbuf_fail(why, -EINVAL, "\"%s\" is not a whole number", value);
    return 0;
}

static int positive_set(void *field, char *value, struct strbuf *why)
{
    int r = count_set(field, value, why);
    return r == 0 && *(uint64_t *)field == 0 ? strbuf_fail(why, -EINVAL, "it must be above 0") : r;
}

static int size_set(void *field, char *value, struct strbuf *why)
{
    if (size_parse(value, field) < 0)
        return strbuf_fail(why, -EINVAL, "\"%s\" is not a size such as 256M", value);
    return 0;
}

static int duration_set(void *field, char *value, struct strbuf *why)
{
    if (duration_parse(value, field) < 0)
        return strbuf_fail(why, -EINVAL, "\"%s\" is not a duration with a unit, such as 30m",
                           value);
    return 0;
}

static int period_set(void *field, char *value, struct strbuf *why)
{
    int r = duration_set(field, value, why);
    return r == 0 && *(int64_t *)field == 0 ? strbuf_fail(why, -EINVAL, "it must be above 0") : r;
}

static int choice_set(void *field, char *value, struct strbuf *why)
{
    bool yes = text_has_word("yes true on 1", value);
    if (!yes && !text_has_word("no false off 0", value))
        return strbuf_fail(why, -EINVAL, "\"%s\" is neither yes nor no", value);
    *(enum setting_flag *)field = yes ? YES : NO;
    return 0;
}

static int words_add(void *field, char *value, struct strbuf *why)
{
    struct strbuf words = {0};
    strbuf_add(&words, "%s", *(char **)field ? *(char **)field : "");
    for (char *word, *state = NULL; (word = strtok_r(state ? NULL : value, " \t,", &state));)
        strbuf_join(&words, " ", "%s", word);
    free(*(char **)field);
    *(char **)field = words.data;
    return 0;
}

static int groups_add(void *field, char *value, struct strbuf *why)
{
    struct group_list *groups = field;
    for (char *name, *state = NULL; (name = strtok_r(state ? NULL : value, " \t,", &state));) {
        const struct group *group = getgrnam(name);
        uint64_t id = group ? group->gr_gid : 0;
        if (!group && (count_parse(name, &id) < 0 || id >= UINT32_MAX))
            return strbuf_fail(why, -EINVAL, "there is no group \"%s\"", name);
        VECTOR_PUSH(groups->ids, (uint32_t)id);
    }
    return 0;
}

static int match_set(void *field, char *value, struct strbuf *why)
{
    struct requirement *match = field;
    if (match->clauses.count)
        return strbuf_fail(why, -EINVAL, "this section has one already");
    int r = requirement_parse(match, &value, 1, why);
    for (size_t i = 0; r == 0 && i < match->clauses.count; i++)
        if (match->clauses.at[i].count || match->clauses.at[i].share)
            return strbuf_fail(why, -EINVAL, "count and share have no meaning here");
    return r;
}

static const struct setting {
    const char *name;
    bool in_rule;
    int (*set)(void *field, char *value, struct strbuf *why);
    size_t offset;
} settings[] = {
#define GLOBAL(name, set, field)                                                                   \
    {                                                                                              \
        name, false, set, offsetof(struct config, field)                                           \
    }
#define RULE(name, set, field)                                                                     \
    {                                                                                              \
        name, true, set, offsetof(struct rule, field)                                              \
    }
    GLOBAL("admin_group", groups_add, admin_groups),
    GLOBAL("max_devices_per_user", count_set, policy.max_devices_per_user),
    GLOBAL("max_shares", positive_set, policy.max_shares),
    GLOBAL("max_holdback", period_set, policy.max_holdback),
    GLOBAL("default_time", duration_set, default_time),
    GLOBAL("max_time", duration_set, max_time),
    GLOBAL("outside_threshold", size_set, outside_threshold),
    GLOBAL("skip_drivers", words_add, skip_drivers),
    GLOBAL("probe_timeout", period_set, probe_timeout),
    GLOBAL("idle_exit", period_set, idle_exit),
    RULE("match", match_set, match),
    RULE("exclude", choice_set, exclude),
    RULE("display", choice_set, display),
    RULE("tags", words_add, tags),
    RULE("groups", groups_add, groups),
};

static struct rule *rule_get(struct reader *reader, const char *section)
{
    struct config *config = &reader->config;
    for (size_t i = 0; i < config->rules.count; i++)
        if (strcasecmp(config->rules.at[i].name, section) == 0)
            return &config->rules.at[i];
    VECTOR_PUSH(config->rules, ((struct rule){.name = xstrdup(section), .line = reader->line}));
    return &config->rules.at[config->rules.count - 1];
}

static int entry_apply(struct reader *reader, char *section, const char *name, char *value)
{
    struct strbuf *why = &reader->cause;
    bool in_rule = strncasecmp(section, "devices", 7) == 0;
    if (!in_rule && *section && strcasecmp(section, "cldevd") != 0)
        return strbuf_fail(why, -EINVAL,
                           "[%s] is no section; there are [cldevd] and [devices NAME]", section);

    struct suggestion suggestion = {.word = name};
    for (const struct setting *setting = settings; setting < settings + COUNT(settings);
         setting++) {
        suggestion_offer(&suggestion, setting->name);
        if (strcasecmp(setting->name, name) != 0)
            continue;
        if (setting->in_rule != in_rule)
            return strbuf_fail(why, -EINVAL, "%s belongs in %s", setting->name,
                               in_rule ? "[cldevd]" : "a [devices NAME] section");
        char *base = in_rule ? (char *)rule_get(reader, section) : (char *)&reader->config;
        int r = setting->set(base + setting->offset, value, why);
        return r < 0 ? strbuf_fail(why, r, "%s: %s", setting->name, strbuf_text(why)) : 0;
    }
    if (suggestion.best)
        return strbuf_fail(why, -EINVAL, "unknown setting \"%s\"; did you mean \"%s\"?", name,
                           suggestion.best);
    return strbuf_fail(why, -EINVAL, "unknown setting \"%s\"; cldevd.conf(5) lists them", name);
}

static int on_entry(void *context, const char *section, const char *name, const char *value)
{
    struct reader *reader = context;
    AUTO_FREE char *section_copy = xstrdup(section), *value_copy = xstrdup(value);
    if (!reader->failed_line && entry_apply(reader, text_trim(section_copy), name, value_copy) < 0)
        reader->failed_line = reader->line;
    return !reader->failed_line;
}

/* Hands inih each line without its indent, which it would take for a continuation. */
static char *line_next(char *line, int size, void *context)
{
    struct reader *reader = context;
    if (!reader->rest || reader->failed_line)
        return NULL;
    reader->line++;
    char *text = text_trim(strsep(&reader->rest, "\n"));
    char *comment = *text == '#' || *text == ';' ? text : strstr(text, " #");
    if (comment)
        *comment = '\0';
    if (snprintf(line, (size_t)size, "%s\n", text) >= size) {
        strbuf_add(&reader->cause, "the line is longer than %d bytes", size - 2);
        reader->failed_line = reader->line;
        return NULL;
    }
    return line;
}

static int reader_run(struct reader *reader, const char *path, struct strbuf *why)
{
    const struct config *config = &reader->config;
    int line = ini_parse_stream(line_next, reader, on_entry, reader);
    if (line > 0 && line != reader->failed_line)
        return strbuf_fail(why, -EINVAL, "%s:%d: expected `name = value` or [section]", path, line);
    if (reader->failed_line)
        return strbuf_fail(why, -EINVAL, "%s:%d: %s", path, reader->failed_line,
                           strbuf_text(&reader->cause));
    for (size_t i = 0; i < config->rules.count; i++)
        if (config->rules.at[i].match.clauses.count == 0)
            return strbuf_fail(why, -EINVAL, "%s:%d: [%s] needs `match = REQUIREMENT`", path,
                               config->rules.at[i].line, config->rules.at[i].name);
    if (config->max_time && config->default_time > config->max_time)
        return strbuf_fail(why, -EINVAL, "%s: default_time is above max_time", path);
    return 0;
}

int config_load(struct config *config, const char *path, bool required, struct strbuf *why)
{
    AUTO_FREE char *text = NULL;
    size_t size = 0;
    int r = file_read(AT_FDCWD, path, CONFIG_MAX, &text, &size);
    if (r < 0 && (required || r != -ENOENT))
        return strbuf_fail(why, r, "%s: %s", path, strerror(-r));
    if (text && strlen(text) != size)
        return strbuf_fail(why, -EINVAL, "%s:1: the file holds NUL bytes; save it as UTF-8", path);

    struct reader reader = {
        .config = {.policy = {.max_shares = 8, .max_holdback = 30 * MINUTE},
                   .probe_timeout = 10 * SECOND,
                   .idle_exit = MINUTE,
                   .outside_threshold = 256000000},
        .rest = text,
    };
    r = reader_run(&reader, path, why);
    strbuf_clear(&reader.cause);
    if (r < 0) {
        config_clear(&reader.config);
        return r;
    }
    config_clear(config);
    *config = reader.config;
    return 0;
}

void config_clear(struct config *config)
{
    for (size_t i = 0; i < config->rules.count; i++) {
        struct rule *rule = &config->rules.at[i];
        requirement_clear(&rule->match);
        free(rule->name);
        free(rule->tags);
        free(rule->groups.ids.at);
    }
    free(config->rules.at);
    free(config->admin_groups.ids.at);
    free(config->skip_drivers);
    *config = (struct config){0};
}

static bool rule_matches(const struct rule *rule, const struct view_list *views)
{
    for (size_t c = 0; c < rule->match.clauses.count; c++)
        for (size_t v = 0; v < views->count; v++) {
            const struct clause *clause = &rule->match.clauses.at[c];
            size_t t = 0;
            while (t < clause->terms.count && term_holds(clause->terms.at[t], views->at[v], views))
                t++;
            if (t == clause->terms.count)
                return true;
        }
    return false;
}

void config_apply(const struct config *config, struct device *device)
{
    AUTO_STRBUF struct strbuf tags = {0};
    device->excluded = false;
    device->groups.count = 0;
    for (size_t v = 0; v < device->views.count; v++)
        view_unset(device->views.at[v], PROP_TAG);

    for (const struct rule *rule = config->rules.at;
         rule && rule < config->rules.at + config->rules.count; rule++) {
        if (!rule_matches(rule, &device->views))
            continue;
        if (rule->exclude)
            device->excluded = rule->exclude == YES;
        if (rule->tags)
            strbuf_join(&tags, " ", "%s", rule->tags);
        for (size_t g = 0; g < rule->groups.ids.count; g++)
            VECTOR_PUSH(device->groups, rule->groups.ids.at[g]);
        for (size_t v = 0; v < device->views.count; v++) {
            view_set_text(device->views.at[v], PROP_TAG, strbuf_text(&tags));
            if (rule->display)
                view_set_number(device->views.at[v], PROP_DISPLAY, rule->display == YES);
        }
    }
}
