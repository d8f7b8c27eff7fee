/* Gathers a device's sample for pacer_step(), and hands the decision to the drain. */
#pragma once

#include "snapshot.h"

/* Returns how soon the device wants its next step. */
uint64_t step_device(struct inventory *inventory, const struct snapshot *snapshot,
                     struct device *device);
