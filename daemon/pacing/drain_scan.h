/* Jobs that scan the files of which the probes have no map. Each returns whether it has started
 * one. */
#pragma once

#include "core/control/controller.h"
#include "daemon/inventory/inventory.h"

bool drain_scan_start(struct inventory *inventory, struct device *device, struct decision decision);

/* One pass over every file that may be dirty, as fast as the kernel takes it, if one is due. */
bool drain_scan_start_full(struct inventory *inventory, struct device *device);
