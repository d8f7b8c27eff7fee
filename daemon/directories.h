/* The daemon's own two directories. */
#pragma once

#include "settings.h"

/* Creates them if need be, and locks out a second daemon. Errors are logged. */
int directories_claim(const struct settings *settings, int *lock_fd);
