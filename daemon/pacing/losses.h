/* Writes that have failed where PostgreSQL's fsync may not hear of it. */
#pragma once

#include "daemon/inventory/inventory.h"

/* Takes in what the probes have seen since the last call. That is cheap if there is nothing. */
void losses_collect(struct inventory *inventory);

/* `path` is below the watch, `error` a negative errno, and `usec` by the monotonic clock. */
void losses_add(struct inventory *inventory, const struct watch *watch, const char *path, int error,
                uint64_t usec);

/* An administrator has dealt with them: ends the alerts, and tells no server any more. */
void losses_clear(struct inventory *inventory);
