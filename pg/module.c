/*
 * ckptd.so lets the ckptd daemon pace the checkpointer. To audit it, read in this order:
 *
 *   hooks.c       the three calls that are intercepted, and what happens around each
 *   pacing.c      the one loop that waits, and all that ends a wait
 *   schedule.h    the margins, and which naps are cut short
 *   checkpoint.c  what is read from PostgreSQL about the running checkpoint
 *   shutdown.c    how a shutdown is noticed
 *   deferral.c    how the background writer learns that it need not flush
 *   summary.c     what the daemon is told of a finished checkpoint
 *   connection.c  the socket
 *   start.c       how the module gets into the checkpointer
 *   redirect.c    how a call is intercepted
 *   server.h      what differs between PostgreSQL's versions
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "utils/guc.h"

#include "module.h"
#include "server.h"

PG_MODULE_MAGIC;

void _PG_init(void);

bool ckptd_enabled;
char *ckptd_socket;

void _PG_init(void)
{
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
    module_start();
}
