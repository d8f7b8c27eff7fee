/*
 * Why a checkpoint runs, and who waits for it. The checkpointer clears the request's flags as it
 * starts, so they are noted just before, or as the hook gives them. A backup and CHECKPOINT set
 * the same flags, so the statements that may ask for a checkpoint announce themselves.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "tcop/utility.h"

#include "module.h"
#include "server.h"

struct request {
    bool is_known;
    bool by_statement;
    int flags;
};

/* As of the last look. */
static struct {
    int started, done;
    struct request queued, taken;
    TimestampTz served_start; /* of the checkpoint that served the one that was taken */
} seen;

static ProcessUtility_hook_type next_utility_hook;
static int own_statements; /* this backend's share of the count */

static bool may_ask_for_checkpoint(const Node *statement)
{
    return IsA(statement, CheckPointStmt) || IsA(statement, CreatedbStmt) ||
           IsA(statement, AlterDatabaseStmt) || IsA(statement, DropdbStmt) ||
           IsA(statement, DropTableSpaceStmt);
}

/* A backend that is terminated leaves no statement in the ordinary way. */
static void end_own_statements(int code, Datum unused)
{
    pg_atomic_fetch_sub_u32(&ckptd_shared->asking_statements, own_statements);
}

static void count_statement(int change)
{
    static bool ends_at_exit;

    if (!ends_at_exit)
        on_shmem_exit(end_own_statements, 0);
    ends_at_exit = true;
    own_statements += change;
    pg_atomic_fetch_add_u32(&ckptd_shared->asking_statements, change);
}

static void on_utility(PlannedStmt *plan, const char *sql, bool is_read_only,
                       ProcessUtilityContext context, ParamListInfo parameters,
                       QueryEnvironment *environment, DestReceiver *receiver, QueryCompletion *done)
{
    ProcessUtility_hook_type run = next_utility_hook ? next_utility_hook : standard_ProcessUtility;

    if (!may_ask_for_checkpoint(plan->utilityStmt)) {
        run(plan, sql, is_read_only, context, parameters, environment, receiver, done);
        return;
    }
    count_statement(1);
    PG_TRY();
    run(plan, sql, is_read_only, context, parameters, environment, receiver, done);
    PG_FINALLY();
    count_statement(-1);
    PG_END_TRY();
}

void requests_watch_statements(void)
{
    next_utility_hook = ProcessUtility_hook;
    ProcessUtility_hook = on_utility;
}

/* A statement is counted before it sets its flags, so they are read in the other order. */
static struct request request_with(int flags)
{
    pg_read_barrier();
    return (struct request){true, pg_atomic_read_u32(&ckptd_shared->asking_statements) > 0, flags};
}

bool requests_look(void)
{
    struct request_queue queue = request_queue_read();
    struct request now = request_with(queue.flags);

    if (queue.started != seen.started) {
        /* A statement may have got its flags in between the last look and the start. */
        seen.taken = seen.queued;
        seen.taken.by_statement |= now.by_statement;
    } else if (seen.queued.flags & CHECKPOINT_FAST) {
        /* One that is cancelled leaves its flags behind. */
        now.by_statement |= seen.queued.by_statement;
    }
    if (queue.done != seen.done && CheckpointStats.ckpt_end_t != 0)
        seen.served_start = CheckpointStats.ckpt_start_t;
    seen.started = queue.started;
    seen.done = queue.done;
    seen.queued = now;
    return seen.started == seen.done;
}

static enum pace_requester requester_of(struct request request)
{
    if (!(request.flags & CHECKPOINT_WAIT) || (request.flags & CHECKPOINT_END_OF_RECOVERY))
        return PACE_BY_SERVER;
    return request.by_statement ? PACE_BY_STATEMENT : PACE_BY_BACKUP;
}

static enum haste haste_of(struct request request)
{
    if (!request.is_known || request.by_statement || checkpoint_may_be_critical())
        return HASTE_OF_OTHERS;
    if (!(request.flags & CHECKPOINT_FAST))
        return HASTE_NONE;
    return requester_of(request) == PACE_BY_BACKUP ? HASTE_OF_BACKUP : HASTE_OF_OTHERS;
}

enum haste requests_running_haste(void)
{
    requests_look();
    return haste_of(seen.taken);
}

enum haste requests_queued_haste(void)
{
    requests_look();
    return seen.queued.flags & CHECKPOINT_FAST ? haste_of(seen.queued) : HASTE_NONE;
}

static enum pace_cause cause_of(struct request request)
{
    if (!request.is_known)
        return PACE_CAUSE_UNKNOWN;
    if (request.flags & CHECKPOINT_END_OF_RECOVERY)
        return PACE_CAUSE_RECOVERY;
    if (request.flags & CHECKPOINT_FAST)
        return PACE_CAUSE_IMMEDIATE;
    if (request.flags & CHECKPOINT_CAUSE_XLOG)
        return PACE_CAUSE_WAL;
    return request.flags ? PACE_CAUSE_REQUEST : PACE_CAUSE_TIME;
}

/* Only a shutdown's checkpoint runs without having been counted. */
void requests_describe_finished(struct pace_summary *summary)
{
    bool was_counted = seen.served_start == CheckpointStats.ckpt_start_t;

    summary->cause = (uint16_t)(was_counted ? cause_of(seen.taken) : PACE_CAUSE_SHUTDOWN);
    summary->requester = was_counted ? requester_of(seen.taken) : PACE_BY_SERVER;
}
