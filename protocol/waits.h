/*
 * The messages between the module's sampler and the daemon, on a connection of their own to
 * pace.sock. The sampler sends reports. The daemon sends its advice when a report shows that to be
 * out of date, and a document for each that a report asks for.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define WAITS_REPORT_MAGIC   UINT32_C(0x636b7077)
#define WAITS_ADVICE_MAGIC   UINT32_C(0x636b7061)
#define WAITS_DOCUMENT_MAGIC UINT32_C(0x636b7064)

/* It is in the process's title, by which the daemon admits it. */
#define SAMPLER_NAME "ckptd sampler"

/* What a session can be waiting for. */
enum wait_kind {
    WAITING_FOR_WAL,
    WAITING_FOR_SEGMENT, /* for WAL, while a session fills a new segment with zeros */
    WAITING_FOR_READ,
    WAITING_FOR_WRITE,
    WAITING_FOR_LOCK,
    WAITING_FOR_STANDBY,
    WAITING_FOR_OTHER, /* one of the server's internal locks */
    WAIT_KINDS
};

static inline const char *wait_kind_name(enum wait_kind kind)
{
    static const char *const names[WAIT_KINDS] = {"wal",  "wal_segment", "data_read", "data_write",
                                                  "lock", "standby",     "other"};
    return names[kind];
}

/* A session is stuck once it has been seen in one kind of wait for as long as the target. */
struct wait_totals {
    uint64_t session_usec; /* of all such waits, summed over the sessions */
    uint64_t stuck_usec;   /* in which at least one was stuck */
    uint64_t longest_usec;
    uint64_t query_id; /* of that one, or zero */
    uint64_t sessions; /* the most that were stuck at once */
};

/* Its texts need not end in a zero. */
struct waited_for {
    int32_t pid; /* or zero */
    uint32_t database, relation;
    uint32_t is_idle;
    uint64_t query_id;
    char type[32], name[64];
};

/* By the start of a program's name, or of a session's application_name. */
static inline bool is_backup_tool(const char *name)
{
    static const char *const tools[] = {"pg_basebackup", "pg_dump",      "pgbackrest", "barman",
                                        "wal-g",         "pg_probackup", "pg_rman",    "pgmoneta",
                                        "restic",        "borg",         "bacula-fd",  "bareos-fd"};

    for (size_t i = 0; i < sizeof(tools) / sizeof(*tools); i++)
        if (strncmp(name, tools[i], strlen(tools[i])) == 0)
            return true;
    return false;
}

#define MAX_DUMPERS 32

struct waits_report {
    uint32_t magic;
    uint16_t version;
    uint16_t wanted; /* a bit for each document */
    uint64_t target_usec;
    uint64_t wal_lsn; /* as far as a crash would have to replay */
    struct wait_totals totals[WAIT_KINDS];
    struct waited_for holder, standby;
    struct waited_for reader;     /* the session that has waited most for reads */
    int32_t dumpers[MAX_DUMPERS]; /* the backup tools' sessions, and then zeros */
};

struct waits_advice {
    uint32_t magic;
    uint32_t target_usec;
};

/* What the SQL views are made from. Each is JSON. */
enum document {
    DOCUMENT_STATUS,
    DOCUMENT_FILES,
    DOCUMENT_CHECKPOINTS,
    DOCUMENT_STALLS,
    DOCUMENTS
};

#define MAX_DOCUMENT_BYTES 98304

/* Only as much of the text is sent as there is. */
struct waits_document {
    uint32_t magic;
    uint32_t kind;
    char text[MAX_DOCUMENT_BYTES];
};
