/*
 * ckptd.so lets the ckptd daemon pace the checkpointer. To audit it, read in this order:
 *
 *   hooks.c       the three calls that are intercepted, and what happens around each
 *   pacing.c      the one loop that waits, and all that ends a wait
 *   schedule.h    the margins, and which naps are cut short
 *   checkpoint.c  what is read from PostgreSQL about the running checkpoint
 *   deferral.c    how the background writer learns that it need not flush
 *   connection.c  the socket
 *   redirect.c    how a call is intercepted
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "checkpoint.h"
#include "deferral.h"
#include "hooks.h"
#include "module.h"

PG_MODULE_MAGIC;

/* The module leans on the checkpointer's internals, which any major version may change. */
#define KNOWN_MAJOR 15

void _PG_init(void);

bool ckptd_enabled;
char *ckptd_socket;

static shmem_request_hook_type next_shmem_request_hook;
static shmem_startup_hook_type next_shmem_startup_hook;

static void on_shmem_request(void)
{
    if (next_shmem_request_hook)
        next_shmem_request_hook();
    deferral_request_memory();
}

static void on_shmem_startup(void)
{
    if (next_shmem_startup_hook)
        next_shmem_startup_hook();
    checkpoint_find_shared_state();
    deferral_find_memory();
}

/*
 * No hook runs when the checkpointer starts, but every child of the postmaster deletes
 * PostmasterContext. Only auxiliary processes do so before they have a type.
 */
static void on_child_start(void *unused)
{
    if (IsUnderPostmaster && MyBackendType == B_INVALID)
        hooks_arm();
}

void _PG_init(void)
{
    static MemoryContextCallback child_start = {.func = on_child_start};

    if (!process_shared_preload_libraries_in_progress)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("ckptd must be loaded at server start"),
                errhint("Add ckptd to shared_preload_libraries."));

    DefineCustomBoolVariable("ckptd.enabled", "Lets the ckptd daemon pace checkpoints.", NULL,
                             &ckptd_enabled, true, PGC_SIGHUP, 0, NULL, NULL, NULL);
    DefineCustomStringVariable("ckptd.socket", "The path of the ckptd daemon's pace.sock.", NULL,
                               &ckptd_socket, "/run/ckptd/pace.sock", PGC_SIGHUP, 0, NULL, NULL,
                               NULL);
    MarkGUCPrefixReserved("ckptd");

    if (PG_MAJORVERSION_NUM != KNOWN_MAJOR) {
        ereport(LOG,
                errmsg("ckptd stays passive: it does not know PostgreSQL %s", PG_MAJORVERSION));
        return;
    }
    if (!PostmasterContext)
        return; /* single-user mode has no checkpointer */

    next_shmem_request_hook = shmem_request_hook;
    shmem_request_hook = on_shmem_request;
    next_shmem_startup_hook = shmem_startup_hook;
    shmem_startup_hook = on_shmem_startup;
    MemoryContextRegisterResetCallback(PostmasterContext, &child_start);
}
