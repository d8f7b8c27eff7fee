#include "status.h"

#include "base/cleanup.h"
#include "commands.h"
#include "output.h"
#include "protocol/values.h"
#include "verdicts.h"

static void print_probes(const json_t *status)
{
    const json_t *probes = json_object_get(status, "probes");
    const char *name;
    json_t *proof;

    heading("ckptd %s, probes %s", string_at(status, "version"), string_at(probes, "state"));
    if (is(probes, "state", "off")) {
        row("Because", "%s", string_at(probes, "reason"));
        row("Missing", "dirty bytes by file, and the latency of writeback, fsyncs and WAL flushes; "
                       "files that change are scanned whole instead");
    } else if (has(probes, "reason")) {
        row("Untested", "%s", string_at(probes, "reason"));
    } else {
        json_object_foreach (json_object_get(probes, "signals"), name, proof)
            if (!is(json_object_get(probes, "signals"), name, "proven"))
                row("Missing", "%s, which failed its self-test", name);
    }
}

static const char *pacing_of(const json_t *cluster, const json_t *checkpoint)
{
    if (is_true(cluster, "paused"))
        return "not paced: ckptd is paused";
    if (is(cluster, "policy", "observe"))
        return "not paced: the policy is observe";
    if (is(checkpoint, "exemption", "immediate"))
        return "not paced: somebody may be waiting for it";
    if (is(checkpoint, "exemption", "margin"))
        return "no longer held back, so that it ends on time";
    if (is(checkpoint, "exemption", "duty"))
        return "not held back: the checkpointer has something urgent to do";
    if (is(checkpoint, "exemption", "direct_io"))
        return "not paced: the server uses direct I/O";
    return "paced";
}

static void print_checkpoint(const json_t *cluster)
{
    const json_t *checkpoint = json_object_get(cluster, "checkpoint");

    if (is(cluster, "module", "absent")) {
        const json_t *last = json_object_get(cluster, "last_checkpoint");
        row("Checkpoint", "unknown: the module is not attached%s%s",
            has(last, "id") ? "; one ended at " : "",
            has(last, "id") ? as_clock(number_at(last, "time_usec")).text : "");
        return;
    }
    if (!has(cluster, "checkpoint")) {
        row("Checkpoint", "none has run yet; the module is attached");
        return;
    }

    if (is(cluster, "phase", "idle"))
        row("Checkpoint", "none is running; the last took %s",
            DURATION_AT(checkpoint, "elapsed_usec"));
    else if (is(cluster, "phase", "write"))
        row("Checkpoint", "writing, %.0f%% done after %s; due in %s",
            100 * number_at(checkpoint, "progress"), DURATION_AT(checkpoint, "elapsed_usec"),
            DURATION_AT(checkpoint, "deadline_usec"));
    else
        row("Checkpoint", "syncing, %.0f files done after %s; due in %s",
            number_at(checkpoint, "files_synced"), DURATION_AT(checkpoint, "elapsed_usec"),
            DURATION_AT(checkpoint, "deadline_usec"));
    if (is(cluster, "phase", "idle"))
        row("Pacing", "its writes waited %s, its fsyncs %s",
            DURATION_AT(checkpoint, "write_delay_usec"),
            DURATION_AT(checkpoint, "sync_delay_usec"));
    else
        row("Pacing", "%s; its writes waited %s, its fsyncs %s", pacing_of(cluster, checkpoint),
            DURATION_AT(checkpoint, "write_delay_usec"),
            DURATION_AT(checkpoint, "sync_delay_usec"));
}

static void print_latency(const char *label, const json_t *meter)
{
    if (has(meter, "mean_usec"))
        row(label, "%s each, %.0f a second", DURATION_AT(meter, "mean_usec"),
            number_at(meter, "per_second"));
}

static void print_commits(const json_t *cluster)
{
    const json_t *commits = json_object_get(cluster, "commits"),
                 *stall = json_object_get(cluster, "stall");

    if (has(commits, "p99_usec"))
        row("WAL flush", "p99 %s, longest %s; %.0f a second", DURATION_AT(commits, "p99_usec"),
            DURATION_AT(commits, "longest_usec"),
            number_at(json_object_get(cluster, "wal_flushes"), "per_second"));
    else if (has(cluster, "commits"))
        row("WAL flush", "none lately");
    if (has(cluster, "commits") && !has(cluster, "waits"))
        row("", "what sessions wait for is not seen without the module");
    if (has(cluster, "stall")) {
        CLEANUP(free_memory) char *title = verdict_title(stall);
        toned_row(TONE_BAD, "Stalling", "for %s: %s", DURATION_AT(stall, "duration_usec"), title);
    }
}

static void print_cluster(const json_t *cluster)
{
    const json_t *dirtiest = json_array_get(json_object_get(cluster, "dirtiest_files"), 0);

    putchar('\n');
    heading("Cluster %s, policy %s", string_at(cluster, "name"), string_at(cluster, "policy"));
    row("Directory", "%s", string_at(cluster, "data_directory"));
    if (!has(cluster, "checkpointer_pid"))
        row("Server", "none has been found running there");
    else if (has(cluster, "replay_bytes"))
        row("Server", "%s; a crash would replay %s of WAL", string_at(cluster, "role"),
            BYTES_AT(cluster, "replay_bytes"));
    else if (has(cluster, "role"))
        row("Server", "%s", string_at(cluster, "role"));
    if (has(cluster, "paused_until_usec"))
        toned_row(TONE_WARY, "Paused", "until %s",
                  as_time(number_at(cluster, "paused_until_usec")).text);
    else if (is_true(cluster, "paused"))
        toned_row(TONE_WARY, "Paused", "until \"ckptctl resume\"");
    row("Limit", "%s", string_at(cluster, "explanation"));
    print_commits(cluster);
    print_checkpoint(cluster);
    row("Backlog", "%s%s dirty; ckptd has drained %s",
        is(cluster, "dirty_bytes_basis", "upper_bound")   ? "at most "
        : is(cluster, "dirty_bytes_basis", "lower_bound") ? "at least "
                                                          : "",
        BYTES_AT(cluster, "dirty_bytes"), BYTES_AT(cluster, "drained_bytes"));
    if (number_at(cluster, "unmapped_bytes") > 0)
        row("", "and up to %s more, which the probes' maps had no room for",
            BYTES_AT(cluster, "unmapped_bytes"));
    if (number_at(cluster, "sync_forecast_usec") > 0)
        row("Forecast", "%s to sync", DURATION_AT(cluster, "sync_forecast_usec"));
    else if (has(cluster, "sync_forecast_usec") && is(cluster, "dirty_bytes_basis", "exact"))
        row("Forecast", "the device can take the fsyncs at once");
    if (dirtiest)
        row("Dirtiest", "%s in %s", BYTES_AT(dirtiest, "dirty_bytes"), string_at(dirtiest, "path"));
    print_latency("Data fsync", json_object_get(cluster, "data_fsyncs"));
    print_latency("Writeback", json_object_get(cluster, "writeback"));
}

static void print_capacity(const json_t *device)
{
    const json_t *capacity = json_object_get(device, "capacity");
    const json_t *at_least = json_object_get(device, "capacity_at_least");
    bool has_iops = has(capacity, "iops"), has_bytes = has(capacity, "bytes_per_second");

    if (!has(device, "capacity") && !has(device, "capacity_at_least")) {
        row("Capacity", "unknown: it has been idle");
        return;
    }
    row("Capacity", "%s%s and %s%s a second%s", has_iops ? "" : "at least ",
        as_requests(number_at(has_iops ? capacity : at_least, "iops")).text,
        has_bytes ? "" : "at least ", BYTES_AT(has_bytes ? capacity : at_least, "bytes_per_second"),
        has_iops || has_bytes ? "" : "; not yet seen saturated");
    if (has(device, "io_max"))
        row("", "under the io.max of the cluster's cgroup");
    else if (has(device, "capacity_error"))
        row("", "measured, give or take %.0f%%", 100 * number_at(device, "capacity_error"));
}

static void print_use(const json_t *device)
{
    const json_t *demand = json_object_get(device, "demand");

    if (has(device, "use"))
        row("Use", "%.0f%% of that", 100 * number_at(device, "use"));
    if (has(device, "demand"))
        toned_row(is_true(device, "overloaded") ? TONE_BAD : TONE_PLAIN, "Demand",
                  "%s and %s a second%s", as_requests(number_at(demand, "iops")).text,
                  BYTES_AT(demand, "bytes_per_second"),
                  is_true(device, "overloaded") ? ": overloaded" : "");
}

static const char *limit_of(const json_t *device)
{
    static const char *const phrases[][2] = {
        {"none", "keeping up"},
        {"pace", "held to what the device has been seen to take"},
        {"queue", "giving way, since requests are queueing"},
        {"io_max", "held to the cgroup's io.max"},
        {"max_rate", "held to max_rate"},
        {"overload", "behind: the backlog needs more than the device takes calmly"},
        {"frozen", "stopped, since the device completes nothing"},
    };
    if (is_true(device, "standing_aside"))
        return "standing aside, since the device needs no help";
    for (size_t i = 0; i < LENGTH(phrases); i++)
        if (is(device, "limit", phrases[i][0]))
            return phrases[i][1];
    return string_at(device, "limit");
}

static void print_traffic(const char *label, const json_t *meter)
{
    if (has(meter, "mean_usec"))
        row(label, "%s and %s a second, %s each", as_requests(number_at(meter, "per_second")).text,
            BYTES_AT(meter, "bytes_per_second"), DURATION_AT(meter, "mean_usec"));
}

static void print_device(const json_t *device)
{
    putchar('\n');
    heading("Device %s", string_at(device, "name"));
    print_capacity(device);
    print_use(device);
    if (has(device, "cache_bytes"))
        row("Write cache", "about %s", BYTES_AT(device, "cache_bytes"));
    print_traffic("Reads", json_object_get(device, "reads"));
    print_traffic("Writes", json_object_get(device, "writes"));
    row("Drain", "%s and %s a second; %s", as_requests(number_at(device, "drain_iops")).text,
        BYTES_AT(device, "drain_bytes_per_second"), limit_of(device));
}

/* Those that no cluster's own rows show. */
static void print_idle_pauses(const json_t *status)
{
    const json_t *clusters = json_object_get(status, "clusters");
    json_t *each;
    size_t i, j;

    json_array_foreach (json_object_get(status, "pauses"), i, each) {
        for (j = 0; j < json_array_size(clusters) && has(each, "cluster") &&
                    !is(json_array_get(clusters, j), "name", string_at(each, "cluster"));)
            j++;
        if (j == json_array_size(clusters))
            toned_row(TONE_WARY, "Paused", "%s%s",
                      has(each, "cluster") ? string_at(each, "cluster") : "all clusters",
                      has(each, "cluster") ? ", which is not watched now" : "");
    }
}

void status_print(const json_t *status, status_addition *add, void *context)
{
    json_t *each;
    size_t i;

    print_probes(status);
    print_idle_pauses(status);
    json_array_foreach (json_object_get(status, "alerts"), i, each)
        toned_row(is(each, "severity", "critical") ? TONE_BAD : TONE_WARY,
                  is(each, "severity", "critical") ? "CRITICAL" : "Warning", "%s",
                  string_at(each, "message"));
    if (json_array_size(json_object_get(status, "clusters")) == 0)
        heading("No running cluster has been found; ckptd looks every 5 s.");
    json_array_foreach (json_object_get(status, "clusters"), i, each) {
        print_cluster(each);
        if (add)
            add(each, context);
    }
    json_array_foreach (json_object_get(status, "devices"), i, each)
        print_device(each);
}

static int run(const struct options *options)
{
    json_auto_t *status = ask_status(options);

    if (!status)
        return EXIT_FAILURE;
    if (options->json)
        print_json(status);
    else
        status_print(status, NULL, NULL);
    return EXIT_SUCCESS;
}

const struct command status_command = {
    .name = "status",
    .summary = "what each cluster and device is doing, and what limits the pace",
    .details = "Shows each cluster: what limits its pace, its WAL flushes, its checkpoint and "
               "its backlog. Then each device: its capacity, how sure that is, and its use.",
    .example = "ckptctl status --json | jq '.clusters[].dirty_bytes'",
    .options = TAKES(OPTION_CLUSTER),
    .run = run,
};
