/*
 * The clusters, their watches and the devices under those, kept in step with what discovery finds.
 * It knows nothing of pacing or diagnosis: it tells of each thing that comes or goes, and the
 * layers above hang their state on it. Only the event loop touches any of this.
 */
#pragma once

#include "cluster.h"
#include "daemon/state/stored.h"
#include "device.h"
#include "layout.h"
#include "protocol/events.h"

/* Of the three pointers, the one that the kind names is set. A removed thing is still whole. */
struct change {
    enum {
        CLUSTER_ADDED,
        CLUSTER_REPLACED, /* its data directory is another one now */
        CLUSTER_REMOVED,
        WATCH_ADDED,
        WATCH_REMOVED, /* and no job uses it any more */
        DEVICE_ADDED,
        DEVICE_REMOVED
    } kind;
    struct cluster *cluster;
    struct watch *watch;
    struct device *device;
};

struct inventory {
    /* What it is given, from the layers below. */
    sd_event *event;
    struct probes *probes; /* NULL if they are off */
    const struct config *config;
    struct stored *stored;
    struct events *events;
    void (*on_change)(void *context, const struct change *change);
    void *context;

    struct clusters clusters;
    struct devices devices;
    struct watches dropped; /* that jobs still use */
    bool is_stale;          /* until discovery has taken note */
    char *problem;          /* why a cluster may be missing */
};

void inventory_update(struct inventory *inventory, const struct layout *layouts, size_t count);

/* Frees the watches, volumes and devices that nothing uses any more. */
void inventory_prune(struct inventory *inventory);

/* Something suggests that a cluster has come, gone or moved. */
void inventory_mark_stale(struct inventory *inventory);

/* Applies a new configuration's settings. */
void inventory_reconfigure(struct inventory *inventory);

/* Applies a change of the pauses, and tells subscribers of it. */
void inventory_apply_pauses(struct inventory *inventory);

/* Applies a change of the stored write errors. */
void inventory_apply_write_errors(struct inventory *inventory);

/* Zero if it has none. */
void inventory_note_checkpointer(struct inventory *inventory, struct cluster *cluster, pid_t pid);

struct watch *inventory_find_watch(const struct inventory *inventory, struct file_id id);
struct watch *inventory_watch_of(const struct inventory *inventory, const struct dirty_file *file);
