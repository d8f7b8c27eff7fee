/* Gets the module its shared memory, and a foothold in the checkpointer. */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/memutils.h"

#include "module.h"
#include "server.h"

static shmem_startup_hook_type next_shmem_startup_hook;

#if HAS_SHMEM_REQUEST_HOOK
static shmem_request_hook_type next_shmem_request_hook;

static void on_shmem_request(void)
{
    if (next_shmem_request_hook)
        next_shmem_request_hook();
    shared_request_memory();
}
#endif

static void on_shmem_startup(void)
{
    if (next_shmem_startup_hook)
        next_shmem_startup_hook();
    shared_find_memory();
}

void module_start(void)
{
    if (!PostmasterContext)
        return; /* single-user mode has no checkpointer */
    if (!wait_events_are_as_expected())
        return;
    if (DATA_IO_IS_DIRECT)
        ereport(LOG, errmsg("ckptd has nothing to pace: debug_io_direct includes data, so no "
                            "writes build up in the page cache"));

#if HAS_SHMEM_REQUEST_HOOK
    next_shmem_request_hook = shmem_request_hook;
    shmem_request_hook = on_shmem_request;
#else
    shared_request_memory();
#endif
    next_shmem_startup_hook = shmem_startup_hook;
    shmem_startup_hook = on_shmem_startup;
    requests_watch_statements();
    if (ckptd_sample_waits)
        sampler_register();
    hooks_start();
}
