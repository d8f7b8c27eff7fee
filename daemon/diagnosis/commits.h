/* Follows each cluster's commit latency every second, and records its stalls and timeline. */
#pragma once

#include "daemon/manager.h"

void commits_tick(struct manager *manager, uint64_t interval_usec);

/* Records the stall that is running, if one is. */
void commits_end(struct cluster *cluster);

/* The WAL flushes since the last call. */
struct histogram commits_take_since_checkpoint(struct cluster *cluster);

json_t *commits_status(const struct cluster *cluster);

/* The stall that is running, or a null. */
json_t *commits_running_stall(const struct cluster *cluster);
