/* The daemon's own two directories, and the locks that keep a second daemon out of each. */
#pragma once

#include <stdbool.h>

#include "daemon/config/settings.h"

/* They differ, since the two directories may be one. */
#define RUNTIME_LOCK "lock"
#define STATE_LOCK   "state.lock"

/* Creates and locks both. `*state_fd` stays negative if no lock can be made there. */
int locks_claim(const struct settings *settings, int *runtime_fd, int *state_fd);

/* Is `fd` no longer the file of that name? */
bool lock_is_lost(int fd, const char *directory, const char *name);

/* These replace `*fd` if they succeed. All of this can block, and logs its errors. */
int runtime_dir_reclaim(const char *path, int *fd);

/* Fails only if another daemon has the lock. */
int state_dir_reclaim(const char *path, int *fd);
