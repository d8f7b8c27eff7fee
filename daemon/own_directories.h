/*
 * Makes the runtime directory, the sockets and the locks anew if they are deleted. If that cannot
 * be done, it ends the event loop with EXIT_FAILURE, so that systemd starts the daemon afresh.
 */
#pragma once

#include "manager.h"

/* Starts a look at each of the two directories, unless the last one is still running. */
void upkeep_tick(struct manager *manager);
