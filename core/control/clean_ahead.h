/*
 * Near a disk's limit the backlog never gets small: the drain keeps up only while it is large and
 * so dense. But most of it is buffers that PostgreSQL is about to evict, and those can be written
 * early. If all that would be evicted before the next fsync or flusher is written at once, it is
 * denser still, and nothing is dirtied behind the sweep. This plans such batches.
 */
#pragma once

#include "core/estimate/model.h"

struct clean_ahead {
    double seconds; /* from now, for which the buffers that will be evicted are to be clean */

    /* PostgreSQL tops a batch up as its forecast changes. After this, there is no time to sweep
     * that. */
    double writing_seconds;

    /* From when there last was no batch, since one hides both. */
    double hidden_seconds; /* until they can be seen again */
    double inflow;         /* cost a second */
    struct work pattern;

    double lasting_inflow; /* batches included */
};

/* A time in which something will write files whole. */
struct burst {
    double from_seconds, until_seconds;
};

/* What the device can do for the drain. */
struct leeway {
    const struct model *model;
    double share;      /* of its time */
    double harmless;   /* the cost that it takes at once */
    double room_bytes; /* that may be dirtied before the kernel's flusher wakes for the amount */
};

void clean_ahead_observe(struct clean_ahead *ahead, struct work backlog, double inflow,
                         double seconds);

/* Extends the batch over that burst, if the burst would hurt and the batch can be written first. */
void clean_ahead_plan(struct clean_ahead *ahead, struct work backlog, struct burst burst,
                      struct leeway leeway);
