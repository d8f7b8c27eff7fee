/*
 * The arithmetic of the module's margins and of its naps. It needs nothing from PostgreSQL, so the
 * simulator runs it too. `used` is the share of the checkpoint's budget that has gone.
 */
#pragma once

#include "pace.h"

#include <stdbool.h>

/* PostgreSQL naps only while it is on schedule, so it is never further behind than this. */
#define WRITE_MARGIN 0.03

#define LAST_WAIT      0.95
#define MAX_SYNC_DELAY 0.6

/* However soon the daemon wants the writes done, they get this much of the budget. */
#define MIN_WRITE_TARGET 0.25

/* A checkpoint that somebody hurries has no schedule. If it is paced, this bounds their wait. */
#define MAX_FAST_DELAY_USEC 30e6

struct schedule {
    double timeout_usec;
    double buffers;  /* that the checkpoint has to write */
    double progress; /* the share of them that is done */
    double used_at_nap;
    double kept_wal_bytes;     /* that pg_wal held from the previous redo point on, at the start */
    double hurried_delay_usec; /* added since somebody began to hurry it */
};

/*
 * No WAL is recycled until the checkpoint ends, so it has only the room that is left under
 * max_wal_size. But stock takes its completion target's share of the interval, room or not.
 */
static inline double schedule_wal_room(const struct schedule *schedule, double max_wal_bytes,
                                       double interval_bytes, double completion_target)
{
    double room = max_wal_bytes - schedule->kept_wal_bytes;

    return room > completion_target * interval_bytes ? room : completion_target * interval_bytes;
}

/* Fsyncs are taken to be as slow as the last checkpoint's, and WAL to go on at its rate. */
static inline double schedule_unsynced_share(double unsynced_usec, double used,
                                             uint64_t deadline_usec)
{
    return unsynced_usec > 0 && used < 1 ? unsynced_usec * (1 - used) / (double)(deadline_usec + 1)
                                         : 0;
}

/* `unsynced` is the share that the fsyncs that are left will take. */
static inline bool schedule_allows_wait(const struct schedule *schedule,
                                        const struct pace_report *report, double used,
                                        double unsynced)
{
    double max_delay = schedule->timeout_usec * MAX_SYNC_DELAY;
    double delay = schedule->hurried_delay_usec;

    if (used + unsynced >= LAST_WAIT)
        return false;
    if (!report->is_spread)
        return delay < max_delay && delay < MAX_FAST_DELAY_USEC;
    if (report->phase == PACE_PHASE_WRITE)
        return used < schedule->used_at_nap + WRITE_MARGIN;
    return (double)report->sync_delay_usec < max_delay;
}

/*
 * PostgreSQL keeps its progress to itself. But it offers to nap after each buffer while it is ahead
 * of its schedule, and not otherwise, which gives it away. That schedule goes by `elapsed`, the
 * share of the interval between checkpoints, which may be longer than the budget.
 */
static inline void schedule_note_nap(struct schedule *schedule, double used, double elapsed,
                                     double completion_target)
{
    double counted = schedule->progress + 1 / (schedule->buffers + 1);
    double scheduled = completion_target > elapsed ? elapsed / completion_target : 1;

    schedule->progress = counted > 1 ? 1 : counted > scheduled ? counted : scheduled;
    schedule->used_at_nap = used;
}

/* Would a nap keep the writes from ending within the daemon's `write_target`? */
static inline bool schedule_skips_nap(const struct schedule *schedule, uint32_t write_target)
{
    double target = (double)write_target / PACE_WHOLE;

    return write_target > 0 &&
           schedule->progress * (target > MIN_WRITE_TARGET ? target : MIN_WRITE_TARGET) <
               schedule->used_at_nap;
}

static inline uint16_t schedule_share(double share)
{
    return (uint16_t)(share < 1 ? share * PACE_WHOLE : PACE_WHOLE);
}
