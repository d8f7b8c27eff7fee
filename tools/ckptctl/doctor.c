#include "base/cleanup.h"
#include "commands.h"
#include "doctor_cluster.h"
#include "doctor_host.h"
#include "findings.h"
#include "output.h"
#include "protocol/json.h"
#include "protocol/values.h"

/* The timeline of a day. All of the checkpoints and stalls are looked at. */
#define RECENT_POINTS 8640

static void add_section(json_t *all, json_t *findings, json_t *cluster_name)
{
    json_t *finding;
    size_t i;

    json_array_foreach (findings, i, finding) {
        json_object_set(finding, "cluster", cluster_name);
        json_array_append(all, finding);
    }
}

static json_t *examine(const struct options *options)
{
    CLEANUP(free_memory) char *error = NULL;
    json_auto_t *status = fetch_status(options, &error), *host = json_array();
    json_t *all = json_array(), *cluster;
    size_t i;

    if (!status)
        found_problem(host, "daemon", SAY("%s.", error),
                      SAY("Mend that, and run doctor again: the clusters have not been checked."));
    doctor_host(host, status);
    add_section(all, host, json_null());

    json_array_foreach (json_object_get(status, "clusters"), i, cluster) {
        struct options one = {.socket = options->socket, .cluster = string_at(cluster, "name")};
        CLEANUP(free_memory) char *unread = NULL;
        json_auto_t *checkpoints = fetch_records(&one, "history", "checkpoints", 0, &unread);
        json_auto_t *stalls = unread ? NULL : fetch_records(&one, "stalls", "stalls", 0, &unread);
        json_auto_t *points =
            unread ? NULL : fetch_records(&one, "timeline", "points", RECENT_POINTS, &unread);
        json_auto_t *findings = json_array();

        if (unread)
            found_problem(findings, "history", SAY("%s.", unread),
                          SAY("Check the daemon's state_dir, and its device."));
        doctor_cluster(findings, cluster, checkpoints, stalls, points);
        add_section(all, findings, json_object_get(cluster, "name"));
    }
    return all;
}

static size_t count_level(const json_t *findings, const char *level)
{
    size_t count = 0, i;
    json_t *finding;

    json_array_foreach (findings, i, finding)
        count += is(finding, "level", level);
    return count;
}

static void print_findings(const json_t *findings)
{
    size_t problems = count_level(findings, "problem"), advice = count_level(findings, "advice"), i;
    json_t *finding;

    heading("This host");
    json_array_foreach (findings, i, finding) {
        if (i > 0 &&
            !is(json_array_get(findings, i - 1), "cluster", string_at(finding, "cluster"))) {
            putchar('\n');
            heading("Cluster %s", string_at(finding, "cluster"));
        }
        if (is(finding, "level", "ok"))
            toned_row(TONE_GOOD, "ok", "%s", string_at(finding, "message"));
        else if (is(finding, "level", "advice"))
            toned_row(TONE_WARY, "Advice", "%s", string_at(finding, "message"));
        else
            toned_row(TONE_BAD, "PROBLEM", "%s", string_at(finding, "message"));
        if (has(finding, "fix"))
            row("", "Fix: %s", string_at(finding, "fix"));
    }
    putchar('\n');
    paragraph("%zu %s, %zu %s of advice.", problems, problems == 1 ? "problem" : "problems", advice,
              advice == 1 ? "piece" : "pieces");
}

static int run(const struct options *options)
{
    json_t *findings = examine(options);
    json_auto_t *all = OBJECT({"findings", findings});

    if (options->json)
        print_json(all);
    else
        print_findings(findings);
    return count_level(findings, "problem") ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "check the host, the clusters and their settings, and give fixes",
    .details =
        "Checks the kernel, the daemon's privileges, the filesystems, the module, and "
        "PostgreSQL's and the kernel's settings. It changes nothing, and exits with 1 if it "
        "finds a problem. To read a cluster's settings it runs \"postgres -C\" and psql as that "
        "cluster's user, which takes root or that user.",
    .example = "sudo ckptctl doctor",
    .options = TAKES(OPTION_CLUSTER),
    .run = run,
};
