/* The module's shared memory. It is made anew at each start, and after each crash. */
#include "postgres.h"

#include "storage/ipc.h"
#include "storage/shmem.h"

#include "module.h"

struct ckptd_shared *ckptd_shared;

void shared_request_memory(void)
{
    RequestAddinShmemSpace(sizeof(*ckptd_shared) + documents_shared_bytes());
}

void shared_find_memory(void)
{
    bool found;

    documents_find_memory();
    ckptd_shared = ShmemInitStruct("ckptd", sizeof(*ckptd_shared), &found);
    if (found)
        return;
    ckptd_shared->started_usec = monotonic_usec();
    pg_atomic_init_u64(&ckptd_shared->deferred_until_usec, 0);
    pg_atomic_init_u64(&ckptd_shared->clean_until_usec, 0);
    pg_atomic_init_u64(&ckptd_shared->flushing_inode, 0);
    pg_atomic_init_u64(&ckptd_shared->flushes_done, 0);
    pg_atomic_init_u64(&ckptd_shared->messages_before_flush, 0);
    pg_atomic_init_u32(&ckptd_shared->flushes_temporary_file, false);
    pg_atomic_init_u32(&ckptd_shared->has_spoiled, false);
    pg_atomic_init_u32(&ckptd_shared->asking_statements, 0);
}
