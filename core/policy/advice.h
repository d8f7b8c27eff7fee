/* What a policy is told about a checkpointer, and what it answers. */
#pragma once

#include "core/control/controller.h"
#include "core/measure/backlog.h"
#include "protocol/pace.h"

static inline struct file_id report_file(const struct pace_report *report)
{
    return (struct file_id){report->file_device, report->file_inode};
}

static inline double pace_share(uint16_t parts)
{
    return (double)parts / PACE_WHOLE;
}

struct policy_settings {
    double fsync_ratio;
    uint64_t fsync_ratio_threshold_usec;
    uint64_t fsync_pause_usec;
};

/* Which of the checkpoints that somebody hurries are paced. Traces hold these numbers. */
enum fast_pacing {
    FAST_PACING_NO,
    FAST_PACING_YES,
    FAST_PACING_AUTO /* a backup's, while commits would suffer */
};

/* What the policies keep from one of a checkpointer's reports to the next. */
struct policy_memory {
    uint64_t elapsed_usec;
    bool has_begun; /* a report of the running checkpoint has been seen */

    /* Of the sweep over the file that is to be synced next. */
    struct pass {
        struct file_id file;
        double cost_to_beat;
        double first_cost; /* at the start of the file's first pass; zero in later ones */
        uint64_t asked_usec, ends_usec;
        bool was_last;
    } pass;
};

struct situation {
    struct pace_report report;
    uint64_t now_usec;
    unsigned policies; /* a set */
    struct policy_settings settings;
    enum fast_pacing fast_pacing;

    /* The device of the report's file, or else of the data directory; NULL if it is not drained. */
    const struct controller *controller;
    struct work file_backlog;     /* what the drain has yet to write of that file */
    double sync_forecast_seconds; /* of all the cluster's devices; only in the write phase */
    bool is_mapped;               /* the backlogs get all that the cluster dirties */
    bool sweeps_somewhere;        /* freely, on one of the cluster's devices */
    bool exposes_commits;         /* likewise: a burst there would make some wait */
    bool wal_is_exposed;          /* a burst on the device of pg_wal would, drained or not */
    bool has_uncached_device;     /* that needs help, and would get a share of any batch */
    bool scan_is_behind;
    bool has_busy_neighbour; /* another cluster has a backlog on the device */
    bool waits_its_turn;     /* the sweep is busy for another cluster */
};

struct advice {
    struct pace_lease lease; /* without its header */
    enum demand demand;      /* on the drain, for the report's file */
    bool write_back_everything;
};

/* A policy starts from a lease with no limit, and may only narrow it. */
typedef void advisor(const struct situation *situation, struct policy_memory *memory,
                     struct advice *advice);

static inline void advise_wait(struct advice *advice, uint64_t usec)
{
    advice->lease.bytes = 0;
    if (usec < advice->lease.usec)
        advice->lease.usec = (uint32_t)usec;
}
