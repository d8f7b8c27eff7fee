#include "postgres.h"

#include <time.h>

#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "miscadmin.h"
#include "postmaster/bgwriter.h"
#include "postmaster/interrupt.h"
#include "storage/buf_internals.h"
#include "storage/pmsignal.h"
#include "utils/timestamp.h"

#include "module.h"
#include "protocol/schedule.h"
#include "server.h"

uint32_t checkpoint_unwritten_buffers(void)
{
    uint32_t count = 0;

    for (int i = 0; i < NBuffers; i++)
        count += (STATE_OF_BUFFER(GetBufferDescriptor(i)) & BM_CHECKPOINT_NEEDED) != 0;
    return count;
}

bool checkpoint_follow(struct checkpoint *checkpoint)
{
    if (checkpoint->start == CheckpointStats.ckpt_start_t)
        return false;

    *checkpoint = (struct checkpoint){
        .start = CheckpointStats.ckpt_start_t,
        .start_lsn = RecoveryInProgress() ? GetXLogReplayRecPtr(NULL) : GetRedoRecPtr(),
    };
    return true;
}

uint64_t checkpoint_elapsed_usec(const struct checkpoint *checkpoint)
{
    TimestampTz now = GetCurrentTimestamp();

    return now > checkpoint->start ? (uint64_t)(now - checkpoint->start) : 0;
}

uint64_t checkpoint_timeout_usec(void)
{
    return (uint64_t)CheckPointTimeout * USECS_PER_SEC;
}

/* PostgreSQL counts the interval from the whole second in which the checkpoint began. */
static double usec_spent(const struct checkpoint *checkpoint)
{
    return (double)checkpoint_elapsed_usec(checkpoint) +
           (double)(checkpoint->start % USECS_PER_SEC);
}

static double wal_written(const struct checkpoint *checkpoint)
{
    XLogRecPtr lsn = RecoveryInProgress() ? GetXLogReplayRecPtr(NULL) : GetXLogInsertRecPtr();

    return lsn > checkpoint->start_lsn ? (double)(lsn - checkpoint->start_lsn) : 0;
}

uint64_t checkpoint_kept_wal_bytes(const struct checkpoint *checkpoint)
{
    XLogRecPtr redo;
    TimeLineID unused;

    /* Despite its name, it reads pg_control, which has the previous checkpoint until this ends. */
    GetOldestRestartPoint(&redo, &unused);
    redo -= XLogSegmentOffset(redo, wal_segment_size);
    return checkpoint->start_lsn > redo ? checkpoint->start_lsn - redo : 0;
}

static double wal_interval(void)
{
    return (double)CheckPointSegments * wal_segment_size;
}

static double wal_allowed(const struct checkpoint *checkpoint, const struct schedule *schedule)
{
    double max_wal = (double)XLogMBVarToSegs(max_wal_size_mb, wal_segment_size) * wal_segment_size;

    /* The next checkpoint is asked for once CheckPointSegments are full, counting the first. */
    return Min(wal_interval() - (double)XLogSegmentOffset(checkpoint->start_lsn, wal_segment_size),
               schedule_wal_room(schedule, max_wal, wal_interval(), CheckPointCompletionTarget));
}

struct budget checkpoint_budget(const struct checkpoint *checkpoint,
                                const struct schedule *schedule)
{
    double spent = usec_spent(checkpoint), timeout = (double)checkpoint_timeout_usec();
    double written = wal_written(checkpoint), allowed = wal_allowed(checkpoint, schedule);

    /* WAL is taken to go on at its rate so far. The extra second steadies the first estimates. */
    double by_wal = (allowed - written) * (spent + USECS_PER_SEC) / (written + 1);
    return (struct budget){.used = Max(spent / timeout, allowed > 0 ? written / allowed : 1),
                           .deadline_usec = (uint64_t)Max(0, Min(timeout - spent, by_wal)),
                           .elapsed = Max(spent / timeout, written / wal_interval())};
}

bool checkpoint_may_be_critical(void)
{
    return shutdown_is_requested() || RecoveryInProgress();
}

static bool archive_switch_is_due(void)
{
    static pg_time_t last_switch;
    XLogRecPtr unused;

    if (XLogArchiveTimeout <= 0 || RecoveryInProgress())
        return false;

    /* Asking takes WALWriteLock, so ask only when the answer could matter, and once a second. */
    static pg_time_t asked;
    pg_time_t now = time(NULL);
    if (now - last_switch >= XLogArchiveTimeout && now != asked) {
        last_switch = GetLastSegSwitchData(&unused);
        asked = now;
    }
    return now - last_switch >= XLogArchiveTimeout;
}

bool checkpointer_has_other_duty(void)
{
    return shutdown_is_requested() || ConfigReloadPending || ProcSignalBarrierPending ||
           !PostmasterIsAlive() || archive_switch_is_due();
}
