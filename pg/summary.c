#include "postgres.h"

#include "access/xlog.h"
#include "utils/timestamp.h"

#include "module.h"

#define UNIX_EPOCH ((TimestampTz)(UNIX_EPOCH_JDATE - POSTGRES_EPOCH_JDATE) * USECS_PER_DAY)

static emit_log_hook_type next_emit_log_hook;

static struct {
    TimestampTz announced, told; /* the starts of those checkpoints */
    enum pace_cause cause;       /* of the announced one */
} state;

/* The clock may have been set back. */
static uint64_t usec_between(TimestampTz start, TimestampTz end)
{
    return end > start ? (uint64_t)(end - start) : 0;
}

void summary_tell(void)
{
    const CheckpointStatsData *stats = &CheckpointStats;
    if (stats->ckpt_end_t == 0 || stats->ckpt_start_t == state.told || !connection_is_attached())
        return;

    struct pace_summary summary = {
        .magic = PACE_SUMMARY_MAGIC,
        .version = PACE_VERSION,
        .cause = state.announced == stats->ckpt_start_t ? state.cause : PACE_CAUSE_UNKNOWN,
        .redo_lsn = GetRedoRecPtr(),
        .start_usec = usec_between(UNIX_EPOCH, stats->ckpt_start_t),
        .write_usec = usec_between(stats->ckpt_write_t, stats->ckpt_sync_t),
        .sync_usec = usec_between(stats->ckpt_sync_t, stats->ckpt_sync_end_t),
        .total_usec = usec_between(stats->ckpt_start_t, stats->ckpt_end_t),
        .longest_fsync_usec = stats->ckpt_longest_sync,
        .delay_usec = pacing_delay_usec(),
        .buffers = (uint32_t)stats->ckpt_bufs_written,
        .files = (uint32_t)stats->ckpt_sync_rels,
        .segments_added = (uint32_t)stats->ckpt_segs_added,
        .segments_removed = (uint32_t)stats->ckpt_segs_removed,
        .segments_recycled = (uint32_t)stats->ckpt_segs_recycled,
    };
    if (connection_tell(&summary))
        state.told = stats->ckpt_start_t;
}

/* These words are never translated. */
static enum pace_cause cause_in(const char *message)
{
    static const char *const words[PACE_CAUSE_REQUEST] = {" shutdown", " end-of-recovery",
                                                          " immediate", " wal", " time"};
    enum pace_cause cause = 0;

    while (cause < PACE_CAUSE_REQUEST && !strstr(message, words[cause]))
        cause++;
    return cause;
}

/*
 * Only the log gives a checkpoint's cause away. It is also the one sign of its end when the next
 * follows at once, or the server stops.
 */
static void on_log(ErrorData *entry)
{
    const char *format = entry->elevel == LOG && entry->message_id ? entry->message_id : "";

    if (strstr(format, "point starting:")) {
        state.announced = CheckpointStats.ckpt_start_t;
        state.cause = cause_in(entry->message);
    } else if (strstr(format, "point complete:")) {
        summary_tell();
    }
    if (next_emit_log_hook)
        next_emit_log_hook(entry);
}

void summary_watch_log(void)
{
    next_emit_log_hook = emit_log_hook;
    emit_log_hook = on_log;
}
