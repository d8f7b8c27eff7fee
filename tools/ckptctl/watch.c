#include <langinfo.h>
#include <math.h>

#include "base/cleanup.h"
#include "commands.h"
#include "output.h"
#include "protocol/values.h"
#include "status.h"
#include "tools/client/client.h"

#define TREND_SAMPLES 40
#define LEVELS        8

static double latency_of(const json_t *cluster)
{
    return number_at(json_object_get(cluster, "commits"), "latest_usec");
}

/* `trends` has an array of the latest values for each name. */
static void print_trend(json_t *trends, const char *name, double value, const char *label,
                        struct figure (*format)(double))
{
    static const char *const blocks[LEVELS] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    static const char *const plain[LEVELS] = {"_", ".", ":", "-", "=", "+", "*", "#"};
    const char *const *marks = strcmp(nl_langinfo(CODESET), "UTF-8") == 0 ? blocks : plain;
    char line[TREND_SAMPLES * sizeof("█")] = "", *end = line;
    json_t *values = json_object_get(trends, name), *each;
    double most = 0;
    size_t i;

    if (!values)
        json_object_set_new(trends, name, values = json_array());
    if (json_array_size(values) == TREND_SAMPLES)
        json_array_remove(values, 0);
    json_array_append_new(values, json_real(fmax(0, value)));

    json_array_foreach (values, i, each)
        most = fmax(most, json_real_value(each));
    json_array_foreach (values, i, each)
        end =
            stpcpy(end, marks[most > 0 ? lround(json_real_value(each) / most * (LEVELS - 1)) : 0]);
    row("", "%-7s %s up to %s", label, line, format(most).text);
}

struct trends {
    json_t *latency, *backlog;
};

static void print_trends(const json_t *cluster, void *context)
{
    struct trends *trends = context;
    const char *name = string_at(cluster, "name");

    row("Trend", "over the last %d s", TREND_SAMPLES);
    if (has(cluster, "commits"))
        print_trend(trends->latency, name, latency_of(cluster), "flushes", as_duration);
    print_trend(trends->backlog, name, number_at(cluster, "backlog_bytes"), "backlog", as_bytes);
}

#define LINE "%-8s  %-7s %5s  %8s  %8s  %-9s  %s"

/* For a pipe or a log, where the lines themselves are the trend. */
static void print_lines(const json_t *status, bool is_first)
{
    json_t *cluster;
    size_t i;

    if (is_first)
        paragraph(LINE, "Time", "Phase", "Done", "Backlog", "Flush", "Limit", "Cluster");
    json_array_foreach (json_object_get(status, "clusters"), i, cluster) {
        struct figure done = {"-"};
        if (is(cluster, "phase", "write"))
            snprintf(done.text, sizeof(done.text), "%.0f%%",
                     100 * number_at(json_object_get(cluster, "checkpoint"), "progress"));
        paragraph(LINE, as_clock(number_at(status, "time_usec")).text, string_at(cluster, "phase"),
                  done.text, BYTES_AT(cluster, "backlog_bytes"),
                  latency_of(cluster) > 0 ? as_duration(latency_of(cluster)).text : "-",
                  string_at(cluster, "limited_by"), string_at(cluster, "name"));
    }
}

static int run(const struct options *options)
{
    CLEANUP(free_memory) char *error = NULL;
    CLEANUP(close_file)
    FILE *stream = client_open(options->socket, request_for("subscribe"), &error);
    json_auto_t *latency = json_object(), *backlog = json_object();

    setvbuf(stdout, NULL, _IOFBF, 0); /* a screen is drawn at once, so it does not flicker */
    for (uint64_t count = 0; !error && (!options->count || count < options->count);) {
        json_auto_t *event = client_read(options->socket, stream, &error);
        json_t *status = json_object_get(event, "data");
        if (!is(event, "event", "sample") || (error = narrow_status(options, status)))
            continue;

        if (options->json) {
            print_json(status);
        } else if (output_is_screen()) {
            fputs("\033[H\033[J", stdout);
            status_print(status, print_trends, &(struct trends){latency, backlog});
        } else {
            print_lines(status, count == 0);
        }
        count++;
        if (fflush(stdout) != 0)
            break;
    }
    return error ? complain("%s", error) : EXIT_SUCCESS;
}

const struct command watch_command = {
    .name = "watch",
    .summary = "the status, live, with the recent trend",
    .details = "Redraws the status every second, with the trend of the slowest WAL flush and of "
               "the backlog. "
               "Into a pipe, it prints a line a second for each cluster. Stop it with Ctrl-C.",
    .example = "ckptctl watch --count 600 > ten-minutes.txt",
    .options = TAKES(OPTION_CLUSTER) | TAKES(OPTION_COUNT),
    .run = run,
};
