#include "options.h"

#include <getopt.h>
#include <stddef.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "core/verdict/verdict.h"
#include "tools/client/client.h"

/* Well within what a double holds exactly. */
#define MAX_AMOUNT 1e15

/* Each parser returns NULL, or what the value should have been. */

static const char *parse_flag(const char *text, void *field)
{
    *(bool *)field = true;
    return NULL;
}

static const char *parse_text(const char *text, void *field)
{
    *(const char **)field = text;
    return *text ? NULL : "a name";
}

static const char *parse_verdict(const char *text, void *field)
{
    static char words[256] = "one of";

    for (enum verdict each = 0; each < VERDICTS; each++)
        if (strcasecmp(text, verdict_name(each)) == 0)
            return parse_text(verdict_name(each), field);
    for (size_t each = 0, length = strlen("one of"); each < VERDICTS; each++)
        length += (size_t)snprintf(words + length, sizeof(words) - length, "%s %s", each ? "," : "",
                                   verdict_name((enum verdict)each));
    return words;
}

static const char *store_amount(double amount, uint64_t *field, const char *expected)
{
    if (amount < 1 || amount > MAX_AMOUNT)
        return expected;
    *field = (uint64_t)amount;
    return NULL;
}

static const char *parse_count(const char *text, void *field)
{
    double count = strchr(text, '.') ? 0 : units_parse_number(text);
    return store_amount(count, field, "a whole number from 1 up");
}

static const char *parse_duration(const char *text, void *field)
{
    return store_amount(units_parse_usec(text), field,
                        "a number of ms, s, min, h or d, such as 2h");
}

static const char *parse_size(const char *text, void *field)
{
    return store_amount(units_parse_bytes(text), field, "a number of kB, MB or GB, such as 512MB");
}

static bool read_calendar(const char *text, const char *format, uint64_t *usec)
{
    struct tm parts = {.tm_isdst = -1};
    const char *rest = strptime(text, format, &parts);
    int day = parts.tm_mday;

    if (rest && *rest == '.')
        rest += 1 + strspn(rest + 1, "0123456789");
    if (!rest || (*rest && strcmp(rest, "Z") != 0))
        return false;
    time_t seconds = *rest ? timegm(&parts) : mktime(&parts);
    *usec = (uint64_t)seconds * USEC_PER_SEC;
    return seconds > 0 && parts.tm_mday == day;
}

static const char *parse_moment(const char *text, void *field)
{
    static const char *const formats[] = {"%F %T", "%FT%T", "%F %R", "%FT%R", "%F"};
    uint64_t ago, now = calendar_usec();

    if (!parse_duration(text, &ago)) {
        *(uint64_t *)field = ago < now ? now - ago : 1;
        return NULL;
    }
    for (size_t i = 0; i < LENGTH(formats); i++)
        if (read_calendar(text, formats[i], field))
            return NULL;
    return "a time such as \"2030-01-31 14:00\", or how long ago, such as 2h";
}

#define FIELD(name) offsetof(struct options, name)

static const struct {
    const char *name, *value, *help;
    const char *(*parse)(const char *text, void *field);
    size_t offset;
} table[OPTIONS] = {
    [OPTION_CLUSTER] = {"cluster", "NAME", "only that cluster", parse_text, FIELD(cluster)},
    [OPTION_SINCE] = {"since", "WHEN", "from a local time, or from so long ago: 2h", parse_moment,
                      FIELD(since_usec)},
    [OPTION_UNTIL] = {"until", "WHEN", "up to then", parse_moment, FIELD(until_usec)},
    [OPTION_LIMIT] = {"limit", "N", "at most so many", parse_count, FIELD(limit)},
    [OPTION_VERDICT] = {"verdict", "WORD", "only stalls with that cause, such as lock",
                        parse_verdict, FIELD(verdict)},
    [OPTION_COUNT] = {"count", "N", "stop after so many samples", parse_count, FIELD(count)},
    [OPTION_FOR] = {"for", "DURATION", "for so long: 90s, 30min, 2h, 1d", parse_duration,
                    FIELD(for_usec)},
    [OPTION_CSV] = {"csv", NULL, "print CSV", parse_flag, FIELD(csv)},
    [OPTION_WARNING] = {"warning", "DURATION", "warn at this WAL flush p99 (250ms)", parse_duration,
                        FIELD(warning_usec)},
    [OPTION_CRITICAL] = {"critical", "DURATION", "be critical at this WAL flush p99 (2s)",
                         parse_duration, FIELD(critical_usec)},
    [OPTION_BACKLOG_WARNING] = {"backlog-warning", "SIZE", "warn at this much dirty data: 512MB",
                                parse_size, FIELD(backlog_warning_bytes)},
    [OPTION_BACKLOG_CRITICAL] = {"backlog-critical", "SIZE", "be critical at this much", parse_size,
                                 FIELD(backlog_critical_bytes)},
    [OPTION_NEED_MODULE] = {"need-module", NULL, "warn if the module is not attached", parse_flag,
                            FIELD(need_module)},
    [OPTION_JSON] = {"json", NULL, "print JSON, for programs", parse_flag, FIELD(json)},
    [OPTION_SOCKET] = {"socket", "PATH", "instead of " DEFAULT_SOCKET, parse_text, FIELD(socket)},
    [OPTION_HELP] = {"help", NULL, "print this", parse_flag, FIELD(help)},
    [OPTION_VERSION] = {"version", NULL, "print ckptctl's version", parse_flag, FIELD(version)},
};

const char *option_name(enum option_id id)
{
    return table[id].name;
}

void option_describe(enum option_id id)
{
    int column = printf("  --%s %s", table[id].name, table[id].value ?: "");
    printf("%*s%s\n", 28 - column, "", table[id].help);
}

static char *take(struct options *options, int id, const char *word)
{
    id = id == 'h' ? OPTION_HELP : id == 'w' ? OPTION_WARNING : id == 'c' ? OPTION_CRITICAL : id;
    if (id == ':')
        return format_message("%s needs a value", word);
    if (id >= OPTIONS)
        return optopt > ' ' ? format_message("unknown option -%c", optopt)
                            : format_message("unknown option %s", word);

    const char *expected = table[id].parse(optarg, (char *)options + table[id].offset);
    options->given |= TAKES(id);
    return expected
               ? format_message("--%s must be %s, not \"%s\"", table[id].name, expected, optarg)
               : NULL;
}

char *options_parse(int argc, char **argv, struct options *options)
{
    struct option known[OPTIONS + 1] = {{0}};
    char *mistake = NULL;

    for (int id = 0; id < OPTIONS; id++)
        known[id] = (struct option){table[id].name,
                                    table[id].value ? required_argument : no_argument, NULL, id};
    *options = (struct options){.socket = DEFAULT_SOCKET};

    /* All are read, so that the command is found even after a mistake. */
    for (int id; (id = getopt_long(argc, argv, ":hw:c:", known, NULL)) != -1;) {
        char *another = take(options, id, argv[optind - 1]);
        if (mistake)
            free(another);
        else
            mistake = another;
    }
    if (!mistake && options->json && options->csv)
        return format_message("choose one of --json and --csv");
    if (!mistake && options->until_usec && options->since_usec > options->until_usec)
        return format_message("--since must be earlier than --until");
    return mistake;
}
