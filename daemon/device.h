/* One device's loop: measure, let the controller decide, start the drain. */
#pragma once

#include "manager.h"

/* That has this volume. */
struct device *device_find(struct manager *manager, dev_t disk);

/* Adds the volume, and a device for it, if need be. */
int device_get(struct manager *manager, dev_t disk, struct device **out);

/* Frees the volumes and devices that hold no root any more. */
void devices_prune(struct manager *manager);

/* Returns how soon it wants the next step. */
uint64_t device_step(struct device *device);

/* Takes in the traffic since the last tick, and forgets it. */
void device_tick(struct device *device, uint64_t interval_usec);

bool device_is_overloaded(const struct device *device);

/* Charges the writeback that a checkpointer says it has started, as far as the device bears it out.
 */
void device_charge_claim(struct device *device, uint64_t requests, uint64_t bytes);
