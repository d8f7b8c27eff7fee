/* One device's loop: measure, let the controller decide, start the drain. */
#pragma once

#include "daemon/manager.h"

/* Returns how soon it wants the next step. */
uint64_t device_step(struct device *device);

/* Takes in the traffic since the last tick, and forgets it. */
void device_tick(struct device *device, uint64_t interval_usec);

/* Have clusters other than that one more dirty there than the device takes at once? */
bool device_has_other_backlog(const struct device *device, struct file_id cluster);

bool device_is_overloaded(const struct device *device);

/* Charges the writeback that a checkpointer claims, as far as the device bears it out. */
void device_charge_claim(struct device *device, uint64_t requests, uint64_t bytes);
