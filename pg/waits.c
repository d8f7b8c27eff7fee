/*
 * Samples what the sessions wait for. It reads their PGPROCs without a lock, so a sample may be
 * torn, which costs no more than that sample.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "replication/syncrep.h"
#include "storage/lock.h"
#include "storage/proc.h"
#include "utils/array.h"
#include "utils/backend_status.h"
#include "utils/fmgrprotos.h"
#include "utils/memutils.h"
#include "utils/wait_event.h"

#include "module.h"
#include "server.h"

#define NOT_WAITING WAIT_KINDS

/* A transaction that has run for longer waits for the disk by its own doing, until it commits. */
#define YOUNG_USEC UINT64_C(1000000)

/* Samples do not come on the dot. */
#define JITTER_USEC UINT64_C(5000)

#define MAX_LOCK_CHAIN 8

/* One for each PGPROC. */
static struct session {
    int pid;
    LocalTransactionId transaction;
    uint64_t transaction_usec, waiting_usec; /* when each was first seen */
    enum wait_kind kind;
    bool is_job;
    uint32 reads; /* the samples that have seen this transaction wait for one */
} * sessions;

/* Since the last report. */
static struct {
    struct wait_totals totals[WAIT_KINDS];
    int lock_waiter, reader;
    uint32 most_reads;
    Oid database, relation;
    bool is_whole_table; /* that the longest waiter wants */
} seen;

static bool is_wal_lock(uint32 tranche)
{
    return tranche == WALWriteLock->tranche || tranche == WALBufMappingLock->tranche ||
           tranche == LWTRANCHE_WAL_INSERT;
}

static enum wait_kind kind_of(uint32 event)
{
    uint32 class = event & 0xFF000000, id = event & 0xFFFF;

    if (class == PG_WAIT_LOCK)
        return id == LOCKTAG_ADVISORY || id == LOCKTAG_VIRTUALTRANSACTION ? NOT_WAITING
                                                                          : WAITING_FOR_LOCK;
    if (class == PG_WAIT_LWLOCK)
        return is_wal_lock(id) ? WAITING_FOR_WAL : WAITING_FOR_OTHER;
    if (IS_BUFFER_LOCK_WAIT(event))
        return WAITING_FOR_OTHER;

    switch (event) {
    case WAIT_EVENT_WAL_WRITE:
    case WAIT_EVENT_WAL_SYNC:
        return WAITING_FOR_WAL;
    case WAIT_EVENT_WAL_INIT_WRITE:
    case WAIT_EVENT_WAL_INIT_SYNC:
        return WAITING_FOR_SEGMENT;
    case WAIT_EVENT_DATA_FILE_READ:
    case WAIT_EVENT_SLRU_READ:
    case WAIT_EVENT_BUFFER_IO:
    case WAIT_EVENT_ASYNCHRONOUS_READ:
        return WAITING_FOR_READ;
    case WAIT_EVENT_DATA_FILE_WRITE:
    case WAIT_EVENT_DATA_FILE_EXTEND:
    case WAIT_EVENT_DATA_FILE_FLUSH:
        return WAITING_FOR_WRITE;
    case WAIT_EVENT_SYNC_REP:
        return WAITING_FOR_STANDBY;
    default:
        return NOT_WAITING;
    }
}

static uint32 event_of(const volatile PGPROC *proc)
{
    return proc->pid ? proc->wait_event_info : 0;
}

/* NULL for an auxiliary process. The array is private to the server, but this one is in it. */
static const volatile PgBackendStatus *status_of(const volatile PGPROC *proc)
{
    int slot = STATUS_SLOT_OF(proc);

    if (slot < 0 || slot >= MaxBackends)
        return NULL;
    const volatile PgBackendStatus *status = MyBEEntry - STATUS_SLOT_OF(MyProc) + slot;
    return status->st_procpid == proc->pid ? status : NULL;
}

static void note_locked_relation(const volatile PGPROC *proc)
{
    const volatile LOCK *lock = proc->waitLock;

    if (proc->pid == seen.lock_waiter)
        seen.is_whole_table = lock && lock->tag.locktag_type == LOCKTAG_RELATION;
    if (lock && (lock->tag.locktag_type == LOCKTAG_RELATION ||
                 lock->tag.locktag_type == LOCKTAG_RELATION_EXTEND ||
                 lock->tag.locktag_type == LOCKTAG_TUPLE)) {
        seen.database = lock->tag.locktag_field1;
        seen.relation = lock->tag.locktag_field2;
    }
}

static void follow(struct session *session, const volatile PGPROC *proc, enum wait_kind kind,
                   uint64_t now)
{
    LocalTransactionId transaction = TRANSACTION_OF(proc);

    if (session->pid != proc->pid || session->transaction != transaction)
        *session = (struct session){proc->pid, transaction, now, now, NOT_WAITING, false, 0};
    if (session->kind != kind) {
        session->kind = kind;
        session->waiting_usec = now;
        session->is_job = now - session->transaction_usec >= YOUNG_USEC &&
                          kind != WAITING_FOR_LOCK && kind != WAITING_FOR_STANDBY;
    }
}

/* Whoever fills a segment on the way to a flush holds the lock that the others wait for. */
static bool is_segment_awaited(void)
{
    for (uint32 i = 0; i < ProcGlobal->allProcCount; i++) {
        const volatile PGPROC *proc = &ProcGlobal->allProcs[i];
        if (kind_of(event_of(proc)) == WAITING_FOR_SEGMENT && !IS_CHECKPOINTER(proc))
            return true;
    }
    return false;
}

bool waits_sample(uint64_t interval_usec, uint64_t target_usec)
{
    uint64_t now = monotonic_usec(), stuck[WAIT_KINDS] = {0};
    enum wait_kind wal_kind = NOT_WAITING;
    bool is_busy = false;

    if (!sessions)
        sessions = MemoryContextAllocZero(TopMemoryContext, MaxConnections * sizeof(*sessions));

    /* The clients' PGPROCs come first. */
    for (int i = 0; i < MaxConnections; i++) {
        const volatile PGPROC *proc = &ProcGlobal->allProcs[i];
        struct session *session = &sessions[i];
        enum wait_kind kind = kind_of(event_of(proc));

        follow(session, proc, kind == WAITING_FOR_SEGMENT ? WAITING_FOR_WAL : kind, now);
        is_busy |= session->transaction_usec == now;
        if (kind == NOT_WAITING)
            continue;
        if (session->kind == WAITING_FOR_WAL && wal_kind == NOT_WAITING)
            wal_kind = is_segment_awaited() ? WAITING_FOR_SEGMENT : WAITING_FOR_WAL;
        kind = session->kind == WAITING_FOR_WAL ? wal_kind : kind;

        struct wait_totals *totals = &seen.totals[kind];
        uint64_t usec = now - session->waiting_usec;
        is_busy = true;
        totals->session_usec += interval_usec;
        if (kind == WAITING_FOR_READ && ++session->reads > seen.most_reads) {
            seen.most_reads = session->reads;
            seen.reader = session->pid;
        }
        if (usec == 0 || usec + JITTER_USEC < target_usec ||
            (session->is_job && !IS_COMMITTING(proc)))
            continue;
        stuck[kind]++;
        /* Of those first seen together, one that waits while it is parsed has no query id yet. */
        if (usec > totals->longest_usec || (usec == totals->longest_usec && !totals->query_id)) {
            const volatile PgBackendStatus *status = status_of(proc);
            totals->longest_usec = usec;
            totals->query_id = status ? (uint64_t)status->st_query_id : 0;
            seen.lock_waiter = kind == WAITING_FOR_LOCK ? session->pid : seen.lock_waiter;
        }
        if (kind == WAITING_FOR_LOCK && (session->pid == seen.lock_waiter || !seen.relation))
            note_locked_relation(proc);
    }

    for (enum wait_kind kind = 0; kind < WAIT_KINDS; kind++) {
        seen.totals[kind].stuck_usec += stuck[kind] ? interval_usec : 0;
        seen.totals[kind].sessions = Max(seen.totals[kind].sessions, stuck[kind]);
    }
    return is_busy;
}

bool waits_have_stuck(void)
{
    for (enum wait_kind kind = 0; kind < WAIT_KINDS; kind++)
        if (seen.totals[kind].sessions > 0)
            return true;
    return false;
}

static const volatile PGPROC *proc_with(int pid)
{
    for (uint32 i = 0; pid && i < ProcGlobal->allProcCount; i++)
        if (ProcGlobal->allProcs[i].pid == pid)
            return &ProcGlobal->allProcs[i];
    return NULL;
}

static bool waits_for_lock(const volatile PGPROC *proc)
{
    return proc && (event_of(proc) & 0xFF000000) == PG_WAIT_LOCK;
}

/* The head of the queue that it is in. NULL if that is a prepared transaction, or has gone. */
static const volatile PGPROC *find_holder(int waiter)
{
    const volatile PGPROC *holder = NULL;

    for (int step = 0; step < MAX_LOCK_CHAIN; step++) {
        ArrayType *blockers =
            DatumGetArrayTypeP(DirectFunctionCall1(pg_blocking_pids, Int32GetDatum(waiter)));
        int count = ArrayGetNItems(ARR_NDIM(blockers), ARR_DIMS(blockers));
        const int32 *pids =
            (const void *)((char *)blockers + ARR_OVERHEAD_NONULLS(ARR_NDIM(blockers)));

        holder = NULL;
        for (int i = 0; i < count && (!holder || waits_for_lock(holder)); i++)
            holder = proc_with(pids[i]);
        if (!waits_for_lock(holder))
            break;
        waiter = holder->pid;
    }
    return holder;
}

static void describe(struct waited_for *who, const volatile PGPROC *proc)
{
    const volatile PgBackendStatus *status = proc ? status_of(proc) : NULL;

    who->pid = proc ? proc->pid : 0;
    if (proc && !status && RecoveryInProgress())
        strlcpy(who->type, "startup",
                sizeof(who->type)); /* no other auxiliary process takes locks */
    if (!status)
        return;
    who->is_idle = status->st_state == STATE_IDLEINTRANSACTION ||
                   status->st_state == STATE_IDLEINTRANSACTION_ABORTED;
    who->query_id = (uint64_t)status->st_query_id;
    strlcpy(who->type, GetBackendTypeDesc(status->st_backendType), sizeof(who->type));
    memcpy(who->name, status->st_appname, Min(sizeof(who->name), NAMEDATALEN));
}

/*
 * A holder that is stuck itself is not the cause. But a queue for a whole table needs a statement
 * that wants it alone, and lasts as long as the holder's work, be the disk quick or slow.
 */
static void name_holder(struct waits_report *report)
{
    struct wait_totals *locks = &report->totals[WAITING_FOR_LOCK];
    const volatile PGPROC *holder = find_holder(seen.lock_waiter);
    enum wait_kind kind = holder ? kind_of(event_of(holder)) : NOT_WAITING;

    report->holder = (struct waited_for){.database = seen.database, .relation = seen.relation};
    describe(&report->holder, holder);
    if (kind != NOT_WAITING && kind != WAITING_FOR_LOCK &&
        (!seen.is_whole_table || IS_COMMITTING(holder) || kind == WAITING_FOR_STANDBY) &&
        2 * report->totals[kind].stuck_usec >= locks->stuck_usec &&
        holder - ProcGlobal->allProcs < MaxConnections &&
        !sessions[holder - ProcGlobal->allProcs].is_job)
        *locks = (struct wait_totals){.session_usec = locks->session_usec};
}

static int furthest_first(const void *left, const void *right)
{
    const SyncRepStandbyData *a = left, *b = right;

    return (a->flush < b->flush) - (a->flush > b->flush);
}

/* The last of those that a commit needs. If too few are connected, the setting says which should
 * be. */
static void name_standby(struct waited_for *standby)
{
    SyncRepStandbyData *candidates;
    int count = SyncRepGetCandidateStandbys(&candidates);

    if (SyncRepConfig && SyncRepConfig->num_sync > 0 && count >= SyncRepConfig->num_sync) {
        qsort(candidates, count, sizeof(*candidates), furthest_first);
        describe(standby, proc_with(candidates[SyncRepConfig->num_sync - 1].pid));
    } else if (SyncRepStandbyNames) {
        strlcpy(standby->name, SyncRepStandbyNames, sizeof(standby->name));
    }
}

static void list_dumpers(int32_t dumpers[MAX_DUMPERS])
{
    for (int i = 0, count = 0; i < MaxConnections && count < MAX_DUMPERS; i++) {
        const volatile PGPROC *proc = &ProcGlobal->allProcs[i];
        const volatile PgBackendStatus *status = TRANSACTION_OF(proc) ? status_of(proc) : NULL;

        if (status && is_backup_tool(status->st_appname))
            dumpers[count++] = proc->pid;
    }
}

void waits_take(struct waits_report *report)
{
    memcpy(report->totals, seen.totals, sizeof(report->totals));
    if (seen.totals[WAITING_FOR_LOCK].sessions > 0)
        name_holder(report);
    if (seen.totals[WAITING_FOR_STANDBY].sessions > 0)
        name_standby(&report->standby);
    describe(&report->reader, proc_with(seen.reader));
    list_dumpers(report->dumpers);
    memset(&seen, 0, sizeof(seen));
}
