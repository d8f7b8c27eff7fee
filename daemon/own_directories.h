/*
 * Makes the runtime directory, the sockets and the locks anew if they are deleted. If that cannot
 * be done, it ends the event loop with EXIT_FAILURE, so that systemd starts the daemon afresh.
 */
#pragma once

#include "daemon/host/listener.h"
#include "daemon/host/pool.h"
#include "daemon/state/write_errors.h"

#define OWN_SOCKETS 2

struct own_directories {
    /* Set these before the first check. */
    sd_event *event;
    struct listener *listeners[OWN_SOCKETS];
    struct write_errors *write_errors; /* which have a copy in runtime_dir */

    struct own_directory {
        int lock_fd;
        bool is_being_checked;
        unsigned failures; /* in a row, to get it back */
    } runtime, state;
    bool is_stopping;
};

/* Starts a look at each of the two directories, unless the last one is still running. */
void own_directories_check(struct own_directories *own, const struct settings *settings,
                           struct pool *pool);
