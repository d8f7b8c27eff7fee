/* How much a device is asked for, against what it takes. This only explains, and steers nothing. */
#pragma once

#include "core/estimate/change_detector.h"
#include "daemon/inventory/device.h"

struct device_load {
    struct work dirty; /* at the last tick, whether it is drained or not */
    double use;        /* the share of its time */

    /* What it has done, and the growth of what it has yet to do. */
    double wanted_iops, wanted_bytes_per_second, wanted_share;
    struct change_detector detector;
};

/* Takes in the traffic since the last tick, and has it forgotten. */
void device_load_tick(struct device *device, uint64_t interval_usec);

bool device_is_overloaded(const struct device *device);
