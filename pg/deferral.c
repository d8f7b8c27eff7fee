/*
 * PostgreSQL's own flushes are small and unsorted, and can take most of a disk's time. While the
 * daemon says that its sweep will write those pages, they are left out. They are only hints: what
 * makes a page durable is the fsync.
 */
#include "postgres.h"

#include "port/atomics.h"
#include "storage/ipc.h"
#include "storage/shmem.h"

#include "module.h"

static pg_atomic_uint64 *until;

void deferral_request_memory(void)
{
    RequestAddinShmemSpace(sizeof(*until));
}

void deferral_find_memory(void)
{
    bool found;

    until = ShmemInitStruct("ckptd", sizeof(*until), &found);
    if (!found)
        pg_atomic_init_u64(until, 0);
}

void deferral_set(uint64_t until_usec)
{
    pg_atomic_write_u64(until, until_usec);
}

bool deferral_holds(void)
{
    return ckptd_enabled && monotonic_usec() < pg_atomic_read_u64(until);
}
