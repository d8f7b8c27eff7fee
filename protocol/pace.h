/*
 * The messages on pace.sock (SOCK_SEQPACKET). The checkpointer sends a report, and the daemon
 * answers each one with a lease. A summary gets no answer, and nor do the daemon's flush requests
 * and notices of loss. Both ends are on one machine, so the byte order is the host's. Each hangs
 * up on another version than its own.
 */
#pragma once

#include <stdint.h>

#define PACE_MAGIC         UINT32_C(0x636b7074)
#define PACE_SUMMARY_MAGIC UINT32_C(0x636b7073)
#define PACE_FLUSH_MAGIC   UINT32_C(0x636b7066)
#define PACE_LOSS_MAGIC    UINT32_C(0x636b706c)
#define PACE_VERSION       3

/* No lease lasts, and no wait is ordered for, longer than this. */
#define PACE_MAX_LEASE_USEC UINT32_C(1000000)

#define PACE_MAX_NAP_USEC UINT32_C(500000)

/* Buffers that are cleaned much earlier may be dirtied again, and there may not be so many. */
#define PACE_MAX_CLEAN_AHEAD_USEC UINT32_C(20000000)

/* Shares are out of this. */
#define PACE_WHOLE 10000

enum pace_question {
    PACE_ASK_NOTHING, /* the checkpointer does not wait for this answer */
    PACE_ASK_WRITE,
    PACE_ASK_SYNC,
    PACE_QUESTIONS
};

enum pace_phase {
    PACE_PHASE_IDLE,
    PACE_PHASE_WRITE,
    PACE_PHASE_SYNC,
    PACE_PHASES
};

/* Why the checkpointer is not waiting for leases. */
enum pace_exemption {
    PACE_EXEMPT_NO,
    PACE_EXEMPT_IMMEDIATE, /* or not yet known to be otherwise */
    PACE_EXEMPT_MARGIN,    /* all the delay that it allows has been used */
    PACE_EXEMPT_DUTY,      /* shutdown, reload, a barrier, an archive switch, a queued request */
    PACE_EXEMPT_DIRECT_IO, /* data bypasses the page cache; idle reports say so too */
    PACE_EXEMPTIONS
};

struct pace_report {
    uint32_t magic;
    uint16_t version;
    uint16_t server_major;
    uint32_t sequence;
    uint8_t question;
    uint8_t phase;
    uint8_t exemption;
    uint8_t is_spread; /* it is known that nobody hurries it */

    /* The running checkpoint or, when idle, the last one. */
    uint16_t progress;    /* the share of its buffers that are done */
    uint16_t budget_used; /* of its time or of its WAL, whichever is more; at most the whole */
    uint16_t completion_target; /* PostgreSQL's setting */
    uint8_t accepts_new_pages;  /* it serves flush requests unless somebody hurries it */
    uint8_t accepts_temporary_files;
    uint32_t files_synced;
    uint32_t files_expected; /* as many as the checkpoint before it had */
    uint64_t elapsed_usec;
    uint64_t deadline_usec; /* from now */
    uint64_t write_delay_usec;
    uint64_t sync_delay_usec;

    /* This checkpoint's latest fsync: how long it took, and how long ago it returned. */
    uint64_t fsync_usec;
    uint64_t since_fsync_usec;

    /* Writeback started since the previous report. */
    uint64_t written_requests;
    uint64_t written_bytes;

    /* The file to sync, as stat() gives it. Of one to flush, only the device, or zero. */
    uint64_t file_device;
    uint64_t file_inode;

    uint64_t uptime_usec; /* since the server started, or last crashed */
};

enum pace_lease_flag {
    /* The operator has opted in to pacing immediate checkpoints. */
    PACE_LEASE_FAST_CHECKPOINTS = 1,
    /* The daemon's sweep starts the writeback of all that is written, so nobody else need. */
    PACE_LEASE_DEFER_FLUSHES = 2,
    /* A lease to sync also covers any file of up to PACE_SMALL_FILE_BYTES. */
    PACE_LEASE_SMALL_FILES = 4,
    /* A checkpoint that only a backup hurries may be paced. */
    PACE_LEASE_BACKUP_CHECKPOINTS = 8,
    /* WAL segments are to be made ahead of need. */
    PACE_LEASE_WAL_SEGMENTS = 16,
};

#define PACE_SMALL_FILE_BYTES 262144

/*
 * With bytes, the checkpointer may write that much within the next `usec`, or sync the file that
 * it asked about. With none, it is to ask again after `usec`. The rest is advice, which holds for
 * PACE_MAX_LEASE_USEC from the report.
 */
struct pace_lease {
    uint32_t magic;
    uint16_t version;
    uint16_t flags;
    uint32_t sequence; /* the report's */
    uint32_t usec;
    uint64_t bytes;
    uint32_t nap_usec;     /* the length of a nap between writes, or zero for PostgreSQL's */
    uint32_t write_target; /* the share of the budget in which to write, or zero for PostgreSQL's */

    /* With deferred flushes: the buffers that will be evicted within this are to be written now. */
    uint32_t clean_ahead_usec;
    uint32_t padding;
};

#define PACE_PATH_BYTES      160
#define PACE_MAX_FLUSH_BYTES (UINT32_C(16) << 20)

/* No page size is larger. */
#define PACE_FLUSH_ALIGNMENT UINT64_C(65536)

/* Asks the checkpointer to start the writeback of new or temporary pages. It need not. */
struct pace_flush {
    uint32_t magic;
    uint32_t bytes;
    uint64_t offset;
    uint64_t inode;
    char path[PACE_PATH_BYTES]; /* from the data directory */
};

/* The kernel has discarded pages of that file within the uptime. It comes before the lease. */
struct pace_loss {
    uint32_t magic;
    int32_t error; /* an errno */
    char path[PACE_PATH_BYTES];
};

/* Where several hold, it is the first of these. */
enum pace_cause {
    PACE_CAUSE_SHUTDOWN,
    PACE_CAUSE_RECOVERY,
    PACE_CAUSE_IMMEDIATE,
    PACE_CAUSE_WAL,
    PACE_CAUSE_TIME,    /* and nobody has asked */
    PACE_CAUSE_REQUEST, /* a spread one that somebody asked for */
    PACE_CAUSE_UNKNOWN,
    PACE_CAUSES
};

enum pace_requester {
    PACE_BY_SERVER, /* or by somebody unknown */
    PACE_BY_BACKUP,
    PACE_BY_STATEMENT,
    PACE_REQUESTERS
};

/* A finished checkpoint or restartpoint, in the figures that log_checkpoints prints. */
struct pace_summary {
    uint32_t magic;
    uint16_t version;
    uint16_t cause;
    uint64_t redo_lsn;
    uint64_t start_usec; /* since 1970 */
    uint64_t write_usec, sync_usec, total_usec, longest_fsync_usec;
    uint64_t delay_usec; /* that ckptd added */
    uint32_t buffers, files;
    uint32_t segments_added, segments_removed, segments_recycled;
    uint32_t requester;
};
