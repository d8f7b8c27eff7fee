/*
 * A device is what has one capacity: the volumes that lie on the same disks. A cluster under a
 * cgroup's limit has a device to itself, on the same volumes as the others'. Each controller pays
 * for everybody's traffic, so together they still keep to what the disk takes.
 */
#pragma once

#include "daemon/config/config.h"
#include "daemon/host/pool.h"
#include "daemon/host/volume.h"
#include "watch.h"

#define DEVICE_NAME_BYTES (DISK_NAME_BYTES + MAX_NAME_BYTES)

struct device {
    LIST_ENTRY(device) link;
    char name[DEVICE_NAME_BYTES];
    char *identity; /* of its first volume's base */
    struct volumes volumes;
    struct watches watches;
    struct probes *probes; /* NULL if they are off */
    struct pool *worker;   /* gets one job at a time, for whatever may block on the device */

    struct io_limit io_limit; /* its one cluster's, if that has any */
    int usage_fd;
    struct work usage; /* when it was last taken */

    /* The layers above hang their own state here. */
    struct pacer *pacer;
    struct traffic *traffic;
    struct device_drain *drain;
    struct device_load *load;
    struct top_dirtier *top_dirtier;
};

LIST_HEAD(devices, device);

#define FOR_EACH_DEVICE(name, devices)                                                             \
    FOR_EACH_IN(device, name, LIST_FIRST(devices), LIST_NEXT(name, link))

/* Finds that cluster's device for the directory, or adds it. Returns 1 if it is new, or else 0. */
int devices_find_or_add(struct devices *devices, sd_event *event, struct probes *probes,
                        const char *cluster, const struct directory *dir, struct device **out);

/* Where devices have disks in common, lets each measure the other's volumes too. */
void devices_add_neighbours(const struct devices *devices);

/* Closes the volumes that hold no watch any more. A device that has none left is to be freed. */
void device_prune_volumes(const struct devices *devices, struct device *device);
void device_free(struct device *device);

/* The writes that have counted against its limit since the last call. */
struct work device_take_limited(struct device *device);
