#include "cluster.h"

#include <string.h>

#include "checkpoints.h"
#include "cleanup.h"
#include "clock.h"
#include "commits.h"
#include "devices.h"
#include "files.h"
#include "halts.h"
#include "log.h"
#include "names.h"
#include "pace_socket.h"
#include "pauses.h"
#include "root.h"

#define QUIET_USEC (20 * USEC_PER_SEC)

double cluster_sync_forecast(const struct cluster *cluster)
{
    const struct root *root;
    double seconds = 0;

    LIST_FOREACH (root, &cluster->manager->roots, link) {
        const struct controller *controller = &root->device->controller;
        if (root->cluster == cluster && root_is_drained(root))
            seconds = fmax(seconds, controller_sync_forecast(controller) +
                                        controller_pass_seconds(controller, root_unmapped(root)));
    }
    return seconds;
}

bool cluster_is_quiet(const struct cluster *cluster, uint64_t now)
{
    return cluster->manager->proofs[SIGNAL_DATA_FSYNCS] == PROOF_FIRED &&
           now > cluster->active_usec + QUIET_USEC;
}

static int add_root(struct cluster *cluster, const struct place *place)
{
    struct manager *m = cluster->manager;
    struct device *device = NULL;

    int r = devices_place(cluster, place, &device);
    if (r < 0 || (r = probes_watch_root(m->probes, place->id, place->is_wal)) < 0)
        return r;
    if (place->is_ext4 && (r = probes_watch_ext4(m->probes)) < 0)
        log_at(LOG_WARNING, "the probes cannot see pages that ext4 discards in %s: %s", place->path,
               strerror(-r));

    struct root *root = must(malloc(sizeof(*root)));
    *root = (struct root){.references = 1,
                          .cluster = cluster,
                          .device = device,
                          .volume = volumes_find(&device->volumes, place->disk),
                          .place = *place,
                          .read_usec = now_usec()};
    root->place.path = must(strdup(place->path));
    if (!place->is_wal)
        root_mark_unknown(root);
    LIST_INSERT_HEAD(&m->roots, root, link);
    return 0;
}

static bool site_has(const struct site *site, const struct place *place)
{
    for (size_t i = 0; site && i < site->place_count; i++) {
        const struct place *other = &site->places[i];
        if (file_id_compare(other->id, place->id) == 0 && other->pid == place->pid &&
            other->owner == place->owner && other->is_wal == place->is_wal &&
            strcmp(other->path, place->path) == 0 &&
            io_limits_equal(&other->io_limit, &place->io_limit))
            return true;
    }
    return false;
}

static void drop_roots_not_in(struct cluster *cluster, const struct site *site)
{
    struct manager *m = cluster->manager;

    for (struct root *root = LIST_FIRST(&m->roots), *next; root; root = next) {
        next = LIST_NEXT(root, link);
        if (root->cluster != cluster || site_has(site, &root->place))
            continue;
        probes_unwatch_root(m->probes, root->place.id);
        LIST_REMOVE(root, link);
        root->cluster = NULL;
        root_unref(root);
    }
}

/* A configured cluster is known by its name, and a discovered one by its directory. */
static bool is_at(const struct cluster *cluster, const struct site *site)
{
    if (cluster->configured || site->name[0])
        return cluster->configured && strcmp(cluster->name, site->name) == 0;
    return file_id_compare(cluster->id, site->places[0].id) == 0;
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

static struct cluster *find_or_add_cluster(struct manager *m, const struct site *site)
{
    struct cluster *cluster;
    TAILQ_FOREACH (cluster, &m->clusters, link)
        if (is_at(cluster, site))
            return cluster;

    cluster = must(calloc(1, sizeof(*cluster)));
    cluster->manager = m;
    cluster->configured = site->name[0] != '\0';
    if (cluster->configured)
        memcpy(cluster->name, site->name, sizeof(cluster->name));
    else
        names_choose(m, site, cluster->name);

    cluster->checkpoints.since_usec = cluster->active_usec = now_usec();
    TAILQ_INSERT_TAIL(&m->clusters, cluster, link);
    log_at(LOG_INFO, "watching cluster \"%s\" in %s", cluster->name, site->data_directory);
    return cluster;
}

static void update_cluster(struct cluster *cluster, const struct site *site)
{
    CLEANUP(free_memory) char *problem = site->problem ? must(strdup(site->problem)) : NULL;
    struct place data = site->place_count ? site->places[0] : (struct place){.owner = (uid_t)-1};

    if (file_id_compare(cluster->id, data.id) != 0)
        pace_socket_detach(cluster);
    cluster->id = data.id;
    cluster->owner = data.owner;
    free(cluster->data_directory);
    cluster->data_directory = must(strdup(site->data_directory));
    cluster_note_checkpointer(cluster, site->checkpointer);
    configure(cluster);

    for (size_t i = 0; i < site->place_count; i++) {
        const struct place *place = &site->places[i];
        const struct root *root = root_find(cluster->manager, place->id);
        int r = root || place->unusable_filesystem ? 0 : add_root(cluster, place);

        if (!problem && r < 0)
            problem = format_message("cannot watch %s: %s", place->path, strerror(-r));
        if (!problem && root && root->cluster != cluster)
            problem = format_message("%s is shared with cluster \"%s\", and counted there",
                                     place->path, root->cluster->name);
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
    const struct root *root;

    LIST_FOREACH (root, &m->roots, link)
        if (timer != TIMER_SYSTEM_CALLS)
            timer = root->place.is_ext4 && m->ext4_timer_works ? TIMER_EXT4 : TIMER_SYSTEM_CALLS;

    int r = m->probes ? probes_time_flushes(m->probes, timer) : 0;
    if (r < 0)
        log_at(LOG_WARNING, "flushes cannot be timed: %s", strerror(-r));
}

void clusters_update(struct manager *m, const struct site *sites, size_t site_count)
{
    /* What has gone is dropped first, since its directories may now be another cluster's. */
    for (struct cluster *cluster = TAILQ_FIRST(&m->clusters), *next; cluster; cluster = next) {
        const struct site *site = NULL;
        for (size_t i = 0; i < site_count; i++)
            if (is_at(cluster, &sites[i]))
                site = &sites[i];

        next = TAILQ_NEXT(cluster, link);
        drop_roots_not_in(cluster, site);
        if (!site)
            remove_cluster(cluster);
    }
    for (size_t i = 0; i < site_count; i++)
        update_cluster(find_or_add_cluster(m, &sites[i]), &sites[i]);
    devices_add_neighbours(m);
    choose_flush_timer(m);
}

void clusters_reconfigure(struct manager *m)
{
    struct cluster *cluster;
    TAILQ_FOREACH (cluster, &m->clusters, link)
        configure(cluster);
}
