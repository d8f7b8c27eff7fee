#include "postgres.h"

#include "access/xlog.h"
#include "storage/ipc.h"
#include "utils/timestamp.h"

#include "module.h"

#define UNIX_EPOCH ((TimestampTz)(UNIX_EPOCH_JDATE - POSTGRES_EPOCH_JDATE) * USECS_PER_DAY)

static emit_log_hook_type next_emit_log_hook;
static TimestampTz told; /* the start of that checkpoint */

/* The clock may have been set back. */
static uint64_t usec_between(TimestampTz start, TimestampTz end)
{
    return end > start ? (uint64_t)(end - start) : 0;
}

void summary_tell(void)
{
    const CheckpointStatsData *stats = &CheckpointStats;
    if (!requests_look() || stats->ckpt_end_t == 0 || stats->ckpt_start_t == told ||
        !connection_is_attached())
        return;

    struct pace_summary summary = {
        .magic = PACE_SUMMARY_MAGIC,
        .version = PACE_VERSION,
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
    requests_describe_finished(&summary);
    if (connection_tell(&summary))
        told = stats->ckpt_start_t;
}

static void on_exit_of_checkpointer(int code, Datum unused)
{
    summary_tell();
}

/* Only the line "shutting down" comes between a shutdown's checkpoint and one that it hurried. */
static void on_log(ErrorData *entry)
{
    summary_tell();
    if (next_emit_log_hook)
        next_emit_log_hook(entry);
}

void summary_watch_shutdown(void)
{
    next_emit_log_hook = emit_log_hook;
    emit_log_hook = on_log;
    before_shmem_exit(on_exit_of_checkpointer, 0);
}
