/*
 * The messages on pace.sock (SOCK_SEQPACKET). The checkpointer sends a report, and the daemon
 * answers each one with a lease. Both ends are on one machine, so the byte order is the host's.
 *
 * A later version may only append fields, and the daemon answers in the version it was asked in.
 */
#pragma once

#include <stdint.h>

#define PACE_MAGIC   UINT32_C(0x636b7074)
#define PACE_VERSION 1

/* No lease lasts, and no wait is ordered for, longer than this. */
#define PACE_MAX_LEASE_USEC UINT32_C(1000000)

#define PACE_PROGRESS_WHOLE 1000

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
    uint8_t padding;

    /* The running checkpoint or, when idle, the last one. */
    uint32_t progress; /* of the write phase, out of PACE_PROGRESS_WHOLE */
    uint32_t files_synced;
    uint64_t elapsed_usec;
    uint64_t deadline_usec; /* from now */
    uint64_t write_delay_usec;
    uint64_t sync_delay_usec;

    /* Writeback started since the previous report. */
    uint64_t written_requests;
    uint64_t written_bytes;

    /* The file to sync, as stat() gives it. */
    uint64_t file_device;
    uint64_t file_inode;
};

/* The operator has opted in to pacing immediate checkpoints. */
#define PACE_LEASE_FAST_CHECKPOINTS 1u

/*
 * With bytes, the checkpointer may write that much within the next `usec`, or sync the file that
 * it asked about. With none, it is to ask again after `usec`.
 */
struct pace_lease {
    uint32_t magic;
    uint16_t version;
    uint16_t flags;
    uint32_t sequence; /* the report's */
    uint32_t usec;
    uint64_t bytes;
};

_Static_assert(sizeof(struct pace_report) == 88, "version 1 is fixed");
_Static_assert(sizeof(struct pace_lease) == 24, "version 1 is fixed");
