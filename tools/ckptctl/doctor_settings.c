#include "doctor_settings.h"

#include <math.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "core/measure/sample.h"
#include "figures.h"
#include "findings.h"

#define MEGABYTE (1024.0 * 1024)
#define DAY_USEC (24 * 3600e6)
#define GIGABYTE (1024 * MEGABYTE)

#define LOW_COMPLETION_TARGET 0.7

/* The server rounds down to whole segments, so a checkpoint that WAL brings on may come early. */
#define NEARLY        0.6
#define SEGMENT_BYTES (16 * MEGABYTE)

/* PostgreSQL's own checkpoint_warning. */
#define TOO_FREQUENT_USEC 30e6

/* Page images are worth a mention once they may be this share of so much WAL. */
#define IMAGE_SHARE       0.5
#define TELLING_WAL_BYTES (128 * MEGABYTE)

#define AMPLE_TIMEOUT_SECONDS 900

/* The share of its rounds in which the background writer has had to stop. */
#define OFTEN_CUT_SHORT 0.1

static void add(json_t *findings, const char *level, const struct pg_settings *settings,
                const char *name, const char *value, char *message)
{
    found(findings, level, name, message, setting_change(settings, name, value));
    found_setting(findings, value, setting_file(settings, name));
}

/* Each of the server's lines begins with a prefix, and ends with the message. */
static char *messages_of(const char *log)
{
    CLEANUP(free_memory) char *copy = must(strdup(log));
    char *text, *rest = copy;
    size_t length;
    FILE *out = must(open_memstream(&text, &length));

    for (const char *line; (line = strsep(&rest, "\n"));) {
        const char *message = strstr(line, ":  ");
        fprintf(out, "%s%s", line == copy ? "" : "; ", message ? message + strlen(":  ") : line);
    }
    fclose(out);
    return must(text);
}

static const char *how_to_apply(const struct pg_settings *settings, const json_t *row)
{
    return !is(row, "context", "postmaster") ? "Reload the server"
           : settings->is_under_patroni      ? "Run patronictl restart, replicas first"
                                             : "Restart the server";
}

static void check_files(json_t *findings, const struct pg_settings *settings)
{
    const char *name;
    json_t *row;

    if (settings->error) {
        CLEANUP(free_memory) char *messages = messages_of(settings->error);
        found_problem(findings, "configuration",
                      SAY("The server would not start again. It says: %s", messages),
                      SAY("Mend that before the next restart. Until then, a reload fails too."));
    }
    json_object_foreach (settings->running, name, row)
        /* "postgres -C" prints a module's setting as it is written, which need not be "on". */
        if (has(settings->filed, name) && !strchr(name, '.') &&
            !is(settings->filed, name, string_at(row, "setting")) &&
            (is(row, "source", "default") || is(row, "source", "configuration file")))
            found_advice(findings, name,
                         SAY("The server is running with %s = %s, and its files say %s. A %s is "
                             "pending.",
                             name, string_at(row, "setting"), string_at(settings->filed, name),
                             is(row, "context", "postmaster") ? "restart" : "reload"),
                         SAY("%s, or put the files back.", how_to_apply(settings, row)));
}

/* If the files already have the right value, an edit is no fix. */
static void require(json_t *findings, const struct pg_settings *settings, const char *name,
                    const char *value, const char *danger)
{
    if (!*setting_text(settings, name) || setting_is(settings, name, value))
        return;
    char *message = SAY("%s is %s: %s", name, setting_text(settings, name), danger);
    if (is(settings->filed, name, value))
        found_problem(findings, name, message,
                      SAY("The files say %s, so make that take effect.", value));
    else
        add(findings, "problem", settings, name, value, message);
}

static void check_flushes(json_t *findings, const struct pg_settings *settings)
{
    double target = setting_number(settings, "checkpoint_completion_target");

    require(findings, settings, "fsync", "on",
            "a power cut can corrupt the cluster, and there are no fsyncs to pace or to time.");
    require(findings, settings, "full_page_writes", "on",
            "on ext4 and XFS, a crash can leave torn pages that recovery cannot repair.");
    require(findings, settings, "data_sync_retry", "off",
            "on Linux, a second fsync succeeds on data that the first has lost.");
    if (setting_is(settings, "checkpoint_flush_after", "0"))
        add(findings, "advice", settings, "checkpoint_flush_after", "256kB",
            SAY("checkpoint_flush_after is 0, so the checkpointer's writes cannot be held."));
    if (setting_number(settings, "backend_flush_after") > 0)
        add(findings, "advice", settings, "backend_flush_after", "0",
            SAY("backend_flush_after is set. Its unsorted flushes can overload a disk that would "
                "take the same pages sorted."));
    if (target < LOW_COMPLETION_TARGET)
        add(findings, "advice", settings, "checkpoint_completion_target", "0.9",
            SAY("checkpoint_completion_target is %g, which crowds the writes into that share of "
                "the interval. ckptd ends them sooner when it must.",
                target));
}

static void check_page_images(json_t *findings, const struct pg_settings *settings)
{
    double bytes = number_at(settings->statistics, "wal_bytes");
    double images = number_at(settings->statistics, "page_images");
    double share = fmin(1, images * PAGE_BYTES / fmax(bytes, 1));
    double timeout = setting_number(settings, "checkpoint_timeout");

    /* Compressed images have no known size. */
    if (bytes < TELLING_WAL_BYTES || share < IMAGE_SHARE ||
        !setting_is(settings, "wal_compression", "off"))
        return;
    add(findings, "advice", settings, "wal_compression",
        is_true(json_object_get(settings->running, "wal_compression"), "lz4") ? "lz4" : "on",
        SAY("%.0f images of whole pages are up to %.0f%% of the %s of WAL in pg_stat_wal. "
            "Compressing them takes some CPU time.",
            images, 100 * share, as_bytes(bytes).text));
    if (timeout < AMPLE_TIMEOUT_SECONDS)
        add(findings, "advice", settings, "checkpoint_timeout", "15min",
            SAY("Each page is logged whole again after each checkpoint, and checkpoint_timeout is "
                "%s. A longer one writes less, and makes crash recovery longer.",
                as_duration(timeout * 1e6).text));
}

static void check_bgwriter(json_t *findings, const struct pg_settings *settings)
{
    double pages = setting_number(settings, "bgwriter_lru_maxpages");
    double stops = number_at(settings->statistics, "cleaning_cut_short");
    double rounds = number_at(settings->statistics, "cleaning_seconds") * 1000 /
                    setting_number(settings, "bgwriter_delay");
    CLEANUP(free_memory) char *more = SAY("%.0f", fmin(4 * pages, 1e9));

    if (setting_is(settings, "bgwriter_lru_maxpages", "0"))
        add(findings, "advice", settings, "bgwriter_lru_maxpages", "100",
            SAY("The background writer is off, so queries write buffers out themselves, and the "
                "module cannot have them cleaned ahead."));
    else if (rounds > 0 && stops > OFTEN_CUT_SHORT * rounds)
        add(findings, "advice", settings, "bgwriter_lru_maxpages", more,
            SAY("The background writer has stopped at its limit of %.0f pages in %.0f%% of its "
                "rounds, and left the rest to queries.",
                pages, 100 * fmin(1, stops / rounds)));
}

static double start_of(const json_t *checkpoint)
{
    return number_at(checkpoint, has(checkpoint, "start_usec") ? "start_usec" : "time_usec");
}

/* The most WAL that has been written between checkpoints that began within that time. */
static double busiest_stretch(const json_t *checkpoints, double usec)
{
    double most = 0, bytes = 0;

    for (size_t last = 1, first = 0; last < json_array_size(checkpoints); last++) {
        const json_t *each = json_array_get(checkpoints, last);
        bytes += number_at(each, "wal_bytes");
        while (first + 1 < last &&
               start_of(each) - start_of(json_array_get(checkpoints, first)) > usec)
            bytes -= number_at(json_array_get(checkpoints, ++first), "wal_bytes");
        most = fmax(most, bytes);
    }
    return most;
}

/* One with much less WAL than the setting allows is from before that was raised. */
static void check_max_wal_size(json_t *findings, const struct pg_settings *settings,
                               const json_t *checkpoints)
{
    double size = setting_number(settings, "max_wal_size") * MEGABYTE;
    double factor = 1 + setting_number(settings, "checkpoint_completion_target");
    double timeout_usec = setting_number(settings, "checkpoint_timeout") * 1e6;
    double shortest = INFINITY, latest = 0;
    size_t by_wal = 0, count = json_array_size(checkpoints);
    bool is_inferred = false;

    for (size_t i = 1; i < count; i++) {
        const json_t *each = json_array_get(checkpoints, i);
        double gap = start_of(each) - start_of(json_array_get(checkpoints, i - 1));
        if (number_at(each, "wal_bytes") < NEARLY * (size / factor - SEGMENT_BYTES) ||
            (has(each, "cause") ? !is(each, "cause", "wal") : gap > NEARLY * timeout_usec))
            continue;
        by_wal++;
        shortest = fmin(shortest, gap);
        latest = start_of(each);
        is_inferred |= !has(each, "cause");
    }
    if (by_wal == 0 && count > 1)
        found_fine(findings, "max_wal_size",
                   SAY("At the present max_wal_size, WAL volume would have brought on none of the "
                       "%zu checkpoints on record.",
                       count));
    if (by_wal == 0)
        return;

    double needed = fmax(2 * size, busiest_stretch(checkpoints, timeout_usec) * factor);
    CLEANUP(free_memory) char *value = SAY("%.0fGB", ceil(needed / GIGABYTE));
    add(findings,
        by_wal > 1 && (shortest < TOO_FREQUENT_USEC || 2 * by_wal >= count) ? "problem" : "advice",
        settings, "max_wal_size", value,
        SAY("max_wal_size is too small at %s. WAL volume %s %zu of the %zu checkpoints on record, "
            "as little as %s apart, and last at %s. That leaves no time to pace them. pg_wal needs "
            "room for the new size.",
            as_bytes(size).text, is_inferred ? "seems to have brought on" : "brought on", by_wal,
            count, as_duration(shortest).text, as_time(latest).text));
}

static void check_min_wal_size(json_t *findings, const struct pg_settings *settings,
                               const json_t *checkpoints, const json_t *stalls)
{
    double size = setting_number(settings, "min_wal_size") * MEGABYTE;
    double needed = fmin(setting_number(settings, "max_wal_size") * MEGABYTE,
                         fmax(4 * size, busiest_stretch(checkpoints, 0)));
    CLEANUP(free_memory) char *value = SAY("%.0fMB", ceil(needed / MEGABYTE));
    size_t count = 0, i;
    json_t *each;

    json_array_foreach (stalls, i, each)
        count += is(each, "verdict", "wal_segment") &&
                 number_at(each, "time_usec") > (double)calendar_usec() - DAY_USEC;
    if (count > 0 && needed > size)
        add(findings, "advice", settings, "min_wal_size", value,
            SAY("Commits have stalled %zu times in a day while new WAL segments were being filled. "
                "A quiet "
                "spell leaves only min_wal_size, which is %s.",
                count, as_bytes(size).text));
}

void doctor_settings(json_t *findings, const struct pg_settings *settings,
                     const json_t *checkpoints, const json_t *stalls)
{
    size_t before = json_array_size(findings);

    check_files(findings, settings);
    if (!settings->filed && !settings->running)
        return;
    check_flushes(findings, settings);
    check_page_images(findings, settings);
    check_bgwriter(findings, settings);
    if (json_array_size(findings) == before)
        found_fine(findings, "settings",
                   SAY("Its settings for checkpoints and flushes suit ckptd%s.",
                       settings->running
                           ? ""
                           : ", as its files have them; the server could not be asked"));
    check_max_wal_size(findings, settings, checkpoints);
    check_min_wal_size(findings, settings, checkpoints, stalls);
}
