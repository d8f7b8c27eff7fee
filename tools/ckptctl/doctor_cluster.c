#include "doctor_cluster.h"

#include <unistd.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "doctor_host.h"
#include "doctor_settings.h"
#include "figures.h"
#include "findings.h"
#include "forecast.h"
#include "protocol/values.h"

/* One stall may be how ckptd learned the disk. */
#define RECURRING_STALLS  2
#define RECENT_STALL_USEC (24 * 3600e6)

#define LONG_EXPIRY_SECONDS 600

/* The flusher wakes at about a tenth of the memory that the page cache may have. */
#define MEMORY_PER_DIRTY_BYTE 10

static void check_memory_limit(json_t *findings, const json_t *cluster)
{
    const char *field = "cgroup_dirty_threshold_bytes";

    if (has(cluster, field) && number_at(cluster, field) < LOW_BACKGROUND_BYTES)
        found_advice(
            findings, "memory.max",
            SAY("Under its cgroup's memory limit, the kernel's flusher wakes at only %s "
                "of dirty data, and does not pace itself.",
                BYTES_AT(cluster, field)),
            SAY("Raise memory.max and memory.high by %s, in its unit (MemoryMax) or its "
                "container's limits, or lower shared_buffers by as much.",
                as_bytes((LOW_BACKGROUND_BYTES - number_at(cluster, field)) * MEMORY_PER_DIRTY_BYTE)
                    .text));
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
                     SAY("If the forecast after a busy day shows a gain, set policy = adaptive, "
                         "and reload."));
    else if (!is(cluster, "policy", "adaptive"))
        found_advice(
            findings, "policy",
            SAY("The policy is %s, which is there for comparison.", string_at(cluster, "policy")),
            SAY("Set policy = adaptive, and reload."));
}

/* A new list replaces the old one, so it must have what is there, or is about to be. */
static void advise_module(json_t *findings, const struct pg_settings *settings)
{
    const char *name = "shared_preload_libraries", *listed = string_at(settings->filed, name);
    char *message = SAY("The module is not attached, so checkpoints are neither paced nor timed.");

    if (!has(settings->filed, name) || !has(settings->running, name)) {
        found_advice(findings, "module", message,
                     SAY("Add ckptd to shared_preload_libraries%s, and restart the server.",
                         settings->is_under_patroni ? " with patronictl edit-config" : ""));
        return;
    }
    CLEANUP(free_memory) char *value = SAY("%s%sckptd", listed, *listed ? "," : "");
    found_advice(findings, "module", message, setting_change(settings, name, value));
    found_setting(findings, value, setting_file(settings, name));
}

/* The server logs that it has no slot for a worker only once, as it starts. */
static void check_sampler(json_t *findings, const json_t *cluster,
                          const struct pg_settings *settings)
{
    const char *name = "max_worker_processes";

    if (!is(cluster, "module", "attached") || has(cluster, "waits") || !settings->statistics ||
        number_at(settings->statistics, "samplers") > 0 ||
        !setting_is(settings, "ckptd.sample_waits", "on"))
        return;

    CLEANUP(free_memory) char *value = SAY("%.0f", setting_number(settings, name) + 1);
    found_advice(findings, name,
                 SAY("The module's worker is not running, so locks and standbys are not seen as "
                     "causes of stalls, and the SQL views fail. It needs a free slot of "
                     "max_worker_processes, which is %s.",
                     setting_text(settings, name)),
                 setting_change(settings, name, value));
    found_setting(findings, value, setting_file(settings, name));
}

static void check_module(json_t *findings, const json_t *cluster,
                         const struct pg_settings *settings)
{
    const char *enabled = setting_text(settings, "ckptd.enabled");

    if (is(cluster, "module", "attached"))
        found_fine(findings, "module", SAY("The module is attached."));
    else if (!has(cluster, "checkpointer_pid"))
        found_advice(findings, "module", SAY("The cluster is not running."),
                     SAY("Start it, and run doctor again."));
    else if (!strstr(setting_text(settings, "shared_preload_libraries"), "ckptd") &&
             !strstr(string_at(settings->filed, "shared_preload_libraries"), "ckptd"))
        advise_module(findings, settings);
    else if (strcasecmp(enabled, "off") == 0 || (*enabled && strchr("fFnN0", *enabled)))
        found_advice(findings, "ckptd.enabled", SAY("The module is switched off."),
                     setting_change(settings, "ckptd.enabled", "on"));
    else
        found_problem(findings, "module",
                      SAY("shared_preload_libraries lists the module, but it has not attached."),
                      SAY("Restart the server if that is new. Otherwise its log says why; "
                          "ckptd.socket must name the daemon's pace.sock."));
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
                         const struct pg_settings *settings)
{
    size_t by_flusher = paced_stalls(stalls, "flusher");
    size_t by_writeback =
        by_flusher + paced_stalls(stalls, "checkpoint") + paced_stalls(stalls, "overload");
    double expiry = kernel_expiry_seconds();

    if (by_flusher >= RECURRING_STALLS && expiry >= USUAL_EXPIRY_SECONDS &&
        expiry < LONG_EXPIRY_SECONDS)
        advise_sysctl(
            findings, "vm.dirty_expire_centisecs", "60000",
            SAY("The kernel's flusher has stalled commits %zu times in a day, in spite of "
                "the drain. It writes each dirty file whole after %.0f s. After ten minutes that "
                "is rarer, but what other programs do not sync waits as long.",
                by_flusher, expiry));
    if (by_writeback >= RECURRING_STALLS && !is(cluster, "module", "attached") &&
        setting_number(settings, "bgwriter_flush_after") > 0)
        found_advice(
            findings, "bgwriter_flush_after",
            SAY("Commits stall in spite of the drain. Without the module, the background "
                "writer's unsorted flushes take disk time that the drain would use better."),
            SAY("Add the module. Until then, set bgwriter_flush_after = 0."));
}

static void check_gain(json_t *findings, const json_t *stalls, const json_t *points)
{
    struct forecast forecast = {0};
    json_t *each;
    size_t i;

    json_array_foreach (points, i, each)
        forecast_add_point(&forecast, each);
    json_array_foreach (stalls, i, each)
        forecast_add_stall(&forecast, each);

    json_auto_t *figures = forecast_figures(&forecast);
    if (!json_is_null(figures))
        found_fine(findings, "forecast", forecast_in_words(figures));
}

void doctor_cluster(json_t *findings, const json_t *cluster, const json_t *checkpoints,
                    const json_t *stalls, const json_t *points)
{
    CLEANUP(pg_settings_free) struct pg_settings settings = pg_settings_read(cluster);

    check_directories(findings, cluster);
    check_memory_limit(findings, cluster);
    check_policy(findings, cluster);
    check_gain(findings, stalls, points);
    check_module(findings, cluster, &settings);
    check_sampler(findings, cluster, &settings);
    if (settings.why_unread)
        found_advice(findings, "settings",
                     SAY("Its settings have not been checked: %s.", settings.why_unread),
                     SAY("%s them with docs/install.md.",
                         geteuid() == 0 ? "Compare" : "Run doctor with sudo, or compare"));
    doctor_settings(findings, &settings, checkpoints, stalls);
    check_stalls(findings, cluster, stalls, &settings);
}
