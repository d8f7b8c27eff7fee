#include "device.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"

static struct device *device_named(struct manager *m, const char *name)
{
    struct device *device;
    LIST_FOREACH (device, &m->devices, link)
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

/* A volume that spans two devices is in both, so a root on the very same disk comes first. */
static struct device *shared_device_beside(struct manager *m, const struct volume *volume)
{
    dev_t base = volume_base(volume);
    const struct watch *watch;
    struct device *device;

    LIST_FOREACH (watch, &m->watches, link)
        if (!watch->device->limited_disk && volume_base(watch->volume) == base)
            return watch->device;
    LIST_FOREACH (device, &m->devices, link)
        if (!device->limited_disk && has_volume_beside(device, volume))
            return device;
    return NULL;
}

static int add_device(struct manager *m, const char *name, dev_t base, struct device **out)
{
    struct pool *worker;
    int r = pool_new(m->event, "drain", &worker);
    if (r < 0)
        return r;

    struct device *device = *out = must(malloc(sizeof(*device)));
    *device = (struct device){.manager = m,
                              .identity = disk_identity(base),
                              .usage_fd = -1,
                              .worker = worker,
                              .stepped_usec = now_usec()};
    snprintf(device->name, sizeof(device->name), "%s", name);

    struct knowledge known;
    controller_init(&device->controller);
    if (capacity_get(m->store, device->identity, &known))
        controller_restore(&device->controller, &known);
    device->stored_revision = device->controller.estimator.revision;
    LIST_INSERT_HEAD(&m->devices, device, link);
    return 0;
}

static int device_for(const struct cluster *cluster, const struct io_limit *limit,
                      const struct volume *volume, struct device **out)
{
    struct manager *m = cluster->manager;
    char disk[DISK_NAME_BYTES], name[DEVICE_NAME_BYTES];
    dev_t base = volume_base(volume);

    disk_name(limit->disk ?: base, disk);
    snprintf(name, sizeof(name), "%s%s%s", disk, limit->disk ? "@" : "",
             limit->disk ? cluster->name : "");
    *out = limit->disk ? device_named(m, name) : shared_device_beside(m, volume);
    return *out ? 0 : add_device(m, name, base, out);
}

/* If the usage cannot be read, the drain's own writes are still kept to the limit. */
static void apply_limit(struct device *device, const struct io_limit *limit)
{
    close_fd(&device->usage_fd);
    device->limited_disk = limit->disk;
    device->usage_fd = io_usage_open(limit);
    device->usage = io_usage_read(device->usage_fd, limit->disk);
    device->controller.quota.limit = limit->writes;
}

/* Another device may have the same disk. */
static void release_volume(struct manager *m, struct volume *volume)
{
    const struct device *device;
    bool is_wanted = false;

    LIST_FOREACH (device, &m->devices, link)
        is_wanted |= volumes_find(&device->volumes, volume->disk) != NULL;
    if (!is_wanted)
        probes_unwatch_disk(m->probes, volume->disk);
    volume_close(volume);
}

int devices_place(struct cluster *cluster, const struct directory *dir, struct device **out)
{
    struct manager *m = cluster->manager;
    struct volume *volume;

    int r = volume_open(m->probes, dir->disk, &volume);
    if (r < 0)
        return r;
    r = device_for(cluster, &dir->io_limit, volume, out);
    if (r < 0 || volumes_find(&(*out)->volumes, dir->disk))
        release_volume(m, volume);
    else
        LIST_INSERT_HEAD(&(*out)->volumes, volume, link);
    if (r == 0 && dir->io_limit.disk)
        apply_limit(*out, &dir->io_limit);
    return r;
}

/* Does any root of the device's lie on the same disks as that volume? */
static bool has_watch_beside(const struct device *device, const struct volume *volume)
{
    const struct watch *watch;
    LIST_FOREACH (watch, &device->manager->watches, link)
        if (watch->device == device && volumes_overlap(watch->volume, volume))
            return true;
    return false;
}

void devices_add_neighbours(struct manager *m)
{
    struct device *device;
    const struct watch *watch;
    struct volume *volume;

    LIST_FOREACH (device, &m->devices, link)
        LIST_FOREACH (watch, &m->watches, link)
            if (!volumes_find(&device->volumes, watch->dir.disk) &&
                has_volume_beside(device, watch->volume) &&
                has_watch_beside(device, watch->volume) &&
                volume_open(m->probes, watch->dir.disk, &volume) == 0)
                LIST_INSERT_HEAD(&device->volumes, volume, link);
}

static bool is_in_use(const struct device *device, const struct volume *volume)
{
    const struct watch *watch;
    LIST_FOREACH (watch, &device->manager->watches, link)
        if (watch->dir.disk == volume->disk)
            return has_watch_beside(device, volume);
    return false;
}

static void prune_volumes(struct device *device)
{
    for (struct volume *volume = LIST_FIRST(&device->volumes), *next; volume; volume = next) {
        next = LIST_NEXT(volume, link);
        if (is_in_use(device, volume))
            continue;
        LIST_REMOVE(volume, link);
        release_volume(device->manager, volume);
    }
}

void devices_prune(struct manager *m)
{
    for (struct device *device = LIST_FIRST(&m->devices), *next; device; device = next) {
        next = LIST_NEXT(device, link);
        if (pool_is_idle(device->worker))
            prune_volumes(device);
        if (!LIST_EMPTY(&device->volumes))
            continue;
        LIST_REMOVE(device, link);
        pool_free(device->worker);
        close_fd(&device->usage_fd);
        free(device->backlog.files);
        free(device->identity);
        free(device);
    }
}
