#include "checkpoint_log.h"

#include <sys/param.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "commits.h"
#include "daemon/pacing/activity.h"
#include "daemon/pacing/checkpointer.h"
#include "daemon/pacing/drain.h"
#include "protocol/json.h"

/* A cluster's user can claim any number of checkpoints, and so displace the others' history. */
#define RATION_USEC    (10 * USEC_PER_SEC)
#define RATION_RECORDS 300

/* NULL if it is unknown. */
static const char *cause_name(enum pace_cause cause)
{
    static const char *const names[PACE_CAUSES] = {"shutdown", "recovery", "immediate", "wal",
                                                   "time",     "request",  NULL};
    return names[cause];
}

static const char *const requesters[PACE_REQUESTERS] = {NULL, "backup", "statement"};

struct checkpoint_log *checkpoint_log_new(void)
{
    struct checkpoint_log *log = must(calloc(1, sizeof(*log)));

    log->since_usec = now_usec();
    return log;
}

void checkpoint_log_free(struct checkpoint_log *log)
{
    json_decref(log->last);
    free(log);
}

json_t *checkpoint_log_counts(const struct checkpoint_log *log)
{
    json_t *counts = json_array();

    for (enum pace_cause each = 0; each < PACE_CAUSES; each++)
        json_array_append_new(counts, OBJECT({"cause", field_text(cause_name(each))},
                                             {"count", field_count(log->counts[each])}));
    return counts;
}

static bool take_ration(struct checkpoint_log *log, uint64_t now)
{
    if (log->rationed_usec > now + RATION_RECORDS * RATION_USEC)
        return false;
    log->rationed_usec = MAX(log->rationed_usec, now) + RATION_USEC;
    return true;
}

/* If not `is_whole`, only the summary's LSN and perhaps its start are known. */
static void record(struct inventory *inventory, struct cluster *cluster,
                   const struct pace_summary *s, bool is_whole, uint64_t end_usec)
{
    struct checkpoint_log *log = cluster->checkpoint_log;
    uint64_t now = now_usec();
    uint64_t previous_lsn = log->redo_lsn;

    log->counts[s->cause]++;
    log->delay_usec += s->delay_usec;
    log->redo_lsn = s->redo_lsn;
    drain_note_checkpoint(cluster, s->start_usec);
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
        {"requested_by", field_text(requesters[s->requester])},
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
    log->last =
        history_add(inventory->stored->history, RECORD_CHECKPOINT, end_usec, cluster->name, fields);
    if (!is_belated)
        log->since_usec = now;
    events_publish(inventory->events, "checkpoint", json_incref(log->last));
}

static void record_from_control(struct inventory *inventory, struct cluster *cluster)
{
    const struct pg_control *control = &cluster->checkpoint_log->control;

    if (control->redo_lsn > cluster->checkpoint_log->redo_lsn)
        record(inventory, cluster,
               &(struct pace_summary){.cause = PACE_CAUSE_UNKNOWN,
                                      .redo_lsn = control->redo_lsn,
                                      .start_usec = control->start_usec},
               false, control->changed_usec);
}

void checkpoint_log_note_summary(struct inventory *inventory, struct cluster *cluster,
                                 const struct pace_summary *summary)
{
    if (cluster->checkpoint_log->control.redo_lsn < summary->redo_lsn)
        record_from_control(inventory, cluster);
    if (summary->redo_lsn > cluster->checkpoint_log->redo_lsn)
        record(inventory, cluster, summary, true, summary->start_usec + summary->total_usec);
}

/* An attached module has until the checkpoint after it to send its summary. */
static void note_control(void *inventory, struct cluster *cluster, const struct pg_control *fresh)
{
    struct checkpoint_log *log = cluster->checkpoint_log;

    if (!log->control.changed_usec) {
        log->redo_lsn = MAX(log->redo_lsn, fresh->redo_lsn);
    } else if (fresh->system_id != log->control.system_id ||
               fresh->redo_lsn < log->control.redo_lsn) {
        log->redo_lsn = fresh->redo_lsn; /* it has been restored, or made anew */
    } else if (fresh->redo_lsn > log->control.redo_lsn) {
        record_from_control(inventory, cluster);
    }
    if (!log->control.changed_usec || fresh->redo_lsn != log->control.redo_lsn ||
        fresh->system_id != log->control.system_id) {
        log->control = *fresh;
        log->is_awaited = checkpointer_is_attached(cluster->checkpointer);
        log->awaited_policy = cluster_policy_in_force(cluster);
    }
    log->control.is_standby = fresh->is_standby;
    if (!checkpointer_is_attached(cluster->checkpointer))
        record_from_control(inventory, cluster);
}

void checkpoint_log_poll(struct inventory *inventory, struct pool *pool)
{
    FOR_EACH_CLUSTER (cluster, &inventory->clusters) {
        const struct watch *data = cluster_data_watch(cluster);

        /* Each change of pg_control is synced, and one fsync keeps the rate above this for 9 s. */
        if (data &&
            (!cluster_is_quiet(cluster, now_usec()) || data->activity->flushes.count_rate > 0.01))
            cluster_poll_control(cluster, pool, note_control, inventory);
    }
}
