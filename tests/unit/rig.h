/*
 * The core in a closed loop with the emulated disk's model, in virtual time. The load commits at
 * a fixed rate and dirties random pages of one file, which is fsynced every 30 s.
 */
#pragma once

#include "daemon/core/controller.h"

struct scenario {
    const char *disk;
    const char *disk_later; /* from half time, if not NULL */
    unsigned seconds;
    unsigned commits_per_second;
    unsigned pages_per_second; /* left dirty in the kernel */
    unsigned bgwriter_pages;   /* flushed at once, every 200 ms */
    unsigned initial_dirty_pages;
    uint64_t max_bytes_per_second;
    bool without_ckptd;
};

struct outcome {
    double late_share; /* later than 50 ms */
    double drained_bytes_per_second;
    struct controller controller;
};

struct outcome rig_run(const struct scenario *scenario);
