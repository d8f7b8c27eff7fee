/* Reads the probes' maps into each device's backlog and traffic, and each watch's activity. */
#pragma once

#include "daemon/inventory/inventory.h"

/* The zero value is empty. Without probes it stays so. */
struct snapshot {
    struct dirty_set dirty; /* which the backlogs point into */
    uint64_t taken_usec, next_usec, pruned_usec;
    uint64_t counted_usec; /* when the counters and the requests in flight were read */
    struct flusher flusher;
};

/* Renews whatever is due. A checkpointer's demand asks for a fresher backlog. */
void snapshot_renew(struct snapshot *snapshot, struct inventory *inventory);

/* Before a checkpointer is first answered about a file. */
void snapshot_renew_for_fsync(struct snapshot *snapshot, struct inventory *inventory);
