/* What a checkpointer is told. Every policy has the same interface, and several can be combined. */
#pragma once

#include "core/control/controller.h"
#include "core/measure/backlog.h"
#include "protocol/pace.h"

/* A set of these has a bit for each. The empty set is `observe`. */
enum policy {
    POLICY_ADAPTIVE,
    POLICY_FSYNC_RATIO,
    POLICY_WRITE_RAMP,
    POLICY_FSYNC_SPREAD,
    POLICY_FSYNC_PAUSE,
    POLICY_EARLY_WRITEBACK,
    POLICIES
};

static inline bool policy_is_in(unsigned set, enum policy policy)
{
    return set >> policy & 1;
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

/* What the policies keep from one of a checkpointer's reports to the next. */
struct policy_memory {
    uint64_t elapsed_usec;
    bool has_begun; /* a report of the running checkpoint has been seen */

    /* Of the sweep over the file that is to be synced next. */
    struct pass {
        struct file_id file;
        double cost_to_beat;
        uint64_t asked_usec, ends_usec;
        bool was_last;
    } pass;
};

struct situation {
    const struct pace_report *report;
    uint64_t now_usec;
    const struct policy_settings *settings;
    struct policy_memory *memory;
    bool paces_fast_checkpoints;

    /* The device of the report's file, or else of the data directory; NULL if it is not drained. */
    const struct controller *controller;
    const struct backlog *backlog;
    double sync_forecast_seconds; /* of all the cluster's devices; only in the write phase */
    bool is_mapped;               /* the backlogs get all that the cluster dirties */
    bool sweeps_somewhere;        /* freely, on one of the cluster's devices */
    bool scan_is_behind;
    bool has_busy_neighbour; /* another cluster has a backlog on the device */
    bool waits_its_turn;     /* the sweep is busy for another cluster */
};

/* A checkpointer that was told to wait asks again well within this time, or has given up. */
#define DEMAND_USEC (150 * USEC_PER_MSEC)

struct advice {
    struct pace_lease lease; /* without its header */
    enum demand demand;      /* on the drain, for the report's file */
    bool write_back_everything;
};

struct advice policies_advise(unsigned set, const struct situation *situation);

const char *policy_name(enum policy policy);

/* For the policies themselves. Each starts from a lease with no limit, and may only narrow it. */
void advise_wait(struct advice *advice, uint64_t usec);
void advise_adaptive(const struct situation *situation, struct advice *advice);
