/* Keeps the manager's devices, and their volumes, in step with the roots. */
#pragma once

#include "daemon/manager.h"

/* Finds the device for a place of that cluster's. Adds it, or the place's volume, if need be. */
int devices_place(struct cluster *cluster, const struct directory *dir, struct device **out);

/* Where devices have disks in common, lets each measure the other's volumes too. */
void devices_add_neighbours(struct manager *manager);

/* Frees the volumes and devices that hold no root any more. */
void devices_prune(struct manager *manager);
