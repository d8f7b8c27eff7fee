/*
 * Whose file has the sweep, when several checkpointers wait on one device. Serving them one at a
 * time ends each wait sooner than sharing would, so the nearest deadline goes first. The other
 * clusters keep a fifth of the time.
 */
#pragma once

#include "core/measure/backlog.h"

/* What a checkpointer wants of the drain. The zero value wants nothing. */
struct claim {
    enum demand demand;
    uint64_t deadline_usec;
    struct file_id cluster, file;
};

struct arbiter {
    struct claim claim;
    uint64_t contested_usec;
    bool is_suspended;

    /* The cursor that is not in use: the other clusters', or during a suspension the claim's. */
    struct file_id parked_file;
    uint32_t parked_chunk;
};

bool claim_precedes(const struct claim *a, const struct claim *b);

/* Points the sweep at the claim's file, unless it is the turn of the others that have a backlog. */
void arbiter_step(struct arbiter *arbiter, struct backlog *backlog, const struct claim *first,
                  bool others_have_backlog, uint64_t interval_usec);

/* Is the sweep kept from that cluster's file for another cluster's sake? */
bool arbiter_serves_another(const struct arbiter *arbiter, struct file_id cluster);
