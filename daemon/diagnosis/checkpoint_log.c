#include "checkpoint_log.h"

#include <sys/param.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "commits.h"
#include "daemon/api/api_socket.h"
#include "daemon/inventory/cluster.h"
#include "daemon/inventory/watch.h"
#include "daemon/pacing/reports.h"
#include "protocol/json.h"

/* A cluster's user can claim any number of checkpoints, and so displace the others' history. */
#define RATION_USEC    (10 * USEC_PER_SEC)
#define RATION_RECORDS 300

/* The file is nearly always cached, and even a disk that stalls gives it within this. */
#define POLL_HANGS_USEC (5 * USEC_PER_SEC)

const char *cause_name(enum pace_cause cause)
{
    static const char *const names[PACE_CAUSES] = {"shutdown", "recovery", "immediate", "wal",
                                                   "time",     "request",  NULL};
    return names[cause];
}

uint64_t checkpoints_count(const struct cluster *cluster)
{
    uint64_t count = 0;

    for (enum pace_cause each = 0; each < PACE_CAUSES; each++)
        count += cluster->checkpoints.counts[each];
    return count;
}

static bool take_ration(struct checkpoints *log, uint64_t now)
{
    if (log->rationed_usec > now + RATION_RECORDS * RATION_USEC)
        return false;
    log->rationed_usec = MAX(log->rationed_usec, now) + RATION_USEC;
    return true;
}

/* With no drain to sweep what the probes have missed, it is a checkpoint that clears it. */
static void note_synced(struct cluster *cluster, uint64_t start_usec)
{
    uint64_t now = now_usec(), age = calendar_usec() - MIN(calendar_usec(), start_usec);
    struct watch *watch;

    LIST_FOREACH (watch, &cluster->manager->watches, link)
        if (watch->cluster == cluster && watch_is_left_alone(watch) && age < now)
            watch_mark_clean_before(watch, now - age);
}

/* If not `is_whole`, only the summary's LSN and perhaps its start are known. */
static void record(struct cluster *cluster, const struct pace_summary *s, bool is_whole,
                   uint64_t end_usec)
{
    struct manager *m = cluster->manager;
    struct checkpoints *log = &cluster->checkpoints;
    uint64_t now = now_usec();
    uint64_t previous_lsn = log->redo_lsn;

    log->counts[s->cause]++;
    log->delay_usec += s->delay_usec;
    log->redo_lsn = s->redo_lsn;
    if (!take_ration(log, now))
        return;

    /* One that is recorded only once the next has ended leaves the flushes to that one. */
    bool is_belated = !is_whole && log->is_awaited;
    struct histogram flushes =
        is_belated ? (struct histogram){0} : commits_take_since_checkpoint(cluster);
    struct policy_list policy = is_belated ? log->awaited_policy : cluster_policy_in_force(cluster);
    bool has_commits = histogram_count(&flushes) > 0;
    json_t *fields = OBJECT(
        {"policy", field_text(policy.text)},
        {"start_usec", field_count_if(s->start_usec, s->start_usec)},
        {"cause", field_text(cause_name(s->cause))},
        {"buffers", field_count_if(is_whole, s->buffers)},
        {"segments_added", field_count_if(is_whole, s->segments_added)},
        {"segments_removed", field_count_if(is_whole, s->segments_removed)},
        {"segments_recycled", field_count_if(is_whole, s->segments_recycled)},
        {"wal_bytes", field_count_if(previous_lsn, s->redo_lsn - previous_lsn)},
        {"write_usec", field_count_if(is_whole, s->write_usec)},
        {"sync_usec", field_count_if(is_whole, s->sync_usec)},
        {"total_usec", field_count_if(is_whole, s->total_usec)},
        {"files", field_count_if(is_whole, s->files)},
        {"longest_fsync_usec", field_count_if(is_whole, s->longest_fsync_usec)},
        {"delay_usec", field_count_if(is_whole, s->delay_usec)},
        {"commit_p99_usec",
         field_count_if(has_commits, histogram_commit_p99_usec(&flushes, now - log->since_usec))},
        {"commit_longest_usec", field_count_if(has_commits, histogram_longest_usec(&flushes))});

    json_decref(log->last);
    log->last = history_add(m->history, RECORD_CHECKPOINT, end_usec, cluster->name, fields);
    if (!is_belated)
        log->since_usec = now;
    note_synced(cluster, s->start_usec);
    api_publish(m, "checkpoint", json_incref(log->last));
}

static void record_from_control(struct cluster *cluster)
{
    const struct pg_control *control = &cluster->checkpoints.control;

    if (control->redo_lsn > cluster->checkpoints.redo_lsn)
        record(cluster,
               &(struct pace_summary){.cause = PACE_CAUSE_UNKNOWN,
                                      .redo_lsn = control->redo_lsn,
                                      .start_usec = control->start_usec},
               false, control->changed_usec);
}

void checkpoints_note_summary(struct cluster *cluster, const struct pace_summary *summary)
{
    if (cluster->checkpoints.control.redo_lsn < summary->redo_lsn)
        record_from_control(cluster);
    if (summary->redo_lsn > cluster->checkpoints.redo_lsn)
        record(cluster, summary, true, summary->start_usec + summary->total_usec);
}

/* An attached module has until the checkpoint after it to send its summary. */
static void note_control(struct cluster *cluster, const struct pg_control *fresh)
{
    struct checkpoints *log = &cluster->checkpoints;

    if (!log->control.changed_usec) {
        log->redo_lsn = MAX(log->redo_lsn, fresh->redo_lsn);
    } else if (fresh->system_id != log->control.system_id ||
               fresh->redo_lsn < log->control.redo_lsn) {
        log->redo_lsn = fresh->redo_lsn; /* it has been restored, or made anew */
    } else if (fresh->redo_lsn > log->control.redo_lsn) {
        record_from_control(cluster);
    }
    if (!log->control.changed_usec || fresh->redo_lsn != log->control.redo_lsn ||
        fresh->system_id != log->control.system_id) {
        log->control = *fresh;
        log->is_awaited = checkpointer_is_attached(&cluster->checkpointer);
        log->awaited_policy = cluster_policy_in_force(cluster);
    }
    if (!checkpointer_is_attached(&cluster->checkpointer))
        record_from_control(cluster);
}

struct poll {
    struct watch *watch;
    struct pg_control control;
};

static void run_poll(void *job)
{
    struct poll *poll = job;

    pg_control_read(&poll->watch->dir, &poll->control);
}

static void finish_poll(void *job)
{
    CLEANUP(free_memory) struct poll *poll = job;

    if (poll->watch->cluster && poll->control.changed_usec)
        note_control(poll->watch->cluster, &poll->control);
    poll->watch->polled_usec = 0;
    watch_unref(poll->watch);
}

/* Each change of pg_control is synced, and one fsync keeps the rate above this for some 9 s. */
static bool may_have_changed(const struct watch *data)
{
    return !cluster_is_quiet(data->cluster, now_usec()) || data->flushes.count_rate > 0.01;
}

void checkpoints_poll(struct manager *m)
{
    struct cluster *cluster;

    TAILQ_FOREACH (cluster, &m->clusters, link) {
        struct watch *watch = watch_find(m, cluster->id);
        if (!watch || watch->cluster != cluster || watch->polled_usec || !may_have_changed(watch))
            continue;

        struct poll *poll = must(malloc(sizeof(*poll)));
        *poll = (struct poll){.watch = watch_ref(watch)};
        watch->polled_usec = now_usec();
        pool_add(m->poller, run_poll, finish_poll, poll);
    }
}

bool checkpoints_poll_hangs(const struct cluster *cluster)
{
    const struct watch *watch = watch_find(cluster->manager, cluster->id);

    return watch && watch->polled_usec && now_usec() - watch->polled_usec > POLL_HANGS_USEC;
}
