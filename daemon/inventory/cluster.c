#include "cluster.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/diagnosis/checkpoint_log.h"
#include "daemon/diagnosis/commits.h"
#include "daemon/diagnosis/slow_fsyncs.h"
#include "daemon/host/log.h"
#include "daemon/pacing/pace_socket.h"
#include "daemon/state/names.h"
#include "daemon/state/pauses.h"
#include "daemon/state/write_errors.h"
#include "device.h"
#include "watch.h"

#define QUIET_USEC (20 * USEC_PER_SEC)

double cluster_sync_forecast(const struct cluster *cluster)
{
    const struct watch *watch;
    double seconds = 0;

    LIST_FOREACH (watch, &cluster->manager->watches, link) {
        const struct controller *controller = &watch->device->controller;
        if (watch->cluster == cluster && watch_is_drained(watch))
            seconds = fmax(seconds, controller_sync_forecast(controller) +
                                        controller_pass_seconds(controller, watch_unmapped(watch)));
    }
    return seconds;
}

bool cluster_is_quiet(const struct cluster *cluster, uint64_t now)
{
    return cluster->manager->proofs[SIGNAL_DATA_FSYNCS] == PROOF_FIRED &&
           now > cluster->active_usec + QUIET_USEC;
}

static int add_watch(struct cluster *cluster, const struct directory *dir)
{
    struct manager *m = cluster->manager;
    struct device *device = NULL;

    int r = devices_place(cluster, dir, &device);
    if (r < 0 || (r = probes_watch_directory(m->probes, dir->id, dir->is_wal)) < 0)
        return r;
    if (dir->is_ext4 && (r = probes_watch_ext4(m->probes)) < 0)
        log_at(LOG_WARNING, "the probes cannot see pages that ext4 discards in %s: %s", dir->path,
               strerror(-r));

    struct watch *watch = must(malloc(sizeof(*watch)));
    *watch = (struct watch){.references = 1,
                            .cluster = cluster,
                            .device = device,
                            .volume = volumes_find(&device->volumes, dir->disk),
                            .dir = *dir,
                            .read_usec = now_usec()};
    watch->dir.path = must(strdup(dir->path));
    if (!dir->is_wal)
        watch_mark_unknown(watch);
    LIST_INSERT_HEAD(&m->watches, watch, link);
    return 0;
}

static bool layout_has(const struct layout *layout, const struct directory *dir)
{
    for (size_t i = 0; layout && i < layout->dir_count; i++) {
        const struct directory *other = &layout->dirs[i];
        if (file_id_compare(other->id, dir->id) == 0 && other->pid == dir->pid &&
            other->owner == dir->owner && other->is_wal == dir->is_wal &&
            strcmp(other->path, dir->path) == 0 &&
            io_limits_equal(&other->io_limit, &dir->io_limit))
            return true;
    }
    return false;
}

static void drop_watches_not_in(struct cluster *cluster, const struct layout *layout)
{
    struct manager *m = cluster->manager;

    for (struct watch *watch = LIST_FIRST(&m->watches), *next; watch; watch = next) {
        next = LIST_NEXT(watch, link);
        if (watch->cluster != cluster || layout_has(layout, &watch->dir))
            continue;
        probes_unwatch_directory(m->probes, watch->dir.id);
        LIST_REMOVE(watch, link);
        watch->cluster = NULL;
        watch_unref(watch);
    }
}

/* A configured cluster is known by its name, and a discovered one by its directory. */
static bool is_at(const struct cluster *cluster, const struct layout *layout)
{
    if (cluster->configured || layout->name[0])
        return cluster->configured && strcmp(cluster->name, layout->name) == 0;
    return file_id_compare(cluster->id, layout->dirs[0].id) == 0;
}

static void configure(struct cluster *cluster)
{
    const struct config *config = &cluster->manager->config;
    const struct settings *settings = &config->daemon.settings;

    if (cluster->configured || config->cluster_count > 0)
        settings = NULL;
    for (size_t i = 0; i < config->cluster_count; i++)
        if (cluster->configured && strcmp(config->clusters[i].name, cluster->name) == 0)
            settings = &config->clusters[i].settings;

    /* One that a reload has left out is only observed, until the next discovery drops it. */
    cluster->configured_policies = settings ? settings->policy : 0;
    cluster->pace_fast_checkpoints = settings && settings->pace_fast_checkpoints;

    uint64_t until = pause_end_usec(cluster);
    if (!until != !cluster->paused_until_usec)
        log_at(LOG_INFO, "cluster \"%s\" is %s", cluster->name,
               until ? "paused" : "no longer paused");
    cluster->paused_until_usec = until;
    cluster->policies = until ? 0 : cluster->configured_policies;
}

void cluster_note_checkpointer(struct cluster *cluster, pid_t pid)
{
    probes_replace_checkpointer(cluster->manager->probes, cluster->checkpointer_pid, pid);
    cluster->checkpointer_pid = pid;
}

struct policy_list cluster_policy_in_force(const struct cluster *cluster)
{
    return cluster->paused_until_usec ? (struct policy_list){"paused"}
                                      : policies_as_text(cluster->policies);
}

static struct cluster *find_or_add_cluster(struct manager *m, const struct layout *layout)
{
    struct cluster *cluster;
    TAILQ_FOREACH (cluster, &m->clusters, link)
        if (is_at(cluster, layout))
            return cluster;

    cluster = must(calloc(1, sizeof(*cluster)));
    cluster->manager = m;
    cluster->configured = layout->name[0] != '\0';
    if (cluster->configured)
        memcpy(cluster->name, layout->name, sizeof(cluster->name));
    else
        names_choose(m, layout, cluster->name);

    cluster->checkpoints.since_usec = cluster->active_usec = now_usec();
    TAILQ_INSERT_TAIL(&m->clusters, cluster, link);
    log_at(LOG_INFO, "watching cluster \"%s\" in %s", cluster->name, layout->data_directory);
    return cluster;
}

static void update_cluster(struct cluster *cluster, const struct layout *layout)
{
    CLEANUP(free_memory) char *problem = layout->problem ? must(strdup(layout->problem)) : NULL;
    struct directory data =
        layout->dir_count ? layout->dirs[0] : (struct directory){.owner = (uid_t)-1};

    if (file_id_compare(cluster->id, data.id) != 0)
        pace_socket_detach(cluster);
    cluster->id = data.id;
    cluster->owner = data.owner;
    free(cluster->data_directory);
    cluster->data_directory = must(strdup(layout->data_directory));
    cluster_note_checkpointer(cluster, layout->checkpointer);
    configure(cluster);

    for (size_t i = 0; i < layout->dir_count; i++) {
        const struct directory *dir = &layout->dirs[i];
        const struct watch *watch = watch_find(cluster->manager, dir->id);
        int r = watch || dir->unusable_filesystem ? 0 : add_watch(cluster, dir);

        if (!problem && r < 0)
            problem = format_message("cannot watch %s: %s", dir->path, strerror(-r));
        if (!problem && watch && watch->cluster != cluster)
            problem = format_message("%s is shared with cluster \"%s\", and counted there",
                                     dir->path, watch->cluster->name);
    }
    if (!problem && checkpoints_poll_hangs(cluster))
        problem = format_message("no answer from %s/global/pg_control; does a mount hang?",
                                 cluster->data_directory);
    log_if_changed(&cluster->problem, problem, cluster->name);
}

static void remove_cluster(struct cluster *cluster)
{
    log_at(LOG_INFO, "no longer watching cluster \"%s\"", cluster->name);
    pace_socket_detach(cluster);
    cluster_note_checkpointer(cluster, 0);
    commits_end(cluster);
    files_forget(cluster);
    TAILQ_REMOVE(&cluster->manager->clusters, cluster, link);
    json_decref(cluster->checkpoints.last);
    free(cluster->data_directory);
    free(cluster->problem);
    free(cluster);
}

/* Timing system calls slows every process on the machine, so it is done only if it must be. */
static void choose_flush_timer(struct manager *m)
{
    enum flush_timer timer = TIMER_NONE;
    const struct watch *watch;

    LIST_FOREACH (watch, &m->watches, link)
        if (timer != TIMER_SYSTEM_CALLS)
            timer = watch->dir.is_ext4 && m->ext4_timer_works ? TIMER_EXT4 : TIMER_SYSTEM_CALLS;

    int r = m->probes ? probes_time_flushes(m->probes, timer) : 0;
    if (r < 0)
        log_at(LOG_WARNING, "flushes cannot be timed: %s", strerror(-r));
}

void clusters_update(struct manager *m, const struct layout *layouts, size_t layout_count)
{
    /* What has gone is dropped first, since its directories may now be another cluster's. */
    for (struct cluster *cluster = TAILQ_FIRST(&m->clusters), *next; cluster; cluster = next) {
        const struct layout *layout = NULL;
        for (size_t i = 0; i < layout_count; i++)
            if (is_at(cluster, &layouts[i]))
                layout = &layouts[i];

        next = TAILQ_NEXT(cluster, link);
        drop_watches_not_in(cluster, layout);
        if (!layout)
            remove_cluster(cluster);
    }
    for (size_t i = 0; i < layout_count; i++)
        update_cluster(find_or_add_cluster(m, &layouts[i]), &layouts[i]);
    devices_add_neighbours(m);
    choose_flush_timer(m);
}

void clusters_reconfigure(struct manager *m)
{
    struct cluster *cluster;
    TAILQ_FOREACH (cluster, &m->clusters, link)
        configure(cluster);
}
