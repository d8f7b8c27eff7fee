#include "doctor_cluster.h"

#include <math.h>
#include <unistd.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "doctor_host.h"
#include "figures.h"
#include "findings.h"
#include "pg_settings.h"
#include "tools/client/values.h"

#define MEGABYTE (1024.0 * 1024)

#define LOW_COMPLETION_TARGET 0.7

/* One stall may be how ckptd learned the disk. */
#define RECURRING_STALLS  2
#define RECENT_STALL_USEC (24 * 3600e6)

#define LONG_EXPIRY_SECONDS 600

/* WAL is counted in whole segments, so a checkpoint that it brings on may come this much early. */
#define NEARLY 0.6

static double setting(const json_t *settings, const char *name)
{
    return strtod(string_at(settings, name), NULL);
}

static void check_memory_limit(json_t *findings, const json_t *cluster)
{
    const char *field = "cgroup_dirty_threshold_bytes";

    if (has(cluster, field) && number_at(cluster, field) < LOW_BACKGROUND_BYTES)
        found_advice(findings, "memory.max",
                     SAY("Under its cgroup's memory limit, the kernel's flusher wakes at only %s "
                         "of dirty data, and does not pace itself.",
                         BYTES_AT(cluster, field)),
                     SAY("Raise memory.max and memory.high, or lower shared_buffers, to leave "
                         "more room for the page cache."));
}

static void check_directories(json_t *findings, const json_t *cluster)
{
    json_t *each;
    size_t i;

    json_array_foreach (json_object_get(cluster, "directories"), i, each)
        if (has(each, "filesystem"))
            found_fine(findings, "filesystem",
                       SAY("%s is on %s, on %s.", string_at(each, "path"),
                           string_at(each, "filesystem"), string_at(each, "device")));
        else
            found_advice(findings, "filesystem",
                         SAY("%s is on a filesystem that ckptd has not been tested on.",
                             string_at(each, "path")),
                         SAY("Move it to ext4 or XFS, or give this cluster policy = observe."));
}

static void check_policy(json_t *findings, const json_t *cluster)
{
    if (is_true(cluster, "paused"))
        found_advice(findings, "policy", SAY("ckptd is paused for this cluster."),
                     SAY("ckptctl resume"));
    if (is(cluster, "policy", "observe"))
        found_advice(findings, "policy", SAY("The policy is observe, so ckptd only measures."),
                     SAY("If ckptctl stalls blames the checkpoint or the flusher, set policy = "
                         "adaptive, and reload."));
    else if (!is(cluster, "policy", "adaptive"))
        found_advice(
            findings, "policy",
            SAY("The policy is %s, which is there for comparison.", string_at(cluster, "policy")),
            SAY("Set policy = adaptive, and reload."));
}

static void check_module(json_t *findings, const json_t *cluster, const json_t *settings)
{
    const char *enabled = string_at(settings, "ckptd.enabled");

    if (is(cluster, "module", "attached"))
        found_fine(findings, "module", SAY("The module is attached."));
    else if (!has(cluster, "checkpointer_pid"))
        found_advice(findings, "module", SAY("The cluster is not running."),
                     SAY("Start it, and run doctor again."));
    else if (!strstr(string_at(settings, "shared_preload_libraries"), "ckptd"))
        found_advice(findings, "module",
                     SAY("The module is not attached, so checkpoints are neither paced nor timed."),
                     SAY("Add ckptd to shared_preload_libraries, and restart the server."));
    else if (strcasecmp(enabled, "off") == 0 || (*enabled && strchr("fFnN0", *enabled)))
        found_advice(findings, "ckptd.enabled", SAY("The module is switched off."),
                     SAY("Set ckptd.enabled = on, and reload the server."));
    else
        found_problem(findings, "module",
                      SAY("shared_preload_libraries lists the module, but it has not attached."),
                      SAY("Restart the server if that is new. Otherwise its log says why; "
                          "ckptd.socket must name the daemon's pace.sock."));
}

static void check_settings(json_t *findings, const json_t *settings)
{
    size_t before = json_array_size(findings);

    if (is(settings, "fsync", "off"))
        found_problem(findings, "fsync",
                      SAY("fsync is off: a power cut can corrupt the cluster, and there are no "
                          "fsyncs to pace or to time."),
                      SAY("Set fsync = on."));
    if (is(settings, "data_sync_retry", "on"))
        found_problem(findings, "data_sync_retry",
                      SAY("data_sync_retry is on. On Linux, a second fsync succeeds on data that "
                          "the first has lost."),
                      SAY("Set data_sync_retry = off, and restart the server."));
    if (is(settings, "checkpoint_flush_after", "0"))
        found_advice(
            findings, "checkpoint_flush_after",
            SAY("checkpoint_flush_after is 0, so the checkpointer's writes cannot be held."),
            SAY("Set checkpoint_flush_after = 256kB, the default."));
    if (setting(settings, "backend_flush_after") > 0)
        found_advice(findings, "backend_flush_after",
                     SAY("backend_flush_after is set. Its unsorted flushes can overload a disk "
                         "that would take the same pages sorted."),
                     SAY("Set backend_flush_after = 0, the default, while ckptd is draining."));
    if (has(settings, "checkpoint_completion_target") &&
        setting(settings, "checkpoint_completion_target") < LOW_COMPLETION_TARGET)
        found_advice(findings, "checkpoint_completion_target",
                     SAY("checkpoint_completion_target is %g, which crowds the writes into that "
                         "share of the interval.",
                         setting(settings, "checkpoint_completion_target")),
                     SAY("Set checkpoint_completion_target = 0.9. ckptd ends the writes sooner "
                         "when it must."));
    if (json_array_size(findings) == before)
        found_fine(findings, "settings",
                   SAY("Its settings for checkpoints and flushes suit ckptd."));
}

static size_t paced_stalls(const json_t *stalls, const char *verdict)
{
    double since_usec = (double)calendar_usec() - RECENT_STALL_USEC;
    size_t count = 0, i;
    json_t *each;

    json_array_foreach (stalls, i, each)
        count += is(each, "verdict", verdict) && is(each, "policy", "adaptive") &&
                 number_at(each, "time_usec") >= since_usec;
    return count;
}

/* What helps where the drain is at work, and commits stall all the same. */
static void check_stalls(json_t *findings, const json_t *cluster, const json_t *stalls,
                         const json_t *settings)
{
    size_t by_flusher = paced_stalls(stalls, "flusher");
    size_t by_writeback =
        by_flusher + paced_stalls(stalls, "checkpoint") + paced_stalls(stalls, "overload");
    double expiry = kernel_expiry_seconds();

    if (by_flusher >= RECURRING_STALLS && expiry >= USUAL_EXPIRY_SECONDS &&
        expiry < LONG_EXPIRY_SECONDS)
        found_advice(
            findings, "vm.dirty_expire_centisecs",
            SAY("The kernel's flusher has stalled commits %zu times in a day, in spite of "
                "the drain. It writes each dirty file whole after %.0f s.",
                by_flusher, expiry),
            SAY("sysctl vm.dirty_expire_centisecs=%d makes that rarer. What other programs "
                "do not sync may then wait ten minutes for the disk.",
                LONG_EXPIRY_SECONDS * 100));
    if (by_writeback >= RECURRING_STALLS && !is(cluster, "module", "attached") &&
        setting(settings, "bgwriter_flush_after") > 0)
        found_advice(
            findings, "bgwriter_flush_after",
            SAY("Commits stall in spite of the drain. Without the module, the background "
                "writer's unsorted flushes take disk time that the drain would use better."),
            SAY("Add the module. Until then, set bgwriter_flush_after = 0."));
}

/* Where the cause is not known, the WAL since the checkpoint before gives it away. */
static bool is_by_wal(const json_t *checkpoint, const json_t *settings)
{
    double allowed = setting(settings, "max_wal_size") * MEGABYTE /
                     (1 + setting(settings, "checkpoint_completion_target"));

    return has(checkpoint, "cause")
               ? is(checkpoint, "cause", "wal")
               : allowed > 0 && number_at(checkpoint, "wal_bytes") >= NEARLY * allowed;
}

static void check_wal_size(json_t *findings, const json_t *checkpoints, const json_t *settings)
{
    size_t by_wal = 0, count = json_array_size(checkpoints);
    double bytes = 0, seconds = 0;

    for (size_t i = 0; i < count; i++) {
        const json_t *each = json_array_get(checkpoints, i);
        by_wal += is_by_wal(each, settings);
        if (i > 0 && is_by_wal(each, settings)) {
            bytes += number_at(each, "wal_bytes");
            seconds += (number_at(each, "time_usec") -
                        number_at(json_array_get(checkpoints, i - 1), "time_usec")) /
                       1e6;
        }
    }

    double needed = seconds > 0 ? bytes / seconds * setting(settings, "checkpoint_timeout") *
                                      (1 + setting(settings, "checkpoint_completion_target"))
                                : 0;
    if (by_wal < 2 || 2 * by_wal < count ||
        (needed > 0 && needed < setting(settings, "max_wal_size") * MEGABYTE)) {
        if (count > 1)
            found_fine(findings, "max_wal_size",
                       SAY("max_wal_size leaves checkpoints their time."));
        return;
    }
    found_problem(findings, "max_wal_size",
                  SAY("max_wal_size is too small: WAL volume brought on %zu of the last %zu "
                      "checkpoints, which leaves no time to pace them.",
                      by_wal, count),
                  needed > 0 ? SAY("Raise max_wal_size from %s to %.0fGB, for one each "
                                   "checkpoint_timeout at that rate, if pg_wal has the room.",
                                   as_bytes(setting(settings, "max_wal_size") * MEGABYTE).text,
                                   ceil(needed / MEGABYTE / 1024))
                             : SAY("Raise max_wal_size, until checkpoints come by time."));
}

void doctor_cluster(json_t *findings, const json_t *cluster, const json_t *checkpoints,
                    const json_t *stalls)
{
    static const char *const names[] = {"max_wal_size",
                                        "checkpoint_timeout",
                                        "checkpoint_completion_target",
                                        "checkpoint_flush_after",
                                        "backend_flush_after",
                                        "bgwriter_flush_after",
                                        "fsync",
                                        "data_sync_retry",
                                        "shared_preload_libraries",
                                        "ckptd.enabled",
                                        NULL};
    const char *why;
    json_auto_t *settings =
        pg_settings_read(string_at(cluster, "data_directory"),
                         (pid_t)number_at(cluster, "checkpointer_pid"), names, &why);

    check_directories(findings, cluster);
    check_memory_limit(findings, cluster);
    check_policy(findings, cluster);
    check_module(findings, cluster, settings);
    if (settings)
        check_settings(findings, settings);
    else
        found_advice(findings, "settings", SAY("Its settings have not been checked: %s.", why),
                     SAY("%s them with docs/install.md.",
                         geteuid() == 0 ? "Compare" : "Run doctor with sudo, or compare"));
    check_stalls(findings, cluster, stalls, settings);
    if (settings || has(json_array_get(checkpoints, 0), "cause"))
        check_wal_size(findings, checkpoints, settings);
}
