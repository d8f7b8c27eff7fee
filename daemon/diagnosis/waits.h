/* What a cluster's sampler has said of its sessions' waits. */
#pragma once

#include "core/verdict/stall.h"
#include "daemon/inventory/inventory.h"

/* The zero value has heard nothing. */
struct waits {
    uint64_t reported_usec, wal_lsn;
    struct wait_totals fresh[WAIT_KINDS]; /* since the last tick */
    struct party holder, standby, reader;
    struct dumper {
        pid_t pid;
        uint64_t listed_usec;
    } dumpers[MAX_DUMPERS];
    struct wait_totals all[WAIT_KINDS]; /* since the cluster was found */
};

/* False if the report makes no sense. */
bool waits_note(struct waits *waits, const struct waits_report *report);

bool waits_are_sampled(const struct waits *waits);

/* Is that process a backup tool's session? */
bool waits_know_dumper(const struct waits *waits, pid_t pid);

/* Moves what is fresh into the tick. */
void waits_take(struct waits *waits, struct tick *tick);

/* A null unless they are sampled. */
json_t *waits_status(const struct waits *waits);
