#include "stalls.h"

#include "base/cleanup.h"
#include "commands.h"
#include "csv.h"
#include "output.h"
#include "protocol/json.h"
#include "protocol/values.h"
#include "relations.h"
#include "verdicts.h"

/* Takes over the text. */
static void row_if_any(const char *label, char *text)
{
    if (*text)
        row(label, "%s", text);
    free(text);
}

void stall_print(const json_t *stall, const char *cluster)
{
    const json_t *also = json_object_get(stall, "also");
    CLEANUP(free_memory) char *title = verdict_title(stall);

    heading("%s, cluster %s, %s%s", as_time(number_at(stall, "start_usec")).text, cluster,
            DURATION_AT(stall, "duration_usec"), is_true(stall, "running") ? " so far" : "");
    toned_row(TONE_BAD, "Verdict", "%s", title);
    if (has(stall, "confidence"))
        row("Confidence", "%s; it accounts for %.0f%% of the waiting",
            string_at(stall, "confidence"), 100 * number_at(stall, "share"));
    row_if_any("Who", verdict_who(stall));
    if (has(stall, "also")) {
        CLEANUP(free_memory) char *second = verdict_title(also);
        row("Mixed with", "%s, for %.0f%%", second, 100 * number_at(also, "share"));
        row_if_any("", verdict_who(also));
    }
    row_if_any("Waits", verdict_waits(stall));
    row_if_any("Evidence", verdict_evidence(stall));
}

static void add_running(json_t *stalls, const json_t *status, const struct options *options)
{
    json_t *cluster;
    size_t i;

    json_array_foreach (json_object_get(status, "clusters"), i, cluster) {
        json_t *stall = json_object_get(cluster, "stall");
        if (!has(cluster, "stall") || options->until_usec ||
            (options->cluster && !is(cluster, "name", options->cluster)))
            continue;
        json_object_set(stall, "cluster", json_object_get(cluster, "name"));
        json_object_set_new(stall, "running", json_true());
        json_array_append(stalls, stall);
    }
}

/* Each remedy is given once, with the last stall that it is for. */
static bool is_last_with(const json_t *stalls, size_t index, const char *remedy)
{
    while (++index < json_array_size(stalls))
        if (verdict_remedy(json_array_get(stalls, index), json_array_get(stalls, index)) == remedy)
            return false;
    return true;
}

static void print_blind_spots(const json_t *status, const struct options *options)
{
    const json_t *probes = json_object_get(status, "probes");
    json_t *cluster;
    size_t i;

    if (is(probes, "state", "off"))
        paragraph("Who keeps a disk busy cannot be seen while the probes are off: %s.",
                  string_at(probes, "reason"));
    json_array_foreach (json_object_get(status, "clusters"), i, cluster)
        if (!has(cluster, "waits") && (!options->cluster || is(cluster, "name", options->cluster)))
            paragraph("Of cluster %s, ckptd sees only WAL flushes. Waits for locks, reads or a "
                      "standby need the module.",
                      string_at(cluster, "name"));
}

static void print_stalls(const json_t *stalls, const json_t *status, const struct options *options)
{
    json_t *stall;
    size_t i;

    json_array_foreach (stalls, i, stall) {
        const char *remedy = verdict_remedy(stall, stall);
        stall_print(stall, string_at(stall, "cluster"));
        if (is_last_with(stalls, i, remedy))
            row("Remedy", "%s", remedy);
        if (has(stall, "also"))
            row("And", "%s", verdict_remedy(json_object_get(stall, "also"), stall));
        putchar('\n');
    }
    if (json_array_size(stalls) == 0)
        paragraph("No %sstall was seen. ckptd counts waits of over %s, and does not see the CPU, "
                  "the network or a slow query plan.",
                  options->verdict ? "such " : "",
                  DURATION_AT(status, "commit_latency_target_usec"));
    print_blind_spots(status, options);
}

static void name_relations(const json_t *stalls, const json_t *status)
{
    json_t *cluster, *stall;
    size_t i, j;

    json_array_foreach (json_object_get(status, "clusters"), i, cluster) {
        json_auto_t *named = json_array();
        json_array_foreach (stalls, j, stall)
            if (is(stall, "cluster", string_at(cluster, "name"))) {
                json_array_append(named, json_object_get(stall, "who"));
                json_array_append(named, json_object_get(json_object_get(stall, "also"), "who"));
            }
        relations_name(cluster, named);
    }
}

/* The latest `limit` that have it as either cause. */
static void keep_verdict(json_t *stalls, const char *verdict, uint64_t limit)
{
    uint64_t kept = 0;

    for (size_t i = json_array_size(stalls); i-- > 0;) {
        const json_t *stall = json_array_get(stalls, i);
        bool matches =
            is(stall, "verdict", verdict) || is(json_object_get(stall, "also"), "verdict", verdict);
        if (!matches || kept++ >= limit)
            json_array_remove(stalls, i);
    }
}

static const struct csv_column columns[] = {{.heading = "cluster"},
                                            {.heading = "policy"},
                                            {.heading = "verdict"},
                                            {.heading = "confidence"},
                                            {.heading = "share"},
                                            {"second_verdict", "also", "verdict"},
                                            {"second_share", "also", "share"},
                                            {.heading = "name", .object = "who"},
                                            {.heading = "pid", .object = "who"},
                                            {.heading = "backend_type", .object = "who"},
                                            {.heading = "data_directory", .object = "who"},
                                            {.heading = "relation", .object = "who"},
                                            {.heading = "relation_path", .object = "who"},
                                            {.heading = "query_id", .object = "who"},
                                            {.heading = "duration_usec"},
                                            {.heading = "slow_usec"},
                                            {.heading = "waited_usec"},
                                            {.heading = "longest_usec"},
                                            {.heading = "device"},
                                            {0}};

static int run(const struct options *options)
{
    struct options query = *options;

    query.limit = options->verdict ? INT64_MAX : options->limit;
    json_auto_t *stalls = ask_records(&query, "stalls", "stalls");
    json_auto_t *status = stalls ? ask_status(&(struct options){.socket = options->socket}) : NULL;

    if (!status)
        return EXIT_FAILURE;
    add_running(stalls, status, options);
    if (options->verdict)
        keep_verdict(stalls, options->verdict, records_wanted(options) ?: UINT64_MAX);
    name_relations(stalls, status);
    if (options->json) {
        json_auto_t *all =
            OBJECT({"protocol", field_count(API_PROTOCOL)}, {"stalls", json_incref(stalls)});
        print_json(all);
    } else if (options->csv) {
        csv_print(stalls, columns);
    } else {
        print_stalls(stalls, status, options);
    }
    return EXIT_SUCCESS;
}

const struct command stalls_command = {
    .name = "stalls",
    .summary = "each period in which sessions were held up, and by whom",
    .details =
        "Lists the periods in which sessions kept waiting for the disk, a lock or a standby, each "
        "with a verdict, who caused it and a remedy. With no period or limit, it lists the latest "
        "20.",
    .example = "ckptctl stalls --since 12h",
    .options = TAKES_PERIOD | TAKES(OPTION_LIMIT) | TAKES(OPTION_VERDICT) | TAKES(OPTION_CSV),
    .run = run,
};
