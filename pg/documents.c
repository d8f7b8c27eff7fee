/*
 * What the SQL views are made from. A backend asks the sampler for a document, and reads the
 * daemon's answer from shared memory.
 */
#include "postgres.h"

#include "fmgr.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "storage/shmem.h"
#include "utils/builtins.h"
#include "utils/wait_event.h"

#include "module.h"

#define ANSWER_USEC UINT64_C(3000000)
#define POLL_MSEC   5

static struct shelf {
    Latch *sampler;
    pg_atomic_uint32 wanted;
    struct slot {
        pg_atomic_uint32 changes; /* odd while it is being written */
        uint32 bytes;
        char text[MAX_DOCUMENT_BYTES];
    } slots[DOCUMENTS];
} * shelf;

static uint64_t asked_usec; /* in the sampler */

size_t documents_shared_bytes(void)
{
    return sizeof(*shelf);
}

void documents_find_memory(void)
{
    bool found;

    shelf = ShmemInitStruct("ckptd documents", sizeof(*shelf), &found);
    if (found)
        return;
    shelf->sampler = NULL;
    pg_atomic_init_u32(&shelf->wanted, 0);
    for (enum document kind = 0; kind < DOCUMENTS; kind++)
        pg_atomic_init_u32(&shelf->slots[kind].changes, 0);
}

void documents_serve(void)
{
    shelf->sampler = MyLatch;
}

unsigned documents_take_wanted(void)
{
    unsigned wanted = pg_atomic_exchange_u32(&shelf->wanted, 0);

    asked_usec = wanted ? monotonic_usec() : asked_usec;
    return wanted;
}

bool documents_are_awaited(void)
{
    return monotonic_usec() - asked_usec < ANSWER_USEC;
}

void documents_store(enum document kind, const char *json, size_t bytes)
{
    struct slot *slot = &shelf->slots[kind];

    pg_atomic_fetch_add_u32(&slot->changes, 1);
    slot->bytes = (uint32)bytes;
    memcpy(slot->text, json, bytes);
    pg_atomic_fetch_add_u32(&slot->changes, 1);
}

/* False unless it has changed since then, and held still while it was copied. */
static bool copy_if_newer(struct slot *slot, uint32 old_changes, char *copy, uint32 *bytes)
{
    uint32 changes = pg_atomic_read_u32(&slot->changes);

    if (changes == old_changes || changes % 2 != 0)
        return false;
    pg_read_barrier();
    *bytes = Min(slot->bytes, MAX_DOCUMENT_BYTES);
    memcpy(copy, slot->text, *bytes);
    copy[*bytes] = '\0';
    pg_read_barrier();
    return pg_atomic_read_u32(&slot->changes) == changes;
}

PG_FUNCTION_INFO_V1(ckptd_document);

Datum ckptd_document(PG_FUNCTION_ARGS)
{
    int kind = PG_GETARG_INT32(0);

    if (kind < 0 || kind >= DOCUMENTS)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("ckptd has no document %d", kind));
    if (!shelf || !shelf->sampler || !ckptd_enabled)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("ckptd's sampler is not at work"),
                errhint("It needs ckptd.enabled, ckptd.sample_waits, and room under "
                        "max_worker_processes."));

    struct slot *slot = &shelf->slots[kind];
    uint32 old_changes = pg_atomic_read_u32(&slot->changes), bytes;
    uint64_t limit_usec = monotonic_usec() + ANSWER_USEC;
    char *copy = palloc(MAX_DOCUMENT_BYTES + 1);

    pg_atomic_fetch_or_u32(&shelf->wanted, 1U << kind);
    SetLatch(shelf->sampler);
    while (!copy_if_newer(slot, old_changes, copy, &bytes)) {
        if (monotonic_usec() > limit_usec)
            ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
                    errmsg("the ckptd daemon does not answer"),
                    errhint("It may be stopped, or not watch this cluster."));
        WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, POLL_MSEC,
                  PG_WAIT_EXTENSION);
        ResetLatch(MyLatch);
        CHECK_FOR_INTERRUPTS();
    }

    /* One name that the database's encoding cannot hold must not fail the whole view. */
    for (uint32 i = 0; i < bytes && GetDatabaseEncoding() != PG_UTF8; i++)
        if (IS_HIGHBIT_SET(copy[i]))
            copy[i] = '?';
    pg_verifymbstr(copy, (int)bytes, false);
    PG_RETURN_TEXT_P(cstring_to_text(copy));
}
