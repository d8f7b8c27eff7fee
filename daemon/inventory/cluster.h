/* Keeps the manager's clusters and roots in step with what discovery finds. */
#pragma once

#include "daemon/manager.h"

void clusters_update(struct manager *manager, const struct layout *layouts, size_t layout_count);

/* Applies a new configuration's settings, and the pauses. */
void clusters_reconfigure(struct manager *manager);

/* Zero if it has none. */
void cluster_note_checkpointer(struct cluster *cluster, pid_t pid);

/* As records have it: "paused", or else as in ckptd.ini. */
struct policy_list cluster_policy_in_force(const struct cluster *cluster);

/* The seconds that the drain needs before the cluster's fsyncs, on its slowest device. */
double cluster_sync_forecast(const struct cluster *cluster);

/* Has it written next to nothing for a good while? Then it is looked at less often. */
bool cluster_is_quiet(const struct cluster *cluster, uint64_t now_usec);
