#include "samples.h"

#include "base/cleanup.h"
#include "base/text.h"
#include "protocol/json.h"
#include "protocol/values.h"
#include "table.h"

/* The daemon's word for a phase that it cannot see, and ours for a cause that is null. */
#define UNKNOWN "unknown"

/* One metric's samples, while those of one cluster or device are added. */
struct family {
    const struct metric *metric;
    const json_t *bounds_usec;
    json_t *samples, *labels;
};

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

static json_t *follow(json_t *value, const char *path)
{
    while (*path) {
        size_t length = strcspn(path, ".");
        CLEANUP(free_memory) char *key = must(strndup(path, length));
        value = json_object_get(value, key);
        path += length + (path[length] == '.');
    }
    return value;
}

/* Returns NULL if it is not known. Nothing is negative, but for a deadline that is not known. */
static json_t *in_base_unit(const json_t *value, const char *key)
{
    if (json_is_boolean(value))
        return json_integer(json_is_true(value));
    if (!json_is_number(value) || json_number_value(value) < 0)
        return NULL;
    return ends_with(key, "_usec") ? json_real(json_number_value(value) / 1e6)
                                   : json_deep_copy(value);
}

/* Samples go to terminals too, so a name is spelt as the rest of ckptctl spells it. */
static void set_label(json_t *labels, const char *label, const char *raw)
{
    CLEANUP(free_memory) char *text = text_as_printable(raw);
    json_object_set_new(labels, label, json_string(text));
}

/* Takes over `value`. If that is NULL there is no sample. `label` may be NULL. */
static void add(const struct family *family, const char *suffix, const char *label,
                const char *text, json_t *value)
{
    if (!value)
        return;
    CLEANUP(free_memory) char *name = format_message("%s%s", family->metric->name, suffix);
    json_t *labels = json_copy(family->labels);

    if (label)
        set_label(labels, label, text);
    json_array_append_new(
        family->samples, OBJECT({"name", json_string(name)}, {"labels", labels}, {"value", value}));
}

static void add_state(const struct family *family, const char *state)
{
    const struct metric *metric = family->metric;
    bool is_listed = false;

    if (!state || strcmp(state, UNKNOWN) == 0)
        return;
    for (const char *const *word = metric->words; *word; word++) {
        is_listed |= strcmp(*word, state) == 0;
        add(family, "", metric->label, *word, json_integer(strcmp(*word, state) == 0));
    }
    if (!is_listed) /* a later daemon's */
        add(family, "", metric->label, state, json_integer(1));
}

static void add_signals(const struct family *family, json_t *signals)
{
    const char *signal;
    json_t *state;

    json_object_foreach (signals, signal, state) {
        set_label(family->labels, "signal", signal);
        add_state(family, json_string_value(state));
    }
}

static void add_info(const struct family *family, const json_t *object)
{
    for (const char *const *word = family->metric->words; *word; word++)
        if (has(object, *word))
            set_label(family->labels, *word, string_at(object, *word));
    add(family, "", NULL, NULL, json_integer(1));
}

static void add_names(const struct family *family, const json_t *names)
{
    json_t *name;
    size_t i;

    json_array_foreach (names, i, name)
        add(family, "", family->metric->label, json_string_value(name) ?: UNKNOWN, json_integer(1));
}

static void add_breakdown(const struct family *family, const json_t *parts)
{
    const char *label = family->metric->label, *field = family->metric->field;
    json_t *part;
    size_t i;

    json_array_foreach (parts, i, part)
        add(family, "", label, has(part, label) ? string_at(part, label) : UNKNOWN,
            in_base_unit(json_object_get(part, field), field));
}

static void add_census(const struct family *family, const json_t *members)
{
    const struct metric *metric = family->metric;

    for (const char *const *word = metric->words; *word; word++) {
        json_int_t count = 0;
        for (size_t i = 0; i < json_array_size(members); i++)
            count += is(json_array_get(members, i), metric->label, *word);
        add(family, "", metric->label, *word, json_integer(count));
    }
}

static void add_histogram(const struct family *family, const json_t *meter)
{
    const json_t *counts = json_object_get(meter, "histogram");
    size_t bounds = json_array_size(family->bounds_usec);

    if (json_array_size(counts) != bounds + 1)
        return;
    for (size_t i = 0; i < bounds; i++) {
        double usec = json_number_value(json_array_get(family->bounds_usec, i));
        CLEANUP(free_memory) char *bound = format_message("%.15g", usec / 1e6);
        add(family, "_bucket", "le", bound, in_base_unit(json_array_get(counts, i), ""));
    }

    /* The meter's own count is read at another moment, and these two must be equal. */
    const json_t *all = json_array_get(counts, bounds);
    add(family, "_bucket", "le", "+Inf", in_base_unit(all, ""));
    add(family, "_sum", NULL, NULL, in_base_unit(json_object_get(meter, "total_usec"), "_usec"));
    add(family, "_count", NULL, NULL, in_base_unit(all, ""));
}

static void add_value(const struct family *family, json_t *value)
{
    const struct metric *metric = family->metric;

    switch (metric->shape) {
    case SHAPE_NUMBER:
        add(family, "", NULL, NULL, in_base_unit(value, metric->path));
        break;
    case SHAPE_LENGTH:
        add(family, "", NULL, NULL, field_count(json_array_size(value)));
        break;
    case SHAPE_IS:
        add(family, "", NULL, NULL,
            json_integer(strcmp(json_string_value(value) ?: "", metric->words[0]) == 0));
        break;
    case SHAPE_STATE:
        add_state(family, json_string_value(value));
        break;
    case SHAPE_SIGNALS:
        add_signals(family, value);
        break;
    case SHAPE_INFO:
        add_info(family, value);
        break;
    case SHAPE_NAMES:
        add_names(family, value);
        break;
    case SHAPE_BREAKDOWN:
        add_breakdown(family, value);
        break;
    case SHAPE_CENSUS:
        add_census(family, value);
        break;
    case SHAPE_HISTOGRAM:
        add_histogram(family, value);
        break;
    }
}

/* `label` takes the subject's name, and is NULL for the daemon. */
static void add_subject(struct family family, json_t *subject, const char *label)
{
    json_t *value = follow(subject, family.metric->path);

    if (!value || json_is_null(value))
        return;
    family.labels = json_object();
    if (label)
        set_label(family.labels, label, string_at(subject, "name"));
    add_value(&family, value);
    json_decref(family.labels);
}

static json_t *samples_of(const struct metric *metric, json_t *status)
{
    struct family family = {.metric = metric,
                            .bounds_usec = json_object_get(status, "histogram_bounds_usec"),
                            .samples = json_array()};
    json_t *each;
    size_t i;

    if (metric->scope == OF_DAEMON)
        add_subject(family, status, NULL);
    else if (metric->scope == OF_DEVICE)
        json_array_foreach (json_object_get(status, "devices"), i, each)
            add_subject(family, each, "device");
    else
        json_array_foreach (json_object_get(status, "clusters"), i, each)
            if (metric->scope == OF_CLUSTER || is(each, "phase", "write") ||
                is(each, "phase", "sync"))
                add_subject(family, each, "cluster");
    return family.samples;
}

static void add_family(json_t *families, const struct metric *metric, json_t *status)
{
    json_auto_t *samples = samples_of(metric, status);
    const char *type = metric->shape == SHAPE_HISTOGRAM    ? "histogram"
                       : ends_with(metric->name, "_total") ? "counter"
                                                           : "gauge";

    if (json_array_size(samples) > 0)
        json_array_append_new(families, OBJECT({"name", json_string(metric->name)},
                                               {"type", json_string(type)},
                                               {"help", json_string(metric->help)},
                                               {"samples", json_incref(samples)}));
}

json_t *metrics_of(json_t *status)
{
    json_auto_t *answered = json_boolean(status);
    json_t *families = json_array();

    add_family(families, &up_metric, answered);
    for (size_t i = 0; status && i < metric_count; i++)
        add_family(families, &metrics[i], status);
    return families;
}
