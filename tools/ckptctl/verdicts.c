#include "verdicts.h"

#include "base/cleanup.h"
#include "base/text.h"
#include "figures.h"
#include "tools/client/values.h"

/* A smaller share of the device's time is not worth a mention. */
#define LEAST_SHARE 0.05

static const struct wording {
    const char *verdict, *title, *remedy;
} wordings[] = {
    {"checkpoint", "the checkpoint's writes and fsyncs",
     "Use the policy adaptive, with the module. CHECKPOINT is paced only with "
     "pace_fast_checkpoints = yes."},
    {"flusher", "the kernel's flusher",
     "Use the policy adaptive, which leaves it little to write, and see what ckptctl doctor says "
     "of the kernel's settings."},
    {"throttling", "the kernel's dirty throttling",
     "Raise the dirty limit (vm.dirty_bytes, or the device's own), or slow whoever is filling it."},
    {"other_process", "another process's I/O",
     "Limit that process's I/O, or move it to another device or time."},
    {"device", "a slower device",
     "Look at the device: its cache and battery, a rebuild, burst credit, or its neighbours."},
    {"overload", "an overloaded device",
     "Pacing cannot cure this. Write less, checkpoint less often, or get a faster device."},
    {"drain", "ckptd's own drain",
     "One short stall is how ckptd learns a device. If they go on, lower commit_latency_target or "
     "set max_rate."},
    {"unknown", "unknown, but not the device",
     "The wait was above the device: look at the CPU, a cgroup's I/O limit, or the filesystem."},
};

/* A later daemon's verdict is shown by its name. */
static struct wording wording_of(const json_t *stall)
{
    for (size_t i = 0; i < LENGTH(wordings); i++)
        if (is(stall, "verdict", wordings[i].verdict))
            return wordings[i];
    return (struct wording){.title = string_at(stall, "verdict"), .remedy = ""};
}

static bool was_frozen(const json_t *stall)
{
    return number_at(stall, "frozen_usec") >= 1e6;
}

char *verdict_title(const json_t *stall)
{
    if (is(stall, "verdict", "other_process") && has(stall, "process"))
        return format_message("%s (%s)", wording_of(stall).title, string_at(stall, "process"));
    if (is(stall, "verdict", "device") && was_frozen(stall))
        return format_message("a frozen device");
    return format_message("%s", wording_of(stall).title);
}

const char *verdict_remedy(const json_t *stall)
{
    return wording_of(stall).remedy;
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
    if (number_at(shares, "checkpoint") == 0)
        fputs(" None of it was the checkpointer's.", out);
}

char *verdict_evidence(const json_t *stall)
{
    const char *device = has(stall, "device") ? string_at(stall, "device") : "The device";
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
