/* Gathers a period's records by cluster. The page is made from just what --json prints. */
#include <sys/param.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "commands.h"
#include "output.h"
#include "protocol/json.h"
#include "protocol/values.h"
#include "report_comparison.h"
#include "report_data.h"
#include "report_json.h"
#include "report_page.h"

#define DEFAULT_PERIOD_USEC 86400000000ULL

static const struct kind {
    const char *method, *key;
    size_t offset; /* of a cluster's list */
} kinds[] = {{"timeline", "points", offsetof(struct report_cluster, points)},
             {"history", "checkpoints", offsetof(struct report_cluster, checkpoints)},
             {"stalls", "stalls", offsetof(struct report_cluster, stalls)}};

struct gathering {
    struct report *report;
    json_t *indexes; /* of the clusters, by name */
    json_t *forms;
    struct records fetched; /* of one kind, the latest first */
};

/* The pointer holds until the next cluster is added. */
static struct report_cluster *find_or_add(struct gathering *gathering, const char *name)
{
    struct report *report = gathering->report;
    const json_t *index = json_object_get(gathering->indexes, name);

    if (index)
        return &report->clusters[json_integer_value(index)];
    json_object_set_new_nocheck(gathering->indexes, name, field_count(report->cluster_count));
    report->clusters = grow(report->clusters, report->cluster_count, sizeof(*report->clusters));
    report->clusters[report->cluster_count] = (struct report_cluster){.name = must(strdup(name))};
    return &report->clusters[report->cluster_count++];
}

static void pack_page(json_t *page, void *context)
{
    struct gathering *gathering = context;

    for (size_t i = json_array_size(page); i-- > 0;)
        records_add(&gathering->fetched, record_pack(json_array_get(page, i), gathering->forms));
}

/* This and the others that can fail return NULL, or a new string that says why. */
static char *add_records(struct gathering *gathering, const struct options *query)
{
    struct records *fetched = &gathering->fetched;
    char *error = NULL;

    for (const struct kind *kind = kinds; !error && kind < kinds + LENGTH(kinds); kind++) {
        *fetched = (struct records){0};
        error = fetch_pages(query, kind->method, kind->key, 0, pack_page, gathering);
        for (size_t i = fetched->count; i-- > 0;) {
            struct report_cluster *cluster =
                find_or_add(gathering, string_at(fetched->at[i]->form, "cluster"));
            records_add((struct records *)((char *)cluster + kind->offset), fetched->at[i]);
        }
        records_release(fetched);
    }
    return error;
}

static void add_watched(struct gathering *gathering, const json_t *status,
                        const struct options *options)
{
    json_t *watched;
    size_t i;

    json_array_foreach (json_object_get(status, "clusters"), i, watched) {
        if (options->cluster && !is(watched, "name", options->cluster))
            continue;
        struct report_cluster *cluster = find_or_add(gathering, string_at(watched, "name"));
        cluster->is_watched = true;
        if (!has(watched, "stall") || options->until_usec)
            continue;
        json_auto_t *stall = json_deep_copy(json_object_get(watched, "stall"));
        json_object_set(stall, "cluster", json_object_get(watched, "name"));
        json_object_set_new(stall, "time_usec", json_copy(json_object_get(status, "time_usec")));
        json_object_set_new(stall, "running", json_true());
        records_add(&cluster->stalls, record_pack(stall, gathering->forms));
    }
}

/* A cluster that has gone may have no record in the period, but a misspelt name has none at all. */
static char *add_if_ever_seen(struct gathering *gathering, const struct options *options)
{
    const struct options ever = {.socket = options->socket, .cluster = options->cluster};

    for (const struct kind *kind = kinds; kind < kinds + LENGTH(kinds); kind++) {
        char *error;
        json_auto_t *records = fetch_records(&ever, kind->method, kind->key, 1, &error);

        if (json_array_size(records) > 0)
            find_or_add(gathering, string_at(json_array_get(records, 0), "cluster"));
        if (error || gathering->report->cluster_count > 0)
            return error;
    }
    return format_message(
        "no cluster \"%s\" is watched or has a history; status lists those that are watched",
        options->cluster);
}

static char *gather(struct report *report, const struct options *options, const json_t *status)
{
    json_auto_t *indexes = json_object(), *forms = json_object();
    struct gathering gathering = {.report = report, .indexes = indexes, .forms = forms};
    struct options query = *options;

    query.until_usec = options->until_usec ?: (uint64_t)number_at(status, "time_usec");
    query.since_usec =
        options->since_usec ?: query.until_usec - MIN(query.until_usec, DEFAULT_PERIOD_USEC);
    if (query.since_usec > query.until_usec)
        return format_message("--since is in the future; give an earlier time");

    char *error = add_records(&gathering, &query);
    if (error)
        return error;
    add_watched(&gathering, status, options);
    if (options->cluster && report->cluster_count == 0 &&
        (error = add_if_ever_seen(&gathering, options)))
        return error;
    for (size_t i = 0; i < report->cluster_count; i++)
        comparison_add(&report->clusters[i], forms);
    report->head = OBJECT({"protocol", field_count(API_PROTOCOL)},
                          {"since_usec", field_count(query.since_usec)},
                          {"until_usec", field_count(query.until_usec)},
                          {"commit_latency_target_usec",
                           json_incref(json_object_get(status, "commit_latency_target_usec"))},
                          {"probes", json_incref(json_object_get(status, "probes"))});
    return NULL;
}

static void free_report(struct report *report)
{
    for (size_t i = 0; i < report->cluster_count; i++) {
        struct report_cluster *cluster = &report->clusters[i];
        free(cluster->name);
        records_free(&cluster->points);
        records_free(&cluster->checkpoints);
        records_free(&cluster->stalls);
        records_free(&cluster->stretches);
        json_decref(cluster->total);
        json_decref(cluster->verdicts);
        json_decref(cluster->forecast);
    }
    free(report->clusters);
    json_decref(report->head);
}

static int run(const struct options *options)
{
    if (!options->json && isatty(STDOUT_FILENO))
        return complain("the report is a page of HTML; redirect it: ckptctl report > report.html");

    CLEANUP(free_report) struct report report = {0};
    CLEANUP(free_memory) char *error = NULL;
    json_auto_t *status = fetch_status(&(struct options){.socket = options->socket}, &error);
    if (!status || (error = gather(&report, options, status)))
        return complain("%s", error);
    if (options->json)
        report_print_json(&report);
    else
        page_print(&report);
    return EXIT_SUCCESS;
}

const struct command report_command = {
    .name = "report",
    .summary = "a page of HTML about a period, to read or to pass on",
    .details = "Writes one self-contained page: WAL flushes and the backlog over time, before "
               "and after each change of policy, the stalls and the checkpoints. Without --since, "
               "the period is 24 hours long. JSON has the records and the comparison.",
    .example = "ckptctl report --since 7d > report.html",
    .options = TAKES_PERIOD,
    .run = run,
};
