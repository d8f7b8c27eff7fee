/* Decides how much may be written to one device, by the daemon's drain and by checkpointers. */
#pragma once

#include "ceiling.h"
#include "fast_device.h"
#include "progress.h"
#include "quota.h"

/* What holds the drain back. */
enum limit {
    LIMIT_NONE,     /* it keeps up with the backlog */
    LIMIT_PACE,     /* what the device has been seen to take */
    LIMIT_QUEUE,    /* requests are already waiting */
    LIMIT_IO_MAX,   /* the quota */
    LIMIT_MAX_RATE, /* the operator's ceiling */
    LIMIT_OVERLOAD, /* the backlog cannot be written in time at a gentle pace */
    LIMIT_FROZEN,   /* the device completes nothing */
    LIMITS
};

const char *limit_name(enum limit limit);

/* Users notice this much. */
#define DEFAULT_LATENCY_TARGET_USEC (50 * USEC_PER_MSEC)

/* Seconds of work are the model's. Rates are in cost a second. */
struct controller {
    struct estimator estimator;
    uint64_t latency_target_usec;
    struct ceiling ceiling;
    struct quota quota;

    double pace;           /* seconds of work a second */
    double credit;         /* the pace's bucket, in seconds of work; negative when overdrawn */
    double appetite;       /* the cost that the drain has yet to write to be on time */
    double window;         /* the most cost in flight */
    double standing_reads; /* that have lately been in flight all the time */
    bool pace_was_binding, window_was_binding;

    struct fast_device fast_device;
    bool stands_aside; /* the device needs no help */

    struct progress progress;
    struct congestion congestion;
    uint64_t since_cut_usec;
    uint64_t borne_usec; /* of recent congestion, with no cut for it */

    struct work charged; /* since the last step */
    struct work backlog; /* at the last step */
    bool flusher_is_near;

    /* Recent means. */
    double charged_rate, charged_load; /* the load is in seconds of work a second */
    double load, inflow_rate, stream_rate, usual_stream_rate;
    double seconds_per_cost, bytes_per_cost; /* of what the drain writes */
};

struct decision {
    double drain_cost;    /* start about this much writeback now */
    uint64_t drain_bytes; /* and no more bytes than about these */
    enum limit limit;
    uint64_t next_step_usec;
};

void controller_init(struct controller *controller);

/* Starts from what an earlier run has learned. */
void controller_restore(struct controller *controller, const struct knowledge *known);

struct decision controller_step(struct controller *controller, const struct sample *sample);

/* Accounts for writeback that the drain or a checkpointer has started. */
void controller_charge(struct controller *controller, struct work work);

/* Has it measured the device, or been given a quota? */
bool controller_knows_capacity(const struct controller *controller);

/* For each figure, the lower of those two. */
struct capacity controller_capacity(const struct controller *controller);

/* The cost that the device takes at once without harm. */
double controller_allowance(const struct controller *controller);

/* The pace, in cost a second of the kind that the drain is writing. */
double controller_pace_rate(const struct controller *controller);

/* How long the drain needs to write `work` once. */
double controller_pass_seconds(const struct controller *controller, struct work work);

/* How long it needs to shrink the backlog for its fsyncs, while more is being dirtied. */
double controller_sync_forecast(const struct controller *controller);

/* Is the drain at work and keeping up, with nothing but the device's speed to hold it back? */
bool controller_sweeps_freely(const struct controller *controller);

/* Has the device yet to do more than a little of what it has taken into its cache? */
bool controller_is_in_debt(const struct controller *controller);

/* Would more writeback make commits wait, or exceed the ceiling? */
bool controller_is_full(const struct controller *controller);
