/* The files of each cluster with the slowest fsyncs. */
#pragma once

#include "daemon/inventory/inventory.h"

#define SLOW_FSYNCS 100

struct slow_fsyncs {
    struct slow_fsync {
        char *path; /* NULL if the slot is free */
        uint64_t usec, time_usec;
    } all[SLOW_FSYNCS];
};

/* Takes in the fsyncs that the probes have timed since the last call. */
void slow_fsyncs_tick(const struct inventory *inventory);

/* Up to `limit`, the slowest first. */
json_t *slow_fsyncs_list(const struct slow_fsyncs *fsyncs, size_t limit);

void slow_fsyncs_free(struct slow_fsyncs *fsyncs);
