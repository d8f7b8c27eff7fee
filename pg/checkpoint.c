#include "postgres.h"

#include <time.h>

#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "access/xlogrecovery.h"
#include "miscadmin.h"
#include "postmaster/bgwriter.h"
#include "postmaster/interrupt.h"
#include "storage/buf_internals.h"
#include "storage/pmsignal.h"
#include "storage/shmem.h"
#include "utils/timestamp.h"

#include "checkpoint.h"

/* Enough for progress to within about 1%, at any size of shared_buffers. */
#define SAMPLED_BUFFERS 16384

/* The head of CheckpointerShmemStruct, which is private to checkpointer.c. */
struct checkpointer_shared {
    pid_t checkpointer_pid;
    slock_t ckpt_lck;
    int ckpt_started;
    int ckpt_done;
    int ckpt_failed;
    int ckpt_flags;
};

static const volatile struct checkpointer_shared *shared;

void checkpoint_find_shared_state(void)
{
    bool found;
    void *address = ShmemInitStruct("Checkpointer Data", CheckpointerShmemSize(), &found);

    shared = found ? address : NULL;
}

bool checkpoint_shared_state_is_sane(void)
{
    return shared && shared->checkpointer_pid == MyProcPid &&
           (unsigned)shared->ckpt_started - (unsigned)shared->ckpt_done <= 1 &&
           (unsigned)shared->ckpt_flags < 2 * CHECKPOINT_CAUSE_TIME;
}

static uint32_t sample_unwritten_buffers(void)
{
    uint32_t count = 0;

    for (int i = 0; i < NBuffers; i += NBuffers / SAMPLED_BUFFERS + 1)
        count += (pg_atomic_read_u32(&GetBufferDescriptor(i)->state) & BM_CHECKPOINT_NEEDED) != 0;
    return count;
}

bool checkpoint_follow(struct checkpoint *checkpoint)
{
    if (checkpoint->start == CheckpointStats.ckpt_start_t)
        return false;

    *checkpoint = (struct checkpoint){
        .start = CheckpointStats.ckpt_start_t,
        .start_lsn = RecoveryInProgress() ? GetXLogReplayRecPtr(NULL) : GetRedoRecPtr(),
        .buffers_at_start = sample_unwritten_buffers(),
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

double checkpoint_budget_used(const struct checkpoint *checkpoint)
{
    /* PostgreSQL counts the interval from the whole second in which the checkpoint began. */
    uint64_t usec =
        checkpoint_elapsed_usec(checkpoint) + (uint64_t)(checkpoint->start % USECS_PER_SEC);
    double time_used = (double)usec / (double)checkpoint_timeout_usec();

    /* It asks for the next one on filling a segment, CheckPointSegments - 1 after this one's. */
    XLogRecPtr lsn = RecoveryInProgress() ? GetXLogReplayRecPtr(NULL) : GetXLogInsertRecPtr();
    XLogRecPtr first =
        checkpoint->start_lsn - XLogSegmentOffset(checkpoint->start_lsn, wal_segment_size);
    double wal_used = (double)(Max(lsn, first) - first) / wal_segment_size / CheckPointSegments;

    return Max(time_used, wal_used);
}

double checkpoint_progress(const struct checkpoint *checkpoint)
{
    uint32_t unwritten = sample_unwritten_buffers();

    if (unwritten == 0)
        return 1;
    return 1 - (double)unwritten / Max(checkpoint->buffers_at_start, unwritten);
}

bool checkpoint_may_be_critical(void)
{
    return ShutdownRequestPending || RecoveryInProgress();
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
    return ShutdownRequestPending || ConfigReloadPending || ProcSignalBarrierPending ||
           (shared->ckpt_flags & CHECKPOINT_IMMEDIATE) || !PostmasterIsAlive() ||
           archive_switch_is_due();
}
