/* Recent means of a device's traffic. Rates are in cost a second, and loads in the model's seconds.
 */
#pragma once

#include "core/estimate/model.h"

struct trends {
    double charged, charged_load; /* of the drain and the checkpointers */
    double load;                  /* of everybody */
    double drained; /* by the drain alone, over the same time as a sample's `writeback` */
    double inflow;  /* into the backlog */
    double seconds_per_cost, bytes_per_cost; /* of what the drain writes */
    double wal_bytes, usual_wal_bytes;       /* a second */
    double commits;                          /* flushes of WAL, a second */
    double other_bytes;                      /* written a second, to no data file */
    double observed_seconds;
};

/* The work of one step. */
struct step_work {
    struct work charged;
    double charged_seconds, all_seconds;
    double backlog_growth; /* in cost */
};

void trends_observe(struct trends *trends, const struct sample *sample, struct step_work work);

/* For a model that now takes `factor` times as long over the same work. */
void trends_rescale(struct trends *trends, double factor);

/* Is each flush of WAL large, as when a load writes it faster than the device takes it? */
bool trends_show_bulk_wal(const struct trends *trends);

/* Is a bulk change writing WAL far faster than usual? */
bool trends_show_wal_surge(const struct trends *trends);
