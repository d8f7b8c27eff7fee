/* All that the clients of ckptd.sock can see or ask for. The manager fills it in. */
#pragma once

#include "daemon/pacing/snapshot.h"

struct view {
    struct inventory *inventory;
    const struct snapshot *snapshot;
    const char *config_path;
    char *probes_reason; /* why they are off, or untested */
    char *reload_error;  /* why the old settings have stayed, or NULL */

    void (*reload)(void *context);
    void *context;
};
