/* A plugin for Nagios and its kin. */
#include <ctype.h>
#include <math.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "commands.h"
#include "output.h"
#include "protocol/json.h"
#include "protocol/values.h"

#define DEFAULT_PERIOD_USEC   UINT64_C(300000000)
#define DEFAULT_WARNING_USEC  250000
#define DEFAULT_CRITICAL_USEC 2000000

/* These are the exit statuses too. */
enum state {
    STATE_OK,
    STATE_WARNING,
    STATE_CRITICAL,
    STATE_UNKNOWN
};

struct result {
    enum state state;
    json_t *reasons, *performance;
    double worst_p99_usec;
};

static int gravity(enum state state)
{
    return state == STATE_CRITICAL ? 3 : state == STATE_WARNING ? 2 : state == STATE_UNKNOWN;
}

/* Takes over `reason`. The gravest goes first. */
static void note(struct result *result, enum state state, char *reason)
{
    bool is_gravest = gravity(state) > gravity(result->state);

    json_array_insert_new(result->reasons, is_gravest ? 0 : json_array_size(result->reasons),
                          field_text(reason));
    result->state = is_gravest ? state : result->state;
    free(reason);
}

/*
 * Spells as %NN each byte that is unprintable or has a meaning in a label, and a % that would pass
 * for such an escape. So no two names come out alike, and an ordinary one is unchanged.
 */
static char *escape_name(const char *name)
{
    CLEANUP(free_memory) char *printable = text_as_printable(name);
    char *escaped = must(malloc(strlen("%NN") * strlen(name) + 1)), *out = escaped;

    for (const char *at = name, *shown = printable; *at; at++) {
        bool is_printable = *shown == *at;
        shown += is_printable ? 1 : strlen("\\xNN");
        if (!is_printable || strchr("|'=", *at) ||
            (*at == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2])))
            out += snprintf(out, sizeof("%NN"), "%%%02X", (unsigned char)*at);
        else
            *out++ = *at;
    }
    *out = '\0';
    return escaped;
}

/*
 * The daemon spells a byte that is not UTF-8 as \xNN, which another name may have as it stands. So
 * namesakes are numbered, after an escape that no name can give.
 */
static char *label_stem(const json_t *clusters, size_t index)
{
    const char *name = string_at(json_array_get(clusters, index), "name");
    CLEANUP(free_memory) char *escaped = escape_name(name);
    size_t number = 1;

    for (size_t i = 0; i < index; i++)
        number += is(json_array_get(clusters, i), "name", name);
    return number > 1 ? format_message("%s%%00%zu", escaped, number) : must(strdup(escaped));
}

struct measure {
    const char *key, *title, *unit;
    double per_unit;
    struct figure (*format)(double);
    uint64_t warning, critical; /* or zero */
    double when_usec;           /* zero if it is the present value */
};

static void judge(struct result *result, const json_t *cluster, const char *stem,
                  struct measure measure, double value)
{
    CLEANUP(free_memory) char *label = format_message("%s_%s", stem, measure.key);
    double warning = (double)measure.warning, critical = (double)measure.critical;
    enum state state = critical > 0 && value >= critical ? STATE_CRITICAL
                       : warning > 0 && value >= warning ? STATE_WARNING
                                                         : STATE_OK;

    if (state != STATE_OK)
        note(result, state,
             format_message("%s: %s %s%s%s", string_at(cluster, "name"), measure.title,
                            measure.format(value).text, measure.when_usec > 0 ? " at " : "",
                            measure.when_usec > 0 ? as_time(measure.when_usec).text : ""));
    json_array_append_new(
        result->performance,
        OBJECT({"label", field_text(label)}, {"value", json_real(value / measure.per_unit)},
               {"unit", field_text(measure.unit)},
               {"warning", warning > 0 ? json_real(warning / measure.per_unit) : json_null()},
               {"critical", critical > 0 ? json_real(critical / measure.per_unit) : json_null()}));
}

static void check_commits(struct result *result, const json_t *cluster, const char *stem,
                          const json_t *points, const struct options *options)
{
    const json_t *stall = json_object_get(cluster, "stall");
    double p99 = fmax(number_at(json_object_get(cluster, "commits"), "p99_usec"),
                      number_at(stall, "longest_usec"));
    double slow = 0, when_usec = (double)calendar_usec();
    json_t *point;
    size_t i;

    json_array_foreach (points, i, point)
        if (is(point, "cluster", string_at(cluster, "name"))) {
            when_usec =
                number_at(point, "p99_usec") >= p99 ? number_at(point, "time_usec") : when_usec;
            p99 = fmax(p99, number_at(point, "p99_usec"));
            slow += number_at(point, "slow_usec");
        }
    result->worst_p99_usec = fmax(result->worst_p99_usec, p99);
    judge(result, cluster, stem,
          (struct measure){"commit_p99", "WAL flush p99", "s", 1e6, as_duration,
                           options->warning_usec ?: DEFAULT_WARNING_USEC,
                           options->critical_usec ?: DEFAULT_CRITICAL_USEC, when_usec},
          p99);
    judge(result, cluster, stem,
          (struct measure){.key = "stalled", .unit = "s", .per_unit = 1e6, .format = as_duration},
          slow);
}

static void check_cluster(struct result *result, const json_t *cluster, const char *stem,
                          const json_t *points, const struct options *options)
{
    const char *name = string_at(cluster, "name");

    if (!has(cluster, "checkpointer_pid"))
        note(result, options->cluster ? STATE_CRITICAL : STATE_OK,
             format_message("%s is not running", name));
    if (has(cluster, "stall"))
        note(result, STATE_OK,
             format_message("%s is stalling (%s)", name,
                            string_at(json_object_get(cluster, "stall"), "verdict")));
    if (has(cluster, "commits"))
        check_commits(result, cluster, stem, points, options);
    else
        note(result, options->warning_usec || options->critical_usec ? STATE_UNKNOWN : STATE_OK,
             format_message("%s: WAL flushes are not timed", name));
    judge(result, cluster, stem,
          (struct measure){"backlog", "backlog", "B", 1, as_bytes, options->backlog_warning_bytes,
                           options->backlog_critical_bytes, 0},
          number_at(cluster, "backlog_bytes"));
    if (options->need_module && !is(cluster, "module", "attached"))
        note(result, STATE_WARNING, format_message("%s: the module is not attached", name));
    if (is_true(cluster, "paused"))
        note(result, STATE_OK, format_message("%s is paused", name));
}

static void check_status(struct result *result, const json_t *status, const json_t *points,
                         const struct options *options)
{
    const json_t *clusters = json_object_get(status, "clusters");
    json_t *each;
    size_t i;

    json_array_foreach (json_object_get(status, "alerts"), i, each)
        note(result, is(each, "severity", "critical") ? STATE_CRITICAL : STATE_WARNING,
             format_message("%s", string_at(each, "message")));
    json_array_foreach (json_object_get(status, "devices"), i, each)
        if (is(each, "limit", "frozen"))
            note(result, STATE_CRITICAL, format_message("%s is frozen", string_at(each, "name")));
        else if (is_true(each, "overloaded"))
            note(result, STATE_WARNING,
                 format_message("%s is overloaded", string_at(each, "name")));
    json_array_foreach (clusters, i, each) {
        CLEANUP(free_memory) char *stem = label_stem(clusters, i);
        check_cluster(result, each, stem, points, options);
    }

    if (i == 0)
        note(result, STATE_WARNING, format_message("no cluster is watched"));
    else if (result->state == STATE_OK && result->worst_p99_usec > 0)
        note(result, STATE_OK,
             format_message("WAL flush p99 at most %s", as_duration(result->worst_p99_usec).text));
    else if (json_array_size(result->reasons) == 0)
        note(result, STATE_OK, format_message("no WAL flush lately"));
}

/* A bar would begin the performance data. It is spelt as in a label. */
static void print_reason(const char *raw)
{
    CLEANUP(free_memory) char *text = text_as_printable(raw);

    for (const char *at = text; *at; at++)
        if (*at == '|')
            fputs("%7C", stdout);
        else
            putchar(*at);
}

static void print_figure(const json_t *datum, const char *key, const char *after)
{
    if (has(datum, key))
        printf("%.*f", is(datum, "unit", "s") ? 6 : 0, number_at(datum, key));
    fputs(after, stdout);
}

static void print_line(const char *state, const struct result *result)
{
    json_t *each;
    size_t i;

    printf("CKPTD %s -", state);
    json_array_foreach (result->reasons, i, each) {
        fputs(i ? ", " : " ", stdout);
        print_reason(json_string_value(each));
    }
    json_array_foreach (result->performance, i, each) {
        printf("%s '%s'=", i ? "" : " |", string_at(each, "label"));
        print_figure(each, "value", string_at(each, "unit"));
        putchar(';');
        print_figure(each, "warning", ";");
        print_figure(each, "critical", ";0");
    }
    putchar('\n');
}

static int run(const struct options *options)
{
    static const char *const states[] = {"OK", "WARNING", "CRITICAL", "UNKNOWN"};
    json_auto_t *reasons = json_array(), *performance = json_array();
    struct result result = {.reasons = reasons, .performance = performance};
    struct options period = *options;
    char *error = NULL;

    period.since_usec = options->since_usec ?: calendar_usec() - DEFAULT_PERIOD_USEC;
    json_auto_t *status = fetch_status(options, &error);
    json_auto_t *points = status ? fetch_records(&period, "timeline", "points", 0, &error) : NULL;

    /* The history may lie on the very device that is frozen, and the status still says so. */
    if (error)
        note(&result, STATE_UNKNOWN, error);
    if (status)
        check_status(&result, status, points, options);

    if (options->json) {
        json_auto_t *all =
            OBJECT({"state", field_text(states[result.state])}, {"reasons", json_incref(reasons)},
                   {"performance", json_incref(performance)});
        print_json(all);
    } else {
        print_line(states[result.state], &result);
    }
    return (int)result.state;
}

const struct command check_command = {
    .name = "check",
    .summary = "a Nagios-style check, with performance data",
    .details =
        "Judges the worst WAL flush p99 of any 10 s in the last five minutes, the backlog, the "
        "devices and the daemon's alerts. It exits with 0 (OK), 1 (warning), 2 (critical) or 3 "
        "(unknown).",
    .example = "ckptctl check -w 100ms -c 1s --need-module",
    .options = TAKES(OPTION_CLUSTER) | TAKES(OPTION_SINCE) | TAKES(OPTION_WARNING) |
               TAKES(OPTION_CRITICAL) | TAKES(OPTION_BACKLOG_WARNING) |
               TAKES(OPTION_BACKLOG_CRITICAL) | TAKES(OPTION_NEED_MODULE),
    .run = run,
    .trouble_status = STATE_UNKNOWN,
};
