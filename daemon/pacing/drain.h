/* The drain: turns a decision into a job for the device's worker, which starts the writeback. */
#pragma once

#include "core/control/controller.h"
#include "daemon/inventory/inventory.h"

/* Does nothing while the worker is busy. */
void drain_start(struct inventory *inventory, struct device *device, struct decision decision,
                 uint64_t now_usec);

/* Has all that may be dirty in the cluster written back at once. */
void drain_ask_for_everything(struct cluster *cluster);

/* A checkpoint has ended that began at that time since 1970. */
void drain_note_checkpoint(struct cluster *cluster, uint64_t start_usec);

/* A guess at what the watch's scan has yet to find. */
double drain_unmapped_cost(const struct watch *watch);

/* Has its scan been finding dirty pages for so long that many may be left? */
bool drain_is_behind(const struct watch *watch, uint64_t now_usec);

/* The seconds that the drain needs before the cluster's fsyncs, on its slowest device. */
double drain_sync_forecast(const struct cluster *cluster);

/* Have clusters other than that one more dirty there than the device takes at once? */
bool drain_has_other_backlog(const struct device *device, struct file_id cluster);
