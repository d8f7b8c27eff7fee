/* Keeps the manager's clusters and roots in step with what discovery finds. */
#pragma once

#include "manager.h"

void clusters_update(struct manager *manager, const struct discovery *discovery);

/* Applies a new configuration's settings, and the pauses. */
void clusters_reconfigure(struct manager *manager);

/* Zero if it has none. */
void cluster_note_checkpointer(struct cluster *cluster, pid_t pid);

/* As records have it: "paused", or else as in ckptd.ini. */
struct policy_list cluster_policy_in_force(const struct cluster *cluster);

/* The seconds that the drain needs before the cluster's fsyncs, on its slowest device. */
double cluster_sync_forecast(const struct cluster *cluster);

/* Have the probes seen it write next to nothing for a good while? Then it is looked at less often.
 */
bool cluster_is_quiet(const struct cluster *cluster, uint64_t now_usec);

struct root *root_find(struct manager *manager, struct file_id id);
struct root *root_of_file(struct manager *manager, const struct dirty_file *file);
struct root *root_ref(struct root *root);
void root_unref(struct root *root);

/* Some of its dirty pages may be in no map, so it is to be swept blind. */
void root_mark_unknown(struct root *root);

/* All that was dirtied before then has been written. */
void root_mark_clean_before(struct root *root, uint64_t usec);

bool root_is_drained(const struct root *root);

/* Is what the probes have missed there left to the kernel and to checkpoints? */
bool root_is_left_alone(const struct root *root);
