/*
 * A background worker that tells the daemon what the sessions wait for, and fetches what the SQL
 * views show. It is a process of its own, since the checkpointer is in an fsync just when it
 * matters.
 */
#include "postgres.h"

#include <sys/socket.h>
#include <unistd.h>

#include "access/xlog.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/wait_event.h"

#include "module.h"
#include "server.h"

#define BUSY_SAMPLE_MSEC 50
#define IDLE_SAMPLE_MSEC 500
#define IDLE_AFTER_USEC  UINT64_C(10000000)

#define STUCK_REPORT_USEC UINT64_C(200000)
#define BUSY_REPORT_USEC  UINT64_C(950000)
#define IDLE_REPORT_USEC  UINT64_C(5000000)

#define RECONNECT_MSEC  1000
#define RESTART_SECONDS 5

/* So that a daemon that floods the socket cannot keep it from a shutdown. */
#define MAX_MESSAGES_AT_ONCE 16

PGDLLEXPORT void ckptd_sampler_main(Datum unused);

static int daemon_fd = -1;
static uint64_t target_usec; /* zero until the daemon has said */

static void hang_up(void)
{
    if (daemon_fd >= 0)
        close(daemon_fd);
    daemon_fd = -1;
    target_usec = 0;
}

static bool take_message(void)
{
    static union {
        struct waits_advice advice;
        struct waits_document document;
    } message;
    const ssize_t head = offsetof(struct waits_document, text);
    ssize_t size = recv(daemon_fd, &message, sizeof(message), 0);

    if (size == sizeof(message.advice) && message.advice.magic == WAITS_ADVICE_MAGIC)
        target_usec = message.advice.target_usec;
    else if (size > head && message.document.magic == WAITS_DOCUMENT_MAGIC &&
             message.document.kind < DOCUMENTS)
        documents_store(message.document.kind, message.document.text, (size_t)(size - head));
    else if (size >= 0 || errno != EAGAIN)
        hang_up();
    return size > 0 && daemon_fd >= 0;
}

/* One that the daemon has no room for is dropped. */
static void report(unsigned wanted)
{
    struct waits_report report = {.magic = WAITS_REPORT_MAGIC,
                                  .version = PACE_VERSION,
                                  .wanted = (uint16_t)wanted,
                                  .target_usec = target_usec,
                                  .wal_lsn = RecoveryInProgress() ? GetXLogReplayRecPtr(NULL)
                                                                  : GetXLogWriteRecPtr()};

    waits_take(&report);
    if (send(daemon_fd, &report, sizeof(report), MSG_NOSIGNAL) < 0 && errno != EAGAIN)
        hang_up();
    MemoryContextReset(CurrentMemoryContext);
}

/* Returns the milliseconds until it is next due. */
static long sample_and_report(void)
{
    static uint64_t sampled_usec, reported_usec, busy_usec;
    uint64_t now = monotonic_usec();
    long msec = now - busy_usec < IDLE_AFTER_USEC ? BUSY_SAMPLE_MSEC : IDLE_SAMPLE_MSEC;
    uint64_t period_usec = (uint64_t)msec * 1000;

    if (target_usec && now - sampled_usec >= period_usec) {
        if (waits_sample(Min(now - sampled_usec, 2 * period_usec), target_usec))
            busy_usec = now;
        sampled_usec = now;
    }

    unsigned wanted = documents_take_wanted();
    if (wanted || !target_usec ||
        now - reported_usec >= (waits_have_stuck()         ? STUCK_REPORT_USEC
                                : msec == BUSY_SAMPLE_MSEC ? BUSY_REPORT_USEC
                                                           : IDLE_REPORT_USEC)) {
        report(wanted);
        reported_usec = now;
    }
    return busy_usec == now ? BUSY_SAMPLE_MSEC : target_usec ? msec : RECONNECT_MSEC;
}

void ckptd_sampler_main(Datum unused)
{
    const char *cause;

    pqsignal(SIGHUP, SignalHandlerForConfigReload);
    pqsignal(SIGTERM, SignalHandlerForShutdownRequest);
    BackgroundWorkerUnblockSignals();
    BackgroundWorkerInitializeConnection(NULL, NULL, 0);
    MemoryContextSwitchTo(AllocSetContextCreate(TopMemoryContext, "ckptd", ALLOCSET_SMALL_SIZES));
    documents_serve();

    /* The checkpointer logs why it cannot connect, and once is enough. */
    while (!ShutdownRequestPending) {
        CHECK_FOR_INTERRUPTS();
        if (ConfigReloadPending) {
            ConfigReloadPending = false;
            const char *old_socket = pstrdup(ckptd_socket);
            ProcessConfigFile(PGC_SIGHUP);
            if (strcmp(old_socket, ckptd_socket) != 0)
                hang_up();
            MemoryContextReset(CurrentMemoryContext);
        }
        if (!ckptd_enabled)
            hang_up();
        else if (daemon_fd < 0)
            daemon_fd = connection_open(&cause);

        bool is_connected = daemon_fd >= 0;
        long msec = is_connected ? sample_and_report() : RECONNECT_MSEC;
        int events = WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH;

        /* The plain wait is far cheaper, and answers come only when they have been asked for. */
        if (daemon_fd >= 0 && (!target_usec || documents_are_awaited()))
            WaitLatchOrSocket(MyLatch, events | WL_SOCKET_READABLE, daemon_fd, msec,
                              PG_WAIT_EXTENSION);
        else
            WaitLatch(MyLatch, events, msec, PG_WAIT_EXTENSION);
        ResetLatch(MyLatch);

        for (int i = 0; i < MAX_MESSAGES_AT_ONCE && daemon_fd >= 0 && take_message(); i++)
            continue;
        CHECK_FOR_INTERRUPTS();
        if (is_connected && daemon_fd < 0 && !ShutdownRequestPending)
            WaitLatch(MyLatch, events, RECONNECT_MSEC, PG_WAIT_EXTENSION); /* it may be refused */
    }
    proc_exit(1); /* so that it is started again, unless the server is stopping */
}

void sampler_register(void)
{
    BackgroundWorker worker = {.bgw_name = SAMPLER_NAME,
                               .bgw_type = SAMPLER_NAME,
                               .bgw_flags =
                                   BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
                               .bgw_start_time = BgWorkerStart_ConsistentState,
                               .bgw_restart_time = RESTART_SECONDS,
                               .bgw_library_name = "ckptd",
                               .bgw_function_name = "ckptd_sampler_main"};

    RegisterBackgroundWorker(&worker);
}
