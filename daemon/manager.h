/* Wires the layers together, and runs them from one event loop. Nothing below knows of this. */
#pragma once

#include "daemon/api/api_socket.h"
#include "daemon/inventory/discovery.h"
#include "daemon/pacing/pace_socket.h"
#include "own_directories.h"

struct manager {
    sd_event *event;
    sd_event_source *timer;
    uint64_t ticked_usec, trimmed_usec;
    struct pool *poller; /* of the clusters' control files, and of the daemon's own directories */

    struct config config;
    struct own_directories own;
    struct stored stored;
    struct events events;
    struct inventory inventory;
    struct discovery *discovery;
    struct snapshot snapshot;
    struct pace_socket pace_socket;
    struct view view;
    struct api_socket api_socket;
};

/* Takes over `config`, and opens all but the timer. `manager` must be zero. Errors are logged. */
int manager_start(struct manager *manager, const char *config_path, struct config *config,
                  bool verbose);

/* The whole life of the daemon. Returns zero if it was told to stop. */
int manager_run(const char *config_path, struct config *config, bool verbose);
