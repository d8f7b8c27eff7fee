#include "stall_words.h"

#include "base/cleanup.h"
#include "base/text.h"
#include "protocol/values.h"

static const struct wording {
    const char *verdict, *title, *remedy;
} wordings[] = {
    {"checkpoint", "the checkpoint's writes and fsyncs",
     "It was paced, and the device still had too little time. Raise checkpoint_timeout and "
     "max_wal_size. One such stall may also be how ckptd learned the device."},
    {"flusher", "the kernel's flusher",
     "The drain could not get ahead of it. If this recurs, see what ckptctl doctor says of the "
     "kernel's expiry and of shared_buffers."},
    {"throttling", "the kernel's dirty throttling",
     "Raise the dirty limit (vm.dirty_bytes, or the device's own), or slow whoever is filling it."},
    {"other_process", "another process's I/O",
     "Limit that process's I/O, or move it to another device or time."},
    {"device", "a slower device",
     "Look at the device: its cache and battery, a rebuild, burst credit, or its neighbours."},
    {"overload", "an overloaded device",
     "The load needs more than the device takes, even paced. Write less, checkpoint less often, or "
     "get a faster device."},
    {"drain", "ckptd's own drain",
     "One short stall is how ckptd learns a device. If they go on, lower commit_latency_target or "
     "set max_rate."},
    {"unknown", "unknown, but not the device",
     "The wait was above the device: look at the CPU, a cgroup's I/O limit, or the filesystem."},
    {"bulk_load", "a bulk change, with its own WAL",
     "ckptd never slows a query, so it cannot pace this. Raise max_wal_size until no checkpoint "
     "falls within the job. wal_buffers = 1MB lets commits pass its WAL, but slows the job. Or put "
     "pg_wal on another device."},
    {"backup", "a backup on the same device",
     "ckptd cannot pace a backup. Limit it, as with pg_basebackup --max-rate, or write it to "
     "another device, or take it from a standby."},
    {"reads", "the cluster's own reads",
     "ckptd cannot pace reads. Find the query that reads so much, or give the server more memory."},
    {"wal_segment", "the filling of new WAL segments",
     "Raise min_wal_size, so that enough segments are kept for a busy spell."},
    {"lock", "a pile-up behind a lock",
     "End or shorten the holder's transaction. lock_timeout and "
     "idle_in_transaction_session_timeout limit the next one."},
    {"standby", "waiting for a synchronous standby",
     "Look at that standby and the network to it. With ANY 1 (a, b) in synchronous_standby_names, "
     "one slow standby holds up no commit."},
};

static struct wording wording_of(const json_t *cause)
{
    for (size_t i = 0; i < LENGTH(wordings); i++)
        if (is(cause, "verdict", wordings[i].verdict))
            return wordings[i];
    return (struct wording){.title = string_at(cause, "verdict"), .remedy = ""};
}

const char *stall_waited_key(const json_t *stall)
{
    return has(stall, "waited_usec") ? "waited_usec" : "slow_usec";
}

/* The device was busy, and without the probes nobody was seen to send it anything. */
static bool has_unseen_senders(const json_t *stall)
{
    const char *source;
    json_t *share;

    json_object_foreach (json_object_get(stall, "shares"), source, share)
        if (json_number_value(share) > 0)
            return false;
    return is(stall, "verdict", "unknown") && number_at(stall, "queue") > 0.5;
}

char *verdict_title(const json_t *cause)
{
    const json_t *who = json_object_get(cause, "who");
    const char *name = has(who, "name") ? string_at(who, "name") : string_at(cause, "process");

    if (has_unseen_senders(cause))
        return format_message("a busy device, for senders that were not seen");
    if (is(cause, "verdict", "other_process") && has(who, "data_directory"))
        return format_message("another cluster's I/O (%s)", string_at(who, "data_directory"));
    if (*name && (is(cause, "verdict", "other_process") || is(cause, "verdict", "backup") ||
                  is(cause, "verdict", "standby")))
        return format_message("%s (%s)", wording_of(cause).title, name);
    if (is(cause, "verdict", "device") && number_at(cause, "frozen_usec") >= 1e6)
        return format_message("a frozen device");
    if (is(cause, "verdict", "overload") && is(cause, "confidence", "possible"))
        return format_message("the cluster's own writes");
    return format_message("%s", wording_of(cause).title);
}

static const char *first_step(const json_t *stall)
{
    if (is(stall, "policy", "paused"))
        return "ckptd was paused. Run ckptctl resume.";
    if (!strstr(string_at(stall, "policy"), "adaptive"))
        return "Pacing is made for this. Set policy = adaptive; ckptctl doctor forecasts the gain.";
    if (!has(stall, "attached"))
        return "If the module is not loaded, add it. Otherwise see what ckptctl doctor advises.";
    if (!is_true(stall, "attached"))
        return "The drain alone was not enough. Add the module, which holds each fsync back and "
               "has the writes sorted.";
    return NULL;
}

const char *verdict_remedy(const json_t *cause, const json_t *stall)
{
    bool is_checkpoint = is(cause, "verdict", "checkpoint");
    bool is_overload = is(cause, "verdict", "overload");

    if (has_unseen_senders(cause))
        return "Only the probes can tell who keeps a device busy. ckptctl doctor says how to turn "
               "them on.";
    if (is(json_object_get(cause, "who"), "backend_type", "startup"))
        return "The lock was replayed from the primary. End or shorten the transaction there, and "
               "never the startup process.";
    if (is_overload && !has(stall, "capacity_iops"))
        return "The device's capacity is not known, so ckptd cannot tell yet whether pacing would "
               "help. It learns that under policy = adaptive.";
    if (first_step(stall) && (is_checkpoint || is(cause, "verdict", "flusher")))
        return first_step(stall);
    if (first_step(stall) && is_overload)
        return "With policy = adaptive and the module, the writes are sorted, and a disk that "
               "seeks "
               "takes more. Otherwise write less, or get a faster device.";
    if (is_checkpoint && is(stall, "exemption", "immediate"))
        return "Somebody was waiting for it, so it was not paced. pace_fast_checkpoints = yes "
               "paces "
               "CHECKPOINT too, by up to 30 s.";
    if (is_checkpoint && is(stall, "exemption", "margin"))
        return "It had used up its time or its WAL, so it could not be held back. Raise "
               "max_wal_size or checkpoint_timeout.";
    if (is(cause, "verdict", "other_process") &&
        has(json_object_get(cause, "who"), "data_directory"))
        return "Have ckptd watch that cluster too, if it does not, or move it to another device.";
    return wording_of(cause).remedy;
}
