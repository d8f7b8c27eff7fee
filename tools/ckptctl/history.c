#include <sys/param.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "commands.h"
#include "csv.h"
#include "output.h"
#include "protocol/json.h"
#include "protocol/values.h"

#define COLUMNS 11

struct line {
    struct figure cells[COLUMNS];
};

static const struct line titles = {{{"Start"},
                                    {"Cause"},
                                    {"Buffers"},
                                    {"WAL"},
                                    {"Write"},
                                    {"Sync"},
                                    {"Total"},
                                    {"Files"},
                                    {"Fsync"},
                                    {"Delay"},
                                    {"p99"}}};

static const struct figure unknown = {"-"};

static struct figure duration_cell(const json_t *record, const char *key)
{
    return has(record, key) ? as_short_duration(number_at(record, key)) : unknown;
}

static struct figure count_cell(const json_t *record, const char *key)
{
    struct figure cell = unknown;

    if (has(record, key))
        snprintf(cell.text, sizeof(cell.text), "%.0f", number_at(record, key));
    return cell;
}

static double start_of(const json_t *record)
{
    return number_at(record, has(record, "start_usec") ? "start_usec" : "time_usec");
}

static struct line line_of(const json_t *record)
{
    struct figure cause = unknown, wal = unknown, total = duration_cell(record, "total_usec");

    if (has(record, "cause"))
        snprintf(cause.text, sizeof(cause.text), "%s",
                 is(record, "requested_by", "backup") ? "backup" : string_at(record, "cause"));
    if (has(record, "segments_added"))
        snprintf(wal.text, sizeof(wal.text), "%.0f/%.0f/%.0f", number_at(record, "segments_added"),
                 number_at(record, "segments_removed"), number_at(record, "segments_recycled"));
    if (!has(record, "total_usec") && has(record, "start_usec"))
        snprintf(total.text, sizeof(total.text), "~%.0fs",
                 MAX(0, number_at(record, "time_usec") - start_of(record) - 0.5e6) / 1e6);
    return (struct line){
        {as_clock(start_of(record)), cause, count_cell(record, "buffers"), wal,
         duration_cell(record, "write_usec"), duration_cell(record, "sync_usec"), total,
         count_cell(record, "files"), duration_cell(record, "longest_fsync_usec"),
         duration_cell(record, "delay_usec"), duration_cell(record, "commit_p99_usec")}};
}

static void widen(int widths[COLUMNS], struct line line)
{
    for (size_t i = 0; i < COLUMNS; i++)
        widths[i] = MAX(widths[i], (int)strlen(line.cells[i].text));
}

/* The first two are words, and the rest figures. The gaps shrink if the figures are large. */
static void print_line(const int widths[COLUMNS], struct line line)
{
    char text[COLUMNS * (sizeof(line.cells[0].text) + 2)];
    int length = 0, all = 0;

    for (size_t i = 0; i < COLUMNS; i++)
        all += widths[i];
    for (size_t i = 0; i < COLUMNS; i++)
        length += snprintf(text + length, sizeof(text) - (size_t)length, "%s%*s",
                           i == 0                   ? ""
                           : all + 2 * COLUMNS < 81 ? "  "
                                                    : " ",
                           i < 2 ? -widths[i] : widths[i], line.cells[i].text);
    paragraph("%s", text);
}

static bool starts_section(const json_t *record, const json_t *before)
{
    return !before || !is(before, "policy", string_at(record, "policy")) ||
           strcmp(as_date(start_of(record)).text, as_date(start_of(before)).text) != 0;
}

static void print_cluster(const json_t *records, const char *cluster, const int widths[COLUMNS])
{
    const json_t *before = NULL;
    json_t *record;
    size_t i;

    json_array_foreach (records, i, record) {
        if (!is(record, "cluster", cluster))
            continue;
        if (starts_section(record, before)) {
            fputs(before ? "\n" : "", stdout);
            heading("Cluster %s, %s, policy %s", cluster, as_date(start_of(record)).text,
                    string_at(record, "policy"));
            print_line(widths, titles);
        }
        print_line(widths, line_of(record));
        before = record;
    }
    putchar('\n');
}

static void print_table(const json_t *records)
{
    json_auto_t *clusters = json_object();
    int widths[COLUMNS] = {0};
    bool has_gaps = false;
    const char *name;
    json_t *each;
    size_t i;

    if (json_array_size(records) == 0) {
        paragraph("No checkpoint has been recorded. ckptd records each one when it ends.");
        return;
    }
    widen(widths, titles);
    json_array_foreach (records, i, each) {
        widen(widths, line_of(each));
        json_object_set(clusters, string_at(each, "cluster"), each);
        has_gaps |= !has(each, "buffers");
    }
    json_object_foreach (clusters, name, each)
        print_cluster(records, name, widths);
    paragraph(
        "WAL: segments added/removed/recycled. Fsync: the longest, with ckptd's wait before it. "
        "Delay: what ckptd added. p99: "
        "of WAL flushes, since the checkpoint before.%s",
        has_gaps
            ? " Most figures need the module. Without it, a standby's row has the time of its end."
            : "");
}

static const struct csv_column columns[] = {{.heading = "cluster"},
                                            {.heading = "policy"},
                                            {.heading = "cause"},
                                            {.heading = "buffers"},
                                            {.heading = "segments_added"},
                                            {.heading = "segments_removed"},
                                            {.heading = "segments_recycled"},
                                            {.heading = "wal_bytes"},
                                            {.heading = "write_usec"},
                                            {.heading = "sync_usec"},
                                            {.heading = "total_usec"},
                                            {.heading = "files"},
                                            {.heading = "longest_fsync_usec"},
                                            {.heading = "delay_usec"},
                                            {.heading = "commit_p99_usec"},
                                            {.heading = "commit_longest_usec"},
                                            {.heading = "requested_by"},
                                            {0}};

static int run(const struct options *options)
{
    json_auto_t *records = ask_records(options, "history", "checkpoints");

    if (!records)
        return EXIT_FAILURE;
    if (options->json) {
        json_auto_t *all =
            OBJECT({"protocol", field_count(API_PROTOCOL)}, {"checkpoints", json_incref(records)});
        print_json(all);
    } else if (options->csv) {
        csv_print(records, columns);
    } else {
        print_table(records);
    }
    return EXIT_SUCCESS;
}

const struct command history_command = {
    .name = "history",
    .summary = "a row for each checkpoint",
    .details =
        "Lists the checkpoints that have ended, with what each cost and what ckptd added. With no "
        "period or limit, the table has the latest 20, and JSON and CSV have all.",
    .example = "ckptctl history --since 7d --csv > checkpoints.csv",
    .options = TAKES_PERIOD | TAKES(OPTION_LIMIT) | TAKES(OPTION_CSV),
    .run = run,
};
