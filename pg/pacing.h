/* Reports to the daemon, and waits for its leases within the module's own margins. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

/* Returns the most milliseconds that the checkpointer should sleep for. */
int pacing_on_idle(void);

void pacing_on_nap(void);
void pacing_before_write(uint64_t bytes);

/* True if sync requests may have been absorbed meanwhile. */
bool pacing_before_sync(const struct stat *file);
