/*
 * What the drain keeps for each cluster, watch and device, and what its two kinds of job share. One
 * kind writes what the probes have mapped, and the other scans files with no map.
 */
#pragma once

#include "daemon/host/scan.h"
#include "daemon/inventory/inventory.h"

struct cluster_drain {
    uint64_t drained_bytes;
    uint64_t checkpoints; /* that have ended since the cluster was found */
};

struct watch_drain {
    int error;           /* from the last attempt to drain */
    bool is_due_in_full; /* a policy wants all of it written back at once */

    /* The rest is about its scans. */
    struct scan scan; /* a job's, while one runs */
    bool is_scanning;
    bool finds_plenty; /* as much as the controller allows */
    uint64_t began_usec, next_usec, served_usec;
    double found_cost, previous_cost;
    uint64_t changed_bytes;
    char *problem; /* a directory that could not be listed */
};

struct device_drain {
    bool scan_is_next;
    uint64_t next_audit_usec, next_idle_listing_usec;
    size_t next_audit_file;
};

void watch_drain_free(struct watch_drain *drain);

void drain_account(struct watch *watch, struct work work);

/* `error` is a negative errno, or zero. If it is a write's, name the file. */
void drain_note_result(struct inventory *inventory, struct watch *watch, const char *failed_path,
                       int error);

/* Is there a checkpointer that would start the writeback of new pages there? See writeback.h. */
bool drain_takes_new_pages(const struct watch *watch);

/* Would it start what the daemon must not in that file: new pages, or any in a temporary one? */
bool drain_can_hand_over(const struct watch *watch, const char *path);

/* Asks it to. Nothing answers this: if the pages stay dirty, the probes' marks do too. */
void drain_hand_over(const struct watch *watch, const char *path, uint64_t inode,
                     struct range range);
