/*
 * When no recycled segment is ready, the commit that needs one fills it with zeros, and all others
 * wait. PostgreSQL makes one ahead of need at the end of a checkpoint. Here the checkpointer calls
 * the same function sooner, and writes the zeros in slices that a commit can pass.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/wait_event.h"

#include "module.h"
#include "server.h"

/* As many as the default min_wal_size keeps, beside the one in use. */
#define SEGMENTS_AHEAD 4

/* Filling a larger one in memory could keep a shutdown waiting. */
#define MAX_SEGMENT_BYTES (64 << 20)

/* Space that is nearly gone is better left to the data. */
#define ROOM_BYTES (UINT64_C(1) << 30)

#define SLICE_BYTES (256 << 10)

static bool is_making;

/* After a failure or with no room, it tries again once WAL has moved on. */
static XLogSegNo given_up_in;

int wal_segments_write_out(int fd)
{
    for (off_t offset = 0; is_making && offset < wal_segment_size; offset += SLICE_BYTES) {
        if (!pacing_has_time()) {
            errno = ECANCELED;
            return -1;
        }
        if (sync_file_range(fd, offset, SLICE_BYTES,
                            SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER) != 0)
            return -1;
    }
    return 0;
}

static bool has_room(void)
{
    struct statvfs space;
    int segments = 0;

    if (statvfs(XLOGDIR, &space) != 0 || space.f_bavail * space.f_frsize < ROOM_BYTES)
        return false;

    DIR *dir = opendir(XLOGDIR);
    if (!dir)
        return false;
    for (const struct dirent *entry; (entry = readdir(dir));)
        segments += IsXLogFileName(entry->d_name);
    closedir(dir);
    return segments < XLogMBVarToSegs(max_wal_size_mb, wal_segment_size);
}

/* An error must not end the checkpoint. It comes with no lock held, and no descriptor open. */
static bool make(XLogSegNo segment)
{
    MemoryContext context = CurrentMemoryContext;
    uint32 wait_event = *my_wait_event_info, holds = InterruptHoldoffCount;
    bool exits_on_error = ExitOnAnyError;
    volatile bool is_made = false;

    ExitOnAnyError = false;
    is_making = true;
    HOLD_INTERRUPTS();
    PG_TRY();
    close(OPEN_OR_MAKE_SEGMENT(segment));
    is_made = true;
    PG_CATCH();
    char path[MAXPGPATH];

    MemoryContextSwitchTo(context);
    HOLD_INTERRUPTS();
    ErrorData *error = CopyErrorData();
    FlushErrorState();
    if (error->saved_errno != ECANCELED)
        ereport(LOG,
                errmsg("ckptd could not make a WAL segment ahead of need: %s", error->message));
    FreeErrorData(error);
    snprintf(path, sizeof(path), XLOGDIR "/xlogtemp.%d", MyProcPid);
    unlink(path);
    PG_END_TRY();
    InterruptHoldoffCount = holds;
    ExitOnAnyError = exits_on_error;
    is_making = false;
    pgstat_report_wait_start(wait_event);
    return is_made;
}

bool wal_segments_make_one(void)
{
    XLogSegNo current;
    char path[MAXPGPATH];

    if (!ckptd_enabled || !connection_has_flag(PACE_LEASE_WAL_SEGMENTS) || !wal_init_zero ||
        !enableFsync || wal_segment_size > MAX_SEGMENT_BYTES || RecoveryInProgress() ||
        !pacing_has_time())
        return false;

    XLByteToSeg(GetXLogInsertRecPtr(), current, wal_segment_size);
    for (XLogSegNo next = current + 1; current != given_up_in && next <= current + SEGMENTS_AHEAD;
         next++) {
        XLogFilePath(path, INSERTION_TIMELINE, next, wal_segment_size);
        if (access(path, F_OK) == 0)
            continue;
        if (has_room() && make(next))
            return true;
        given_up_in = current;
    }
    return false;
}
