#include "device.h"

#include <string.h>

#include "base/cleanup.h"

static struct device *device_named(const struct devices *devices, const char *name)
{
    FOR_EACH_DEVICE (device, devices)
        if (strcmp(device->name, name) == 0)
            return device;
    return NULL;
}

static bool has_volume_beside(const struct device *device, const struct volume *volume)
{
    const struct volume *other;
    LIST_FOREACH (other, &device->volumes, link)
        if (volumes_overlap(volume, other))
            return true;
    return false;
}

/* A volume that spans two devices is in both, so a watch on the very same disk comes first. */
static struct device *shared_device_beside(const struct devices *devices,
                                           const struct volume *volume)
{
    dev_t base = volume_base(volume);

    FOR_EACH_DEVICE (device, devices)
        FOR_EACH_WATCH_ON (watch, device)
            if (!device->io_limit.disk && volume_base(watch->volume) == base)
                return device;
    FOR_EACH_DEVICE (device, devices)
        if (!device->io_limit.disk && has_volume_beside(device, volume))
            return device;
    return NULL;
}

/* If the usage cannot be read, the drain's own writes are still kept to the limit. */
static void apply_limit(struct device *device, const struct io_limit *limit)
{
    close_fd(&device->usage_fd);
    device->io_limit = *limit;
    device->usage_fd = io_usage_open(limit);
    device->usage = io_usage_read(device->usage_fd, limit->disk);
}

struct work device_take_limited(struct device *device)
{
    struct work before = device->usage;

    if (device->io_limit.disk)
        device->usage = io_usage_read(device->usage_fd, device->io_limit.disk);
    return work_since(device->usage, before);
}

/* Another device may have the same disk. */
static void release_volume(const struct devices *devices, struct probes *probes,
                           struct volume *volume)
{
    bool is_wanted = false;

    FOR_EACH_DEVICE (device, devices)
        is_wanted |= volumes_find(&device->volumes, volume->disk) != NULL;
    if (!is_wanted)
        probes_unwatch_disk(probes, volume->disk);
    volume_close(volume);
}

int devices_find_or_add(struct devices *devices, sd_event *event, struct probes *probes,
                        const char *cluster, const struct directory *dir, struct device **out)
{
    const struct io_limit *limit = &dir->io_limit;
    struct device fresh = {.probes = probes, .usage_fd = -1};
    char disk[DISK_NAME_BYTES];
    struct volume *volume;

    int r = volume_open(probes, dir->disk, &volume);
    if (r < 0)
        return r;
    disk_name(limit->disk ?: volume_base(volume), disk);
    snprintf(fresh.name, sizeof(fresh.name), "%s%s%s", disk, limit->disk ? "@" : "",
             limit->disk ? cluster : "");

    *out = limit->disk ? device_named(devices, fresh.name) : shared_device_beside(devices, volume);
    if (!*out && (r = pool_new(event, "drain", &fresh.worker)) >= 0) {
        fresh.identity = disk_identity(volume_base(volume));
        *out = memcpy(must(malloc(sizeof(fresh))), &fresh, sizeof(fresh));
        LIST_INSERT_HEAD(devices, *out, link);
        r = 1;
    }
    if (!*out || volumes_find(&(*out)->volumes, dir->disk))
        release_volume(devices, probes, volume);
    else
        LIST_INSERT_HEAD(&(*out)->volumes, volume, link);
    if (*out && limit->disk)
        apply_limit(*out, limit);
    return r;
}

/* Does any watch of the device's lie on the same disks as that volume? */
static bool has_watch_beside(const struct device *device, const struct volume *volume)
{
    FOR_EACH_WATCH_ON (watch, device)
        if (volumes_overlap(watch->volume, volume))
            return true;
    return false;
}

void devices_add_neighbours(const struct devices *devices)
{
    struct volume *volume;

    FOR_EACH_DEVICE (device, devices)
        FOR_EACH_DEVICE (other, devices)
            FOR_EACH_WATCH_ON (watch, other)
                if (!volumes_find(&device->volumes, watch->dir.disk) &&
                    has_volume_beside(device, watch->volume) &&
                    has_watch_beside(device, watch->volume) &&
                    volume_open(device->probes, watch->dir.disk, &volume) == 0)
                    LIST_INSERT_HEAD(&device->volumes, volume, link);
}

static bool holds_a_watch(const struct devices *devices, const struct volume *volume)
{
    FOR_EACH_DEVICE (device, devices)
        FOR_EACH_WATCH_ON (watch, device)
            if (watch->dir.disk == volume->disk)
                return true;
    return false;
}

void device_prune_volumes(const struct devices *devices, struct device *device)
{
    if (!pool_is_idle(device->worker))
        return;
    for (struct volume *volume = LIST_FIRST(&device->volumes), *next; volume; volume = next) {
        next = LIST_NEXT(volume, link);
        if (has_watch_beside(device, volume) && holds_a_watch(devices, volume))
            continue;
        LIST_REMOVE(volume, link);
        release_volume(devices, device->probes, volume);
    }
}

void device_free(struct device *device)
{
    LIST_REMOVE(device, link);
    pool_free(device->worker);
    close_fd(&device->usage_fd);
    free(device->identity);
    free(device);
}
