#include "status_text.h"

#include <stdarg.h>
#include <stdbool.h>
#include <string.h>

#include "daemon/cleanup.h"
#include "daemon/text.h"
#include "units.h"

#define COLUMNS 79
#define INDENT  14

static const char *string_at(const json_t *object, const char *key)
{
    const char *value = json_string_value(json_object_get(object, key));
    return value ? value : "";
}

static bool is(const json_t *object, const char *key, const char *value)
{
    return strcmp(string_at(object, key), value) == 0;
}

static bool has(const json_t *object, const char *key)
{
    return json_object_get(object, key) && !json_is_null(json_object_get(object, key));
}

static double number_at(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

#define BYTES_AT(object, key)    as_bytes(number_at(object, key)).text
#define DURATION_AT(object, key) as_duration(number_at(object, key)).text

/* All output passes through here, to be made safe and folded. With no label, it is a heading. */
__attribute__((format(printf, 2, 3))) static void row(const char *label, const char *format, ...)
{
    va_list list;

    va_start(list, format);
    CLEANUP(free_memory) char *raw = text_format(format, list);
    va_end(list);
    CLEANUP(free_memory) char *text = text_as_printable(raw);

    const char *rest = text;
    for (int column = label ? printf("  %-*s", INDENT - 2, label) : 0;; column = INDENT) {
        size_t room = (size_t)(COLUMNS - column);
        const char *end = strlen(rest) > room ? memrchr(rest, ' ', room + 1) : NULL;
        if (!end)
            break;
        printf("%.*s\n%*s", (int)(end - rest), rest, INDENT, "");
        rest = end + 1;
    }
    puts(rest);
}

static void print_probes(const json_t *status)
{
    const json_t *probes = json_object_get(status, "probes");
    const char *name;
    json_t *proof;

    row(NULL, "ckptd %s, probes %s", string_at(status, "version"), string_at(probes, "state"));
    if (is(probes, "state", "off")) {
        row("Because", "%s", string_at(probes, "reason"));
        row("Missing", "dirty bytes by file, and the latency of writeback, fsyncs and WAL flushes; "
                       "files that change are swept whole instead");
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
    if (is(cluster, "policy", "observe"))
        return "not paced: the policy is observe";
    if (is(checkpoint, "exemption", "immediate"))
        return "not paced: it is immediate, or has been behind schedule from its start";
    if (is(checkpoint, "exemption", "margin"))
        return "no longer held back, so that it ends on time";
    if (is(checkpoint, "exemption", "duty"))
        return "not held back: the checkpointer has something urgent to do";
    return "paced";
}

static void print_checkpoint(const json_t *cluster)
{
    const json_t *checkpoint = json_object_get(cluster, "checkpoint");

    if (is(cluster, "module", "absent")) {
        row("Checkpoint", "unknown: the module is not attached");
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
    row("Pacing", "%s; its writes waited %s, its fsyncs %s", pacing_of(cluster, checkpoint),
        DURATION_AT(checkpoint, "write_delay_usec"), DURATION_AT(checkpoint, "sync_delay_usec"));
}

static void print_latency(const char *label, const json_t *meter)
{
    if (has(meter, "mean_usec"))
        row(label, "%s each, %.0f a second", DURATION_AT(meter, "mean_usec"),
            number_at(meter, "per_second"));
}

static void print_cluster(const json_t *cluster)
{
    const json_t *dirtiest = json_array_get(json_object_get(cluster, "dirtiest_files"), 0);

    putchar('\n');
    row(NULL, "Cluster %s, policy %s", string_at(cluster, "name"), string_at(cluster, "policy"));
    row("Directory", "%s", string_at(cluster, "data_directory"));
    print_checkpoint(cluster);
    row("Backlog", "%s%s dirty; ckptd has drained %s",
        is(cluster, "dirty_bytes_basis", "upper_bound")   ? "at most "
        : is(cluster, "dirty_bytes_basis", "lower_bound") ? "at least "
                                                          : "",
        BYTES_AT(cluster, "dirty_bytes"), BYTES_AT(cluster, "drained_bytes"));
    if (number_at(cluster, "sync_forecast_usec") > 0)
        row("Forecast", "%s to shrink that for the fsyncs",
            DURATION_AT(cluster, "sync_forecast_usec"));
    if (dirtiest)
        row("Dirtiest", "%s in %s", BYTES_AT(dirtiest, "dirty_bytes"), string_at(dirtiest, "path"));
    print_latency("WAL flush", json_object_get(cluster, "wal_flushes"));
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
    row("Capacity", "%s%.0f requests and %s%s a second%s", has_iops ? "" : "at least ",
        number_at(has_iops ? capacity : at_least, "iops"), has_bytes ? "" : "at least ",
        BYTES_AT(has_bytes ? capacity : at_least, "bytes_per_second"),
        has_iops || has_bytes ? "" : "; not yet seen saturated");
}

static const char *limit_of(const json_t *device)
{
    static const char *const phrases[][2] = {
        {"none", "keeping up"},
        {"pace", "held to what the device has been seen to take"},
        {"queue", "giving way, since requests are queueing"},
        {"max_rate", "held to max_rate"},
        {"overload", "overloaded: the backlog needs more than the device takes calmly"},
        {"frozen", "stopped, since the device completes nothing"},
    };
    if (json_is_true(json_object_get(device, "standing_aside")))
        return "standing aside, since the device needs no help";
    for (size_t i = 0; i < LENGTH(phrases); i++)
        if (is(device, "limit", phrases[i][0]))
            return phrases[i][1];
    return string_at(device, "limit");
}

static void print_traffic(const char *label, const json_t *meter)
{
    if (has(meter, "mean_usec"))
        row(label, "%.0f requests and %s a second, %s each", number_at(meter, "per_second"),
            BYTES_AT(meter, "bytes_per_second"), DURATION_AT(meter, "mean_usec"));
}

static void print_device(const json_t *device)
{
    putchar('\n');
    row(NULL, "Device %s", string_at(device, "name"));
    print_capacity(device);
    if (has(device, "cache_bytes"))
        row("Write cache", "about %s", BYTES_AT(device, "cache_bytes"));
    print_traffic("Reads", json_object_get(device, "reads"));
    print_traffic("Writes", json_object_get(device, "writes"));
    row("Drain", "%.0f requests and %s a second; %s", number_at(device, "drain_iops"),
        BYTES_AT(device, "drain_bytes_per_second"), limit_of(device));
}

void status_print(const json_t *status)
{
    json_t *each;
    size_t i;

    print_probes(status);
    json_array_foreach (json_object_get(status, "alerts"), i, each)
        row(is(each, "severity", "critical") ? "CRITICAL" : "Warning", "%s",
            string_at(each, "message"));
    if (json_array_size(json_object_get(status, "clusters")) == 0)
        row(NULL, "No running cluster has been found; ckptd looks every 5 s.");
    json_array_foreach (json_object_get(status, "clusters"), i, each)
        print_cluster(each);
    json_array_foreach (json_object_get(status, "devices"), i, each)
        print_device(each);
}
