#include "inventory.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/host/log.h"
#include "daemon/state/names.h"
#include "daemon/state/pauses.h"

/* pg_control is nearly always cached, and even a disk that stalls gives it within this. */
#define POLL_HANGS_USEC (5 * USEC_PER_SEC)

static void tell(struct inventory *inventory, struct change change)
{
    inventory->on_change(inventory->context, &change);
}

struct watch *inventory_find_watch(const struct inventory *inventory, struct file_id id)
{
    FOR_EACH_CLUSTER (cluster, &inventory->clusters)
        FOR_EACH_WATCH_OF (watch, cluster)
            if (file_id_compare(watch->dir.id, id) == 0)
                return watch;
    return NULL;
}

struct watch *inventory_watch_of(const struct inventory *inventory, const struct dirty_file *file)
{
    return inventory_find_watch(inventory, dirty_file_watch(file));
}

static int add_watch(struct inventory *inventory, struct cluster *cluster,
                     const struct directory *dir)
{
    struct probes *probes = inventory->probes;
    struct device *device = NULL;

    int r = devices_find_or_add(&inventory->devices, inventory->event, probes, cluster->name, dir,
                                &device);
    if (r > 0)
        tell(inventory, (struct change){DEVICE_ADDED, .device = device});
    if (r < 0 || (r = probes_watch_directory(probes, dir->id, dir->is_wal)) < 0)
        return r;
    if (dir->is_ext4 && (r = probes_watch_ext4(probes)) < 0)
        log_at(LOG_WARNING, "the probes cannot see pages that ext4 discards in %s: %s", dir->path,
               strerror(-r));

    struct watch *watch = must(malloc(sizeof(*watch)));
    *watch = (struct watch){.dir = *dir,
                            .cluster = cluster,
                            .device = device,
                            .volume = volumes_find(&device->volumes, dir->disk),
                            .has_write_error =
                                write_errors_concern(&inventory->stored->write_errors, dir)};
    watch->dir.path = must(strdup(dir->path));
    LIST_INSERT_HEAD(&cluster->watches, watch, of_cluster);
    LIST_INSERT_HEAD(&device->watches, watch, on_device);
    tell(inventory, (struct change){WATCH_ADDED, .watch = watch});
    return 0;
}

static void drop_watches_not_in(struct inventory *inventory, struct cluster *cluster,
                                const struct layout *layout)
{
    for (struct watch *watch = LIST_FIRST(&cluster->watches), *next; watch; watch = next) {
        next = LIST_NEXT(watch, of_cluster);
        if (layout && layout_has(layout, &watch->dir))
            continue;
        probes_unwatch_directory(inventory->probes, watch->dir.id);
        LIST_REMOVE(watch, of_cluster);
        LIST_REMOVE(watch, on_device);
        LIST_INSERT_HEAD(&inventory->dropped, watch, of_cluster);
        watch->cluster = NULL;
    }
}

/* A configured cluster is known by its name, and a discovered one by its directory. */
static bool is_at(const struct cluster *cluster, const struct layout *layout)
{
    if (cluster->configured || layout->name[0])
        return cluster->configured && strcmp(cluster->name, layout->name) == 0;
    return file_id_compare(cluster->id, layout->dirs[0].id) == 0;
}

static void configure(const struct inventory *inventory, struct cluster *cluster)
{
    cluster_configure(cluster, inventory->config,
                      pauses_end_usec(inventory->stored->pauses, cluster->name));
}

void inventory_note_checkpointer(struct inventory *inventory, struct cluster *cluster, pid_t pid)
{
    probes_replace_checkpointer(inventory->probes, cluster->checkpointer_pid, pid);
    cluster->checkpointer_pid = pid;
}

static struct cluster *find_or_add_cluster(struct inventory *inventory, const struct layout *layout)
{
    FOR_EACH_CLUSTER (cluster, &inventory->clusters)
        if (is_at(cluster, layout))
            return cluster;

    struct cluster *cluster = must(calloc(1, sizeof(*cluster)));
    json_auto_t *names = json_object();
    FOR_EACH_CLUSTER (other, &inventory->clusters)
        json_object_set_new_nocheck(names, other->name, json_true());
    cluster->configured = layout->name[0] != '\0';
    if (cluster->configured)
        memcpy(cluster->name, layout->name, sizeof(cluster->name));
    else
        names_choose(inventory->stored->names, names, layout->identity, layout->data_directory,
                     cluster->name);

    TAILQ_INSERT_TAIL(&inventory->clusters, cluster, link);
    tell(inventory, (struct change){CLUSTER_ADDED, .cluster = cluster});
    log_at(LOG_INFO, "watching cluster \"%s\" in %s", cluster->name, layout->data_directory);
    return cluster;
}

static void update_cluster(struct inventory *inventory, const struct layout *layout)
{
    CLEANUP(free_memory) char *problem = layout->problem ? must(strdup(layout->problem)) : NULL;
    struct cluster *cluster = find_or_add_cluster(inventory, layout);
    struct file_id id = layout->dir_count ? layout->dirs[0].id : (struct file_id){0};

    if (file_id_compare(cluster->id, id) != 0)
        tell(inventory, (struct change){CLUSTER_REPLACED, .cluster = cluster});
    cluster->id = id;
    cluster->owner = layout->dir_count ? layout->dirs[0].owner : (uid_t)-1;
    free(cluster->data_directory);
    cluster->data_directory = must(strdup(layout->data_directory));
    inventory_note_checkpointer(inventory, cluster, layout->checkpointer);
    memcpy(cluster->program, layout->program, sizeof(cluster->program));
    memcpy(cluster->memory_cgroup, layout->memory_cgroup, sizeof(cluster->memory_cgroup));
    configure(inventory, cluster);

    cluster->shared_count = 0;
    for (size_t i = 0; i < layout->dir_count; i++) {
        const struct directory *dir = &layout->dirs[i];
        const struct watch *watch = inventory_find_watch(inventory, dir->id);
        int r = watch || dir->unusable_filesystem ? 0 : add_watch(inventory, cluster, dir);

        if (watch && watch->cluster != cluster && dir->is_tablespace)
            cluster->shared[cluster->shared_count++] = dir->id;
        if (!problem && r < 0)
            problem = format_message("cannot watch %s: %s", dir->path, strerror(-r));
        if (!problem && watch && watch->cluster != cluster)
            problem = format_message("%s is shared with cluster \"%s\", and counted there",
                                     dir->path, watch->cluster->name);
    }

    const struct watch *data = cluster_data_watch(cluster);
    if (!problem && data && data->polled_usec && now_usec() - data->polled_usec > POLL_HANGS_USEC)
        problem = format_message("no answer from %s/global/pg_control; does a mount hang?",
                                 cluster->data_directory);
    log_if_changed(&cluster->problem, problem, cluster->name);
}

static void remove_cluster(struct inventory *inventory, struct cluster *cluster)
{
    log_at(LOG_INFO, "no longer watching cluster \"%s\"", cluster->name);
    inventory_note_checkpointer(inventory, cluster, 0);
    TAILQ_REMOVE(&inventory->clusters, cluster, link);
    tell(inventory, (struct change){CLUSTER_REMOVED, .cluster = cluster});
    free(cluster->data_directory);
    free(cluster->problem);
    free(cluster);
}

static void choose_flush_timer(const struct inventory *inventory)
{
    enum flush_timer timer = TIMER_NONE;

    FOR_EACH_CLUSTER (cluster, &inventory->clusters)
        FOR_EACH_WATCH_OF (watch, cluster)
            if (timer != TIMER_ENTRY_POINTS)
                timer = watch->dir.is_ext4 ? TIMER_EXT4 : TIMER_ENTRY_POINTS;

    int r = probes_time_flushes(inventory->probes, timer);
    if (r < 0)
        log_at(LOG_WARNING, "flushes cannot be timed: %s", strerror(-r));
}

void inventory_update(struct inventory *inventory, const struct layout *layouts, size_t count)
{
    /* What has gone is dropped first, since its directories may now be another cluster's. */
    for (struct cluster *cluster = TAILQ_FIRST(&inventory->clusters), *next; cluster;
         cluster = next) {
        const struct layout *layout = NULL;
        for (size_t i = 0; i < count; i++)
            if (is_at(cluster, &layouts[i]))
                layout = &layouts[i];

        next = TAILQ_NEXT(cluster, link);
        drop_watches_not_in(inventory, cluster, layout);
        if (!layout)
            remove_cluster(inventory, cluster);
    }
    for (size_t i = 0; i < count; i++)
        update_cluster(inventory, &layouts[i]);
    devices_add_neighbours(&inventory->devices);
    if (inventory->probes)
        choose_flush_timer(inventory);
}

void inventory_prune(struct inventory *inventory)
{
    for (struct watch *watch = LIST_FIRST(&inventory->dropped), *next; watch; watch = next) {
        next = LIST_NEXT(watch, of_cluster);
        if (watch->jobs > 0)
            continue;
        tell(inventory, (struct change){WATCH_REMOVED, .watch = watch});
        LIST_REMOVE(watch, of_cluster);
        free(watch->dir.path);
        free(watch);
    }
    for (struct device *device = LIST_FIRST(&inventory->devices), *next; device; device = next) {
        next = LIST_NEXT(device, link);
        device_prune_volumes(&inventory->devices, device);
        if (!LIST_EMPTY(&device->volumes))
            continue;
        tell(inventory, (struct change){DEVICE_REMOVED, .device = device});
        device_free(device);
    }
}

void inventory_mark_stale(struct inventory *inventory)
{
    inventory->is_stale = true;
}

void inventory_reconfigure(struct inventory *inventory)
{
    FOR_EACH_CLUSTER (cluster, &inventory->clusters)
        configure(inventory, cluster);
}

void inventory_apply_pauses(struct inventory *inventory)
{
    inventory_reconfigure(inventory);
    events_publish(inventory->events, "pauses", pauses_status(inventory->stored->pauses));
}

void inventory_apply_write_errors(struct inventory *inventory)
{
    FOR_EACH_CLUSTER (cluster, &inventory->clusters)
        FOR_EACH_WATCH_OF (watch, cluster)
            watch->has_write_error =
                write_errors_concern(&inventory->stored->write_errors, &watch->dir);
}
