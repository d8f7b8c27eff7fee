/* A PostgreSQL cluster that is watched, and the settings that apply to it. */
#pragma once

#include "daemon/config/config.h"
#include "daemon/host/flusher.h"
#include "daemon/host/pg_control.h"
#include "daemon/host/pool.h"
#include "layout.h"
#include "watch.h"

struct cluster {
    TAILQ_ENTRY(cluster) link;
    char name[MAX_NAME_BYTES];
    bool configured;
    char *data_directory;
    struct file_id id; /* of that */
    uid_t owner;
    struct watches watches;
    struct file_id
        shared[MAX_DIRECTORIES]; /* its tablespaces that another cluster has the watch of */
    size_t shared_count;
    char *problem;
    bool has_told_of_version;              /* that of a pg_control which is unknown */
    pid_t checkpointer_pid;                /* zero if none is known to run */
    char program[PROCESS_NAME_BYTES];      /* its processes' name, as its own user has chosen it */
    char memory_cgroup[CGROUP_PATH_BYTES]; /* empty unless its memory is limited */
    struct dirty_memory cgroup_memory;     /* as of the last snapshot */

    unsigned configured_policies;
    unsigned policies;          /* none while it is paused */
    uint64_t paused_until_usec; /* since 1970, or zero */
    enum fast_pacing pace_fast_checkpoints;

    /* The layers above hang their own state here. */
    struct checkpointer *checkpointer;
    struct cluster_drain *drain;
    struct commits *commits;
    struct waits *waits;
    struct sampler_link *sampler_link;
    struct checkpoint_log *checkpoint_log;
    struct slow_fsyncs *slow_fsyncs;
};

TAILQ_HEAD(clusters, cluster);

#define FOR_EACH_CLUSTER(name, clusters)                                                           \
    FOR_EACH_IN(cluster, name, TAILQ_FIRST(clusters), TAILQ_NEXT(name, link))

void cluster_configure(struct cluster *cluster, const struct config *config,
                       uint64_t paused_until_usec);

/* As records have it: "paused", or else as in ckptd.ini. */
struct policy_list cluster_policy_in_force(const struct cluster *cluster);

/* Does it use that directory, whoever has its watch? */
bool cluster_uses(const struct cluster *cluster, const struct watch *watch);

/* Either may be NULL. */
struct watch *cluster_data_watch(const struct cluster *cluster);
struct watch *cluster_wal_watch(const struct cluster *cluster);

typedef void control_handler(void *context, struct cluster *cluster,
                             const struct pg_control *control);

/* Starts a read of pg_control, unless the last one is still running. A failure calls nobody. */
void cluster_poll_control(struct cluster *cluster, struct pool *pool, control_handler *handler,
                          void *context);
