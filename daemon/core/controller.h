/* Decides how much may be written to one device, by the daemon's drain and by checkpointers. */
#pragma once

#include "estimator.h"

/* What holds the drain back. */
enum limit {
    LIMIT_NONE,     /* it keeps up with the backlog */
    LIMIT_PACE,     /* what the device has been seen to take */
    LIMIT_QUEUE,    /* requests are already waiting */
    LIMIT_MAX_RATE, /* the operator's ceiling */
    LIMIT_OVERLOAD, /* the backlog cannot be written in time at a gentle pace */
    LIMIT_FROZEN,   /* the device completes nothing */
    LIMITS
};

/* Rates are in cost a second. */
struct controller {
    struct estimator estimator;
    uint64_t max_bytes_per_second; /* the operator's ceiling, or zero */

    double pace;
    double credit;      /* the pace's bucket; negative when overdrawn */
    double byte_credit; /* the ceiling's */
    double appetite;    /* what the drain has yet to write to be on time */

    double pressure; /* the share of recent time in which requests waited */
    uint64_t stalled_usec, congested_usec, calm_usec, since_cut_usec;
    bool pace_was_binding;

    double charged;        /* since the last step */
    double charged_rate;   /* these three are recent means */
    double completed_rate; /* in requests a second */
    double request_cost;
};

struct decision {
    double drain_cost;    /* start about this much writeback now */
    uint64_t drain_bytes; /* and no more bytes than about these */
    enum limit limit;
    uint64_t next_step_usec;
};

/* With no bytes, the checkpointer is to wait. */
struct lease {
    uint64_t bytes;
    uint32_t usec;
};

void controller_init(struct controller *controller);
struct decision controller_step(struct controller *controller, const struct sample *sample);

/* Accounts for writeback that the drain or a checkpointer has started. */
void controller_charge(struct controller *controller, struct work work);

struct lease controller_lease_write(struct controller *controller);

/* `rest` is what the file's fsync would have to write. It is charged if the lease is granted. */
struct lease controller_lease_sync(struct controller *controller, struct work rest);

struct lease lease_unlimited(void);
struct lease lease_wait(void);
