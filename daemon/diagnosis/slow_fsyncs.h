/* The files with the most dirty data, and those with the slowest fsyncs. */
#pragma once

#include "daemon/manager.h"

/* Takes in the fsyncs that the probes have timed since the last call. */
void files_tick(struct manager *manager);

/* Each returns up to `limit`, the worst first. */
json_t *files_dirtiest(const struct cluster *cluster, size_t limit);
json_t *files_slowest(const struct cluster *cluster, size_t limit);

void files_forget(struct cluster *cluster);
