/* Writes that have failed where PostgreSQL's fsync may not hear of it. */
#pragma once

#include "daemon/manager.h"

/* Takes in what the probes have seen since the last call. That is cheap if there is nothing. */
void losses_collect(struct manager *manager);

/* `path` is below the root, `error` a negative errno, and `usec` by the monotonic clock. */
void losses_add(const struct watch *watch, const char *path, int error, uint64_t usec);

/* An administrator has dealt with them: ends the alerts, and tells no server any more. */
void losses_clear(struct manager *manager);

/* What a checkpointer with that uptime has to be told, or NULL. */
const struct pace_loss *losses_notice(const struct cluster *cluster, uint64_t uptime_usec);
