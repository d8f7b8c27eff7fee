#include "verdicts.h"

#include <math.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "figures.h"
#include "protocol/values.h"

/* A smaller share of the device's time is not worth a mention. */
#define LEAST_SHARE 0.05

static bool was_frozen(const json_t *stall)
{
    return number_at(stall, "frozen_usec") >= 1e6;
}

char *verdict_who(const json_t *cause)
{
    const json_t *who = json_object_get(cause, "who");
    char *text;
    size_t length;
    FILE *out = must(open_memstream(&text, &length));

    if (has(who, "pid"))
        fprintf(out, "Process %.0f, %s%s. ", number_at(who, "pid"),
                has(who, "backend_type") ? string_at(who, "backend_type")
                : has(who, "name")       ? string_at(who, "name")
                                         : "which has gone",
                is_true(who, "idle") ? ", idle in its transaction" : "");
    if (is(cause, "verdict", "lock") && has(who, "name"))
        fprintf(out, "Application %s. ", string_at(who, "name"));
    if (is(cause, "verdict", "standby") && !has(who, "pid"))
        fputs("None was connected. ", out);
    if (has(who, "relation"))
        fprintf(out, "Relation %s. ", string_at(who, "relation"));
    else if (has(who, "relation_oid"))
        fprintf(out, "Relation %.0f in database %.0f. ", number_at(who, "relation_oid"),
                number_at(who, "database_oid"));
    else if (has(who, "relation_path"))
        fprintf(out, "File %s. ", string_at(who, "relation_path"));
    if (has(who, "query_id"))
        fprintf(out, "Query id %s. ", string_at(who, "query_id"));
    fclose(out);
    return must(text);
}

char *verdict_waits(const json_t *stall)
{
    static const char *const kinds[][2] = {{"wal", "for WAL"},
                                           {"wal_segment", "for a new WAL segment"},
                                           {"data_read", "for reads"},
                                           {"data_write", "for writes"},
                                           {"lock", "for a lock"},
                                           {"standby", "for the standby"},
                                           {"other", "for an internal lock"}};
    char *text;
    size_t length;
    FILE *out = must(open_memstream(&text, &length));

    for (size_t i = 0; i < LENGTH(kinds); i++) {
        const json_t *waits = json_object_get(json_object_get(stall, "waits"), kinds[i][0]);
        if (waits)
            fprintf(
                out, "Up to %.0f session%s waited %s, for %s, and at longest %s. ",
                number_at(waits, "sessions"), number_at(waits, "sessions") == 1 ? "" : "s",
                kinds[i][1],
                as_duration(fmax(number_at(waits, "stuck_usec"), number_at(waits, "longest_usec")))
                    .text,
                DURATION_AT(waits, "longest_usec"));
    }
    if (number_at(stall, "slow_usec") > 0)
        fprintf(out, "WAL flushes were slow for %s, and the longest took %s. ",
                DURATION_AT(stall, "slow_usec"), DURATION_AT(stall, "longest_usec"));
    if (!has(stall, "waits") && number_at(stall, "waited_usec") > number_at(stall, "slow_usec"))
        fprintf(out,
                "For %s, flushes of half the target or more followed one another, so commits will "
                "have queued. ",
                DURATION_AT(stall, "waited_usec"));
    if (!has(stall, "waits"))
        fputs("What sessions waited for is not known without the module. ", out);
    fclose(out);
    return must(text);
}

static bool awaited_device(const json_t *stall)
{
    const json_t *waits = json_object_get(stall, "waits");

    return !has(stall, "waits") || number_at(stall, "slow_usec") > 0 || has(waits, "wal") ||
           has(waits, "wal_segment") || has(waits, "data_read") || has(waits, "data_write");
}

static void write_shares(FILE *out, const json_t *stall)
{
    const char *const sources[][2] = {
        {"checkpoint", "the checkpointer"},
        {"flusher", "the kernel's flusher"},
        {"other", has(stall, "process") ? string_at(stall, "process") : "other processes"},
        {"drain", "ckptd"},
        {"backends", "backends and the background writer"},
        {"wal", "WAL"}};
    const json_t *shares = json_object_get(stall, "shares");
    bool has_begun = false;

    for (size_t i = 0; i < LENGTH(sources); i++) {
        double share = number_at(shares, sources[i][0]);
        if (share < LEAST_SHARE)
            continue;
        fprintf(out, "%s%s %.0f%%", has_begun ? ", " : " Its work was for: ", sources[i][1],
                100 * share);
        has_begun = true;
    }
    fputs(has_begun ? "." : "", out);
    if (has_begun && number_at(shares, "checkpoint") == 0)
        fputs(" None of it was the checkpointer's.", out);
}

char *verdict_evidence(const json_t *stall)
{
    const char *device = has(stall, "device") ? string_at(stall, "device") : "The device";

    if (!awaited_device(stall))
        return must(strdup(""));

    char *text;
    size_t length;
    FILE *out = must(open_memstream(&text, &length));

    if (number_at(stall, "throttled_usec") > 0)
        fprintf(out, "The kernel held writers of WAL for %s. ",
                DURATION_AT(stall, "throttled_usec"));
    if (was_frozen(stall))
        fprintf(out, "%s completed nothing for %s. ", device, DURATION_AT(stall, "frozen_usec"));
    if (!has(stall, "request_usec"))
        fprintf(out, "%s served no request.", device);
    else
        fprintf(out, "%s served %.0f requests and %s a second, %s each, with %.1f in flight.",
                device, number_at(stall, "requests_per_second"),
                BYTES_AT(stall, "bytes_per_second"), DURATION_AT(stall, "request_usec"),
                number_at(stall, "queue"));
    write_shares(out, stall);
    if (is(stall, "verdict", "overload"))
        fprintf(out, " The demand was %.0f requests a second", number_at(stall, "demand_iops"));
    if (is(stall, "verdict", "overload") && has(stall, "capacity_iops"))
        fprintf(out, ", and the capacity %.0f", number_at(stall, "capacity_iops"));
    fputs(is(stall, "verdict", "overload") ? "." : "", out);
    fclose(out);
    return must(text);
}
