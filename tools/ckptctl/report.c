/* Gathers a period's records by cluster. The page is made from just what --json prints. */
#include <sys/param.h>

#include "commands.h"
#include "daemon/cleanup.h"
#include "daemon/fields.h"
#include "output.h"
#include "report_comparison.h"
#include "report_page.h"
#include "values.h"

#define DEFAULT_PERIOD_USEC 86400000000ULL

static const struct {
    const char *method, *key;
} kinds[] = {{"timeline", "points"}, {"history", "checkpoints"}, {"stalls", "stalls"}};

static json_t *find_or_add(json_t *clusters, const char *name)
{
    json_t *cluster;
    size_t i;

    json_array_foreach (clusters, i, cluster)
        if (is(cluster, "name", name))
            return cluster;
    cluster =
        OBJECT({"name", field_text(name)}, {"watched", json_false()}, {"points", json_array()},
               {"checkpoints", json_array()}, {"stalls", json_array()});
    json_array_append_new(clusters, cluster);
    return cluster;
}

static bool add_records(json_t *clusters, const struct options *query, uint64_t limit)
{
    for (size_t kind = 0, i; kind < LENGTH(kinds); kind++) {
        CLEANUP(free_memory) char *error = NULL;
        json_auto_t *records =
            fetch_records(query, kinds[kind].method, kinds[kind].key, limit, &error);
        json_t *record;

        if (!records) {
            complain("%s", error);
            return false;
        }
        json_array_foreach (records, i, record) {
            json_t *cluster = find_or_add(clusters, string_at(record, "cluster"));
            json_array_append(json_object_get(cluster, kinds[kind].key), record);
        }
    }
    return true;
}

static void add_watched(json_t *clusters, const json_t *status, const struct options *options)
{
    json_t *watched;
    size_t i;

    json_array_foreach (json_object_get(status, "clusters"), i, watched) {
        if (options->cluster && !is(watched, "name", options->cluster))
            continue;
        json_t *cluster = find_or_add(clusters, string_at(watched, "name"));
        json_object_set_new(cluster, "watched", json_true());
        if (!has(watched, "stall") || options->until_usec)
            continue;
        json_t *stall = json_object_get(watched, "stall");
        json_object_set(stall, "cluster", json_object_get(watched, "name"));
        json_object_set(stall, "time_usec", json_object_get(status, "time_usec"));
        json_object_set_new(stall, "running", json_true());
        json_array_append(json_object_get(cluster, "stalls"), stall);
    }
}

/* A cluster that has gone may have no record in the period, but a misspelt name has none at all. */
static bool add_if_ever_seen(json_t *clusters, const struct options *options)
{
    json_auto_t *ever = json_array();

    if (!add_records(ever,
                     &(struct options){.socket = options->socket, .cluster = options->cluster}, 1))
        return false;
    if (json_array_size(ever) == 0) {
        complain(
            "no cluster \"%s\" is watched or has a history; status lists those that are watched",
            options->cluster);
        return false;
    }
    return find_or_add(clusters, options->cluster);
}

/* Prints the error, if it returns NULL. */
static json_t *gather(const struct options *options, const json_t *status)
{
    json_auto_t *clusters = json_array();
    struct options query = *options;
    json_t *cluster;
    size_t i;

    query.until_usec = options->until_usec ?: (uint64_t)number_at(status, "time_usec");
    query.since_usec =
        options->since_usec ?: query.until_usec - MIN(query.until_usec, DEFAULT_PERIOD_USEC);
    if (query.since_usec > query.until_usec) {
        complain("--since is in the future; give an earlier time");
        return NULL;
    }
    if (!add_records(clusters, &query, 0))
        return NULL;
    add_watched(clusters, status, options);
    if (options->cluster && json_array_size(clusters) == 0 && !add_if_ever_seen(clusters, options))
        return NULL;
    json_array_foreach (clusters, i, cluster)
        comparison_add(cluster);
    return OBJECT({"protocol", field_count(API_PROTOCOL)},
                  {"since_usec", field_count(query.since_usec)},
                  {"until_usec", field_count(query.until_usec)},
                  {"commit_latency_target_usec",
                   json_incref(json_object_get(status, "commit_latency_target_usec"))},
                  {"probes", json_incref(json_object_get(status, "probes"))},
                  {"clusters", json_incref(clusters)});
}

static int run(const struct options *options)
{
    if (!options->json && isatty(STDOUT_FILENO))
        return complain("the report is a page of HTML; redirect it: ckptctl report > report.html");

    json_auto_t *status = ask_status(&(struct options){.socket = options->socket});
    json_auto_t *report = status ? gather(options, status) : NULL;
    if (!report)
        return EXIT_FAILURE;
    if (options->json)
        print_json(report);
    else
        page_print(report);
    return EXIT_SUCCESS;
}

const struct command report_command = {
    .name = "report",
    .summary = "a page of HTML about a period, to read or to pass on",
    .details = "Writes one self-contained page: commit latency and the backlog over time, before "
               "and after each change of policy, the stalls and the checkpoints. Without --since, "
               "the period is 24 hours long. JSON has the records and the comparison.",
    .example = "ckptctl report --since 7d > report.html",
    .options = TAKES_PERIOD,
    .run = run,
};
