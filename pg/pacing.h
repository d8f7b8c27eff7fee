/* Reports to the daemon, and waits for its leases within the module's own margins. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

/* Returns the most milliseconds that the checkpointer should sleep for. */
int pacing_on_idle(void);

/* Returns the milliseconds to nap for instead. */
int pacing_on_nap(int msec);

/* False if the flush is to be left to the daemon. */
bool pacing_before_flush(int fd, uint64_t bytes);

/* True if sync requests may have been absorbed meanwhile. */
bool pacing_before_sync(const struct stat *file);

/* What the waits have added to the latest checkpoint. */
uint64_t pacing_delay_usec(void);

/* Only reads the clock, and leaves errno alone. */
void pacing_after_sync(void);
