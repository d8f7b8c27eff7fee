/*
 * The hooks tell where they are called from by the number of the wait event, which is compiled in.
 * A fork that adds events renumbers the rest, and a hook might then wait while a lock is held.
 */
#include "postgres.h"

#include "utils/wait_event.h"

#include "module.h"

static const struct {
    uint32 number;
    const char *name;
} events[] = {
    {WAIT_EVENT_BUFFILE_READ, "BufFileRead"},
    {WAIT_EVENT_CHECKPOINT_WRITE_DELAY, "CheckpointWriteDelay"},
    {WAIT_EVENT_CHECKPOINTER_MAIN, "CheckpointerMain"},
    {WAIT_EVENT_DATA_FILE_FLUSH, "DataFileFlush"},
    {WAIT_EVENT_DATA_FILE_IMMEDIATE_SYNC, "DataFileImmediateSync"},
    {WAIT_EVENT_DATA_FILE_SYNC, "DataFileSync"},
    {WAIT_EVENT_SLRU_FLUSH_SYNC, "SLRUFlushSync"},
    {WAIT_EVENT_WAL_INIT_SYNC, "WALInitSync"},
};

bool wait_events_are_as_expected(void)
{
    for (size_t i = 0; i < lengthof(events); i++) {
        const char *name = pgstat_get_wait_event(events[i].number);

        /* PostgreSQL 17 changed the case of some. */
        if (!name || pg_strcasecmp(name, events[i].name) != 0) {
            ereport(LOG,
                    errmsg("ckptd stays passive: the wait event %s has another number in this "
                           "server",
                           events[i].name),
                    errhint("Build the module with this server's own pg_config."));
            return false;
        }
    }
    return true;
}
