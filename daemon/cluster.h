/* Keeps the manager's clusters and roots in step with what discovery finds. */
#pragma once

#include "manager.h"

void clusters_update(struct manager *manager, const struct discovery *discovery);

/* Applies a new configuration's settings. */
void clusters_reconfigure(struct manager *manager);

/* The seconds that the drain needs before the cluster's fsyncs, on its slowest device. */
double cluster_sync_forecast(const struct cluster *cluster);

struct root *root_find(struct manager *manager, struct file_id id);
struct root *root_of_file(struct manager *manager, const struct dirty_file *file);
struct root *root_ref(struct root *root);
void root_unref(struct root *root);

bool root_is_halted(const struct root *root);
bool root_is_drained(const struct root *root);
