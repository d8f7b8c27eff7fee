/* The module's settings. To audit it, start at module.h. */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "utils/guc.h"

#include "module.h"
#include "server.h"

PG_MODULE_MAGIC;

void _PG_init(void);

bool ckptd_enabled, ckptd_sample_waits;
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
    DefineCustomBoolVariable("ckptd.sample_waits",
                             "Starts a worker that tells the ckptd daemon what sessions wait for.",
                             NULL, &ckptd_sample_waits, true, PGC_POSTMASTER, 0, NULL, NULL, NULL);
    MarkGUCPrefixReserved("ckptd");
    module_start();
}
