/* Jobs that write the pages which the probes have mapped. Each returns whether it has started one.
 */
#pragma once

#include "core/control/controller.h"
#include "daemon/inventory/inventory.h"

bool drain_mapped_start(struct inventory *inventory, struct device *device,
                        struct decision decision);

/* This one writes nothing. It clears the marks of a few files, if they have gone or shrunk. */
bool drain_mapped_start_audit(struct inventory *inventory, struct device *device);
