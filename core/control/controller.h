/* Decides how much may be written to one device, by the daemon's drain and by checkpointers. */
#pragma once

#include "ceiling.h"
#include "clean_ahead.h"
#include "fast_device.h"
#include "pace_control.h"
#include "progress.h"
#include "quota.h"
#include "trends.h"
#include "window.h"

/* What the drain is doing. The first that applies holds; controller.c has the rules of each. */
enum drain_mode {
    MODE_FROZEN,     /* the device completes nothing */
    MODE_RESTING,    /* the device needs no help, or WAL or an fsync needs the whole cache */
    MODE_FLOODING,   /* overloaded, by pages so dense that a full cache leaves room for WAL */
    MODE_YIELDING,   /* commits have waited, or would for one more writer */
    MODE_OVERLOADED, /* the backlog cannot be written in time at the pace */
    MODE_HURRYING,   /* somebody waits for the checkpoint, or dirty memory nears its limit */
    MODE_CONVERGING, /* an fsync or the flusher is about to write a file whole */
    MODE_CRUISING,
    DRAIN_MODES
};

const char *drain_mode_name(enum drain_mode mode);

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

    enum drain_mode mode;
    struct pace pace;
    struct window window;
    double credit;   /* the pace's bucket, in seconds of work; negative when overdrawn */
    double appetite; /* the cost that the drain has yet to write to be on time */

    struct fast_device fast_device;
    bool stands_aside; /* the device needs no help */

    struct clean_ahead clean_ahead;
    struct progress progress;
    struct congestion congestion;
    struct trends trends;

    struct work charged; /* since the last step */

    /* As of the last step. */
    struct work backlog;
    uint64_t expiry_usec;
    bool flusher_is_near;
    bool flusher_is_due; /* for more than the device takes at once */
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

/* The age from which to converge on a file, if that takes so long, before it expires; or zero. */
uint64_t controller_expiring_age_usec(const struct controller *controller, double needed_seconds);

/* Is the drain at work and keeping up, with nothing but the device's speed to hold it back? */
bool controller_sweeps_freely(const struct controller *controller);

/* Are commits going to a device on which a burst would hold them up? */
bool controller_exposes_commits(const struct controller *controller);

/* Has the device yet to do more than a little of what it has taken into its cache? */
bool controller_is_in_debt(const struct controller *controller);

/* Would more writeback make commits wait, or exceed the ceiling? */
bool controller_is_full(const struct controller *controller);
