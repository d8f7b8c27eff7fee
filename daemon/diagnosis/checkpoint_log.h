/*
 * Makes a record of each checkpoint. The module's summary has all the figures. Where none comes,
 * the cluster's control file shows that there has been one, and little more.
 */
#pragma once

#include "daemon/inventory/inventory.h"

struct checkpoint_log {
    struct pg_control control; /* as it first showed the latest */
    bool is_awaited;           /* the module was attached then, and so may yet send its summary */
    struct policy_list awaited_policy;
    uint64_t redo_lsn; /* of the latest that needs no record any more */
    uint64_t counts[PACE_CAUSES], delay_usec;
    json_t *last;
    uint64_t rationed_usec; /* its ration of records is used up until then */
    uint64_t since_usec;    /* when the last one was recorded */
};

struct checkpoint_log *checkpoint_log_new(void);
void checkpoint_log_free(struct checkpoint_log *log);

void checkpoint_log_note_summary(struct inventory *inventory, struct cluster *cluster,
                                 const struct pace_summary *summary);

/* Starts a look at each cluster's control file. */
void checkpoint_log_poll(struct inventory *inventory, struct pool *pool);

/* For each cause, how many have ended since the cluster was found. */
json_t *checkpoint_log_counts(const struct checkpoint_log *log);
