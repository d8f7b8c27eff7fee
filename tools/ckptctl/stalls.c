#include "stalls.h"

#include "base/cleanup.h"
#include "commands.h"
#include "output.h"
#include "protocol/json.h"
#include "tools/client/values.h"
#include "verdicts.h"

void stall_print(const json_t *stall, const char *cluster)
{
    CLEANUP(free_memory) char *title = verdict_title(stall);
    CLEANUP(free_memory) char *evidence = verdict_evidence(stall);

    heading("%s, cluster %s, %s%s", as_time(number_at(stall, "start_usec")).text, cluster,
            DURATION_AT(stall, "duration_usec"), is_true(stall, "running") ? " so far" : "");
    toned_row(TONE_BAD, "Verdict", "%s", title);
    row("Commits", "waited for %s of it; the longest flush took %s",
        DURATION_AT(stall, "slow_usec"), DURATION_AT(stall, "longest_usec"));
    row("Evidence", "%s", evidence);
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
static bool is_last_of_its_kind(const json_t *stalls, size_t index)
{
    const char *verdict = string_at(json_array_get(stalls, index), "verdict");

    while (++index < json_array_size(stalls))
        if (is(json_array_get(stalls, index), "verdict", verdict))
            return false;
    return true;
}

static void print_stalls(const json_t *stalls, const json_t *status)
{
    const json_t *probes = json_object_get(status, "probes");
    json_t *stall;
    size_t i;

    json_array_foreach (stalls, i, stall) {
        fputs(i ? "\n" : "", stdout);
        stall_print(stall, string_at(stall, "cluster"));
        if (is_last_of_its_kind(stalls, i))
            row("Remedy", "%s", verdict_remedy(stall));
    }
    if (is(probes, "state", "off"))
        paragraph("Stalls cannot be seen while the probes are off: %s.",
                  string_at(probes, "reason"));
    else if (json_array_size(stalls) == 0)
        paragraph(
            "No stall was seen: commits did not keep waiting for over %s. If queries were slow "
            "while ckptd was watching, look at locks, reads, the CPU or the network before the "
            "checkpoint.",
            DURATION_AT(status, "commit_latency_target_usec"));
}

static int run(const struct options *options)
{
    json_auto_t *stalls = ask_records(options, "stalls", "stalls");
    json_auto_t *status = stalls ? ask_status(&(struct options){.socket = options->socket}) : NULL;

    if (!status)
        return EXIT_FAILURE;
    add_running(stalls, status, options);
    if (options->json) {
        json_auto_t *all =
            OBJECT({"protocol", field_count(API_PROTOCOL)}, {"stalls", json_incref(stalls)});
        print_json(all);
    } else {
        print_stalls(stalls, status);
    }
    return EXIT_SUCCESS;
}

const struct command stalls_command = {
    .name = "stalls",
    .summary = "each period of slow commits, with a verdict and its evidence",
    .details =
        "Lists the periods in which commits kept waiting for the disk, and says whose work the "
        "disk was doing. With no period or limit, it lists the latest 20.",
    .example = "ckptctl stalls --since 12h",
    .options = TAKES_PERIOD | TAKES(OPTION_LIMIT),
    .run = run,
};
